"""Refuses the builds against PyTorch that would not load, or would be wrong once loaded."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from pants_cuda.errors import CudaError
from pants_cuda.facts.platforms import Platform
from pants_cuda.facts.torch_lock import OLDEST_STABLE_API, TorchBuild
from pants_cuda.model.binary import Binary, Plan
from pants_cuda.model.nodes import PROGRAM, Node
from pants_cuda.model.torch import FULL, Torch
from pants_cuda.model.variant import Variant

_ANOTHER = 'lock a build such as version="{}+cu{}" from an index that has it'


def locked_build(torch: Torch, platform: Platform) -> TorchBuild:
    build = torch.lock.find(platform.tag)
    if build is None:
        raise CudaError(
            f"the field `platforms` has {platform.tag}, for which there is no PyTorch"
            f" {torch.lock.version} ({torch.address}). Leave that platform out, or name another"
            " release in the field `torch`."
        )
    return build


def _another_build_advice(torch: Torch, binary: Binary) -> str:
    assert binary.toolchain
    return _ANOTHER.format(torch.lock.version.partition("+")[0], binary.toolchain.toolkit.tag)


def check_binary(binary: Binary, api: str, torch: Torch) -> None:
    if binary.kind == PROGRAM:
        raise CudaError(
            f"{binary.address}: {binary.file} is a program, and so can't use PyTorch, which Python"
            " loads. Leave it out of the wheel, or take PyTorch out of its dependencies."
        )
    if api != FULL:
        if torch.series < OLDEST_STABLE_API:
            raise CudaError(
                f"{binary.address} uses PyTorch's stable API, which PyTorch {torch.lock.version}"
                f" ({torch.address}) doesn't have yet. Remove that release from the field `torch`."
            )
        return
    if binary.platform.windows:
        raise CudaError(
            f"{binary.address} uses PyTorch's full API, which on Windows only MSVC's C++ can call."
            ' Remove win_amd64 from the field `platforms`, or move to torch_api="stable".'
        )
    if binary.toolchain and not locked_build(torch, binary.platform).cuda:
        raise CudaError(
            f"{binary.address} uses CUDA, but PyTorch {torch.lock.version} ({torch.address}) has"
            f" none on {binary.platform.tag}. In the field `torch` name a release that has, or"
            f" {_another_build_advice(torch, binary)}."
        )


def check_build_requirements(node: Node) -> None:
    if any(re.match(r"pybind11(?![\w-])", line, re.IGNORECASE) for line in node.build_requirements):
        raise CudaError(
            f"{node.address}, field `build_requirements`: PyTorch brings its own pybind11, and a"
            " module shares types with it only through that one. Remove pybind11."
        )


def check_runtime(binaries: Iterable[Binary], variant: Variant, torch: Torch) -> None:
    """Refuses a wheel that should use the CUDA libraries that come with PyTorch, and can't."""
    build = locked_build(torch, variant.platform)
    for binary in binaries:
        if binary.toolchain is None:
            continue
        if binary.toolchain.toolkit.major != build.cuda_version[0]:
            raise CudaError(
                f"{binary.toolchain.address} is CUDA {binary.toolchain.toolkit.label}, but PyTorch"
                f" {torch.lock.version} ({torch.address}) is built for CUDA {build.cuda}, and the"
                f" full API shares its runtime. In the field `toolchains` name CUDA {build.cuda},"
                f" or {_another_build_advice(torch, binary)}."
            )
        if variant.runtime == "static" or variant.bundle_libs:
            field = "bundle_libs" if variant.bundle_libs else "cuda_runtime"
            raise CudaError(
                f"the field `{field}` would give the wheel CUDA libraries of its own, but the full"
                " API of PyTorch must share PyTorch's. Remove that field."
            )


def minor_mismatches(plan: Plan, torch: Torch) -> Iterator[str]:
    for binary in plan.with_projects:
        if binary.torch_api == FULL and binary.toolchain:
            build = locked_build(torch, binary.platform)
            if binary.toolchain.toolkit.version != build.cuda_version:
                yield (
                    f"it is built with CUDA {binary.toolchain.toolkit.label}, and will run on the"
                    f" CUDA {build.cuda} runtime of PyTorch {torch.lock.version}. That usually"
                    f" works; a toolchain of CUDA {build.cuda} is sure to."
                )
