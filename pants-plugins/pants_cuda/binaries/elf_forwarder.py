"""Writes a shared library that only needs another one, as a link to that would.

`dlsym` searches what a library needs, so opening this gives the other's symbols, and one state.
"""

from __future__ import annotations

import struct

from pants_cuda.binaries.elf import MAGIC

_HEADER, _SEGMENT = "<16sHHIQQQIHHHHHH", "<IIQQQQQQ"
_MACHINES = {"x86_64": 62, "aarch64": 183}
_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK, _READ_WRITE = 1, 2, 0x6474E551, 6
_NEEDED, _HASH, _STRTAB, _SYMTAB, _STRSZ, _SYMENT, _RPATH = 1, 4, 5, 6, 10, 11, 15


def forwarder(name: str, machine: str) -> bytes:
    origin = b"\0$ORIGIN\0"
    strings = origin + name.encode() + b"\0"
    # One empty bucket for the one symbol that every table starts with.
    hashes, symbols = struct.pack("<4I", 1, 1, 0, 0), bytes(24)
    sizes = (struct.calcsize(_HEADER), struct.calcsize(_SEGMENT))
    hashes_at = sizes[0] + 3 * sizes[1]
    symbols_at = hashes_at + len(hashes)
    dynamic_at = symbols_at + len(symbols)
    strings_at = dynamic_at + 8 * 16
    entries = (
        *((_NEEDED, len(origin)), (_RPATH, 1), (_HASH, hashes_at), (_SYMTAB, symbols_at)),
        *((_SYMENT, len(symbols)), (_STRTAB, strings_at), (_STRSZ, len(strings)), (0, 0)),
    )
    dynamic, end = b"".join(struct.pack("<qQ", *e) for e in entries), strings_at + len(strings)
    start = (MAGIC + b"\2\1\1", 3, _MACHINES.get(machine, 0), 1, 0, sizes[0], 0, 0)
    return b"".join(
        (
            struct.pack(_HEADER, *start, *sizes, 3, 64, 0, 0),
            struct.pack(_SEGMENT, _PT_LOAD, _READ_WRITE, 0, 0, 0, end, end, 1 << 16),
            struct.pack(_SEGMENT, _PT_DYNAMIC, _READ_WRITE, *[dynamic_at] * 3, *[128] * 2, 8),
            struct.pack(_SEGMENT, _PT_GNU_STACK, _READ_WRITE, 0, 0, 0, 0, 0, 16),
            *(hashes, symbols, dynamic, strings),
        )
    )
