"""Gets the files of a `Dependency`: those to link, those to ship, and their licences."""

from __future__ import annotations

import fnmatch
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from pants.engine.fs import CreateDigest, FileContent, FileEntry, PathGlobs
from pants.util.frozendict import FrozenDict

from pants_cuda.engine.checkout.globs import escape_glob
from pants_cuda.engine.compat.api import (
    collect_rules,
    concurrently,
    create_digest,
    implicitly,
    path_globs_to_digest,
    rule,
)
from pants_cuda.engine.download_rules import download_part
from pants_cuda.engine.files import files_and_links_in, files_in, moved
from pants_cuda.engine.tool_code import plugin_files
from pants_cuda.engine.tool_rules import Sandbox, run_tool
from pants_cuda.errors import CudaError, blaming
from pants_cuda.facts.lock import PYPI, Part
from pants_cuda.facts.platforms import Platform
from pants_cuda.fetch.recipes import tool_part
from pants_cuda.link import linux, windows
from pants_cuda.link.library_names import find_library
from pants_cuda.link.private_copy_tool import MAKE_PRIVATE_COPY, PrivateCopyJob
from pants_cuda.link.private_runtime_tool import LINK_PRIVATE_RUNTIME, PrivateRuntimeJob
from pants_cuda.link.rename_tool import RENAME_DLLS
from pants_cuda.link.stub_tool import MAKE_STUB, StubJob
from pants_cuda.link.torch_rules import torch_link_input
from pants_cuda.model.dependency import (
    AS_IS,
    BY_NAME,
    PRIVATE,
    RELINKED,
    STUB,
    Dependency,
    InPlugin,
    InRepository,
    LinkInput,
    MatchingFiles,
    PipPackages,
)
from pants_cuda.model.toolchain import HostCompiler, LocatedPart
from pants_cuda.model.torch import FULL, GLUE, STABLE
from pants_cuda.sandbox.layout import MOUNTS, WORK
from pants_cuda.toolchain.launcher_rules import gcc_mounts
from pants_cuda.toolchain.part_rules import fetch_packages, fetch_part, part_files


@dataclass(frozen=True)
class SupplyDependencyRequest:
    dependency: Dependency
    platform: Platform
    host: HostCompiler | None = None  # For making stubs and the private runtime.
    folder: str = ""  # The binary's, where private copies go.
    generated: tuple[FileEntry, ...] = ()
    external: tuple[str, ...] = ()  # Globs of the libraries that are linked and not shipped.


@dataclass(frozen=True)
class SuppliedDependency:
    dependency: Dependency
    link: tuple[FileEntry, ...]
    ship: tuple[FileEntry, ...]  # At their paths in the wheel.
    licenses: tuple[FileEntry, ...]


def _private_name(library: FileEntry, *, same_length: bool = False) -> str:
    """Names a library after its content, so that it is never taken for another package's copy."""
    stem, dot, suffix = library.path.partition(".")
    mark = f"-{library.file_digest.fingerprint[:8]}"
    if same_length:
        stem = stem.removeprefix("lib")[: len(stem) - len(mark)]
    return f"{stem}{mark}{dot}{suffix}"


def _is_external(request: SupplyDependencyRequest, library: FileEntry) -> bool:
    """Whether `external_libraries` names it.

    A library's file may have a longer version than the name by which it is needed.
    """
    parts = posixpath.basename(library.path).lower().split(".")
    names = [".".join(parts[:count]) for count in range(2, len(parts) + 1)]
    return any(fnmatch.filter(names, glob.lower()) for glob in request.external)


async def _stub(request: SupplyDependencyRequest, model: FileEntry, name: str) -> FileEntry:
    platform, source = request.platform, f"{WORK}/stub.c"
    assert request.host
    stub_command = windows.stub_command if platform.windows else linux.stub_command
    job = StubJob(f"{WORK}/model", source, stub_command(platform, source, name))
    sandbox = Sandbox((moved(model, job.model),), await gcc_mounts(request.host, platform), (name,))
    reply = await run_tool(
        MAKE_STUB, job, f"Make an import stub of {name} ({platform.tag})", sandbox
    )
    return reply.output(name)


async def _private_elf_copies(libraries: list[FileEntry]) -> list[FileEntry]:
    """Copies the libraries under private names.

    Where one needs another, its copy needs the other's copy.
    """
    names, patchelf = {f.path: _private_name(f) for f in libraries}, f"{MOUNTS}/patchelf"
    job = PrivateCopyJob(names, f"{patchelf}/bin/patchelf")
    mounts = FrozenDict({patchelf: await download_part(tool_part("patchelf"))})
    sandbox = Sandbox(tuple(libraries), mounts, tuple(names.values()))
    reply = await run_tool(
        MAKE_PRIVATE_COPY, job, f"Give {', '.join(names)} a private name", sandbox
    )
    return [reply.output(name) for name in names.values()]


async def _private_runtime(
    request: SupplyDependencyRequest, archive: FileEntry, name: str
) -> FileEntry:
    platform, name = request.platform, _private_name(moved(archive, name))
    assert request.host
    job = PrivateRuntimeJob(archive.path, name, platform.triple, platform.machine)
    sandbox = Sandbox((archive,), await gcc_mounts(request.host, platform), (name,))
    description = f"Make the private CUDA runtime {name} ({platform.tag})"
    return (await run_tool(LINK_PRIVATE_RUNTIME, job, description, sandbox)).output(name)


async def _private_dll_copies(library: FileEntry, needs: list[FileEntry]) -> list[FileEntry]:
    """Copies a DLL and those that it needs under private names.

    The library's copy needs the copies of the others.
    """
    names = {library.path: _private_name(library)}
    names.update((need.path, _private_name(need, same_length=True)) for need in needs)
    sandbox = Sandbox((library, *needs), outputs=tuple(names.values()))
    reply = await run_tool(RENAME_DLLS, names, f"Give {library.path} a private name", sandbox)
    return [reply.output(name) for name in names.values()]


async def _link_input(
    request: SupplyDependencyRequest, wanted: LinkInput
) -> tuple[FileEntry, list[FileEntry]]:
    """Returns the file to link, and the private copies to ship."""
    if isinstance(wanted.origin, InRepository):
        generated = {file.path: file for file in request.generated}
        found = await files_in(await path_globs_to_digest(PathGlobs([escape_glob(wanted.path)])))
        return {**found, **generated}[wanted.path], []
    if wanted.use in (FULL, STABLE, GLUE):
        assert request.host
        return await torch_link_input(wanted, request.host, request.platform), []
    part = await part_files(wanted.origin, **implicitly())
    if wanted.use == RELINKED and wanted.path not in part.files:
        raise CudaError(
            f'cuda_runtime="bundle" is made from NVIDIA\'s static runtime, which `{part.name}`'
            f"{wanted.origin.label} lacks. Install it, or choose another `cuda_runtime`."
        )
    file = part.take(wanted.path)
    if wanted.use == AS_IS:
        return file, []
    if wanted.use == STUB:
        return await _stub(request, file, wanted.name), []
    if wanted.use == RELINKED:
        private = await _private_runtime(request, file, wanted.name)
        return private, [private]
    if wanted.name:
        return await _stub(request, file, wanted.name), [moved(file, wanted.name)]
    if _is_external(request, file):
        return await _stub(request, file, file.path) if request.platform.windows else file, []
    if not request.platform.windows:
        (private,) = await _private_elf_copies([file])
        return private, [private]
    copies = await _private_dll_copies(file, [part.take(need) for need in wanted.needs])
    return await _stub(request, file, copies[0].path), copies


async def _matching_files(
    wanted: Iterable[MatchingFiles], linked: Iterable[FileEntry]
) -> list[FileEntry]:
    """The files that match, at their paths in the wheel.

    A dependency in the repository ships only files that it also offers for linking.
    """
    found = []
    for files in wanted:
        if isinstance(files.origin, LocatedPart):
            offered = (await part_files(files.origin, **implicitly())).files.values()
        elif isinstance(files.origin, PipPackages):
            offered = (await files_in(await fetch_packages(files.origin))).values()
        elif isinstance(files.origin, InPlugin):
            contents = (FileContent(*item) for item in plugin_files(files.origin.folder).items())
            offered = (await files_in(await create_digest(CreateDigest(contents)))).values()
        else:
            offered = linked
        for file in offered:
            if match := re.fullmatch(files.pattern, file.path):
                path = match.groupdict().get("path") or posixpath.basename(file.path)
                found.append(moved(file, posixpath.join(files.folder, path)))
    return found


def _moved_to_folder(file: FileEntry, folder: str) -> FileEntry:
    return moved(file, posixpath.join(folder, posixpath.basename(file.path)))


async def _supply_locked_library(request: SupplyDependencyRequest) -> SuppliedDependency:
    """Gets the files of a `cuda_locked_library`.

    conda's shared libraries ship, and a wheel's are used where it is installed.
    """
    dependency, platform, origin = (
        request.dependency,
        request.platform,
        request.dependency.link[0].origin,
    )
    assert isinstance(origin, LocatedPart) and isinstance(origin.source, Part)
    files = await files_and_links_in(await fetch_part(origin))
    named = [find_library(wanted.path, files, platform) for wanted in dependency.link]
    # Several names may lead to one library, as `blas` and `lapack` do to OpenBLAS.
    found = {file.file_digest: file for file in named}.values()
    static = [_moved_to_folder(file, "") for file in found if file.path.endswith(".a")]
    shared = [file for file in found if not file.path.endswith(".a")]
    link, ship = [_moved_to_folder(file, "") for file in shared], []
    if origin.source.packages[0].source == PYPI:
        folders = tuple(dict.fromkeys(posixpath.dirname(file.path) for file in shared))
        dependency = replace(dependency, folders=folders, from_wheels=tuple(f.path for f in link))
        if platform.windows:
            link = list(await concurrently(_stub(request, file, file.path) for file in link))
    elif platform.windows:
        if not all(_is_external(request, file) for file in link):
            raise CudaError(
                f"conda-forge's DLLs can't be shipped for {platform.tag}. Give the target"
                ' when="os==linux", and put the DLL in a cuda_prebuilt_library.'
            )
        link = list(await concurrently(_stub(request, file, file.path) for file in link))
    elif ours := [file for file in link if not _is_external(request, file)]:
        private = await _private_elf_copies(ours)
        link = [*private, *(file for file in link if file not in ours)]
        ship = [_moved_to_folder(file, request.folder) for file in private]
        dependency = replace(dependency, folders=(request.folder,))
    licenses = tuple(await _matching_files(dependency.licenses, ()))
    return SuppliedDependency(dependency, (*static, *link), tuple(ship), licenses)


@rule
async def supply_dependency(request: SupplyDependencyRequest) -> SuppliedDependency:
    dependency = request.dependency
    if any(wanted.use == BY_NAME for wanted in dependency.link):
        with blaming(f"the cuda_locked_library of {dependency.name}"):
            return await _supply_locked_library(request)
    inputs = await concurrently(_link_input(request, wanted) for wanted in dependency.link)
    link = tuple(file for file, _ in inputs)
    private = (_moved_to_folder(copy, request.folder) for _, copies in inputs for copy in copies)
    ship = (*private, *await _matching_files(dependency.ship, link))
    if not ship and any(wanted.use == PRIVATE for wanted in dependency.link):
        return SuppliedDependency(Dependency(dependency.name), link, (), ())  # It is external.
    return SuppliedDependency(
        dependency, link, ship, tuple(await _matching_files(dependency.licenses, ()))
    )


def rules() -> Any:
    return collect_rules()
