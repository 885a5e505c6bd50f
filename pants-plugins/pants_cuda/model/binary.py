"""What is to be built: each binary of a variant, with its sources and flags."""

from __future__ import annotations

import posixpath
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

from pants_cuda.facts.archs import Archs
from pants_cuda.facts.platforms import LINUX_X86_64, Platform
from pants_cuda.facts.pythons import Python
from pants_cuda.model.dependency import Dependency, Headers
from pants_cuda.model.nodes import Settings
from pants_cuda.model.toolchain import HostCompiler, Toolchain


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
    # A digest of files that no target holds. They lie over those of the repository.
    generated: Hashable | None = None
    # The objects of one name form a static library, whose members are linked only if needed.
    archive: str | None = None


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
    generated: Hashable | None = None  # As for a compilation, for the files that `link_flags` name.
    torch_api: str | None = None
    torch_label: str | None = None
    share_ptx: bool = False
    device_link_flags: tuple[str, ...] = ()  # For nvcc, beside those that come with the sources.
    external: tuple[str, ...] = ()  # Globs of the libraries that users' machines supply.

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.path)

    @property
    def file(self) -> str:
        return posixpath.basename(self.path)

    def archs(self, *, rdc: bool) -> Archs:
        """Those that it is sure to hold. The linker may leave out all of a static library."""
        chosen = [c.archs for c in self.compilations if c.rdc == rdc and (rdc or not c.archive)]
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


@dataclass(frozen=True)
class Plan:
    """All that one variant needs."""

    binaries: tuple[Binary, ...]  # Each after those that it links.
    prebuilt: tuple[Dependency, ...]  # Those that ship whether or not a binary links them.
    device_code: tuple[DeviceCode, ...] = ()

    @property
    def compiled(self) -> tuple[Binary, ...]:
        return (*self.binaries, *(code.binary for code in self.device_code))

    def with_external(self, globs: tuple[str, ...]) -> Plan:
        return replace(self, binaries=tuple(replace(b, external=globs) for b in self.binaries))

    def sharing_ptx(self) -> Plan:
        binaries = tuple(replace(binary, share_ptx=True) for binary in self.binaries)
        code = (c._replace(binary=replace(c.binary, share_ptx=True)) for c in self.device_code)
        return Plan(binaries, self.prebuilt, tuple(code))


def folder_of(package: str | None) -> str:
    return (package or "").replace(".", "/")
