"""Refuses a file of the backend's wheel that can't be vouched for."""

from __future__ import annotations

import filecmp
import posixpath
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from pants_cuda.backend import paths
from pants_cuda.backend.inside.compiles import marks_in
from pants_cuda.backend.inside.links import build_id_of
from pants_cuda.backend.inside.machine import BuildMachine, is_untouched
from pants_cuda.backend.job import ServedDownload
from pants_cuda.binaries import elf, pe
from pants_cuda.binaries.image import Image, open_image
from pants_cuda.binaries.static_library import is_archive, objects_in
from pants_cuda.errors import CudaError
from pants_cuda.sandbox.hashing import sha256_of
from pants_cuda.sandbox.layout import LOCKED_MOUNTS, TORCH_MOUNT
from pants_cuda.sandbox.walk import files_below

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_EXCLUDE = "Leave it out with `exclude`."


def is_binary(file: Path) -> bool:
    with open_image(str(file)) as image:
        return elf.is_host_code(image) or pe.is_pe(image)


def is_static_library(file: Path) -> bool:
    with file.open("rb") as stream:
        return is_archive(stream.read(8))


class Provenance:
    def __init__(
        self, machine: BuildMachine, sources: Iterable[str], downloads: Iterable[ServedDownload]
    ) -> None:
        self._machine, self._sources = machine, list(sources)
        self._downloaded = {sha256 for download in downloads for sha256 in download.binaries}

    @cached_property
    def _given(self) -> list[Path]:
        sources = map(self._machine.real, self._sources)
        mounts = (m for m in self._machine.bench.mounts if m.startswith(LOCKED_MOUNTS))
        return [
            *(file for file in sources if file.is_file() and is_untouched(file)),
            *(file for mount in (paths.REQUIREMENTS, *mounts) for file in files_below(Path(mount))),
        ]

    def _is_given(self, file: Path) -> bool:
        """Whether the file was among the build's inputs or downloads.

        Stripping a library, or setting its RPATH, leaves its build id alone.
        """
        if is_among(file, self._given) or sha256_of(file) in self._downloaded:
            return True
        stem, wanted = file.name.partition(".")[0], build_id_of(file)
        namesakes = (other for other in self._given if other.name.partition(".")[0] == stem)
        return bool(wanted) and any(build_id_of(other) == wanted for other in namesakes)

    def check(self, path: str, file: Path) -> None:
        """Refuses, if it may not ship, a file that none of the build's links made."""
        platform, toolkit = self._machine.bench.platform, Path(paths.TOOLKIT_PARTS)
        static = is_static_library(file)
        to_link = (*toolkit.glob("*/lib/*"), *Path(TORCH_MOUNT).glob("lib/*")) if static else ()
        if (content := file.read_bytes()).startswith(_LFS_POINTER):
            raise CudaError(
                f"{path} would ship, and is only Git LFS's pointer to that file. Run `git lfs"
                " pull`, pin an archive that has the file, or leave it out with `exclude`."
            )
        if marks_in(content) or is_among(file, to_link):
            raise CudaError(
                f"{path} would ship, and is copied from the toolchain, whose libraries are there"
                f" only to link against. {_EXCLUDE} The wheel's `cuda_runtime` and `bundle_libs`"
                " ship NVIDIA's real ones, with their licences."
            )
        if is_binary(file) and not self._is_given(file):
            raise CudaError(
                f"{path} would ship, but it is no input of the build, and wasn't linked by its cc,"
                f" c++ or nvcc. {_EXCLUDE} If it is copied from the compiler, it isn't needed."
            )
        for content in objects_in(file) if static else ():
            image = Image.of(content, posixpath.basename(path))
            machine = elf.Elf(image).machine if image.holds(0, elf.MAGIC) else None
            foreign = machine in ("x86_64", "aarch64") and machine != platform.machine
            if (machine or foreign) if platform.windows else foreign or content[:2] == b"\x64\x86":
                raise CudaError(f"{path} would ship, and is not for {platform.tag}. {_EXCLUDE}")


def is_among(file: Path, others: Iterable[Path]) -> bool:
    size = file.stat().st_size
    return any(o.stat().st_size == size and filecmp.cmp(file, o, shallow=False) for o in others)
