"""One summary of a native library, whichever system it was built for."""

from __future__ import annotations

from typing import NamedTuple

from pants_cuda.binaries import elf, fatbin, pe
from pants_cuda.binaries.image import Image
from pants_cuda.errors import CudaError
from pants_cuda.facts.sm import sort_key


class Library(NamedTuple):
    format: str
    """`ELF` or `PE`."""
    machine: str
    soname: str | None
    needed: list[str]
    rpaths: list[str]
    cubins: dict[str, int]
    """Stored bytes by architecture, in order."""
    ptx: dict[str, int]
    zstd: bool
    """Whether some device code is compressed in the way that drivers before 550 can't read."""


def is_library(image: Image) -> bool:
    return elf.is_host_code(image) or pe.is_dll(image)


def read_library(image: Image, *, program: bool = False) -> Library:
    """Summarises a shared library or a DLL. With `program`, a Windows executable is read too."""
    if not (is_library(image) or (program and pe.is_pe(image))):
        hint = "Give a .so or .dll file; a static library or a linker script can't be loaded."
        if image.holds(0, b"version https://git-lfs"):
            hint = "It is a Git LFS pointer: run `git lfs pull`."
        raise CudaError(f"{image.name} isn't a shared library. {hint}")
    sizes: dict[str, dict[str, int]] = {"cubin": {}, "ptx": {}}
    entries = sorted(fatbin.entries(image), key=lambda entry: sort_key(entry.arch))
    for entry in entries:
        sizes[entry.kind][entry.arch] = sizes[entry.kind].get(entry.arch, 0) + entry.size
    code = sizes["cubin"], sizes["ptx"], any(entry.compression == "zstd" for entry in entries)
    if pe.is_pe(image):
        dll = pe.Pe(image)
        return Library("PE", dll.machine, dll.soname, dll.needed, [], *code)
    so = elf.Elf(image)
    return Library("ELF", so.machine, so.soname, so.needed, so.rpaths, *code)
