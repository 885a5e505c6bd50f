"""Finds what a `cuda_wheel` asks for that would have no effect on its wheels.

It is refused if a wheel would lack something for it, and gets a warning if not.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator

from pants.backend.python.target_types import PythonRequirementsField, PythonSourceField
from pants.core.goals.package import OutputPathField
from pants.core.target_types import FileSourceField, GenericTarget
from pants.engine.target import Dependencies, DependenciesRequest, Target

from pants_cuda.engine.compat.api import concurrently, implicitly, resolve_dependencies, targets_at
from pants_cuda.engine.files import files_in
from pants_cuda.errors import CudaError, blaming
from pants_cuda.matrix.plans import WheelPlans
from pants_cuda.metadata.declared import project_name
from pants_cuda.metadata.rules import ProjectFiles
from pants_cuda.model.binary import Binary
from pants_cuda.targets import wheel_fields
from pants_cuda.targets.native import NativeTarget
from pants_cuda.targets.programs import ProgramPlatformField

logger = logging.getLogger(__name__)


async def _dependencies_of(target: Target) -> list[Target]:
    request = DependenciesRequest(target.get(Dependencies))
    return list(await targets_at(await resolve_dependencies(request, **implicitly())))


async def report_unused(
    plans: WheelPlans, closure: Iterable[Target], project: ProjectFiles, built: Iterable[Binary]
) -> None:
    """Warns of, or refuses, the dependencies and fields that have no effect.

    `built` are the binaries that the projects of one wheel have given.
    """
    wheel, closure = plans.target, list(closure)
    # The readme and licences ship whatever target owns them.
    metadata = set(await files_in(project.digest))

    def dropped(targets: Iterable[Target]) -> list[str]:
        files = (t[FileSourceField].file_path for t in targets if t.has_field(FileSourceField))
        return sorted(set(files) - metadata)

    named = await _dependencies_of(wheel)
    for target in named:
        if isinstance(target, GenericTarget):
            named += [more for more in await _dependencies_of(target) if more not in named]
    needed = list(named)
    if dropped(closure):
        python = [target for target in closure if target.has_field(PythonSourceField)]
        below = await concurrently(_dependencies_of(target) for target in python)
        needed += (target for targets in below for target in targets)
    with blaming(wheel.address, "dependencies"):
        if files := dropped(needed):
            raise CudaError(_not_shipped(files))
        for target in named:
            _check_goes_in(target, wheel, project)
    for field, text in (*_unused_fields(plans, built), *_unused_in_programs(wheel, named)):
        logger.warning(f"{wheel.address}, field `{field}`: {text}")


def _not_shipped(files: list[str]) -> str:
    more = f" and {len(files) - 3} more" if len(files) > 3 else ""
    return (
        f"`files` targets never go into a wheel, so it would lack {', '.join(files[:3])}{more}."
        " Use `resources` for what the package needs, and `!!address` here for what it doesn't."
    )


def _check_goes_in(target: Target, wheel: Target, project: ProjectFiles) -> None:
    if target.has_field(PythonRequirementsField):
        lines = (*project.requires, *(wheel[wheel_fields.RequiresField].value or ()))
        required = {project_name(line) for line in lines}
        if any(project_name(str(r)) not in required for r in target[PythonRequirementsField].value):
            raise CudaError(
                f"{target.address} adds no requirement to the wheel. List it in pyproject.toml's"
                " `dependencies`, or remove it here."
            )
    elif target.has_field(OutputPathField) and not isinstance(target, NativeTarget):
        raise CudaError(
            f"{target.address} is a {target.alias}, and what it builds wouldn't go into this wheel."
            " Depend on its sources, or list it in pyproject.toml's `dependencies`."
        )


def _unused_in_programs(wheel: Target, named: Iterable[Target]) -> Iterator[tuple[str, str]]:
    for target in named:
        archs = target.has_field(ProgramPlatformField) and target[wheel_fields.ArchsField].value
        if archs and archs != wheel[wheel_fields.ArchsField].value:
            text = "is built with the wheel's `toolchains` and `archs`, and not with its own."
            yield "dependencies", f"{target.address} {text}"


def _unused_fields(plans: WheelPlans, built: Iterable[Binary]) -> Iterator[tuple[str, str]]:
    target = plans.target
    binaries = [*built, *(binary for wheel in plans.wheels for binary in wheel.plan.compiled)]
    used = {dependency.name for binary in binaries for dependency in binary.dependencies}
    if unused := [n for n in target[wheel_fields.BundleLibsField].value or () if n not in used]:
        text = f"{', '.join(unused)} is in no target's `cuda_libs`, so it isn't shipped."
        # Only code that uses CUDA could want to open it.
        if any(binary.toolchain for binary in binaries):
            raise CudaError(
                f"{target.address}, field `bundle_libs`: {text} Add it there, or remove it here."
            )
        yield "bundle_libs", text
    if (
        target[wheel_fields.ToolchainsField].value
        and binaries
        and not any(b.toolchain for b in binaries)
    ):
        yield "toolchains", "nothing in the wheel uses CUDA. Check `sources` and `when`."
    follow = plans.metadata_from or any(binary.extension for binary in binaries)
    if target[wheel_fields.PythonsField].value and not follow:
        yield (
            "pythons",
            "only extension modules follow it. Set `requires-python` to limit the wheel.",
        )
    if (target[OutputPathField].value or "").endswith(".whl"):
        yield "output_path", "this names a folder. Installers need a wheel to keep its own name."
    applied = binaries or plans.projects or any(wheel.plan.prebuilt for wheel in plans.wheels)
    if plans.graph.roots and not applied:
        yield "dependencies", "no native library goes into the wheel. Check `when` and `package`."
