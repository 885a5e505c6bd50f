"""The wheels that a goal's arguments name: targets, which are built, and files."""

from __future__ import annotations

import glob
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pants.base.specs import Specs
from pants.engine.fs import FileEntry

from pants_cuda.engine.compat.api import addresses_from_specs, concurrently, implicitly, targets_at
from pants_cuda.errors import CudaError
from pants_cuda.matrix.project_rules import wheels_to_build
from pants_cuda.matrix.rules import WheelPlansRequest, plan_wheels
from pants_cuda.targets.wheel_fields import PyprojectField
from pants_cuda.wheel.rules import build_wheel


@dataclass(frozen=True)
class GivenWheels:
    built: tuple[FileEntry, ...]
    # These are read where they lie, since Pants sees neither ignored files nor outside ones.
    paths: tuple[str, ...]


def _take_wheel_files(specs: Specs, root: str) -> tuple[list[str], Specs]:
    """The wheel files among the arguments, and the other arguments."""
    given = specs.includes
    files = [spec for spec in given.file_literals if spec.file.endswith(".whl")]
    globs = [spec for spec in given.file_globs if spec.glob.endswith(".whl")]
    paths = [spec.file for spec in files]
    for spec in globs:
        pattern = os.path.join(glob.escape(root), spec.glob)
        paths += sorted(glob.glob(pattern, recursive=True)) or [spec.glob]
    others = replace(
        given,
        file_literals=tuple(spec for spec in given.file_literals if spec not in files),
        file_globs=tuple(spec for spec in given.file_globs if spec not in globs),
    )
    return paths, replace(specs, includes=others)


async def given_wheels(specs: Specs, files: Sequence[str], root: str, goal: str) -> GivenWheels:
    arguments, others = _take_wheel_files(specs, root)
    paths = [os.path.join(root, os.path.expanduser(path)) for path in (*arguments, *files)]
    for path in paths:
        if not os.path.isfile(path):
            raise CudaError(f"There is no file {path}. Give a wheel file or a cuda_wheel target.")
    addresses = await addresses_from_specs(others)
    targets = await targets_at(addresses)
    wanted = [WheelPlansRequest(target) for target in targets if target.has_field(PyprojectField)]
    if not wanted and not paths:
        raise CudaError(
            f"No wheel was given. Name a cuda_wheel or a file, as in `pants {goal} //:wheel`,"
            f" `pants {goal} dist/x.whl` or `pants {goal} --file=/downloads/x.whl`."
        )
    planned = await concurrently(plan_wheels(r, **implicitly()) for r in wanted)
    found = await concurrently(wheels_to_build(plans) for plans in planned)
    builds = [request for requests in found for request in requests]
    wheels = await concurrently(build_wheel(r, **implicitly()) for r in builds)
    return GivenWheels(tuple(wheel.file for wheel in wheels), tuple(dict.fromkeys(paths)))
