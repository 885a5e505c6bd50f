"""Writes a stand-in for a shared library, which has its soname and its functions, and no code.

A linker needs no more, and some of NVIDIA's libraries weigh hundreds of megabytes.
"""

from __future__ import annotations

import struct

from pants_cuda.binaries.elf import MAGIC, Elf

_HEADER, _SEGMENT, _SECTION, _SYMBOL = "<16sHHIQQQIHHHHHH", "<IIQQQQQQ", "<IIQQQQIIQQ", "<IBBHQQ"
_SECTION_NAMES = (".dynsym", ".dynamic", ".dynstr", ".text")
_DYNSTR, _TEXT = 3, 4
_GLOBAL_FUNCTION = 0x12


def stub_of(library: Elf) -> bytes:
    """An x86-64 library with the functions of this one.

    It has no symbol versions, so a binary binds to each function's default one.
    """
    functions = {s.name for s in library.symbols() if s.defined and s.function and not s.local}
    names = sorted(functions - {"_init", "_fini"})
    strings, index = bytearray(1), {}
    for name in (*_SECTION_NAMES, library.soname or "", *names):
        index[name] = len(strings)
        strings += name.encode() + b"\0"

    symbols_at = struct.calcsize(_HEADER) + 2 * struct.calcsize(_SEGMENT)
    dynamic_at = symbols_at + struct.calcsize(_SYMBOL) * (len(names) + 1)
    strings_at = dynamic_at + 3 * 16
    text_at = (strings_at + len(strings) + 7) // 8 * 8
    end = text_at + 8

    rows = (struct.pack(_SYMBOL, index[n], _GLOBAL_FUNCTION, 0, _TEXT, text_at, 1) for n in names)
    symbols = bytes(struct.calcsize(_SYMBOL)) + b"".join(rows)
    # DT_SONAME, DT_STRTAB and the end.
    dynamic = struct.pack("<6Q", 14, index[library.soname or ""], 5, strings_at, 0, 0)
    # Each has a type, flags, a start, a size, a link, an info, an alignment and an entry's size.
    sections = (
        (11, 2, symbols_at, len(symbols), _DYNSTR, 1, 8, struct.calcsize(_SYMBOL)),
        (6, 2, dynamic_at, len(dynamic), _DYNSTR, 0, 8, 16),
        (3, 2, strings_at, len(strings), 0, 0, 1, 0),
        (1, 6, text_at, 8, 0, 0, 8, 0),
    )
    sizes = (struct.calcsize(_HEADER), struct.calcsize(_SEGMENT), 2, struct.calcsize(_SECTION))
    return b"".join(
        (
            struct.pack(_HEADER, MAGIC + b"\2\1\1", 3, 62, 1, 0, 64, end, 0, *sizes, 5, _DYNSTR),
            struct.pack(_SEGMENT, 1, 5, 0, 0, 0, end, end, 4096),
            struct.pack(_SEGMENT, 2, 4, *[dynamic_at] * 3, len(dynamic), len(dynamic), 8),
            symbols,
            dynamic,
            strings.ljust(end - strings_at, b"\0"),
            bytes(struct.calcsize(_SECTION)),
            *(
                struct.pack(_SECTION, index[name], kind, flags, start, start, *rest)
                for name, (kind, flags, start, *rest) in zip(_SECTION_NAMES, sections)
            ),
        )
    )
