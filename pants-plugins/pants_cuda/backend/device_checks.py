"""Refuses a project's wheel that would lack the device code that its `archs` ask for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pants_cuda.backend.compilations import CompileGroup
from pants_cuda.backend.job import PassResult
from pants_cuda.backend.project import ProjectBuild
from pants_cuda.backend.sm_choice import serves
from pants_cuda.errors import CudaError


def check_device_code(
    build: ProjectBuild,
    result: PassResult,
    groups: Sequence[CompileGroup],
    earlier: Mapping[str, object],
) -> None:
    """Refuses a build that compiles no CUDA source, or none for some of the wheel's SMs.

    It is asked before the compiles of a pass that has shown them all. `earlier` has text for a
    failure.
    """
    if result.wheel is None or result.to_run or not build.archs:
        return
    with_cuda = [group for group in groups if group.binary.compilations[0].archs]
    results = [earlier.get(lines[0].call.key) for group in with_cuda for lines in group.lines]
    failures = [text for text in results if isinstance(text, str)]
    if len(failures) == len(results) and build.only_user_of_cuda and not build.is_cmake:
        cause = f" Its setup.py reads {', '.join(result.switches)}." * bool(result.switches)
        if result.names_torch and not build.pattern.torch_api:
            cause += f" It may need PyTorch. {build.how_to_see_torch}"
        raise CudaError(
            f"{build.where}: its build compiled no CUDA source, so the wheel would be for the CPU"
            f" alone. Turn CUDA on with the field `env` or `config_settings`.{cause} For a wheel"
            " with no kernels, remove the wheel's field `archs`."
            + "".join(f"\n  {line}" for line in result.not_found)
            + "".join(f"\n\nIt went on after this failure:\n{text}" for text in failures[:1])
        )
    lists = [group.binary.compilations[0].archs for group in with_cuda]
    missing = [n for n in build.archs.numbers if not any(serves(archs, n) for archs in lists)]
    if lists and missing and not build.keeps_archs:
        own = sorted({number for archs in lists for number in archs.numbers})
        raise CudaError(
            f"{build.where}: the project chooses its own SMs, and none of them runs on"
            f" {', '.join(map(str, missing))} of the wheel's `archs`. It would build"
            f" {', '.join(map(str, own))}. Remove those from `archs`, or, if it reads a variable of"
            " its own, set that to {sms} in the field `env`."
        )
