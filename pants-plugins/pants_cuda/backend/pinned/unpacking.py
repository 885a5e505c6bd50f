"""Unpacks the archive of a `cuda_source`, and packs it again once it is patched."""

from __future__ import annotations

import gzip
import lzma
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from pants_cuda.errors import CudaError
from pants_cuda.facts.sources import MAX_SOURCE_BYTES, MAX_SOURCE_FILES

_FAULTS = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError)
_COMPRESSIONS = {".gz": "gz", ".tgz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst"}


def _is_zip(file: Path) -> bool:
    """Whether it starts as a zip file does.

    `is_zipfile` would also take a tar archive that ends with a zip file.
    """
    with file.open("rb") as stream:
        return stream.read(4) == b"PK\x03\x04"


def is_archive(file: Path) -> bool:
    return _is_zip(file) or tarfile.is_tarfile(file)


def check_size(files: int, size: int) -> None:
    if files > MAX_SOURCE_FILES or size > MAX_SOURCE_BYTES:
        raise CudaError(
            f"unpacked, it is over the limit of {MAX_SOURCE_FILES} files or"
            f" {MAX_SOURCE_BYTES >> 30} GiB. Pin a smaller archive."
        )


def _as_tar(file: Path) -> Path:
    """Converts a zip file to a tar archive.

    Only `tarfile` restores links and modes, and checks where they lead.
    """
    converted = file.with_name("converted.tar")
    with zipfile.ZipFile(file) as source, tarfile.open(converted, "w") as target:
        check_size(len(source.infolist()), sum(entry.file_size for entry in source.infolist()))
        for entry in (entry for entry in source.infolist() if not entry.is_dir()):
            member, mode = tarfile.TarInfo(entry.filename), entry.external_attr >> 16
            if stat.S_ISLNK(mode):
                member.type, member.linkname = tarfile.SYMTYPE, source.read(entry).decode()
            else:
                member.size, member.mode = entry.file_size, 0o755 if mode & 0o100 else 0o644
            target.addfile(member, source.open(entry))
    return converted


def _outside_error(name: str) -> CudaError:
    return CudaError(f"its member {name!r} leads out of its folder. Pin a sound archive.")


def _checked_members(archive: tarfile.TarFile, folder: Path) -> Iterator[tarfile.TarInfo]:
    size = 0
    for count, member in enumerate(archive, 1):
        if member.name.startswith("/") or ".." in member.name.split("/"):
            raise _outside_error(member.name)
        # `tarfile` would shorten a link that leaves through another, and so lead it elsewhere.
        if member.issym():
            end = ((folder / member.name).parent / member.linkname).resolve()
            if not end.is_relative_to(folder.resolve()):
                raise _outside_error(member.name)
        check_size(count, size := size + member.size)
        yield member


def unpack(file: Path, folder: Path) -> Path:
    """Unpacks an archive, and returns the top of the source.

    As for pip and CMake, that is its one folder if it has one.
    """
    folder.mkdir()
    try:
        with tarfile.open(_as_tar(file) if _is_zip(file) else file) as archive:
            archive.extractall(folder, _checked_members(archive, folder), filter="data")
    except tarfile.FilterError as error:
        raise _outside_error(error.tarinfo.name) from None
    except _FAULTS as error:
        raise CudaError(f"it isn't a sound archive ({error}). Check its address.") from None
    first, *others = list(folder.iterdir()) or [folder]
    top = first if first.is_dir() and not first.is_symlink() and not others else folder
    for link in (path for path in top.rglob("*") if path.is_symlink()):
        if not link.resolve().is_relative_to(top.resolve()):
            raise _outside_error(str(link.relative_to(folder)))
    return top


def _without_owner_and_time(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.mtime = member.uid = member.gid = 0
    member.uname = member.gname = ""
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    return member


def repack(folder: Path, like: Path, name: str, file: Path) -> None:
    """Writes the same bytes each time, in the format of `like`, which the build knows by `name`."""
    paths = sorted(folder.rglob("*"))
    if _is_zip(like):
        with zipfile.ZipFile(file, "w") as packed:
            for path in (path for path in paths if path.is_file()):
                entry = zipfile.ZipInfo(str(path.relative_to(folder)))
                entry.external_attr = (0o100755 if path.stat().st_mode & 0o100 else 0o100644) << 16
                packed.writestr(entry, path.read_bytes())
        return
    compression = _COMPRESSIONS.get(Path(name).suffix, "")
    # `tarfile` would put the time in a gzip header.
    stream = gzip.GzipFile(file, "wb", 1, mtime=0) if compression == "gz" else file.open("wb")
    with stream, tarfile.open(fileobj=stream, mode=f"w:{compression.replace('gz', '')}") as archive:  # type: ignore[call-overload]
        for path in paths:
            archive.add(
                path, str(path.relative_to(folder)), recursive=False, filter=_without_owner_and_time
            )
