"""The CPythons that extension modules are built for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pants_cuda.errors import CudaError

DEFAULT_PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14")
PYTHONS = (*DEFAULT_PYTHONS, "3.13t", "3.14t")


@dataclass(frozen=True, order=True)
class Python:
    free_threaded: bool
    minor: int

    @property
    def name(self) -> str:
        return f"3.{self.minor}{'t' if self.free_threaded else ''}"

    @property
    def digits(self) -> str:
        """Its version as in file names and ABI tags: `312`, `313t`."""
        return self.name.replace(".", "")


def parse_python(name: str) -> Python:
    if name not in PYTHONS:
        raise CudaError(f"{name!r} is not a supported Python. Choose from {', '.join(PYTHONS)}.")
    return Python(name.endswith("t"), int(name[2:].rstrip("t")))


def allows(requires_python: Any, minor: int) -> bool:
    """Whether a `SpecifierSet`, if there is one, admits any release of Python 3.`minor`."""
    releases = (f"3.{minor}.{patch}" for patch in range(40))
    return requires_python is None or any(map(requires_python.contains, releases))
