"""What goes into a wheel, and the rules for its paths."""

from __future__ import annotations

import filecmp
import posixpath
import re
from dataclasses import dataclass, replace

from pants_cuda.binaries.elf import Elf
from pants_cuda.binaries.image import open_image
from pants_cuda.binaries.library import Library, is_library, read_library
from pants_cuda.binaries.pe import Pe
from pants_cuda.errors import CudaError
from pants_cuda.wheel.job import PlacedBinary

_UNPORTABLE = re.compile(r"[\x00-\x1f\x7f\\\ud800-\udfff]")
_NOT_ON_WINDOWS = re.compile(
    r'[<>:"|?*]|[. ](/|$)|(^|/)(con|prn|aux|nul|com[1-9]|lpt[1-9])([./]|$)', re.IGNORECASE
)


@dataclass(frozen=True)
class Member:
    path: str
    content: str | bytes
    """A file to copy, or the bytes themselves."""
    executable: bool = False


@dataclass(frozen=True, kw_only=True)
class NativeMember(PlacedBinary):
    """What the build says about a native file, and in `library` what it really holds."""

    label: str
    library: Library

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.path)

    def imports(self) -> set[str]:
        with open_image(self.source, self.label) as image:
            if self.library.format == "PE":
                return {name for names in Pe(image).imports.values() for name in names}
            return set(Elf(image).imports)


class Contents:
    def __init__(self, *, windows: bool) -> None:
        self.members: dict[str, Member] = {}
        self.binaries: dict[str, NativeMember] = {}
        self._windows = windows
        self._spellings: dict[str, str] = {}

    def add(self, member: Member) -> None:
        """Add a member, unless the very same one is there already."""
        if first := self.members.get(member.path):
            if not _same(first.content, member.content):
                raise CudaError(
                    f"{_origin(first)} and {_origin(member)} differ, but both would be "
                    f"{member.path} in the wheel. Rename one, or drop it from `dependencies`."
                )
            return
        self._claim(member.path)
        self.members[member.path] = member

    def add_binary(self, placed: PlacedBinary) -> None:
        label = f"{placed.path} (from {placed.target or placed.source})"
        with open_image(placed.source, label) as image:
            library = read_library(image, program=placed.kind == "program")
        self.add(Member(placed.path, placed.source, executable=True))
        self.binaries.setdefault(
            placed.path, NativeMember(**vars(placed), label=label, library=library)
        )

    def add_file(self, source: str, path: str, *, executable: bool = False) -> None:
        """Add a file, as a binary if it is one.

        A library must earn the platform tag even when it comes in as a resource.
        """
        with open_image(source) as image:
            native = is_library(image)
        if native:
            kind = "extension" if path.endswith(".pyd") else "prebuilt"
            self.add_binary(PlacedBinary(source, path, kind))
        else:
            self.add(Member(path, source, executable))

    def remove(self, path: str) -> None:
        del self.members[path], self._spellings[path.lower() if self._windows else path]
        self.binaries.pop(path, None)

    def move_binary(self, binary: NativeMember, path: str) -> None:
        self.remove(binary.path)
        self.add(Member(path, binary.source, executable=True))
        self.binaries[path] = replace(binary, path=path)

    def _claim(self, path: str) -> None:
        parts = path.split("/")
        if {"", ".", ".."}.intersection(parts) or _UNPORTABLE.search(path):
            raise CudaError(
                f"{path!r} can't be a path in a wheel. Use a relative path with no `..`, "
                "backslash or control character."
            )
        if self._windows and _NOT_ON_WINDOWS.search(path):
            raise CudaError(f"Windows can't create a file named {path!r}. Rename it.")
        for count in range(1, len(parts) + 1):
            prefix = "/".join(parts[:count])
            key = prefix.lower() if self._windows else prefix
            taken = self._spellings.get(key)
            if taken is None:
                self._spellings[key] = prefix
            elif taken != prefix:
                raise CudaError(
                    f"{taken} and {prefix} are one path on Windows, which ignores case. Rename one."
                )
            elif prefix == path or prefix in self.members:
                raise CudaError(f"{prefix} would be both a file and a folder. Rename one.")


def _origin(member: Member) -> str:
    return member.content if isinstance(member.content, str) else "a generated file"


def _same(one: str | bytes, other: str | bytes) -> bool:
    if isinstance(one, str) and isinstance(other, str):
        return one == other or filecmp.cmp(one, other, shallow=False)
    return read_content(one) == read_content(other)


def read_content(content: str | bytes) -> bytes:
    if isinstance(content, bytes):
        return content
    with open_image(content) as image:
        return image.read(0, image.size)
