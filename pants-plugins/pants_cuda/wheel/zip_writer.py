"""A reproducible, streaming zip writer that deflates large members on several cores.

`zipfile` deflates on one core and takes no data that is compressed already, and most of a CUDA
wheel is one library. Blocks have a fixed size, so the bytes don't depend on the number of cores.
"""

from __future__ import annotations

import hashlib
import io
import os
import struct
import zlib
from collections import deque
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

BLOCK = 1 << 20
MAX_WORKERS = 16
ZIP64_FROM = 0xFFFFFFFF

_WINDOW = 1 << 15
_LEVEL = 6
_IN_ZIP64 = 0xFFFFFFFF
_UTF8_NAMES, _DEFLATED, _UNIX = 0x800, 8, 3 << 8
_MIDNIGHT, _JANUARY_1_1980 = 0, 0x21


class StoredMember(NamedTuple):
    path: str
    size: int
    compressed: int
    sha256: bytes


class ZipWriter:
    def __init__(self, file: BinaryIO, workers: int | None = None) -> None:
        self._file = file
        self._workers = workers or min(os.cpu_count() or 1, MAX_WORKERS)
        self._directory: list[bytes] = []

    def add(self, path: str, content: str | bytes, *, executable: bool = False) -> StoredMember:
        """Writes a member. `content` is a file to copy, or the bytes themselves."""
        with io.BytesIO(content) if isinstance(content, bytes) else open(content, "rb") as source:
            size = source.seek(0, io.SEEK_END)
            source.seek(0)
            name, offset = path.encode(), self._file.tell()
            # The header's size is fixed before the data, which can grow a little when deflated.
            zip64 = size + size // 100 + 1024 >= ZIP64_FROM or offset >= ZIP64_FROM
            self._file.write(_local_header(name, 0, 0, 0, zip64))
            digest, crc, compressed = hashlib.sha256(), 0, 0
            for block, deflated in self._deflated(source, size):
                digest.update(block)
                crc = zlib.crc32(block, crc)
                compressed += self._file.write(deflated)
        self._file.seek(offset)
        self._file.write(_local_header(name, crc, compressed, size, zip64))
        self._file.seek(0, io.SEEK_END)
        extra = struct.pack("<HHQQQ", 1, 24, size, compressed, offset) if zip64 else b""
        mode = 0o100755 if executable else 0o100644
        self._directory.append(
            struct.pack("<4sH", b"PK\1\2", _UNIX | 45)
            + _common_fields(name, crc, compressed, size, extra)
            + struct.pack("<6xII", mode << 16, _IN_ZIP64 if zip64 else offset)
            + name
            + extra
        )
        return StoredMember(path, size, compressed, digest.digest())

    def finish(self) -> None:
        start, count = self._file.tell(), len(self._directory)
        size = self._file.write(b"".join(self._directory))
        if count >= 0xFFFF or start + size >= ZIP64_FROM:
            record = struct.pack("<4sQHH8xQQQQ", b"PK\6\6", 44, 45, 45, count, count, size, start)
            self._file.write(record + struct.pack("<4s4xQI", b"PK\6\7", start + size, 1))
            count, size, start = 0xFFFF, _IN_ZIP64, _IN_ZIP64
        self._file.write(struct.pack("<4s4xHHII2x", b"PK\5\6", count, count, size, start))

    def _deflated(self, source: BinaryIO, size: int) -> Iterator[tuple[bytes, bytes]]:
        if size <= BLOCK:
            block = source.read(size)
            yield _deflate(block, b"", True)
            return
        # Importing this pulls in `logging`, which a wheel of small files needn't wait for.
        from concurrent.futures import Future, ThreadPoolExecutor

        with ThreadPoolExecutor(self._workers) as pool:
            pending: deque[Future[tuple[bytes, bytes]]] = deque()
            block = b""
            for start in range(0, size, BLOCK):
                history, block = block[-_WINDOW:], source.read(BLOCK)
                pending.append(pool.submit(_deflate, block, history, start + BLOCK >= size))
                if len(pending) > 2 * self._workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()


def _deflate(block: bytes, history: bytes, last: bool) -> tuple[bytes, bytes]:
    """The block and its deflated form. A sync flush ends on a byte, so the pieces just join."""
    deflater = zlib.compressobj(_LEVEL, wbits=-15, zdict=history)
    ending = zlib.Z_FINISH if last else zlib.Z_SYNC_FLUSH
    return block, deflater.compress(block) + deflater.flush(ending)


def _local_header(name: bytes, crc: int, compressed: int, size: int, zip64: bool) -> bytes:
    extra = struct.pack("<HHQQ", 1, 16, size, compressed) if zip64 else b""
    return b"PK\3\4" + _common_fields(name, crc, compressed, size, extra) + name + extra


def _common_fields(name: bytes, crc: int, compressed: int, size: int, zip64: bytes) -> bytes:
    sizes = (_IN_ZIP64, _IN_ZIP64) if zip64 else (compressed, size)
    fixed = (45 if zip64 else 20, _UTF8_NAMES, _DEFLATED, _MIDNIGHT, _JANUARY_1_1980)
    return struct.pack("<5H3I2H", *fixed, crc, *sizes, len(name), len(zip64))
