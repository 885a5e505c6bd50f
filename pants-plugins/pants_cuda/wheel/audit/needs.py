"""Where each library that a binary needs will come from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from pants_cuda.wheel.contents import NativeMember


@dataclass(frozen=True)
class OutsideLibraries:
    """What a wheel may count on beyond itself and its platform."""

    external: Sequence[str]
    nvidia: list[str]
    windows: bool

    def is_external(self, name: str) -> bool:
        return any(fnmatchcase(self._fold(name), self._fold(glob)) for glob in self.external)

    def from_nvidia(self, name: str) -> str | None:
        """The file's name as NVIDIA's wheel spells it."""
        return next((lib for lib in self.nvidia if self._fold(lib) == self._fold(name)), None)

    def _fold(self, name: str) -> str:
        return name.lower() if self.windows else name


@dataclass
class BinaryNeeds:
    """What one binary loads directly, other than from the system."""

    bundled: list[NativeMember] = field(default_factory=list)
    nvidia: list[str] = field(default_factory=list)
    driver: bool = False


def closure(binary: NativeMember, needs: dict[str, BinaryNeeds]) -> list[NativeMember]:
    """All of the wheel that loads with the binary, each library before those that need it."""
    seen = set()

    def visit(current: NativeMember) -> Iterator[NativeMember]:
        if current.path not in seen:
            seen.add(current.path)
            for child in needs[current.path].bundled:
                yield from visit(child)
            yield current

    return list(visit(binary))


def nvidia_closure(binary: NativeMember, needs: dict[str, BinaryNeeds]) -> list[str]:
    """NVIDIA's libraries in load order: a link line names a library before those it needs."""
    parts = closure(binary, needs)
    return list(dict.fromkeys(name for part in parts for name in reversed(needs[part.path].nvidia)))
