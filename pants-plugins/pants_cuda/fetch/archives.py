"""Opening wheels and conda packages, without trusting the names of their members."""

from __future__ import annotations

import itertools
import os
import posixpath
import shutil
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from pants_cuda.errors import CudaError

ExtractConda = Callable[[Path, Path], None]


@dataclass
class ArchiveMembers:
    """An opened archive: by member name, where each file now is, and what each link says."""

    files: dict[str, Path] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)


def _member(name: str) -> str:
    if name.startswith("/") or ".." in name.split("/"):
        raise CudaError(f"its member {name!r} points outside the package")
    return posixpath.normpath(name)


def _extract_member(source: IO[bytes], path: Path, mode: int) -> Path:
    with source, open(path, "wb") as file:
        shutil.copyfileobj(source, file, 1 << 20)
    path.chmod(0o755 if mode & 0o100 else 0o644)
    return path


def _wheel(archive: Path, scratch: Path, wanted: Callable[[str], object]) -> ArchiveMembers:
    contents = ArchiveMembers()
    with zipfile.ZipFile(archive) as wheel:
        for number, entry in enumerate(wheel.infolist()):
            if not entry.is_dir() and wanted(name := _member(entry.filename)):
                path = _extract_member(
                    wheel.open(entry), scratch / str(number), entry.external_attr >> 16
                )
                contents.files[name] = path
    return contents


def _tarballs(
    files: Iterable[IO[bytes]], scratch: Path, wanted: Callable[[str], object]
) -> ArchiveMembers:
    contents, numbers = ArchiveMembers(), itertools.count()
    for file in files:
        with file, tarfile.open(fileobj=file) as tar:
            for entry in tar:
                name = _member(entry.name)
                if entry.issym():
                    contents.links[name] = entry.linkname
                elif wanted(name) and (source := tar.extractfile(entry)):
                    contents.files[name] = _extract_member(
                        source, scratch / str(next(numbers)), entry.mode
                    )
    return contents


def _folder(root: Path) -> ArchiveMembers:
    contents = ArchiveMembers()
    for folder, folders, files in os.walk(root):
        for path in (Path(folder, name) for name in folders + files):
            name = path.relative_to(root).as_posix()
            if path.is_symlink():
                contents.links[name] = os.readlink(path)
            elif path.is_file():
                contents.files[name] = path
    return contents


def open_archive(
    archive: Path, scratch: Path, wanted: Callable[[str], object], extract_conda: ExtractConda
) -> ArchiveMembers:
    """Spill an archive, or at least its wanted members, into `scratch`, a new folder."""
    scratch.mkdir()
    try:
        if archive.name.endswith(".whl"):
            return _wheel(archive, scratch, wanted)
        if archive.name.endswith(".tar.bz2"):
            return _tarballs([archive.open("rb")], scratch, wanted)
        if sys.version_info >= (3, 14):
            with zipfile.ZipFile(archive) as outer:
                inner = (name for name in sorted(outer.namelist()) if name.endswith(".tar.zst"))
                return _tarballs(map(outer.open, inner), scratch, wanted)
        extract_conda(archive, scratch)
        return _folder(scratch)
    except (zipfile.BadZipFile, zlib.error, tarfile.TarError, EOFError, KeyError) as error:
        raise CudaError(f"it isn't a sound archive ({error})") from None
