"""Code that compilers and headers put into a binary, and whose licence asks for a notice."""

from __future__ import annotations

from collections.abc import Iterator

from pants_cuda.facts.cuda_libs import CudaLib
from pants_cuda.facts.lock import CONDA, Package, Part
from pants_cuda.fetch.recipes import NOTICES, tool_part
from pants_cuda.model.binary import Binary
from pants_cuda.model.dependency import Dependency, MatchingFiles
from pants_cuda.model.toolchain import LocatedPart, Toolchain
from pants_cuda.model.torch import Torch
from pants_cuda.plan import torch_dependency

WINPTHREADS_LICENSE = "MIT AND BSD-3-Clause"
# Thrust, with parts from FreeBSD and Boost; CUB; and libcu++, which both include.
_CCCL_LICENSE = (
    "Apache-2.0 AND BSD-2-Clause AND BSL-1.0 AND BSD-3-Clause AND Apache-2.0 WITH LLVM-exception"
)


def _licences_of(package: Package) -> LocatedPart:
    return LocatedPart(NOTICES, Part(NOTICES, (package,)), f" of {package.name}")


def _cccl_package(toolchain: Toolchain) -> Package | None:
    packages = toolchain.part("headers").packages
    return next((package for package in packages if "cccl" in package.name), None)


def toolkit_license(lib: CudaLib, toolchain: Toolchain) -> Iterator[MatchingFiles]:
    """The toolkit's licence, where a library has to ship with it.

    The text in nvJitLink's wheels is too old to list it as distributable, unlike conda's.
    """
    package = _cccl_package(toolchain)
    if lib.name == "nvjitlink" and package and package.source == CONDA:
        yield MatchingFiles(_licences_of(package), "LICENSE", f"{lib.name}/cuda-toolkit")


def compiler_notices(binary: Binary) -> Iterator[Dependency]:
    """The notices for what the compiler links in.

    GCC's and glibc's own pieces need none, by the exceptions in their licences.
    """
    if not binary.platform.windows:
        return
    gcc = binary.host.part(binary.platform)
    runtime = gcc.package("mingw-w64-ucrt-x86_64-crt-git")
    assert runtime
    text = MatchingFiles(_licences_of(runtime), "COPYING", "mingw-w64")
    yield Dependency("mingw-w64", licenses=(text,), license="ZPL-2.1", release=runtime)
    if binary.cxx:
        yield Dependency(
            "winpthreads",
            licenses=(MatchingFiles(gcc, r"openmp/LICENSE\.winpthreads", "winpthreads"),),
            license=WINPTHREADS_LICENSE,
            release=gcc.package("libwinpthread"),
        )


def cccl_notice(toolchain: Toolchain) -> Dependency:
    """The notice for CCCL's headers.

    Most of its packages hold only NVIDIA's own licence, so the text is from one that has all.
    """
    (with_text,) = tool_part(NOTICES).packages
    return Dependency(
        "cccl",
        licenses=(MatchingFiles(_licences_of(with_text), "LICENSE", "cccl"),),
        license=_CCCL_LICENSE,
        release=_cccl_package(toolchain),
    )


def pytorch_notice(binary: Binary, torch: Torch) -> Dependency:
    """The notice for PyTorch's headers.

    Much of its API is inline, and so is the pybind11 that comes with it.
    """
    assert binary.torch_api
    part = torch_dependency.part(NOTICES, binary.torch_api, torch, binary.platform)
    texts = MatchingFiles(part, "(?P<path>.*)", "pytorch")
    return Dependency(
        "torch", licenses=(texts,), license="BSD-3-Clause", release=part.package("torch")
    )
