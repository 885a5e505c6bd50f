"""Completes the plan of a wheel with what its projects' own builds give, which no plan can tell."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pants.engine.fs import FileEntry
from pants.util.frozendict import FrozenDict

from pants_cuda.backend import paths
from pants_cuda.backend.pass_rules import plan_compiles
from pants_cuda.backend.rules import BuiltByProject, build_project
from pants_cuda.engine.compat.api import collect_rules, concurrently, implicitly, rule
from pants_cuda.engine.files import files_in, moved
from pants_cuda.errors import CudaError, blaming
from pants_cuda.facts.pythons import allows
from pants_cuda.link.rules import LinkedBinary
from pants_cuda.matrix.plans import WheelPlan, WheelPlans, check_installs
from pants_cuda.metadata.declared import python_range
from pants_cuda.metadata.rules import ProjectFiles, read_built_project, read_project
from pants_cuda.model.binary import Binary
from pants_cuda.model.dependency import PipPackages
from pants_cuda.model.nodes import SIDECAR
from pants_cuda.plan.tags import Tags, narrowest, serves, tags_for
from pants_cuda.targets.wheel_fields import PythonsField


@dataclass(frozen=True)
class WheelRequest:
    plans: WheelPlans
    wheel: WheelPlan


@dataclass(frozen=True)
class CompleteWheel:
    wheel: WheelPlan  # With its tags, and with the projects' libraries in its binaries' `links`.
    tags: Tags
    project: ProjectFiles
    requires_python: Any = None
    binaries: tuple[LinkedBinary, ...] = ()
    aliases: FrozenDict[str, tuple[str, ...]] = FrozenDict()
    files: tuple[FileEntry, ...] = ()
    licenses: tuple[FileEntry, ...] = ()
    compiled_in: tuple[PipPackages, ...] = ()


def _merged(natives: Sequence[Binary], built: Sequence[BuiltByProject]) -> dict[str, LinkedBinary]:
    makers = {binary.path: binary.address for binary in natives}
    merged: dict[str, LinkedBinary] = {}
    for linked in (linked for each in built for linked in each.binaries):
        binary = linked.binary
        if makers.setdefault(binary.path, binary.address) != binary.address:
            raise CudaError(
                f"{makers[binary.path]} and {binary.address} would both make {binary.path}. Rename"
                " the first, or leave the second's out with `exclude`."
            )
        first = merged.setdefault(binary.path, linked)
        if first.binary.toolchain != binary.toolchain:
            raise CudaError(
                f"{binary.address}: the builds for several toolchains would all be {binary.path}."
                " Have the project put {cuda} in its name, or write a cuda_wheel for each."
            )
    return merged


@rule
async def complete_wheel(request: WheelRequest) -> CompleteWheel:
    plans, wheel, python = request.plans, request.wheel, request.wheel.variant.python
    builds, metadata = plans.builds_of(wheel), plans.metadata_of(wheel)
    giver = next((number for number, build in enumerate(builds) if build.gives_metadata), None)
    # Where it doesn't come from a build, a fault in the metadata is found before any compile.
    project = None if giver is not None else await read_project(metadata, **implicitly())
    if project and not builds:
        return CompleteWheel(wheel, wheel.tags, project)
    assert python
    built = await concurrently(build_project(build, **implicitly()) for build in builds)
    required, licenses = plans.declared.requires_python, []
    for number, each in enumerate(built):
        if number == giver:
            project = await read_built_project(metadata, each.dist_info, paths.DIST_INFO)
            required = python_range(each.requires_python)
        elif not builds[number].gives_metadata:
            for path, file in (await files_in(each.dist_info)).items():
                if name := paths.part_below(path, f"{paths.DIST_INFO}/licenses"):
                    licenses.append(moved(file, name))
    merged = _merged(wheel.plan.binaries, built)
    theirs = [linked.binary for linked in merged.values()]

    def with_links(binary: Binary) -> Binary:
        links = (b.path for b in theirs if b.address in binary.projects and b.kind == SIDECAR)
        return replace(binary, links=(*binary.links, *links))

    own = [each.tags for each in built if each.tags]
    # The backend knows how old a Python its stable modules serve.
    stable = any(tags.abi == "abi3" for tags in own)
    modules = [b.extension for b in theirs if b.extension and not (stable and b.extension.abi3)]
    tags = narrowest([wheel.tags, tags_for(modules, python), *own])
    if plans.target[PythonsField].value:
        with blaming(plans.target.address, "pythons"):
            check_installs(required, tags)
    assert project
    return CompleteWheel(
        replace(wheel, plan=wheel.plan.changed(with_links)),
        tags,
        project,
        required,
        tuple(merged.values()),
        FrozenDict({path: names for each in built[::-1] for path, names in each.aliases.items()}),
        tuple(dict.fromkeys(file for each in built for file in each.files)),
        tuple(licenses),
        tuple(dict.fromkeys(packages for each in built for packages in each.compiled_in)),
    )


async def _for_distinct_pythons(plans: WheelPlans, wheels: Sequence[WheelPlan]) -> list[WheelPlan]:
    """Leaves out each wheel whose Python an earlier one serves.

    `wheels` differ only in their Python, and the oldest is first.
    """
    if not wheels[0].plan.projects:
        return list(wheels)
    first = await complete_wheel(WheelRequest(plans, wheels[0]), **implicitly())
    listed = plans.target[PythonsField].value
    pythons = {wheel: wheel.variant.python for wheel in wheels if wheel.variant.python}
    allowed = [w for w, p in pythons.items() if listed or allows(first.requires_python, p.minor)]
    if first.tags.abi in ("none", "abi3"):
        allowed = [wheels[0], *(w for w in allowed if not serves(first.tags, pythons[w]))]
    done = await concurrently(
        complete_wheel(WheelRequest(plans, w), **implicitly()) for w in allowed
    )
    kept: dict[WheelPlan, Tags] = {}
    for wheel, complete in zip(allowed, done):
        if not any(serves(tags, pythons[wheel]) for tags in kept.values()):
            kept[wheel] = complete.tags
    return list(kept)


async def wheels_to_build(plans: WheelPlans) -> list[WheelRequest]:
    """The planned wheels that are needed.

    Only a project's first wheel shows whether other Pythons need their own.
    """
    legs: dict[object, list[WheelPlan]] = {}
    for wheel in plans.wheels:
        legs.setdefault(replace(wheel.variant, python=None), []).append(wheel)
    found = await concurrently(_for_distinct_pythons(plans, wheels) for wheels in legs.values())
    return [WheelRequest(plans, wheel) for wheels in found for wheel in wheels]


async def compiled_binaries(plans: WheelPlans, wheel: WheelPlan) -> list[Binary]:
    """All that has compilations, with nothing compiled that needn't be."""
    planned = await concurrently(plan_compiles(b, **implicitly()) for b in plans.builds_of(wheel))
    return [*wheel.plan.compiled, *(binary for each in planned for binary in each.binaries)]


def rules() -> Any:
    return collect_rules()
