"""What BUILD files say: one `Node` for each native target."""

from __future__ import annotations

from dataclasses import dataclass, fields

from pants_cuda.facts.lock import Lock
from pants_cuda.model.torch import FULL

LIBRARY, PREBUILT, LOCKED = "library", "prebuilt", "locked"
SIDECAR, EXTENSION, PROGRAM = "sidecar", "extension", "program"
DEVICE_CODE, PROJECT = "device code", "project"
FATBIN, CUBIN, PTX = "fatbin", "cubin", "ptx"


@dataclass(frozen=True)
class Settings:
    """The fields that `conditional` can add to. Paths are from the repository's root."""

    include_dirs: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()
    nvcc_flags: tuple[str, ...] = ()
    host_flags: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()
    cuda_libs: tuple[str, ...] = ()

    def __add__(self, other: Settings) -> Settings:
        return Settings(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


@dataclass(frozen=True)
class Conditional:
    condition: str
    settings: Settings
    files: tuple[str, ...]


@dataclass(frozen=True)
class LockedLibrary:
    """A library from conda-forge or PyPI. Its lock has a part for each platform that has it."""

    lock: Lock
    libraries: tuple[str, ...]
    header_dirs: tuple[str, ...]
    license: str | None


@dataclass(frozen=True)
class Node:
    """One native target."""

    address: str
    kind: str
    files: tuple[str, ...] = ()
    dependencies: tuple[str, ...] = ()
    settings: Settings = Settings()
    conditional: tuple[Conditional, ...] = ()
    when: str | None = None
    only_archs: tuple[str, ...] = ()
    rdc: bool = False
    openmp: bool = False
    cuda_includers: tuple[str, ...] = ()  # Its files that always include a header of CUDA's.
    package: str | None = None
    name: str = ""
    exports: tuple[str, ...] | None = None
    cpu_variants: tuple[tuple[str, str], ...] = ()  # Each variant with its text for `{cpu}`.
    abi3: bool = False
    format: str = FATBIN
    locked: LockedLibrary | None = None
    torch_api: str | None = None
    whole_project: bool = False  # Whether it takes the wheel's PyTorch unasked, and needs its CUDA.
    build_requirements: tuple[str, ...] = ()
    languages: tuple[tuple[str, str], ...] = ()  # The files that were given one, each with it.

    @property
    def api_with_torch(self) -> str | None:
        """Its API in a wheel that has a PyTorch."""
        return self.torch_api or (FULL if self.whole_project else None)
