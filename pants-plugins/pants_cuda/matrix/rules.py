"""Plans all the wheels of a `cuda_wheel`, so that any refusal comes before the first compile."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from pants.engine.fs import FileEntry
from pants.engine.target import Target, TransitiveTargetsRequest

from pants_cuda.cmake.configure_rules import Distribution
from pants_cuda.cmake.rules import CMakeProjectsRequest, plan_cmake_projects
from pants_cuda.engine.compat import (
    collect_rules,
    concurrently,
    implicitly,
    rule,
    transitive_targets,
)
from pants_cuda.errors import CudaError, blaming
from pants_cuda.facts.cpu_variants import VARIANTS
from pants_cuda.facts.languages import language_of
from pants_cuda.facts.platforms import PLATFORMS, Platform
from pants_cuda.graph.rules import Graph, GraphRequest, native_graph
from pants_cuda.matrix.plans import WheelPlan, WheelPlans
from pants_cuda.matrix.releases import across_releases
from pants_cuda.metadata.declared import Declared, read_declared
from pants_cuda.metadata.rules import ProjectRequest, read_project
from pants_cuda.model.binary import Plan
from pants_cuda.model.nodes import LIBRARY, PROGRAM
from pants_cuda.model.toolchain import Toolchain
from pants_cuda.model.torch import FULL, Torch
from pants_cuda.model.variant import Variant
from pants_cuda.plan.archs import with_archs
from pants_cuda.plan.tags import local_version, serves, tags_for
from pants_cuda.plan.torch import api_of, plan_with_torch
from pants_cuda.targets import wheel_fields
from pants_cuda.targets.cmake import CudaCMakeProject
from pants_cuda.targets.torch import TorchField
from pants_cuda.toolchain.rules import ToolchainsRequest, resolve_toolchains
from pants_cuda.toolchain.torch_rules import TorchesRequest, resolve_torches


@dataclass(frozen=True)
class WheelPlansRequest:
    target: Target


def _check_installs(declared: Declared, tags: Tags) -> None:
    if tags.abi == "none":
        return
    pythons = (Python(tags.abi.endswith("t"), minor) for minor in range(50))
    if not any(serves(tags, p) and allows(declared.requires_python, p.minor) for p in pythons):
        raise CudaError(
            f"no Python could install the {tags.python}-{tags.abi} wheel, since the project's"
            f" `requires-python` is {declared.requires_python}. Change one of the two."
        )


def _label(target: Target, variant: Variant, plan: Plan) -> str | None:
    with blaming(target.address, "local_version"):
        return local_version(
            target[wheel_fields.LocalVersionField].value,
            [toolchain.toolkit for toolchain, _ in variant.toolchains],
            variant.cpu,
            variant.torch.label if variant.torch else None,
            tied_to_torch=api_of(plan) == FULL,
        )


async def _with_cmake(
    target: Target, variant: Variant, plan: Plan, declared: Declared
) -> tuple[Plan, tuple[FileEntry, ...]]:
    below = await transitive_targets(TransitiveTargetsRequest([target.address]), **implicitly())
    projects = tuple(t for t in below.dependencies if isinstance(t, CudaCMakeProject))
    if not projects:
        return plan, ()
    version = target[wheel_fields.VersionField].value
    wanted = ProjectRequest(
        target[wheel_fields.PyprojectField], version, _label(target, variant, plan)
    )
    project = await read_project(wanted, **implicitly())
    distribution = Distribution(project.name, project.version, declared.programs_folder)
    share = await plan_cmake_projects(
        CMakeProjectsRequest(projects, variant, distribution), **implicitly()
    )
    ours = {binary.path: binary.address for binary in plan.binaries}
    for binary in share.binaries:
        if binary.path in ours:
            raise CudaError(
                f"{ours[binary.path]} and {binary.address} would both make {binary.path}. Rename"
                " the first, or leave the second's out with `exclude`."
            )
    return replace(plan, binaries=(*plan.binaries, *share.binaries)), share.files


async def _plan_platform(
    target: Target,
    graph: Graph,
    toolchains: tuple[Toolchain, ...],
    platform: Platform,
    declared: Declared,
    torch: Torch | None,
) -> list[WheelPlan]:
    with blaming(target.address, "archs"):
        builds = with_archs(toolchains, target[wheel_fields.ArchsField].value, platform)
    cpu = target[wheel_fields.CpuVariantField].value
    if cpu and VARIANTS[cpu].machine not in (None, platform.machine):
        raise CudaError(
            f"{target.address}, field `cpu_variant`: {cpu} is not for {platform.tag}. Build that"
            " platform with another cuda_wheel."
        )
    pythons = declared.pythons(target[wheel_fields.PythonsField].value)
    nodes = [
        replace(node, package=declared.programs_folder)
        if node.kind == PROGRAM and node.package is None
        else node
        for node in graph.nodes
    ]
    wheels: dict[Variant, WheelPlan] = {}
    for python in pythons:
        if any(serves(wheel.tags, python) for wheel in wheels.values()):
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
        plan, files = await _with_cmake(target, variant, plan, declared)
        plan = plan.with_external(target[wheel_fields.ExternalLibrariesField].value or ())
        plan = plan.sharing_ptx() if target[wheel_fields.SharePtxField].value else plan
        tags = tags_for([binary.extension for binary in plan.binaries if binary.extension], python)
        with blaming(target.address, "pythons"):
            _check_installs(declared, tags)
        # Pythons that need the same binaries share a wheel, which is known by the oldest of them.
        variant = replace(variant, python=None if tags.abi == "none" else python)
        wheels[variant] = WheelPlan(variant, tags, plan, _label(target, variant, plan), files)
    return list(wheels.values())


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


@rule
async def plan_wheels(request: WheelPlansRequest) -> WheelPlans:
    target = request.target
    resolved = await resolve_toolchains(
        ToolchainsRequest(target[wheel_fields.ToolchainsField]), **implicitly()
    )
    graph = await native_graph(GraphRequest(target.address), **implicitly())
    _check_libraries_are_linked(target, graph)
    declared = await read_declared(target[wheel_fields.PyprojectField])
    torches = await resolve_torches(TorchesRequest(target[TorchField]), **implicitly())
    planned = await concurrently(
        _plan_platform(target, graph, resolved.toolchains, PLATFORMS[tag], declared, torch)
        for tag in target[wheel_fields.PlatformsField].value
        for torch in torches.releases or (None,)
    )
    return WheelPlans(target, graph, across_releases(str(target.address), planned), declared)


def rules() -> Any:
    return collect_rules()
