"""Finds what a link line of the build names: files of its own, and libraries that we supply."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pants_cuda.backend import paths
from pants_cuda.backend.inside.machine import BuildMachine
from pants_cuda.backend.inside.shim_call import ShimCall
from pants_cuda.backend.job import OPENMP, TORCH
from pants_cuda.facts import flags
from pants_cuda.facts.cuda_libs import CUDART, lib_linked_as, static_lib_linked_as
from pants_cuda.facts.flags import Option
from pants_cuda.sandbox.layout import GCC, LOCKED_MOUNTS, TORCH_MOUNT

_LIBRARY = re.compile(r"(?:lib)?(.+?)(\.dll\.a|\.a|\.lib|\.dll|\.so[.\d]*)")
_OF_TORCH = re.compile(r"(torch|c10)(_cpu|_cuda|_python|_nvshmem|_global_deps)?|kineto")
# CMake adds these for CUDA, since nvcc's trials for Windows are Linux programs.
_OF_LINUX = ("c", "dl", "rt", "gcc_s", "util", "cudadevrt")
_DROPPED = ""


@dataclass
class LinkLine:
    files: list[Path] = field(default_factory=list)  # Real paths.
    ours: dict[Option, str] = field(default_factory=dict)  # The options that name `libraries`.
    libraries: dict[str, None] = field(default_factory=dict)
    of_packages: list[str] = field(default_factory=list)  # Shared libraries of the requirements.


def _search(shim: ShimCall, name: str, folders: Sequence[str], windows: bool) -> Path | None:
    suffixes = (".dll.a", ".a", ".lib", ".dll") if windows else (".so", ".a")
    names = [f"{prefix}{name}{s}" for s in suffixes for prefix in ("lib", "")[: 1 + windows]]
    names = [name[1:]] if name.startswith(":") else names
    files = (shim.real(f"{folder}/{file}") for folder in folders for file in names)
    return next((file for file in files if file.is_file()), None)


def _supplied_as(machine: BuildMachine, name: str, path: str | None) -> str | None:
    """Our name for a library, which the line has by a name alone or also by a path."""
    if path and path.startswith(paths.seen_by_build(LOCKED_MOUNTS)):
        return f"{'/'.join(path.split('/')[2:4])}/{name}"
    theirs = (
        paths.TOOLKIT,
        paths.OURS,
        *map(paths.seen_by_build, (paths.TOOLKIT_PARTS, GCC, paths.NATIVE_GCC, TORCH_MOUNT)),
    )
    if path and not paths.is_inside(path, *theirs):
        return None
    if machine.bench.platform.windows:
        if name in _OF_LINUX:
            return _DROPPED
    elif name.startswith("python3"):
        return _DROPPED
    if _OF_TORCH.fullmatch(name) and TORCH_MOUNT in machine.bench.mounts:
        return TORCH
    # Of NVIDIA's archives, only those that a shared library replaces here need culibos.
    special = {"gomp": OPENMP, "cudart_static": CUDART.name, "culibos": _DROPPED}
    return special.get(name, lib_linked_as(name) or static_lib_linked_as(name))


def _named_by_option(
    machine: BuildMachine, shim: ShimCall, option: Option, folders: Sequence[str]
) -> Iterator[tuple[str, Path | None]]:
    """Each file or library that an option names, with the file if there is one."""
    if option.name == "-l":
        file = _search(shim, option.value, folders, machine.bench.platform.windows)
        yield option.value.lstrip(":"), file
    elif option.name == "-fopenmp":
        yield "gomp", None
    elif option.name != "-o":
        for word in flags.linker_words(option.words) or option.words[:1]:
            if not word.startswith("-") and shim.real(word).is_file():
                yield posixpath.basename(word), shim.real(word)


def read_link_line(machine: BuildMachine, shim: ShimCall, options: Sequence[Option]) -> LinkLine:
    line = LinkLine()
    locked = (m for m in machine.bench.mounts if m.startswith(LOCKED_MOUNTS))
    folders = [
        *flags.values(options, "-L"),
        *filter(None, shim.env.get("LIBRARY_PATH", "").split(":")),
        *(f"{paths.seen_by_build(mount)}/lib" for mount in locked),
    ]
    for option in options:
        for word, file in _named_by_option(machine, shim, option, folders):
            path, library = machine.seen(file) if file else None, _LIBRARY.fullmatch(word)
            ours = None
            if library or not file or option.name == "-l":
                ours = _supplied_as(machine, library[1] if library else word, path)
            if ours is not None and not flags.linker_words(option.words):
                line.ours[option] = ours
                line.libraries.update(dict.fromkeys([ours] * (ours != _DROPPED)))
            elif file and path and not paths.is_inside(path, paths.TOOLKIT):
                line.files.append(file)
                rest = paths.part_below(path, paths.seen_by_build(paths.REQUIREMENTS))
                if rest and re.search(r"\.(so[.\d]*|dll)$", rest):
                    line.of_packages.append(rest)
    return line
