"""Anything from outside that a binary is built against, as plain data.

The CUDA runtime, NVIDIA's libraries, OpenMP, Python, build requirements and prebuilt libraries are
all described here in one way. `plan/dependencies.py` describes each, `compile/` mounts its headers,
and `link/` gets its libraries, so a new kind needs only a new description.
"""

from __future__ import annotations

from dataclasses import dataclass

from pants_cuda.facts.lock import Package
from pants_cuda.facts.platforms import Platform
from pants_cuda.facts.pythons import Python
from pants_cuda.model.toolchain import LocatedPart


@dataclass(frozen=True)
class PipPackages:
    """What pip installs for these requirements."""

    requirements: tuple[str, ...]
    python: Python
    platform: Platform
    headers_only: bool


@dataclass(frozen=True)
class InRepository:
    """The files of a target, at their paths from the repository's root."""

    address: str


@dataclass(frozen=True)
class InPlugin:
    """The files of one of the plugin's own folders."""

    folder: str


@dataclass(frozen=True)
class Headers:
    origin: LocatedPart | PipPackages
    mount: str
    # Below the mount. If there are none, every folder named `include` is searched.
    folders: tuple[str, ...] = ("include",)
    defines: tuple[str, ...] = ()
    # Only sources that include one of them get these. The others then serve every variant.
    on_demand: bool = False
    # Files that the binary compiles in if the origin has them.
    sources: tuple[str, ...] = ()
    edit_for_mingw: bool = False
    may_thin: bool = False  # Whether `compile/thin/` has been checked against these headers.


AS_IS, STUB, PRIVATE, RELINKED, BY_NAME = "as is", "stub", "private", "relinked", "by name"


@dataclass(frozen=True)
class LinkInput:
    """A file for the link line."""

    origin: LocatedPart | InRepository
    path: str
    # `STUB` links a stand-in with the same functions, which is needed by the name `name`.
    # `PRIVATE` ships a copy beside the binary, as `name` or else under a name made of its hash.
    # `RELINKED` ships NVIDIA's static runtime as a shared library, named after `name`.
    # With `BY_NAME`, `path` is a name as `-l` takes it, and the origin decides how it is used.
    use: str = AS_IS
    name: str = ""
    needs: tuple[str, ...] = ()  # Other files of the origin that a private copy takes along.


@dataclass(frozen=True)
class MatchingFiles:
    """Those files of the origin whose whole paths match a regular expression."""

    origin: LocatedPart | PipPackages | InRepository | InPlugin
    pattern: str
    folder: str  # Where they go, under their bare names or as the group `path` has them.


@dataclass(frozen=True)
class NvidiaRequirement:
    """One of NVIDIA's projects on PyPI."""

    project: str
    locked: tuple[int, ...]  # The release that is built against. Empty if it isn't known.
    major: int


@dataclass(frozen=True)
class Dependency:
    name: str
    headers: tuple[Headers, ...] = ()
    link: tuple[LinkInput, ...] = ()
    ship: tuple[MatchingFiles, ...] = ()
    licenses: tuple[MatchingFiles, ...] = ()
    license: str | None = None  # An SPDX expression, if its code goes into the wheel.
    release: Package | None = None  # What its code is taken from.
    package: str | None = None  # The package whose loader offers the shipped files by name.
    folders: tuple[str, ...] = ()  # Where a binary looks for it at run time, from site-packages.
    from_wheels: tuple[str, ...] = ()  # The files that another wheel installs in `folders`.
    from_system: tuple[str, ...] = ()  # The files that the user's machine supplies.
    requires: tuple[
        NvidiaRequirement, ...
    ] = ()  # These count if a binary needs one of `from_wheels`.
    always_requires: tuple[str, ...] = ()
