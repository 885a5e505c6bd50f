"""Opening a large wheel for a few of its files, without downloading the rest."""

from __future__ import annotations

import io
import zipfile
from typing import Any

from pants_cuda.errors import CudaError
from pants_cuda.facts.lock import Package
from pants_cuda.fetch.fetcher import Fetcher
from pants_cuda.fetch.network import Client, Response, TransferError


def _range(reply: Response) -> bytes | None:
    return b"".join(reply.chunks()) if reply.partial else None


class _RemoteFile(io.RawIOBase):
    def __init__(self, client: Client, url: str, size: int) -> None:
        self._client, self._url, self._size, self._position = client, url, size, 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        last = min(self._position + len(buffer), self._size) - 1
        if last < self._position:
            return 0
        data = self._client.read(self._url, _range, {"Range": f"bytes={self._position}-{last}"})
        buffer[: len(data or b"")] = data or b""
        self._position += len(data or b"")
        return len(data or b"")


def open_wheel(fetcher: Fetcher, package: Package, url: str) -> zipfile.ZipFile:
    """Opens a wheel on its server, to be read by ranges.

    From a server that can't send a range, the whole file is downloaded and kept.
    """
    try:
        if fetcher.client.read(url, _range, {"Range": "bytes=0-0"}) is None:
            return zipfile.ZipFile(fetcher.store.get(package))
        remote = _RemoteFile(fetcher.client, url, package.size)
        return zipfile.ZipFile(io.BufferedReader(remote, 1 << 18))
    except TransferError as error:
        raise CudaError(f"Could not read {package.file} {error}") from None
    except zipfile.BadZipFile as error:
        raise CudaError(f"{package.file} isn't a sound archive ({error}).") from None
