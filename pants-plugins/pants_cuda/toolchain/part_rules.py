"""Turns each origin of outside files into a digest."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass
from typing import Any

from pants.engine.fs import Digest, FileEntry
from pants.util.frozendict import FrozenDict

from pants_cuda.engine.compat.api import collect_rules, implicitly, rule
from pants_cuda.engine.download_rules import download_folder, download_part
from pants_cuda.engine.files import files_in, moved
from pants_cuda.errors import CudaError
from pants_cuda.facts.lock import PYPI
from pants_cuda.fetch.installed_tool import COPY_PART, CopyJob
from pants_cuda.fetch.pip_tool import PIP_INSTALL, PipJob
from pants_cuda.model.dependency import PipPackages
from pants_cuda.model.toolchain import InstalledToolkit, LocatedPart
from pants_cuda.model.torch import TORCH
from pants_cuda.toolchain.library_tool import FETCH_LIBRARY
from pants_cuda.toolchain.torch_rules import TorchPartRequest, fetch_torch_part


async def fetch_part(part: LocatedPart) -> Digest:
    source = part.source
    if isinstance(source, InstalledToolkit):
        job = CopyJob(part.name, source.path, source.identity)
        return await download_folder(
            COPY_PART, job, f"Copy {part.name}{part.label} from {source.path}"
        )
    if part.name.startswith(f"{TORCH}/"):
        return (await fetch_torch_part(TorchPartRequest(part), **implicitly())).digest
    if re.fullmatch(r"lib/\w+", part.name) and source.packages[0].source == PYPI:
        return await download_part(source, part.label, FETCH_LIBRARY)
    return await download_part(source, part.label)


async def fetch_packages(wanted: PipPackages) -> Digest:
    platforms = wanted.platform.pip_platforms()
    job = PipJob(wanted.requirements, wanted.python.name, platforms, wanted.headers_only)
    return await download_folder(PIP_INSTALL, job, f"Fetch {', '.join(wanted.requirements)}")


@dataclass(frozen=True)
class PartFiles:
    name: str
    files: FrozenDict[str, FileEntry]

    def take(self, path: str) -> FileEntry:
        """The file under its bare name."""
        if path not in self.files:
            raise CudaError(
                f"The toolchain's `{self.name}` has no {path}. If its lock is your own, write it"
                " again with `pants cuda-lock`; if that doesn't add it, use another toolkit."
            )
        return moved(self.files[path], posixpath.basename(path))


@rule
async def part_files(part: LocatedPart) -> PartFiles:
    return PartFiles(part.name, FrozenDict(await files_in(await fetch_part(part))))


def rules() -> Any:
    return collect_rules()
