"""Pins a source for the command, and looks whether its build needs PyTorch."""

from __future__ import annotations

import re
import tarfile
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pants_cuda.facts.sources import CONTENT, Pin
from pants_cuda.fetch.source_tool import SourceLockJob, download
from pants_cuda.sandbox.tool import Tool

# Each with what it says if the build needs PyTorch.
BUILD_FILES = {
    "setup.py": rb"(?m)^\W*(import|from) torch\b",
    "pyproject.toml": rb"""(?m)^\s*requires\s*=\s*\[(\[[\w, -]*\]|[^\]])*["']torch[^\w-]""",
    "CMakeLists.txt": rb"(?im)^\s*find_package\s*\(\s*Torch\b",
}


def needs_torch(files: Mapping[str, bytes]) -> bool:
    texts = {name: re.sub(rb"#.*", b"", content) for name, content in files.items()}
    return any(re.search(BUILD_FILES[name], text) for name, text in texts.items())


def _build_files_in(archive: Path) -> dict[str, bytes]:
    """The build itself explains what is wrong with an archive."""
    wanted = re.compile(rf"(?:\./)?(?:[^/]+/)?({'|'.join(BUILD_FILES)})")
    with suppress(tarfile.TarError, EOFError, KeyError, OSError), tarfile.open(archive) as tar:
        members = ((wanted.fullmatch(member.name), member) for member in tar if member.isfile())
        return {m[1]: f.read() for m, member in members if m and (f := tar.extractfile(member))}
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(archive) as zipped:
        return {m[1]: zipped.read(m[0]) for m in map(wanted.fullmatch, zipped.namelist()) if m}
    return {}


@dataclass(frozen=True)
class Peeked:
    pin: Pin
    needs_torch: bool


def peek(job: SourceLockJob) -> Peeked:
    pin = download(job.source, None, job.network, Path.cwd())
    return Peeked(pin, needs_torch(_build_files_in(Path(CONTENT))))


PEEK = Tool(peek, libraries=True)
