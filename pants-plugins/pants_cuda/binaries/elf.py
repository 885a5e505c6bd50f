"""What a 64-bit little-endian ELF file needs and offers. Only the tables asked for are read."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from pants_cuda.binaries.image import Image
from pants_cuda.errors import CudaError

MAGIC = b"\x7fELF"
MAX_TABLE = 1 << 16
"""The most dynamic entries, or symbol versions, that a file may have."""

_MACHINES = {3: "x86", 21: "ppc64", 40: "arm", 62: "x86_64", 183: "aarch64", 243: "riscv"}
_GPU_MACHINES = (190, 224)
_ET_EXEC, _ET_DYN = 2, 3
_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK = 1, 2, 0x6474E551
_DT_FLAGS_1, _DF_1_NOOPEN, _DF_1_PIE = 0x6FFFFFFB, 0x40, 0x8000000
_SHT_SYMTAB, _SHT_DYNSYM = 2, 11
_DT_NEEDED, _DT_STRTAB, _DT_SONAME, _DT_RPATH, _DT_RUNPATH = 1, 5, 14, 15, 29
_DT_VERSYM, _DT_VERDEF, _DT_VERNEED = 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFE
_SYMBOL, _SYMBOL_SIZE = "<IBBHQQ", 24


class ElfSection(NamedTuple):
    name: str
    type: int
    offset: int
    size: int
    link: int


class Symbol(NamedTuple):
    name: str
    defined: bool
    local: bool
    weak: bool
    function: bool
    other: int
    thread_local: bool = False


class VersionNeed(NamedTuple):
    library: str
    version: str
    number: int


def is_host_code(image: Image) -> bool:
    """A library or program, as against an object file or a GPU's code, which are only data."""
    if image.size < 64 or not image.holds(0, MAGIC):
        return False
    kind, machine = image.unpack("<HH", 16)
    return kind in (_ET_EXEC, _ET_DYN) and machine not in _GPU_MACHINES


class Elf:
    def __init__(self, image: Image) -> None:
        if not image.holds(0, MAGIC):
            raise CudaError(f"{image.name} isn't an ELF file. Use a library built for Linux.")
        if image.read(4, 2) != b"\2\1":
            raise CudaError(
                f"{image.name} isn't 64-bit and little-endian. Build it for x86_64 or aarch64."
            )
        self._image = image
        self._type, machine, self.version, _, self._phoff, self._shoff = image.unpack("<HHIQQQ", 16)
        self._phnum, _, self._shnum, self._shstrndx = image.unpack("<HHHH", 56)
        self.machine: str = _MACHINES.get(machine, f"ELF machine {machine}")

    @cached_property
    def sections(self) -> list[ElfSection]:
        if not self._shoff:
            return []
        # Counts too large for the header, as in big cubins, are kept in the first section.
        big_count, big_index = self._image.unpack("<QI", self._shoff + 32)
        rows = list(self._image.table("<IIQQQQIIQQ", self._shoff, self._shnum or big_count))
        names = big_index if self._shstrndx == 0xFFFF else self._shstrndx
        if names >= len(rows):
            raise self._image.damaged("its section names are missing")
        return [
            ElfSection(self._image.string(rows[names][4] + row[0]), row[1], row[4], row[5], row[6])
            for row in rows
        ]

    @cached_property
    def _segments(self) -> list[tuple[int, ...]]:
        return list(self._image.table("<IIQQQQQQ", self._phoff, self._phnum))

    def _offset(self, address: int) -> int:
        for kind, _, offset, start, _, size, _, _ in self._segments:
            if kind == _PT_LOAD and start <= address < start + size:
                return offset + address - start
        raise self._image.damaged(f"no segment holds the address {address:#x}")

    @cached_property
    def _dynamic(self) -> dict[int, list[int]]:
        values: dict[int, list[int]] = {}
        for kind, _, offset, _, _, size, _, _ in self._segments:
            if kind == _PT_DYNAMIC:
                if size // 16 > MAX_TABLE:
                    raise self._image.damaged(f"it has over {MAX_TABLE} dynamic entries")
                for tag, value in self._image.table("<qQ", offset, size // 16):
                    if tag == 0:
                        break
                    values.setdefault(tag, []).append(value)
                break
        return values

    def _string(self, index: int) -> str:
        if _DT_STRTAB not in self._dynamic:
            raise self._image.damaged("its dynamic strings are missing")
        return self._image.string(self._offset(self._dynamic[_DT_STRTAB][0]) + index)

    def _strings(self, tag: int) -> list[str]:
        return [self._string(index) for index in self._dynamic.get(tag, [])]

    def _chain(self, offset: int, link: int) -> Iterator[int]:
        """The offsets of records that each hold, `link` bytes in, the distance to the next."""
        for _ in range(MAX_TABLE):
            yield offset
            (step,) = self._image.unpack("<I", offset + link)
            if not step:
                return
            offset += step
        raise self._image.damaged(f"it has over {MAX_TABLE} symbol versions")

    @property
    def needed(self) -> list[str]:
        return self._strings(_DT_NEEDED)

    @property
    def soname(self) -> str | None:
        return next(iter(self._strings(_DT_SONAME)), None)

    @property
    def rpaths(self) -> list[str]:
        """The folders searched. As for the dynamic linker, RUNPATH switches RPATH off."""
        paths = self._strings(_DT_RUNPATH) or self._strings(_DT_RPATH)
        return [folder for path in paths if path for folder in path.split(":")]

    @property
    def rpath_offset(self) -> int | None:
        """Where the text of `rpaths` is in the file."""
        for index in self._dynamic.get(_DT_RUNPATH) or self._dynamic.get(_DT_RPATH, []):
            return self._offset(self._dynamic[_DT_STRTAB][0]) + index
        return None

    @property
    def build_id(self) -> bytes | None:
        notes = (section for section in self.sections if section.name == ".note.gnu.build-id")
        return next((self._image.read(note.offset, note.size) for note in notes), None)

    @property
    def executable_stack(self) -> bool:
        """Whether it asks for an executable stack.

        Where no header says, the stack is executable on x86-64 and not on aarch64.
        """
        flags = [row[1] for row in self._segments if row[0] == _PT_GNU_STACK]
        return bool(flags[-1] & 1) if flags else self.machine == "x86_64"

    def fits_pages(self, size: int) -> bool:
        """Whether its segments can be mapped on a system with pages of this size."""
        loaded = (row for row in self._segments if row[0] == _PT_LOAD)
        return all(row[7] % size == 0 and (row[3] - row[2]) % size == 0 for row in loaded)

    @property
    def is_program(self) -> bool:
        return self._type == _ET_EXEC or bool(self._flags & _DF_1_PIE)

    @property
    def forbids_dlopen(self) -> bool:
        return bool(self._flags & _DF_1_NOOPEN)

    @property
    def _flags(self) -> int:
        return self._dynamic.get(_DT_FLAGS_1, [0])[0]

    @property
    def version_needs(self) -> list[VersionNeed]:
        needs = []
        for address in self._dynamic.get(_DT_VERNEED, [])[:1]:
            for entry in self._chain(self._offset(address), 12):
                library, first = self._image.unpack("<II", entry + 4)
                for item in self._chain(entry + first, 12):
                    number, name = self._image.unpack("<HI", item + 6)
                    needs.append(VersionNeed(self._string(library), self._string(name), number))
                if len(needs) > MAX_TABLE:
                    raise self._image.damaged(f"it has over {MAX_TABLE} symbol versions")
        return needs

    @property
    def version_definitions(self) -> list[str]:
        definitions = []
        for address in self._dynamic.get(_DT_VERDEF, [])[:1]:
            for entry in self._chain(self._offset(address), 16):
                name_offset = entry + self._image.unpack("<I", entry + 12)[0]
                definitions.append(self._string(self._image.unpack("<I", name_offset)[0]))
        return definitions

    def symbols(self, *, dynamic: bool = True) -> list[Symbol]:
        wanted = _SHT_DYNSYM if dynamic else _SHT_SYMTAB
        table = next((section for section in self.sections if section.type == wanted), None)
        if table is None:
            return []
        if table.link >= len(self.sections):
            raise self._image.damaged("its symbol names are missing")
        names = self.sections[table.link].offset
        rows = self._image.table(_SYMBOL, table.offset, table.size // _SYMBOL_SIZE)
        return [
            Symbol(
                self._image.string(names + name),
                defined=section != 0,
                local=info >> 4 == 0,
                weak=info >> 4 == 2,
                function=info & 15 == 2,
                other=other,
                thread_local=info & 15 == 6,
            )
            for name, info, other, section, _, _ in rows
        ]

    @property
    def exports(self) -> list[str]:
        return [symbol.name for symbol in self.symbols() if symbol.defined and not symbol.local]

    @property
    def imports(self) -> list[str]:
        """Symbols that another library must supply, so not the weak ones."""
        return [s.name for s in self.symbols() if s.name and not s.defined and not s.weak]

    def symbols_needing(self, need: VersionNeed) -> list[str]:
        if _DT_VERSYM not in self._dynamic:
            return []
        symbols = self.symbols()
        numbers = self._image.table("<H", self._offset(self._dynamic[_DT_VERSYM][0]), len(symbols))
        return [
            symbol.name
            for symbol, (number,) in zip(symbols, numbers)
            if number & 0x7FFF == need.number & 0x7FFF
        ]
