"""Builds a project, and describes what it gives to a wheel as native targets' results are."""

from __future__ import annotations

import logging
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pants.engine.fs import CreateDigest, Digest, FileEntry
from pants.util.frozendict import FrozenDict

from pants_cuda.backend import paths, report
from pants_cuda.backend.job import LIMITED_API, ShippedBinary, TidyWheel
from pants_cuda.backend.knowledge import SettledBuild
from pants_cuda.backend.libraries import OF_CUDA, named_dependencies, shared_for_static
from pants_cuda.backend.pass_rules import settle_build
from pants_cuda.backend.project import ProjectBuild
from pants_cuda.engine.checkout.fresh_rules import CheckAfterBuildRequest, check_after_build
from pants_cuda.engine.compat.api import (
    collect_rules,
    concurrently,
    create_digest,
    implicitly,
    rule,
)
from pants_cuda.engine.files import moved
from pants_cuda.errors import CudaError, blaming
from pants_cuda.facts.cuda_libs import CUDART, STATIC_LIBS
from pants_cuda.graph.rules import Graph
from pants_cuda.link.rules import LinkedBinary, supplies_for
from pants_cuda.loader.naming import parse_prebuilt
from pants_cuda.model.binary import Binary, Extension
from pants_cuda.model.dependency import Dependency, PipPackages
from pants_cuda.model.nodes import EXTENSION, PROGRAM, SIDECAR
from pants_cuda.plan.locked_dependency import locked_dependency
from pants_cuda.plan.tags import Tags
from pants_cuda.plan.torch_checks import check_binary
from pants_cuda.sandbox.layout import TORCH_MOUNT

logger = logging.getLogger(__name__)

_STEMS_OF_CUDA = ("libcu", "libprivate_cudart", "libnv", "libnccl", "cu", "nv")
_STEMS_OF_TORCH = ("libtorch", "libc10", "torch_")


@dataclass(frozen=True)
class BuiltByProject:
    """What a project's build gives to a wheel. Files are at their paths in the wheel."""

    binaries: tuple[LinkedBinary, ...]
    aliases: FrozenDict[str, tuple[str, ...]]
    files: tuple[FileEntry, ...]
    dist_info: Digest
    tags: Tags | None  # Its backend's, unless the binaries alone decide.
    requires_python: str
    compiled_in: tuple[PipPackages, ...]


def _with_libraries(shipped: ShippedBinary, wheel: TidyWheel) -> Iterator[ShippedBinary]:
    queue = [shipped]
    for member in queue:
        yield member
        needed = (b for b in wheel.binaries if posixpath.basename(b.path) in member.needed)
        queue += [other for other in needed if other not in queue]


def _dependencies(
    build: ProjectBuild, settled: SettledBuild, shipped: ShippedBinary, *, uses_cuda: bool
) -> Iterator[Dependency]:
    names = [name for name in shipped.libraries if uses_cuda or name not in OF_CUDA]
    names += [CUDART.name] * uses_cuda
    folder, answered = posixpath.dirname(shipped.path), set()
    for own, dependency in named_dependencies(build, names, settled.known.libraries, folder):
        answered.update(own)
        # A link drops a library of which it uses nothing.
        if dependency.name != "libgomp" or any("gomp" in name for name in shipped.needed):
            yield dependency
    searched = {f for key in shipped.compiles for f in settled.answers[key].line.folders}
    for node, headers in zip(build.planned.locked, build.locked_headers):
        linked, seen = (
            any(paths.is_inside(p, headers.mount) for p in it) for it in (answered, searched)
        )
        if seen and not linked:
            # One that lends only its headers still brings its licence.
            yield replace(
                locked_dependency(node, build.variant.platform), link=(), always_requires=()
            )


def _binary(build: ProjectBuild, settled: SettledBuild, shipped: ShippedBinary) -> Binary:
    pattern = build.pattern
    torch = build.variant.torch
    folder, file = posixpath.split(shipped.path)
    needed = [name for each in _with_libraries(shipped, settled.wheel) for name in each.needed]
    static = pattern.runtime == "static" and CUDART.name in shipped.libraries
    static = static or any(name in STATIC_LIBS for name in shipped.libraries)
    if shipped.needs_archive_for and (shared := shared_for_static(build, shipped.libraries)):
        raise CudaError(
            f"{shipped.path} calls {shipped.needs_archive_for[0]}, which only NVIDIA's static"
            f" library has, and this toolchain has {', '.join(shared)} only as a shared one. Turn"
            " that part of the project off."
        )
    names_cuda = any(name in OF_CUDA for name in shipped.libraries)
    uses_cuda = names_cuda and bool(
        static or shipped.sms or any(n.startswith(_STEMS_OF_CUDA) for n in shipped.needed)
    )
    api = pattern.torch_api if any(name.startswith(_STEMS_OF_TORCH) for name in needed) else None
    kind = PROGRAM if shipped.program else EXTENSION if shipped.module else SIDECAR
    in_package = kind == SIDECAR and all(map(str.isidentifier, folder.split("/")))
    limited = shipped.python_api == LIMITED_API
    binary = replace(
        pattern,
        kind=kind,
        path=shipped.path,
        package=folder.replace("/", ".") if in_package or kind == EXTENSION else None,
        load_name=parse_prebuilt(file)[0].removeprefix("lib") if in_package else None,
        toolchain=pattern.toolchain if uses_cuda else None,
        dependencies=tuple(_dependencies(build, settled, shipped, uses_cuda=uses_cuda)),
        cxx=shipped.cxx,
        extension=Extension(build.python, limited) if shipped.python_api else None,
        torch_api=api,
    )
    if api and torch:
        check_binary(binary, api, torch)
    return binary


def _compiled_in(build: ProjectBuild, settled: SettledBuild) -> tuple[PipPackages, ...]:
    """The build's requirements of which a binary holds code."""
    releases = dict(settled.last.result.packages)
    keys = {key for shipped in settled.wheel.binaries for key in shipped.compiles}
    read = {file.path for key in keys for file in settled.answers[key].compiled.request.files}
    tops = {
        rest.partition("/")[0] for p in read if (rest := paths.part_below(p, paths.REQUIREMENTS))
    }
    pins = tuple(sorted({releases[top] for top in tops if top in releases}))
    return (PipPackages(pins, build.python, build.variant.platform, True),) if pins else ()


def _tags(build: ProjectBuild, wheel: TidyWheel) -> Tags | None:
    if build.is_cmake or (wheel.abi_tag == "none" and not wheel.python_tag.startswith("cp")):
        return None
    own = Tags(f"cp3{build.python.minor}", f"cp{build.python.digits}")
    return Tags(wheel.python_tag, "abi3") if wheel.abi_tag == "abi3" else own


@dataclass(frozen=True)
class ProjectNotice:
    """What the user is told of a project's build.

    Equal ones are shown once, however many Pythons give them.
    """

    title: str
    report: tuple[str, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class NoticeShown:
    pass


@rule
async def show_notice(notice: ProjectNotice) -> NoticeShown:
    for log, lines in ((logger.info, notice.report), (logger.warning, notice.warnings)):
        if lines:
            log("\n".join((notice.title, *lines)).replace("\n", "\n  "))
    return NoticeShown()


def _notice(build: ProjectBuild, settled: SettledBuild) -> ProjectNotice:
    wheel, calls = settled.wheel, {key: a.line.call for key, a in settled.answers.items()}
    label = build.label()
    return ProjectNotice(
        f"{build.address}{f' ({label})' if label else ''}:",
        (
            *report.describe_binaries(wheel.binaries, calls),
            *report.replaced_sms(settled.answers.values()),
            *report.linked_as_shared(shared_for_static(build, sorted(settled.known.libraries))),
            *wheel.notes,
        ),
        (
            *settled.last.result.not_found,
            *report.warn_of_failed_compiles(
                a.line.call for a in settled.answers.values() if a.compiled.failure
            ),
            *(report.warn_of_missing_sms(wheel.binaries, build.archs) if build.keeps_archs else ()),
        ),
    )


def _check_uses_torch(build: ProjectBuild, settled: SettledBuild) -> None:
    """Refuses a project that is given PyTorch and makes no use of it.

    A `setup.py` that imports PyTorch has seen it, and may want no more than its version.
    """
    excused = not build.only_user_of_torch or settled.last.result.imported_torch
    if not build.pattern.torch_api or (excused and not build.is_cmake):
        return
    if not any(answer.line.searches(TORCH_MOUNT) for answer in settled.answers.values()):
        raise CudaError(
            f"{build.where}: it is built for PyTorch, but none of its sources is given PyTorch's"
            " headers. Turn that part of the project on, or remove the wheel's field `torch` and"
            " any `torch_api`. CMake gets them from find_package(Torch) and ${TORCH_LIBRARIES}."
        )


def _below(files: Mapping[str, FileEntry], folder: str) -> dict[str, FileEntry]:
    return {
        rest: moved(f, rest)
        for path, f in files.items()
        if (rest := paths.part_below(path, folder))
    }


@rule
async def build_project(build: ProjectBuild) -> BuiltByProject:
    settled = await settle_build(build, **implicitly())
    wheel, outputs = settled.wheel, settled.last.reply.run.files
    _check_uses_torch(build, settled)
    await show_notice(_notice(build, settled), **implicitly())
    with blaming(build.where):
        binaries = [_binary(build, settled, shipped) for shipped in wheel.binaries]
    supplies = await concurrently(supplies_for(b, b.dependencies, Graph((), ())) for b in binaries)
    files = _below(outputs, paths.WHEEL)
    linked = tuple(
        LinkedBinary(
            binary,
            files.pop(binary.path),
            tuple(supplied),
            any(settled.answers[key].compiled.has_cccl for key in shipped.compiles),
        )
        for binary, supplied, shipped in zip(binaries, supplies, wheel.binaries)
    )
    await check_after_build(CheckAfterBuildRequest(settled.last.reply.run.digest), **implicitly())
    dist_info = (file for path, file in outputs.items() if paths.is_inside(path, paths.DIST_INFO))
    return BuiltByProject(
        linked,
        FrozenDict({shipped.path: shipped.aliases for shipped in wheel.binaries}),
        tuple(files.values()),
        await create_digest(CreateDigest(dist_info)),
        _tags(build, wheel),
        wheel.requires_python,
        _compiled_in(build, settled),
    )


def rules() -> Any:
    return collect_rules()
