"""The folder of verified downloads, shared between parts and between concurrent runs."""

from __future__ import annotations

import fcntl
import hashlib
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeVar

from pants_cuda.errors import CudaError
from pants_cuda.facts.lock import CONDA, Package
from pants_cuda.fetch.network import Client, Response, TransferError
from pants_cuda.sandbox.hashing import sha256_of

T = TypeVar("T")
R = TypeVar("R")

_CONNECTIONS = 4


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Keep other runs and threads off `path`. The kernel lets go if this run is killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path.with_name(f"{path.name}.lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def in_parallel(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    pool = ThreadPoolExecutor(_CONNECTIONS)
    try:
        futures = [pool.submit(function, item) for item in items]
        for future in as_completed(futures):
            future.result()
        return [future.result() for future in futures]
    finally:
        # Neither Ctrl-C nor a failure should wait for another download.
        pool.shutdown(wait=False, cancel_futures=True)


def _intact(path: Path, package: Package) -> bool:
    size_fits = path.is_file() and path.stat().st_size == package.size
    return size_fits and sha256_of(path) == package.sha256


def _receive(reply: Response, package: Package, file: IO[bytes]) -> None:
    file.seek(0)
    file.truncate()
    digest = hashlib.sha256()
    for chunk in reply.chunks():
        digest.update(chunk)
        file.write(chunk)
        if file.tell() > package.size:
            raise TransferError(f"it is larger than the {package.size} bytes in the lock.")
    if file.tell() < package.size:
        raise TransferError(
            f"it was cut short, at {file.tell()} of {package.size} bytes.", passing=True
        )
    if digest.hexdigest() != package.sha256:
        raise TransferError(
            f"its sha256 is {digest.hexdigest()}, but the lock says {package.sha256}."
        )


class Store:
    def __init__(self, folder: Path, client: Client, locate: Callable[[Package], str]) -> None:
        """`locate` is asked only for what is missing, so that a full store works offline."""
        self._folder = folder
        self._client = client
        self._locate = locate
        self._sizes: list[int] = []

    @property
    def downloaded(self) -> int:
        return sum(self._sizes)

    def get(self, package: Package) -> Path:
        path = self._folder / package.sha256 / package.file
        with exclusive(path.parent):
            if not _intact(path, package):
                self._download(package, path)
        return path

    def _download(self, package: Package, path: Path) -> None:
        # A file with no name leaves nothing behind, even when the run is killed.
        with tempfile.TemporaryFile(dir=self._folder) as file:
            try:
                self._client.read(self._locate(package), lambda r: _receive(r, package, file))
            except TransferError as error:
                conda = package.source == CONDA
                option = "[cuda].conda_mirror" if conda else "[python-repos].indexes"
                raise CudaError(
                    f"Could not download {package.file} {error}\n"
                    f"Try again later, or name a mirror that has this file in `{option}`."
                ) from None
            file.seek(0)
            path.parent.mkdir(exist_ok=True)
            # A torn copy is harmless: `get` checks the hash before every use.
            with open(path, "wb") as kept:
                shutil.copyfileobj(file, kept, 1 << 20)
        self._sizes.append(package.size)
