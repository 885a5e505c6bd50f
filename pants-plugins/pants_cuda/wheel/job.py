"""What the tool that writes a wheel is asked, and what it answers. Paths are in its sandbox."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pants_cuda.facts.platforms import Platform
from pants_cuda.loader.torch_check import TorchNeed
from pants_cuda.metadata.job import ProjectJob
from pants_cuda.model.dependency import NvidiaRequirement


@dataclass(frozen=True)
class PlacedFile:
    source: str
    path: str  # In the wheel, or for a licence below `licenses/`.
    executable: bool = False


@dataclass(frozen=True)
class PlacedBinary:
    """A native file, with what the build says about it."""

    source: str
    path: str
    kind: str  # A node's kind, or `runtime` for a library from outside the repository.
    target: str | None = None
    package: str | None = None
    load_name: str | None = None
    cuda: tuple[int, int] | None = None
    cubins: tuple[str, ...] = ()
    ptx: tuple[str, ...] = ()
    runtime: str | None = None
    cpu: str | None = None
    torch: TorchNeed | None = None
    aliases: tuple[str, ...] = ()  # Other paths by which it can be opened.


@dataclass(frozen=True)
class NvidiaWheel:
    """A wheel that is required if a binary needs one of its files."""

    requirement: NvidiaRequirement
    files: tuple[str, ...]


@dataclass(frozen=True)
class Component:
    """Code from outside that is in the wheel, or with no licence a tool that made the wheel."""

    name: str
    version: str | None
    license: str | None = None  # An SPDX expression.
    paths: tuple[str, ...] = ()  # Its files in the wheel.
    purl: str | None = None  # If it comes from a registry.


@dataclass(frozen=True)
class WheelJob:
    project: ProjectJob
    platform: Platform
    python_tag: str
    abi_tag: str
    output: str
    files: tuple[PlacedFile, ...] = ()
    binaries: tuple[PlacedBinary, ...] = ()
    licenses: tuple[PlacedFile, ...] = ()
    external: tuple[str, ...] = ()
    # The files that NVIDIA's wheels supply, each with the folders where it may be.
    nvidia_libs: Mapping[str, Sequence[str]] = field(default_factory=dict)
    nvidia_wheels: tuple[NvidiaWheel, ...] = ()
    components: tuple[Component, ...] = ()
    max_size: int | None = None


@dataclass(frozen=True)
class WrittenWheel:
    file: str
    size: int
    warnings: tuple[str, ...]
    cubins: tuple[str, ...]
    ptx: tuple[str, ...]
    oldest_driver: str | None
