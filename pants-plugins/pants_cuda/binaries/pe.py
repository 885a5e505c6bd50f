"""What a Windows DLL needs and offers. Only the tables asked for are read."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from pants_cuda.binaries.image import Image
from pants_cuda.errors import CudaError

MAX_TABLE = 1 << 16
"""The most imported DLLs, imported names or exported names that a file may have."""

_MACHINES = {0x14C: "x86", 0x8664: "x86_64", 0xAA64: "aarch64"}
_IS_DLL = 0x2000
_PE32_PLUS = 0x20B
_EXPORTS, _IMPORTS, _DEBUG, _DELAYED_IMPORTS = 0, 1, 6, 13


class PeSection(NamedTuple):
    name: str
    address: int
    offset: int
    size: int


def _header(image: Image) -> int | None:
    if image.size < 64 or not image.holds(0, b"MZ"):
        return None
    offset: int = image.unpack("<I", 60)[0]
    return offset if image.holds(offset, b"PE\0\0") else None


def is_pe(image: Image) -> bool:
    return _header(image) is not None


def is_dll(image: Image) -> bool:
    header = _header(image)
    return header is not None and bool(image.unpack("<H", header + 22)[0] & _IS_DLL)


class Pe:
    def __init__(self, image: Image) -> None:
        header = _header(image)
        if header is None:
            raise CudaError(f"{image.name} isn't a PE file. Use a DLL built for Windows.")
        machine, count, _, _, _, optional_size, _, magic = image.unpack("<HHIIIHHH", header + 4)
        if magic != _PE32_PLUS:
            raise CudaError(f"{image.name} isn't a 64-bit DLL. Build it for x86_64.")
        self._image = image
        self._optional = header + 24
        self.machine: str = _MACHINES.get(machine, f"PE machine {machine:#x}")
        self.sections = [
            PeSection(name.rstrip(b"\0").decode(errors="replace"), address, offset, size)
            for name, _, address, size, offset in image.table(
                "<8sIIII16x", self._optional + optional_size, count
            )
        ]

    def _offset(self, address: int) -> int:
        for section in self.sections:
            if section.address <= address < section.address + section.size:
                return section.offset + address - section.address
        raise self._image.damaged(f"no section holds the address {address:#x}")

    def _string(self, address: int) -> str:
        return self._image.string(self._offset(address))

    def _directory(self, index: int) -> int:
        """The table's address, or 0 if there is none."""
        (count,) = self._image.unpack("<I", self._optional + 108)
        return self._image.unpack("<I", self._optional + 112 + 8 * index)[0] if index < count else 0

    def _rows(self, address: int, layout: str, size: int) -> Iterator[tuple[int, ...]]:
        """The rows of a table that ends with a row of zeros."""
        if not address:
            return
        start = self._offset(address)
        for index in range(MAX_TABLE):
            row = self._image.unpack(layout, start + index * size)
            if not any(row):
                return
            yield row
        raise self._image.damaged(f"it has over {MAX_TABLE} imports")

    def _import_tables(self) -> Iterator[tuple[int, int]]:
        for names, dll, thunks in self._rows(self._directory(_IMPORTS), "<I8xII", 20):
            yield dll, names or thunks
        for dll, names in self._rows(self._directory(_DELAYED_IMPORTS), "<4xI8xI", 32):
            yield dll, names

    @property
    def needed(self) -> list[str]:
        """Imported DLLs, the delay-loaded ones too."""
        return list(dict.fromkeys(name for name, _ in self.needed_at))

    @property
    def needed_at(self) -> list[tuple[str, int]]:
        """Each imported DLL's name, and its offset in the file."""
        return [(self._string(dll), self._offset(dll)) for dll, _ in self._import_tables()]

    @property
    def imports(self) -> dict[str, list[str]]:
        """The names taken from each DLL. One taken by its ordinal reads `#7`."""
        imports: dict[str, list[str]] = {}
        for dll, table in self._import_tables():
            imports.setdefault(self._string(dll), []).extend(
                f"#{entry & 0xFFFF}" if entry >> 63 else self._string(entry + 2)
                for (entry,) in self._rows(table, "<Q", 8)
            )
        return imports

    @property
    def soname(self) -> str | None:
        """The name that the DLL was linked as, which renaming the file doesn't change."""
        table = self._directory(_EXPORTS)
        name = table and self._image.unpack("<I", self._offset(table) + 12)[0]
        return self._string(name) if name else None

    @property
    def build_id(self) -> bytes | None:
        table = self._directory(_DEBUG)
        record = table and self._image.unpack("<I", self._offset(table) + 20)[0]
        return self._image.read(self._offset(record), 20) if record else None

    @property
    def exports(self) -> list[str]:
        table = self._directory(_EXPORTS)
        count, names = self._image.unpack("<I4xI", self._offset(table) + 24) if table else (0, 0)
        if count > MAX_TABLE:
            raise self._image.damaged(f"it has over {MAX_TABLE} exports")
        rows = self._image.table("<I", self._offset(names), count) if count else ()
        return [self._string(name) for (name,) in rows]
