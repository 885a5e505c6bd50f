"""Adds wheels to a static package index on this machine."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pants_cuda.errors import CudaError
from pants_cuda.sandbox.tool import Tool


@dataclass(frozen=True)
class IndexJob:
    folder: str
    wheels: tuple[str, ...]
    label: str | None = None
    url: str | None = None  # Of the index.
    wheel_url: str | None = None  # Of the folder that holds the wheels, if the index doesn't.
    torch_url: str | None = None


def update_index(job: IndexJob) -> Sequence[str]:
    from pants_cuda.goals.index import indexing
    from pants_cuda.goals.index.index_pages import IndexAddresses

    try:
        entries = [indexing.describe(Path(wheel), job.label, job.wheel_url) for wheel in job.wheels]
        return indexing.add(Path(job.folder), entries, IndexAddresses(job.url, job.torch_url))
    except OSError as error:
        raise CudaError(
            f"The index can't be written: {error}. Check `--output`, its permissions and the free"
            " space, and run again."
        ) from None


UPDATE_INDEX = Tool(update_index, libraries=True)
