"""Plans all the wheels of a `cuda_wheel`, so that any refusal comes before the first compile."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pants.engine.target import Target, TransitiveTargetsRequest

from pants_cuda.backend import cmake_pyproject
from pants_cuda.backend.pinned.rules import origin_of
from pants_cuda.engine.compat.api import (
    collect_rules,
    implicitly,
    rule,
    transitive_targets,
)
from pants_cuda.engine.files import files_in
from pants_cuda.errors import CudaError, blaming
from pants_cuda.facts.archs import Archs
from pants_cuda.facts.cpu_variants import VARIANTS
from pants_cuda.facts.languages import language_of
from pants_cuda.facts.platforms import PLATFORMS, Platform
from pants_cuda.facts.schemes import programs_folder
from pants_cuda.graph.rules import Graph, GraphRequest, native_graph
from pants_cuda.matrix.plans import WheelPlan, WheelPlans, check_installs
from pants_cuda.matrix.torch_releases import across_releases
from pants_cuda.metadata.declared import DeclaredProject, declared_among, read_declared
from pants_cuda.model.binary import Plan
from pants_cuda.model.nodes import LIBRARY, PROGRAM
from pants_cuda.model.toolchain import Toolchain
from pants_cuda.model.torch import FULL, Torch
from pants_cuda.model.variant import Variant
from pants_cuda.plan.archs import with_archs
from pants_cuda.plan.tags import local_version, serves, tags_for
from pants_cuda.plan.torch import api_of, plan_with_torch, toolchain_for
from pants_cuda.targets import wheel_fields
from pants_cuda.targets.project import CudaProject, ProjectTarget
from pants_cuda.targets.torch import TorchField
from pants_cuda.toolchain.rules import ToolchainsRequest, resolve_toolchains
from pants_cuda.toolchain.torch_rules import TorchesRequest, resolve_torches


@dataclass(frozen=True)
class WheelPlansRequest:
    target: Target
    platform: str | None = None  # One of its `platforms`, for a goal that needs no other.
    archs: str | None = None  # From a goal's option `--archs`, in place of the field.


def _label(target: Target, variant: Variant, plan: Plan) -> str | None:
    with blaming(target.address, "local_version"):
        return local_version(
            target[wheel_fields.LocalVersionField].value,
            [toolchain.toolkit for toolchain, _ in variant.toolchains],
            variant.cpu,
            variant.torch.label if variant.torch else None,
            tied_to_torch=api_of(plan) == FULL,
        )


def _archs_of(
    request: WheelPlansRequest, toolchains: tuple[Toolchain, ...], platform: Platform
) -> tuple[tuple[Toolchain, Archs], ...]:
    target = request.target
    if request.archs is not None:
        with blaming(f"{target.address}, option `--archs`"):
            return with_archs(toolchains, [(None, [request.archs])], platform)
    with blaming(target.address, "archs"):
        return with_archs(toolchains, target[wheel_fields.ArchsField].value, platform)


def _plan_platform(
    request: WheelPlansRequest,
    graph: Graph,
    platform: Platform,
    declared: DeclaredProject,
    torch: Torch | None,
    toolchains: tuple[Toolchain, ...],
) -> list[WheelPlan]:
    target, builds = request.target, _archs_of(request, toolchains, platform)
    cpu = target[wheel_fields.CpuVariantField].value
    if cpu and VARIANTS[cpu].machine not in (None, platform.machine):
        raise CudaError(
            f"{target.address}, field `cpu_variant`: {cpu} is not for {platform.tag}. Build that"
            " platform with another cuda_wheel."
        )
    pythons = declared.pythons(target[wheel_fields.PythonsField].value)
    nodes = [
        replace(node, package=programs_folder(declared.name or ""))
        if node.kind == PROGRAM and node.package is None
        else node
        for node in graph.nodes
    ]
    wheels: dict[Variant, WheelPlan] = {}
    for python in pythons:
        # Which Pythons a project's wheel serves is known only once it is built.
        if any(serves(w.tags, python) and not w.plan.projects for w in wheels.values()):
            continue
        variant = Variant(
            platform,
            builds,
            runtime=target[wheel_fields.CudaRuntimeField].value,
            bundle_libs=target[wheel_fields.BundleLibsField].value or (),
            cpu=cpu,
            python=python,
            oldest_python=pythons[0],
            torch=torch,
        )
        with blaming(target.address):
            plan = plan_with_torch(nodes, graph.roots, variant)
        external = target[wheel_fields.ExternalLibrariesField].value or ()
        share_ptx = target[wheel_fields.SharePtxField].value
        plan = plan.changed(partial(replace, external=external, share_ptx=share_ptx))
        tags = tags_for([binary.extension for binary in plan.binaries if binary.extension], python)
        with blaming(target.address, "pythons"):
            check_installs(declared.requires_python, tags)
        # Pythons that need the same binaries share a wheel, which is known by the oldest of them.
        variant = replace(
            variant, python=None if tags.abi == "none" and not plan.projects else python
        )
        wheels[variant] = WheelPlan(variant, tags, plan, _label(target, variant, plan))
    return list(wheels.values())


def _with_suited_toolchains(
    plan: Callable[[tuple[Toolchain, ...]], list[WheelPlan]],
    toolchains: tuple[Toolchain, ...],
    suited: Toolchain | None,
) -> list[WheelPlan]:
    """Plans with the one toolchain that suits PyTorch, or else with all.

    The full API shares PyTorch's runtime, so each release takes just one toolchain.
    """
    wheels = plan((suited,)) if suited else []
    return wheels if wheels and api_of(wheels[0].plan) == FULL else plan(toolchains)


def _check_libraries_are_linked(target: Target, graph: Graph) -> None:
    linked = {address for node in graph.nodes for address in node.dependencies}
    for node in graph.nodes:
        loose = node.kind == LIBRARY and node.address in graph.roots and node.address not in linked
        if loose and (node.languages or any(map(language_of, node.files))):
            raise CudaError(
                f"{target.address}, field `dependencies`: nothing links the cuda_library"
                f" {node.address}. Depend on a cuda_shared_library or cuda_extension that has it in"
                " its own `dependencies`."
            )


def _pyproject_of(target: Target, projects: Sequence[Target]) -> str:
    field = target[wheel_fields.PyprojectField]
    whole = [t for t in projects if isinstance(t, CudaProject)]
    if len(whole) > 1:
        raise CudaError(
            f"{target.address}, field `dependencies`: {whole[0].address} and {whole[1].address}"
            " would each give the wheel its metadata. Write a cuda_wheel for each."
        )
    if whole and field.value == field.default:
        return str(posixpath.join(whole[0].folder, field.value))
    return str(posixpath.normpath(field.file_path))


async def _declared(wheel: Target, projects: Sequence[Target], pyproject: str) -> DeclaredProject:
    for project in projects:
        if origin := await origin_of(project):
            if pyproject != posixpath.join(project.folder, "pyproject.toml"):
                raise CudaError(
                    f"{wheel.address}, field `pyproject`: the metadata comes from the `origin` of"
                    f" {project.address}. Remove the field. `patches` can change that file."
                )
            return await declared_among(await files_in(origin.digest), pyproject)
    return await read_declared(pyproject)


def _metadata_project(
    projects: Sequence[Target], pyproject: str, declared: DeclaredProject
) -> str | None:
    """The project whose backend writes the wheel's metadata."""
    whole = [target for target in projects if isinstance(target, CudaProject)]
    if declared.backend == cmake_pyproject.BACKEND and len(projects) == 1:
        whole += (t for t in projects if t.address.spec_path == posixpath.dirname(pyproject))
    return next((str(target.address) for target in whole), None)


@rule
async def plan_wheels(request: WheelPlansRequest) -> WheelPlans:
    target = request.target
    resolved = await resolve_toolchains(
        ToolchainsRequest(target[wheel_fields.ToolchainsField]), **implicitly()
    )
    graph = await native_graph(GraphRequest(target.address), **implicitly())
    _check_libraries_are_linked(target, graph)
    below = await transitive_targets(TransitiveTargetsRequest([target.address]), **implicitly())
    projects = tuple(t for t in below.dependencies if isinstance(t, ProjectTarget))
    pyproject = _pyproject_of(target, projects)
    declared = await _declared(target, projects, pyproject)
    torches = await resolve_torches(TorchesRequest(target[TorchField]), **implicitly())
    toolchains, planned = resolved.toolchains, []
    may_choose = len(toolchains) > 1 and any(node.api_with_torch == FULL for node in graph.nodes)
    tags = (request.platform,) if request.platform else target[wheel_fields.PlatformsField].value
    for platform in (PLATFORMS[tag] for tag in tags):
        for torch in torches.releases or (None,):
            with blaming(target.address):
                suited = (
                    toolchain_for(torch, platform, toolchains) if torch and may_choose else None
                )
            plan = partial(_plan_platform, request, graph, platform, declared, torch)
            planned.append(_with_suited_toolchains(plan, toolchains, suited))
    wheels = across_releases(str(target.address), planned, toolchains)
    metadata_from = _metadata_project(projects, pyproject, declared)
    return WheelPlans(target, graph, wheels, pyproject, declared, projects, metadata_from)


def rules() -> Any:
    return collect_rules()
