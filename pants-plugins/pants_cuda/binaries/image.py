"""Bounds-checked access to parts of a binary, which may be huge, cut short or something else."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from pants_cuda.errors import CudaError

MAX_READ = 1 << 30
MAX_STRING = 1 << 16
_SEARCH_BLOCK = 1 << 22


class Image:
    """A binary file that is read in parts.

    It seeks rather than maps: every mapped page that is touched counts against memory limits.
    """

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file = file
        self.name = name
        self.size = file.seek(0, io.SEEK_END)

    @classmethod
    def of(cls, data: bytes, name: str) -> Image:
        return cls(io.BytesIO(data), name)

    def damaged(self, why: str) -> CudaError:
        return CudaError(f"{self.name} is damaged or cut short: {why}. Build or fetch it again.")

    def holds(self, offset: int, magic: bytes) -> bool:
        return offset + len(magic) <= self.size and self.read(offset, len(magic)) == magic

    def read(self, offset: int, size: int) -> bytes:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise self.damaged(f"it refers to {size} bytes at {offset}, but has {self.size} in all")
        if size > MAX_READ:
            raise self.damaged(f"one part of it claims {size} bytes, over the limit of {MAX_READ}")
        self._file.seek(offset)
        return self._file.read(size)

    def unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        return struct.unpack(layout, self.read(offset, struct.calcsize(layout)))

    def table(self, layout: str, offset: int, count: int) -> Iterator[tuple[Any, ...]]:
        return struct.iter_unpack(layout, self.read(offset, struct.calcsize(layout) * count))

    def string(self, offset: int) -> str:
        for size in (256, MAX_STRING):
            text, end, _ = self.read(offset, min(size, max(self.size - offset, 0))).partition(b"\0")
            if end:
                return text.decode(errors="replace")
        raise self.damaged(f"the name at {offset} doesn't end within {MAX_STRING} bytes")

    def find(self, magic: bytes, start: int, end: int) -> int:
        """The first offset of `magic` in the range, or -1."""
        # What is sought is usually close by, so start small.
        size = 256
        while start < end:
            found = self.read(start, min(size + len(magic) - 1, end - start)).find(magic)
            if found >= 0:
                return start + found
            start += size
            size = min(size * 4, _SEARCH_BLOCK)
        return -1


@contextmanager
def open_image(path: str, name: str | None = None) -> Iterator[Image]:
    """Opens a file as an `Image`. `name` is what messages call the file."""
    try:
        file = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise CudaError(f"{name or path} can't be read: {error.strerror}.") from None
    with file:
        yield Image(file, name or path)
