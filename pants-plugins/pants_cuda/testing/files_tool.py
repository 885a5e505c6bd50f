"""Reads a folder that an earlier job filled, and installs wheels."""

from __future__ import annotations

import os
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pants_cuda.errors import CudaError
from pants_cuda.sandbox.hashing import sha256_of
from pants_cuda.sandbox.layout import WORK
from pants_cuda.sandbox.tool import Tool
from pants_cuda.testing.runner.layout import ANY_PYTHON, SCRIPTS, SITE

OUTPUT = f"{WORK}/files"


@contextmanager
def _explaining_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CudaError(f"{error}. Check the file's permissions and the free space.") from None


@_explaining_os_errors()
def list_files(folder: str) -> Sequence[str]:
    if not os.path.isdir(folder):
        raise CudaError(f"{folder} is not a folder. Name the one that `pants package` filled.")
    return sorted(str(p.relative_to(folder)) for p in Path(folder).rglob("*") if p.is_file())


@dataclass(frozen=True)
class FolderFiles:
    folder: str
    files: tuple[str, ...]


@dataclass(frozen=True)
class HashedFiles:
    folder: str
    hashes: dict[str, str]


@_explaining_os_errors()
def hash_files(wanted: FolderFiles) -> HashedFiles:
    return HashedFiles(wanted.folder, {f: sha256_of(Path(wanted.folder, f)) for f in wanted.files})


@_explaining_os_errors()
def copy_files(hashed: HashedFiles) -> None:
    folder = hashed.folder
    for file, sha256 in hashed.hashes.items():
        copy = Path(OUTPUT, file)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(Path(folder, file), copy)
        # CI services drop this bit from artifacts.
        copy.chmod(0o755)
        if sha256_of(copy) != sha256:
            raise CudaError(f"{folder}/{file} changed while it was read. Run again.")


@_explaining_os_errors()
def extract_pex(pex: str) -> None:
    """Unpacks a PEX's wheels into one folder, since their RPATHs may lead to one another."""
    for wheel in sorted(Path(pex, ".deps").iterdir()):
        with zipfile.ZipFile(wheel) as archive:
            for member in archive.infolist():
                path = archive.extract(member, OUTPUT)
                if member.external_attr >> 16 & 0o100:
                    os.chmod(path, 0o755)


@_explaining_os_errors()
def install_wheel_file(wheel: str) -> str:
    """Installs it as in a virtual environment, and returns its METADATA."""
    from installer import install
    from installer.destinations import SchemeDictionaryDestination
    from installer.exceptions import InstallerError
    from installer.sources import WheelFile

    folders = {"purelib": SITE, "platlib": SITE, "scripts": SCRIPTS, "data": ""}
    folders["headers"] = f"include/{wheel.partition('-')[0]}"
    schemes = {name: os.path.abspath(f"{OUTPUT}/{folder}") for name, folder in folders.items()}
    try:
        with WheelFile.open(Path(wheel)) as source:
            install(source, SchemeDictionaryDestination(schemes, ANY_PYTHON, "posix"), {})
            return source.read_dist_info("METADATA")
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        ValueError,
        InstallerError,
    ) as error:
        raise CudaError(f"{wheel} is damaged ({error}). Build or copy it again.") from None


LIST_FILES = Tool(list_files)
HASH_FILES = Tool(hash_files)
COPY_FILES = Tool(copy_files)
EXTRACT_PEX = Tool(extract_pex)
INSTALL_WHEEL_FILE = Tool(install_wheel_file, libraries=True)
