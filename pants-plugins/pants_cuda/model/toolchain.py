"""A toolkit and its compilers, and the parts of them that a build may ask for."""

from __future__ import annotations

from dataclasses import dataclass, field

from pants_cuda.errors import CudaError
from pants_cuda.facts.lock import Lock, Package, Part, shipped_lock
from pants_cuda.facts.platforms import Platform
from pants_cuda.facts.toolkits import Toolkit


@dataclass(frozen=True)
class InstalledToolkit:
    """A toolkit that is on this machine already."""

    path: str
    identity: str  # A hash of its files.


@dataclass(frozen=True)
class Toolchain:
    address: str
    toolkit: Toolkit
    lock: Lock  # For an installed toolkit, the host compilers alone.
    gcc: int | None = None
    installed: InstalledToolkit | None = None

    def find(self, name: str) -> Part | None:
        """The part of this name, if any.

        It looks in the plugin's own locks for a library that the user's lock doesn't have.
        """
        optional = name == "nvvm" or name.startswith(("lib/", "static/"))
        names = (self.lock.version, f"libraries{self.toolkit.major}") if optional else ()
        locks = filter(None, (self.lock, *map(shipped_lock, names)))
        return next(filter(None, (lock.find(name) for lock in locks)), None)

    def part(self, name: str) -> LocatedPart:
        source = self.find(name) or self.installed or locked_part(self.lock, name).source
        return LocatedPart(name, source, f" of CUDA {self.toolkit.label}")


@dataclass(frozen=True)
class LocatedPart:
    """A folder of files, named as in a lock, with where they come from."""

    name: str
    source: Part | InstalledToolkit
    label: str = field(default="", compare=False)

    @property
    def packages(self) -> tuple[Package, ...]:
        """The packages that make it up. An installed toolkit has none."""
        return self.source.packages if isinstance(self.source, Part) else ()

    def package(self, name: str) -> Package | None:
        return next((package for package in self.packages if package.name == name), None)


def locked_part(lock: Lock, name: str) -> LocatedPart:
    part = lock.find(name)
    if part is None:
        raise CudaError(
            f"The lock for CUDA {lock.version} has no `{name}`. If it is your own, write it again"
            " with `pants cuda-lock`; if that doesn't add it, use another toolkit."
        )
    return LocatedPart(name, part)


@dataclass(frozen=True)
class HostCompiler:
    lock: Lock
    gcc: int

    def part(self, platform: Platform) -> LocatedPart:
        return locked_part(self.lock, f"gcc{self.gcc}/{platform.tag}")
