"""The cubins and PTX inside a library, an object file or a bare fatbin.

NVIDIA doesn't document the container. The layout here agrees with cuobjdump on the output of
nvcc 12.4 and 13.1. That of concatenated entries was read from the output of fatbinary 13.5.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pants_cuda.binaries import elf, pe
from pants_cuda.binaries.decompress import unpack_lz4, unpack_zstd
from pants_cuda.binaries.image import MAX_READ, Image
from pants_cuda.errors import CudaError

MAX_ENTRIES = 1 << 20

# The magic number, version 1 and a header of 16 bytes, which ends with the size of the entries.
_START = b"\x50\xed\x55\xba\x01\x00\x10\x00"
_HEADER_SIZE = 16
_ENTRY, _ENTRY_SIZE = "<H2xIQI4xHHI8xQ8xQ", 64
_KINDS = {1: "ptx", 2: "cubin"}
_CONCATENATED = 0x100
_COMPRESSIONS = {0x1000: "zlib", 0x2000: "lz4", 0x8000: "zstd"}
_SUFFIXES = {0x100000: "a", 0x200000: "f"}
_STO_CUDA_ENTRY = 0x10
# PTX ISA versions whose first toolkit isn't simply four majors later.
_PTX_TOOLKITS = {(8, 6): (12, 7), (8, 7): (12, 8), (8, 8): (12, 9)}


class FatbinEntry(NamedTuple):
    kind: str
    """`cubin` or `ptx`."""
    arch: str
    """Such as `80`, `90a` or `100f`. Whatever is made from `compute_100f` ends in `f`."""
    offset: int
    size: int
    """Bytes as stored, so after compression."""
    compression: str | None
    unpacked_size: int
    version: tuple[int, int]
    """For PTX, its ISA version."""
    block: FatbinEntry | None = None
    """The stream that it was compressed in with others. If so, `offset` is within that."""


def entries(image: Image) -> list[FatbinEntry]:
    """All cubins and PTX, in file order. Other kinds, such as LTO code, never reach a GPU."""
    return [*_entries_in(image, _fatbins(image, *_regions(image))), *_relocatable_ptx(image)]


def _relocatable_ptx(image: Image) -> list[FatbinEntry]:
    """The PTX of the relocatable objects in a linked file.

    A device link keeps only cubins. The PTX stays with its objects, for the driver to link.
    """
    sections = elf.Elf(image).sections if image.holds(0, elf.MAGIC) else []
    regions = [(s.offset, s.size) for s in sections if s.name == "__nv_relfatbin"]
    fatbins = list(_fatbins(image, regions, certain=True))
    # NVIDIA's device runtime comes after the user's objects, with PTX that they may not have.
    archs = {entry.arch for entry in _entries_in(image, fatbins[:1]) if entry.kind == "ptx"}
    return [e for e in _entries_in(image, fatbins) if e.kind == "ptx" and e.arch in archs]


def _entries_in(image: Image, fatbins: Iterable[tuple[int, int]]) -> list[FatbinEntry]:
    found = []
    for start, end in fatbins:
        while start < end:
            kind, header, padded, packed, minor, major, sm, flags, unpacked = image.unpack(
                _ENTRY, start
            )
            if header < _ENTRY_SIZE or start + header + padded > end or packed > padded:
                raise image.damaged(f"the fatbin entry at {start} doesn't fit its fatbin")
            method = next((name for bit, name in _COMPRESSIONS.items() if flags & bit), None)
            size, full = (packed, unpacked) if method else (padded, padded)
            name, arch = _KINDS.get(kind, "block"), _arch(sm, flags)
            entry = FatbinEntry(name, arch, start + header, size, method, full, (major, minor))
            if kind in _KINDS:
                found.append(entry)
            elif kind == _CONCATENATED:
                found += _concatenated(image, start, entry)
            if len(found) > MAX_ENTRIES:
                raise image.damaged(f"it has over {MAX_ENTRIES} fatbin entries")
            start += header + padded
    return found


def _arch(sm: int, flags: int) -> str:
    return f"{sm}{next((name for bit, name in _SUFFIXES.items() if flags & bit), '')}"


def _concatenated(image: Image, start: int, block: FatbinEntry) -> Iterator[FatbinEntry]:
    """The entries that share one compressed stream, as they may since CUDA 13.3.

    Its header lists them.
    """
    table = start + image.unpack("<I", start + 20)[0]
    record, due = table + 8, 0
    for _ in range(image.unpack("<I", table)[0]):
        # Records differ in length. Each is known by its version and by where its entry starts.
        record = image.find(b"\1\1" + struct.pack("<I", due & 0xFFFFFFFF), record, block.offset) - 2
        if record < 0:
            raise image.damaged(f"the concatenated entries at {start} don't fit their header")
        kind, offset, size, _, minor, major, sm, flags, _ = image.unpack(_ENTRY, record)
        record, due = record + _ENTRY_SIZE, offset + size
        if offset + size > block.unpacked_size:
            raise image.damaged(f"a concatenated entry at {start} doesn't fit its stream")
        if kind in _KINDS:
            share = block.size * size // max(block.unpacked_size, 1)
            arch, version = _arch(sm, flags), (major, minor)
            yield FatbinEntry(
                _KINDS[kind], arch, offset, share, block.compression, size, version, block
            )


def payload(image: Image, entry: FatbinEntry) -> bytes:
    """The cubin, or the PTX text, uncompressed."""
    data = _unpacked(image, entry.block or entry, f"its {entry.kind} for SM {entry.arch}")
    if entry.block:
        data = data[entry.offset : entry.offset + entry.unpacked_size]
    return data.rstrip(b"\0") if entry.kind == "ptx" else data


def _unpacked(image: Image, entry: FatbinEntry, what: str) -> bytes:
    data = image.read(entry.offset, entry.size)
    if entry.compression is None:
        return data
    if entry.compression == "zlib":
        raise CudaError(f"{image.name}: {what} is too old to read. Build it with CUDA 11 or later.")
    if entry.unpacked_size > MAX_READ:
        raise image.damaged(f"{what} claims over {MAX_READ} bytes")
    unpack = unpack_lz4 if entry.compression == "lz4" else unpack_zstd
    try:
        data = unpack(data, entry.unpacked_size)
    except ValueError as error:
        raise image.damaged(f"{what} can't be unpacked ({error})") from None
    if len(data) != entry.unpacked_size:
        raise image.damaged(f"{what} unpacks to the wrong size")
    return data


def kernel_names(image: Image, entry: FatbinEntry) -> list[str]:
    """The mangled names of the `__global__` functions that the entry defines, sorted."""
    data = payload(image, entry)
    if entry.kind == "ptx":
        names = re.findall(rb"(?m)^[ \t]*(?:\.(?:visible|weak)[ \t]+)?\.entry\s+([\w$%]+)", data)
        return sorted({name.decode() for name in names})
    symbols = elf.Elf(Image.of(data, f"A cubin in {image.name}")).symbols(dynamic=False)
    return sorted(
        {s.name for s in symbols if s.function and s.defined and s.other & _STO_CUDA_ENTRY}
    )


def toolkit_version(image: Image, entry: FatbinEntry) -> tuple[int, int] | None:
    """The toolkit that made a cubin, or the first that understands a piece of PTX."""
    if entry.kind == "ptx":
        major, minor = entry.version
        return _PTX_TOOLKITS.get(entry.version, (major + 4, minor)) if major >= 7 else None
    cubin = Image.of(payload(image, entry), f"A cubin in {image.name}")
    parsed = elf.Elf(cubin)
    for section in parsed.sections:
        if section.name == ".note.nv.tkinfo":
            note = cubin.read(section.offset, section.size)
            if match := re.search(rb"release (\d{1,2})\.(\d{1,2})", note):
                return int(match[1]), int(match[2])
    # Before that note, the ELF version field held the toolkit's: 124 for 12.4.
    return divmod(parsed.version, 10) if 100 <= parsed.version < 200 else None


def _fatbins(
    image: Image, regions: list[tuple[int, int]], certain: bool
) -> Iterator[tuple[int, int]]:
    """The range that each fatbin's entries fill."""
    for offset, size in regions:
        end = offset + size
        if end > image.size:
            raise image.damaged("a section ends after the file does")
        while (found := image.find(_START, offset, end)) >= 0:
            start = found + _HEADER_SIZE
            stop = start + image.unpack("<Q", found + 8)[0] if start <= end else end + 1
            if stop <= end and (certain or _starts_like_an_entry(image, start, stop)):
                yield start, stop
                offset = stop
            elif certain:
                raise image.damaged(f"the fatbin at {found} doesn't fit its section")
            else:
                offset = found + 1


def _starts_like_an_entry(image: Image, start: int, stop: int) -> bool:
    return stop - start >= _ENTRY_SIZE and image.holds(start + 2, b"\1\1")


def _regions(image: Image) -> tuple[list[tuple[int, int]], bool]:
    """Where to look, and whether only fatbins are kept there."""
    if image.holds(0, _START):
        return [(0, image.size)], True
    if image.holds(0, elf.MAGIC):
        sections = elf.Elf(image).sections
        return [(s.offset, s.size) for s in sections if s.name == ".nv_fatbin"], True
    if image.holds(0, b"MZ"):
        parts = pe.Pe(image).sections
        # Linkers cut section names to eight letters, move them to a table, or merge the sections.
        named = [(s.offset, s.size) for s in parts if s.name == ".nv_fatb"]
        return named or [(s.offset, s.size) for s in parts if s.name != ".text"], bool(named)
    return [(0, image.size)], False
