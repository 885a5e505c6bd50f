"""Downloads and unpacks one part of a lock. Runs on Pants's own Python, with the network."""

from __future__ import annotations

import signal
from dataclasses import dataclass
from pathlib import Path

from pants_cuda.errors import CudaError
from pants_cuda.facts.lock import Part
from pants_cuda.fetch.settings import FolderDownload
from pants_cuda.sandbox.tool import Tool


@dataclass(frozen=True)
class PartJob:
    part: Part
    recipe: str  # As JSON. It is here to be in the cache key.


def fetch(request: FolderDownload[PartJob]) -> int:
    """Fetches a part, and returns the number of bytes that were downloaded."""
    from pants_cuda.fetch.fetcher import Fetcher

    part, fetcher = request.job.part, Fetcher(request.network)
    # Being told to stop clears up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        fetcher.fetch(part, Path(request.destination).absolute())
    except KeyboardInterrupt:
        raise CudaError(f"Fetching `{part.name}` was interrupted. Run again to go on.") from None
    except OSError as error:
        raise CudaError(
            f"Could not store `{part.name}`: {error}. "
            "Check that Pants's cache and temporary folders are writable and have room."
        ) from None
    return fetcher.store.downloaded


FETCH = Tool(fetch, libraries=True, data=("facts/locks/tools.json",))
