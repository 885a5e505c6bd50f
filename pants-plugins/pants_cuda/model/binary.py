"""What is to be built: each binary of a variant, with its sources and flags."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple

from pants_cuda.facts.archs import Archs
from pants_cuda.facts.platforms import LINUX_X86_64, Platform
from pants_cuda.facts.pythons import Python
from pants_cuda.model.dependency import Dependency, Headers
from pants_cuda.model.nodes import Node, Settings
from pants_cuda.model.toolchain import HostCompiler, Toolchain
from pants_cuda.model.variant import Variant


class Source(NamedTuple):
    path: str
    language: str


@dataclass(frozen=True)
class Compilation:
    """Sources of one target that share their flags."""

    address: str
    sources: tuple[Source, ...]
    settings: Settings
    archs: Archs
    rdc: bool
    visible: tuple[str, ...]  # The targets whose files these sources may include.
    headers: tuple[Headers, ...] = ()
    # For a project's own build, the `Overlay` that its sources see in place of the checkout.
    tree: Hashable | None = None


@dataclass(frozen=True)
class Extension:
    python: Python
    abi3: bool


@dataclass(frozen=True)
class Binary:
    """One file to link."""

    address: str
    kind: str
    path: str  # Where it goes in the wheel.
    package: str | None
    load_name: str | None
    platform: Platform
    toolchain: Toolchain | None  # None if it has no use for CUDA.
    host: HostCompiler
    cpu: str | None
    runtime: str
    compilations: tuple[Compilation, ...]
    links: tuple[str, ...]  # The paths of other binaries, each before those that it needs.
    dependencies: tuple[Dependency, ...]
    link_flags: tuple[str, ...]
    exports: tuple[str, ...] | None
    cxx: bool  # Whether it may need the C++ runtime.
    extension: Extension | None
    torch_api: str | None = None
    torch_label: str | None = None
    share_ptx: bool = False
    projects: tuple[str, ...] = ()  # The targets of projects whose libraries it may link.
    external: tuple[str, ...] = ()  # Globs of the libraries that users' machines supply.

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.path)

    @property
    def file(self) -> str:
        return posixpath.basename(self.path)

    def archs(self, *, rdc: bool) -> Archs:
        chosen = [c.archs for c in self.compilations if c.rdc == rdc]
        return Archs(
            tuple(code for archs in chosen for code in archs.cubins),
            tuple(arch for archs in chosen for arch in archs.ptx),
        )

    def label(self, *more: str) -> str:
        """What tells this build of it from the others, as in `CUDA 13.1, win_amd64`."""
        toolkit = self.toolchain and f"CUDA {self.toolchain.toolkit.label}"
        platform = self.platform != LINUX_X86_64 and self.platform.tag
        torch = self.torch_label and f"PyTorch {self.torch_label}"
        return ", ".join(str(part) for part in (toolkit, torch, platform, self.cpu, *more) if part)


class DeviceCode(NamedTuple):
    """Sources that ship as files for the driver to load. `binary` is compiled and never linked."""

    binary: Binary
    format: str


class PlannedProject(NamedTuple):
    """One run of a project's own build. `binary` is the pattern of those that will come of it."""

    binary: Binary
    variant: Variant  # With one toolchain at most.
    cuda_libs: tuple[str, ...]
    locked: tuple[Node, ...]


@dataclass(frozen=True)
class Plan:
    """All that one variant needs."""

    binaries: tuple[Binary, ...]  # Each after those that it links.
    prebuilt: tuple[Dependency, ...]  # Those that ship whether or not a binary links them.
    device_code: tuple[DeviceCode, ...] = ()
    projects: tuple[PlannedProject, ...] = ()

    @property
    def with_projects(self) -> tuple[Binary, ...]:
        return (*self.binaries, *(project.binary for project in self.projects))

    @property
    def compiled(self) -> tuple[Binary, ...]:
        return (*self.binaries, *(code.binary for code in self.device_code))

    def changed(self, change: Callable[[Binary], Binary]) -> Plan:
        code = tuple(c._replace(binary=change(c.binary)) for c in self.device_code)
        projects = tuple(p._replace(binary=change(p.binary)) for p in self.projects)
        return Plan(tuple(map(change, self.binaries)), self.prebuilt, code, projects)


def folder_of(package: str | None) -> str:
    return (package or "").replace(".", "/")
