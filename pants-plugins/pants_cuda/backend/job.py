"""What a pass of a project's backend is given, and what it reports."""

from __future__ import annotations

from dataclasses import dataclass

from pants_cuda.facts.platforms import LINUX_X86_64, Platform
from pants_cuda.facts.pythons import Python

# What a link may ask for, beside `cuda_libs`, and libraries of mounts by their paths.
OPENMP, TORCH, DEVICE_OPTIMISER = "libgomp", "torch", "nvvm"
FULL_API, LIMITED_API = "full", "limited"


@dataclass(frozen=True)
class TorchStandInFacts:
    """What the stand-in for PyTorch says, beside what its release's own files do."""

    version: str
    gpus: tuple[int, ...]  # Such as 80 and 90.
    arch_list: str  # The wheel's SMs in PyTorch's spelling.
    cuda: str | None  # In place of the release's own, which doesn't bind the stable API.


@dataclass(frozen=True)
class Workbench:
    """The tools that the build finds."""

    platform: Platform
    python: Python
    mounts: tuple[str, ...]
    cuda_libs: tuple[str, ...] = ()
    archs: str = ""  # In CMake's spelling.
    cpu_flags: tuple[str, ...] = ()
    locked_headers: tuple[str, ...] = ()  # Globs of folders.
    torch: TorchStandInFacts | None = None

    @property
    def cross(self) -> bool:
        return self.platform != LINUX_X86_64


@dataclass(frozen=True)
class CMakeRules:
    """What a `cuda_cmake_project` adds to scikit-build-core."""

    skipped: tuple[str, ...]
    packages: tuple[tuple[str, str], ...]  # Each folder in the wheel, with its source.


@dataclass(frozen=True)
class BackendCall:
    folder: str
    backend: str
    backend_path: tuple[str, ...]
    requirements: tuple[str, ...]
    env: tuple[tuple[str, str], ...]
    config_settings: tuple[tuple[str, tuple[str, ...]], ...]
    tracked: tuple[str, ...] = ()  # The files that setuptools-scm would learn of from git.


@dataclass(frozen=True)
class TidyRules:
    install: tuple[tuple[str, str], ...]
    exclude: tuple[str, ...]
    external: tuple[str, ...]


@dataclass(frozen=True)
class SuppliedLibrary:
    name: str
    files: tuple[str, ...]  # In `paths.LIBRARIES`.
    ships: bool


@dataclass(frozen=True)
class PassKnowledge:
    """What earlier passes have led to. The objects themselves are in `paths.OBJECTS`."""

    failures: tuple[tuple[str, str], ...] = ()  # What the compiler printed, by the call's key.
    libraries: tuple[SuppliedLibrary, ...] = ()
    rpaths: tuple[tuple[str, str], ...] = ()  # By the path that a link writes.
    debug: bool = False
    # nvcc's flags for the SMs of each relocatable object, if any has others than its call names.
    gencodes: tuple[tuple[str, tuple[str, ...]], ...] = ()


@dataclass(frozen=True)
class ServedDownload:
    """A pinned file, or with a `head` the objects of a git repository."""

    addresses: tuple[str, ...]  # As `address_key` gives them.
    mount: str
    binaries: tuple[str, ...]  # The hashes of its programs and libraries.
    head: str
    commit: str  # The one that `head` stands for.
    ref: str


@dataclass(frozen=True)
class PassJob:
    bench: Workbench
    call: BackendCall
    tidying: TidyRules
    cmake: CMakeRules | None
    learnt: PassKnowledge
    downloads: tuple[ServedDownload, ...]


@dataclass(frozen=True)
class TreeChanges:
    """How the tree differed from the sources at some moment. Paths are from a compile's root."""

    written: tuple[tuple[str, str], ...]  # Each with its hash.
    removed: tuple[str, ...]


@dataclass(frozen=True)
class CompileCall:
    key: str
    tool: str  # gcc, g++ or nvcc.
    folder: str
    source: str
    words: tuple[str, ...]  # Less the source, and all that says where results go.
    changes: int  # An index into the pass's list.
    native: bool = False  # Whether it is for this machine, in a build for another.
    twin_of: str = ""  # The program or module of the wheel's platform that this stands in for.


@dataclass(frozen=True)
class ShippedBinary:
    """A file of the wheel that one of the build's links made."""

    path: str
    aliases: tuple[str, ...]
    output: str  # Where the link wrote it.
    program: bool
    cxx: bool
    compiles: tuple[str, ...]
    libraries: tuple[str, ...]  # Ours that its link names.
    folders: tuple[str, ...]  # Of the wheel's other libraries that its link names.
    needed: tuple[str, ...]
    python_api: str | None
    module: bool
    sms: tuple[str, ...]
    needs_archive_for: tuple[str, ...]  # The functions that it imports, of `ONLY_IN_ARCHIVES`.


@dataclass(frozen=True)
class TidyWheel:
    name: str
    version: str
    python_tag: str
    abi_tag: str
    requires_python: str
    binaries: tuple[ShippedBinary, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class PassResult:
    calls: tuple[CompileCall, ...] = ()
    changes: tuple[TreeChanges, ...] = ()
    to_run: tuple[str, ...] = ()  # The keys of the calls that a program was run without.
    libraries: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()  # What the backend asks for beyond its project's list.
    packages: tuple[tuple[str, str], ...] = ()  # Each folder of the requirements, with its release.
    wheel: TidyWheel | None = None
    failure: str | None = None
    not_found: tuple[str, ...] = ()
    switches: tuple[str, ...] = ()  # The variables that its setup.py reads about CUDA.
    imported_torch: bool = False
    names_torch: bool = False  # Whether its setup.py has a line that imports PyTorch.
