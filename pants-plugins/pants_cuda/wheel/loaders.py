"""Put `_cuda_loader.py` into the packages that need it."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import Any

from pants_cuda.errors import CudaError
from pants_cuda.loader.naming import parse_prebuilt
from pants_cuda.loader.render import render_loader
from pants_cuda.wheel.audit.needs import BinaryNeeds, closure, nvidia_closure
from pants_cuda.wheel.contents import Contents, Member, NativeMember, read_content
from pants_cuda.wheel.init_hook import run_on_import

# One statement that binds no name of the user's, so that it can share a line with theirs.
FIND_DLLS = '__import__("_cuda_loader", globals(), level=1).add_dll_directories()'


def add_loaders(
    contents: Contents,
    needs: dict[str, BinaryNeeds],
    nvidia_libs: Mapping[str, Sequence[str]],
    *,
    windows: bool,
) -> None:
    offered: dict[str, list[NativeMember]] = {}
    # The binaries that are loaded without `load()`, by the package whose import prepares for that.
    hooked: dict[str, list[NativeMember]] = {}
    own_loaders = _with_own_loaders(contents) if windows else set()
    for _, binary in sorted(contents.binaries.items()):
        top = binary.path.split("/")[0]
        opened = binary.kind in ("sidecar", "prebuilt") and top in own_loaders
        if opened and (needs[binary.path].bundled or _needs_dll_folders(binary, needs)):
            hooked.setdefault(top, []).append(binary)
        if binary.kind in ("sidecar", "prebuilt") and binary.package:
            offered.setdefault(binary.package, []).append(binary)
        elif windows and binary.kind == "extension" and _needs_dll_folders(binary, needs):
            hooked.setdefault(_top_level_package(binary), []).append(binary)

    for package in sorted({*offered, *hooked}):
        folder = package.replace(".", "/")
        served = [*offered.get(package, []), *hooked.get(package, [])]
        builds = [_build(binary, folder, needs) for binary in offered.get(package, [])]
        parts = [part for binary in served for part in closure(binary, needs)]
        dll_folders = sorted({_relative(part.folder, folder) for part in parts}) if windows else []
        used = sorted({name for part in parts for name in needs[part.path].nvidia})
        path = f"{folder}/_cuda_loader.py"
        if path in contents.members:
            raise CudaError(
                f"{contents.members[path].content!s} would be overwritten by the generated "
                f"{path}. Rename it, or leave it out of the wheel's `dependencies`."
            )
        majors = {part.cuda[0] for part in parts if part.cuda and part.runtime == "system"}
        folders = {name: nvidia_libs[name] for name in used}
        # An own loader may pass `winmode=0`, and NVRTC opens its builtins: both search only PATH.
        on_path = package in hooked and (package in own_loaders or any("nvrtc" in n for n in used))
        modules = _modules_in(contents, folder)
        named = [*modules.items(), *((identify(b)[0], b) for b in offered.get(package, []))]
        text = render_loader(
            package,
            builds,
            dll_folders,
            folders,
            system_majors=majors,
            extend_path=on_path,
            modules=modules,
            need_driver=_needing_a_driver(named, needs, folder, windows=windows),
        )
        contents.add(Member(path, text.encode()))
        if package in hooked:
            run_on_import(contents, folder, FIND_DLLS)


def _needing_a_driver(
    named: Sequence[tuple[str, NativeMember]],
    needs: dict[str, BinaryNeeds],
    folder: str,
    *,
    windows: bool,
) -> dict[str, list[str]]:
    """The names whose every build links the driver, with the files that `--check` examines."""
    free = {name for name, b in named if not any(needs[p.path].driver for p in closure(b, needs))}
    files: dict[str, list[str]] = {}
    for name, binary in named:
        if name not in free:
            # On Linux, `ldd` follows a library to those that it needs.
            parts = closure(binary, needs) if windows else [binary]
            files.setdefault(name, []).extend(_relative(part.path, folder) for part in parts)
    return files


def _with_own_loaders(contents: Contents) -> set[str]:
    """The top packages whose code opens libraries through ctypes or cffi, and not through ours."""
    theirs, ours = set(), set()
    for path, member in contents.members.items():
        top = path.split("/")[0]
        if path.endswith(".py") and f"{top}/__init__.py" in contents.members:
            code = read_content(member.content)
            if b"_cuda_loader" in code:
                ours.add(top)
            elif re.search(rb"CDLL|WinDLL|LoadLibrary|load_library|dlopen", code):
                theirs.add(top)
    return theirs - ours


def _modules_in(contents: Contents, folder: str) -> dict[str, NativeMember]:
    return {
        f"{binary.folder}/{binary.name.partition('.')[0]}".replace("/", "."): binary
        for binary in contents.binaries.values()
        if binary.kind == "extension" and binary.path.startswith(f"{folder}/")
    }


def identify(binary: NativeMember) -> tuple[str, str, tuple[int, int] | None]:
    """The name to load it by, its backend and that backend's version."""
    if binary.kind != "prebuilt":
        return binary.load_name or binary.name, "cuda" if binary.cuda else "cpu", binary.cuda
    name, backend, version = parse_prebuilt(binary.name)
    if binary.cuda:
        backend, version = "cuda", binary.cuda
    return binary.load_name or name, backend, version


def _build(binary: NativeMember, folder: str, needs: dict[str, BinaryNeeds]) -> dict[str, Any]:
    name, backend, version = identify(binary)
    return {
        "name": name,
        "file": _relative(binary.path, folder),
        "backend": backend,
        "version": list(version) if version else None,
        "cubins": list(binary.library.cubins),
        "ptx": list(binary.library.ptx),
        "zstd": binary.library.zstd,
        "runtime": binary.runtime,
        "cpu": binary.cpu,
        "torch": binary.torch,
        "nvidia": nvidia_closure(binary, needs),
    }


def _relative(path: str, folder: str) -> str:
    return posixpath.relpath(f"/{path}", f"/{folder}")


def _needs_dll_folders(extension: NativeMember, needs: dict[str, BinaryNeeds]) -> bool:
    """Whether an extension needs a DLL from another folder.

    Windows has no RPATH: unasked, it searches only the extension's own folder.
    """
    return any(
        part.folder != extension.folder
        or needs[part.path].nvidia
        or (part.cuda and part.runtime == "system")
        for part in closure(extension, needs)
    )


def _top_level_package(extension: NativeMember) -> str:
    if not extension.folder:
        raise CudaError(
            f"{extension.label} needs DLLs that aren't beside it, and has no package whose "
            "__init__.py could tell Windows where they are. Give it a dotted `module`, "
            "such as mypackage._core."
        )
    return extension.folder.split("/")[0]
