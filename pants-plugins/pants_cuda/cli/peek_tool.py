"""Pins a source for the command, and looks whether its build needs PyTorch."""

from __future__ import annotations

import re
import tarfile
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pants_cuda.facts.build_scripts import BUILD_FILES, needs_torch
from pants_cuda.facts.sources import CONTENT, Pin
from pants_cuda.fetch.source_tool import SourceLockJob, download
from pants_cuda.sandbox.tool import Tool


def _build_files_in(archive: Path) -> dict[str, bytes]:
    """The `BUILD_FILES` at the top of an archive, or none if it can't be read.

    The build itself explains what is wrong with an archive.
    """
    wanted = re.compile(rf"(?:\./)?(?:[^/]+/)?({'|'.join(BUILD_FILES)})")
    with suppress(tarfile.TarError, EOFError, KeyError, OSError), tarfile.open(archive) as tar:
        members = ((wanted.fullmatch(member.name), member) for member in tar if member.isfile())
        return {m[1]: f.read() for m, member in members if m and (f := tar.extractfile(member))}
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(archive) as zipped:
        return {m[1]: zipped.read(m[0]) for m in map(wanted.fullmatch, zipped.namelist()) if m}
    return {}


@dataclass(frozen=True)
class PeekedSource:
    pin: Pin
    needs_torch: bool


def peek(job: SourceLockJob) -> PeekedSource:
    pin = download(job.source, None, job.network, Path.cwd())
    return PeekedSource(pin, needs_torch(_build_files_in(Path(CONTENT))))


PEEK = Tool(peek, libraries=True)
