"""Describes the libraries that a project's links name, and that we supply, as dependencies."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Iterator
from dataclasses import replace

from pants_cuda.backend import paths
from pants_cuda.backend.job import OPENMP, TORCH
from pants_cuda.backend.project import ProjectBuild
from pants_cuda.errors import CudaError
from pants_cuda.facts.cuda_libs import CUDART, LIBS, OF_THE_DRIVER, STATIC_LIBS
from pants_cuda.model.binary import Extension
from pants_cuda.model.dependency import Dependency
from pants_cuda.model.torch import FULL
from pants_cuda.plan import dependencies, torch_dependency
from pants_cuda.plan.locked_dependency import locked_dependency

OF_CUDA = (CUDART.name, *OF_THE_DRIVER, *LIBS, *STATIC_LIBS)


def _torch(build: ProjectBuild, openmp: Dependency) -> Dependency:
    """PyTorch, with all that a binary might need of it. A link keeps only what it does."""
    api, torch, pattern = build.pattern.torch_api, build.variant.torch, build.pattern
    assert api and torch
    toolchain = pattern.toolchain if build.variant.torch_runtime else None
    module = Extension(build.python, abi3=False)
    user = replace(pattern, toolchain=toolchain, extension=module, dependencies=(openmp,))
    return torch_dependency.dependencies_with_torch(user, api, torch)[-1]


def shared_for_static(build: ProjectBuild, names: Collection[str]) -> list[str]:
    """The libraries that are named as archives and linked as shared ones, for want of those."""
    toolchain, platform = build.pattern.toolchain, build.variant.platform
    return [
        STATIC_LIBS[name]
        for name in names
        if name in STATIC_LIBS
        and not (toolchain and dependencies.static_library(name, toolchain, platform))
    ]


def _of_cuda(
    build: ProjectBuild, names: Collection[str], folder: str
) -> Iterator[tuple[list[str], Dependency]]:
    toolchain, shared = build.pattern.toolchain, shared_for_static(build, names)
    if toolchain is None:
        raise CudaError("it links CUDA, but the wheel's field `toolchains` is empty. Set it.")
    wanted = (*names, *shared, *build.planned.cuda_libs)
    for found in dependencies.cuda(wanted, toolchain, build.variant, folder):
        yield [found.name, *[f"{found.name}_static"] * (found.name in shared)], found
    for name in (name for name in names if name in STATIC_LIBS):
        if archives := dependencies.static_library(name, toolchain, build.variant.platform):
            yield [name], archives


def named_dependencies(
    build: ProjectBuild, names: Collection[str], every: Collection[str], folder: str
) -> Iterator[tuple[list[str], Dependency]]:
    """The dependencies of a binary in this folder, each with the names that it answers.

    `every` has the names in all links, since a lock's libraries get their private names together.
    """
    pattern, platform = build.pattern, build.variant.platform
    if cuda := [name for name in names if name in OF_CUDA]:
        yield from _of_cuda(build, cuda, folder)
    openmp = dependencies.openmp(pattern.host, platform, folder)
    # `at::parallel_for` is inline, and sizes its buffers by PyTorch's own OpenMP runtime.
    shares_openmp = pattern.torch_api == FULL
    if OPENMP in names and not shares_openmp:
        yield [OPENMP], openmp
    if TORCH in names or (OPENMP in names and shares_openmp):
        yield [TORCH, *[OPENMP] * shares_openmp], _torch(build, openmp)
    for node, headers in zip(build.planned.locked, build.locked_headers):
        if any(paths.is_inside(name, headers.mount) for name in names):
            own = sorted(name for name in every if paths.is_inside(name, headers.mount))
            yield own, locked_dependency(node, platform, map(posixpath.basename, own))
    for name in names:
        if rest := paths.part_below(name, paths.REQUIREMENTS):
            place, file = posixpath.split(rest)
            yield [name], Dependency(file, folders=(place,), from_wheels=(file,))
