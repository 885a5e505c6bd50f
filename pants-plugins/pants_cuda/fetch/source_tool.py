"""Pins a `cuda_source`, and downloads a pinned one. Both run on this machine, with the network."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from pants_cuda.errors import CudaError
from pants_cuda.facts.sources import GIT, Pin, Upstream
from pants_cuda.fetch.settings import FolderDownload, Network
from pants_cuda.sandbox.tool import Tool


def download(source: Upstream, pin: Pin | None, network: Network, folder: Path) -> Pin:
    """Writes `CONTENT` in the folder, and says what it is. With no pin, it takes the newest."""
    from pants_cuda.fetch.git_source import download_commit
    from pants_cuda.fetch.source_files import download_file

    return (download_commit if source.kind == GIT else download_file)(source, pin, network, folder)


@dataclass(frozen=True)
class SourceLockJob:
    source: Upstream
    network: Network


def pin_source(job: SourceLockJob) -> Pin:
    with tempfile.TemporaryDirectory(dir=".") as folder:
        return download(job.source, None, job.network, Path(folder).absolute())


@dataclass(frozen=True)
class PinnedJob:
    source: Upstream  # With no address, which comes outside the cache key.
    pin: Pin


def fetch_source(request: FolderDownload[PinnedJob]) -> None:
    from pants_cuda.fetch.unpack import atomic_tree

    source, pin = replace(request.job.source, address=request.address), request.job.pin
    with atomic_tree(Path(request.destination).absolute()) as tree:
        found = download(source, pin, request.network, tree)
        if found.sha256 != pin.sha256:
            raise CudaError(
                f"it has changed: its sha256 is {found.sha256}, but it is pinned to {pin.sha256}."
                " If you trust the change, pin it again with `pants cuda-lock`, or correct the"
                " field `sha256`."
            )


PIN_SOURCE = Tool(pin_source, libraries=True, data=("facts/locks/tools.json",))
FETCH_SOURCE = Tool(fetch_source, libraries=True, data=PIN_SOURCE.data)
