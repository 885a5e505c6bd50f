"""Describes PyTorch as a `Dependency`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from pants_cuda.errors import CudaError
from pants_cuda.facts.platforms import PLATFORMS, Platform
from pants_cuda.model.binary import Binary, Compilation
from pants_cuda.model.dependency import Dependency, Headers, LinkInput
from pants_cuda.model.toolchain import LocatedPart
from pants_cuda.model.torch import FULL, GLUE, STABLE, SYMBOLS, Torch
from pants_cuda.plan.torch_checks import locked_build
from pants_cuda.sandbox.layout import MOUNTS, TORCH_MOUNT

# ATen's headers and their users count on these, as they are in every installed toolkit.
_CUDA_HEADERS = ("cublas", "curand", "cusolver", "cusparse")


def part(name: str, api: str, torch: Torch, platform: Platform) -> LocatedPart:
    """A part of the PyTorch build that serves this API and platform.

    The stable interface is the same everywhere, so one download serves all platforms.
    """
    own = locked_build(torch, platform)
    if api == FULL:
        return torch.part(name, own)
    for build in torch.lock.builds:
        if build.platform in PLATFORMS and not PLATFORMS[build.platform].windows:
            return torch.part(name, build)
    raise CudaError(
        f"{torch.address} has no build for Linux, from which the stable interface is taken. Lock a"
        " release that has one."
    )


def with_headers(compilation: Compilation, binary: Binary, api: str, torch: Torch) -> Compilation:
    folders = ("include", "include/torch/csrc/api/include")
    own = part(api, api, torch, binary.platform)
    wanted = [Headers(own, TORCH_MOUNT, folders, may_thin=api == FULL and torch.is_shipped)]
    if api == FULL and (cuda := binary.toolchain):
        wanted += (Headers(cuda.part(f"lib/{n}"), f"{MOUNTS}/lib/{n}") for n in _CUDA_HEADERS)
    mounts = {headers.mount for headers in compilation.headers}
    more = (headers for headers in wanted if headers.mount not in mounts)
    return replace(compilation, headers=(*compilation.headers, *more))


def _full_libraries(binary: Binary, *, openmp: bool) -> Iterator[str]:
    yield from ("libc10.so", "libtorch_cpu.so")
    if binary.toolchain:
        yield from ("libc10_cuda.so", "libtorch_cuda.so")
    if binary.extension and not binary.extension.abi3:
        yield "libtorch_python.so"
    if openmp:
        yield "libgomp.so.1"


def dependencies_with_torch(binary: Binary, api: str, torch: Torch) -> tuple[Dependency, ...]:
    symbols, others = part(SYMBOLS, api, torch, binary.platform), binary.dependencies
    if api == FULL:
        # `at::parallel_for` is inline, and sizes its buffers by PyTorch's own OpenMP runtime.
        others = tuple(other for other in others if other.name != "libgomp")
        names = tuple(_full_libraries(binary, openmp=others != binary.dependencies))
        link = tuple(LinkInput(symbols, name, FULL, name) for name in names)
    else:
        names = ("torch_cpu.dll" if binary.platform.windows else "libtorch_cpu.so",)
        link = (
            LinkInput(symbols, "libtorch_cpu.so", GLUE, "libtorch_glue.a"),
            LinkInput(symbols, "libtorch_cpu.so", STABLE, names[0]),
        )
    own = Dependency(
        f"PyTorch {torch.label}",
        link=link,
        folders=("torch/lib",),
        from_system=names,
        always_requires=(torch.requirement(api),),
    )
    return (*others, own)
