"""The file system that a project's build sees, which `confine.c` keeps it in."""

from __future__ import annotations

import os
import posixpath
import re
import shutil
from pathlib import Path

from pants_cuda.backend import paths
from pants_cuda.backend.job import Workbench
from pants_cuda.binaries.static_library import EMPTY_ARCHIVE
from pants_cuda.facts.cuda_libs import CUDART, OF_THE_DRIVER, libs_named
from pants_cuda.facts.platforms import LINUX_X86_64, Platform
from pants_cuda.sandbox.layout import GCC, gcc_program
from pants_cuda.sandbox.steps import ENVIRONMENT
from pants_cuda.sandbox.walk import files_below

DATA = Path(__file__).parent.parent / "data"
COMPILERS = {"cc": "gcc", "gcc": "gcc", "c++": "g++", "g++": "g++"}
BINUTILS = (
    *("ar", "as", "cpp", "dlltool", "ld", "nm", "objcopy", "objdump", "ranlib", "readelf"),
    *("size", "strings", "strip", "windres"),
)
# gcc has versions of these for link-time optimisation. Our objects need only the plain ones.
WITH_LTO = ("ar", "nm", "ranlib")
# The shims for a program, a Python module and a library that the build made and wants to run.
RUN_BUILT, IMPORT_BUILT, LOAD_BUILT = "run-built", "import-built", "load-built"
REAL_NVCC = f"{paths.TOOLKIT}/bin/real-nvcc"
REAL_NINJA = f"{paths.seen_by_build(paths.PROGRAMS)}/ninja/bin/ninja"
# All sources have one time. What an earlier build may have left among them is older, so that a
# build which goes by times makes it again.
_LEFTOVER_TIME = int(ENVIRONMENT["SOURCE_DATE_EPOCH"])
_SOURCE_TIME = _LEFTOVER_TIME + 2
_LEFTOVER = re.compile(r"/build/(lib|temp|bdist)\b|\.(o|obj|a|so[.\d]*|dll|pyd|ptx|cubin|fatbin)$")

_OF_THIS_MACHINE = (
    *(f"/dev/{name}" for name in ("fd", "full", "null", "random", "urandom", "zero")),
    *(f"/dev/std{name}" for name in ("in", "out", "err")),
    *(f"/proc/{name}" for name in ("self", "thread-self", "loadavg", "meminfo", "stat", "vmstat")),
    "/etc/ld.so.cache",
)
_FOLDERS = (
    *("/dev/shm", "/proc", "/tmp", "/var/tmp", paths.HOME),
    *(paths.TEMPORARY, paths.LIBRARIES, f"{paths.OURS}/objects"),
)


class BuildMachine:
    def __init__(self, bench: Workbench) -> None:
        self.bench, self.root = bench, os.path.realpath(paths.ROOT)
        self._pairs = {path: path for path in _OF_THIS_MACHINE}
        for folder in _FOLDERS:
            self.real(folder).mkdir(parents=True, exist_ok=True)
        for mount in bench.mounts:
            self.mount(paths.seen_by_build(mount), mount)
        # Without this, CMake would install libraries in lib64.
        self.write("/etc/debian_version", "")
        # CMake asks it where a library's own libraries are.
        self.write("/usr/bin/ldconfig", f"#!/bin/sh\necho {paths.LIBRARIES}:\n").chmod(0o755)
        self._add_programs()
        if any(paths.is_inside(mount, paths.TOOLKIT_PARTS) for mount in bench.mounts):
            self._add_toolkit()

    @property
    def confine_arguments(self) -> list[str]:
        """The arguments of `confine.c`: each path of the build's, and where that really is."""
        ordered = sorted(self._pairs.items(), key=lambda pair: -len(pair[0]))
        return [*(path for pair in ordered for path in pair), "", self.root]

    def real(self, path: str, folder: str = "/") -> Path:
        """Where a path of the build's really is.

        Mounts are links in the root, so each path of the build's leads on from there.
        """
        return Path(self.root + posixpath.normpath(posixpath.join(folder, path)))

    def seen(self, real: Path) -> str:
        """The path with no links in it, as the build spells it."""
        resolved = os.path.realpath(real)
        for path, place in (*self._pairs.items(), ("", self.root)):
            if paths.is_inside(resolved, place):
                return path + resolved[len(place) :]
        return resolved

    def mount(self, path: str, place: str | Path) -> None:
        self._pairs[path] = os.path.realpath(place)
        if not self.real(path).exists():
            self.link(path, Path(self._pairs[path]))

    def link(self, path: str, target: Path) -> None:
        """Makes a symbolic link. The first link of a name stays."""
        self.real(path).parent.mkdir(parents=True, exist_ok=True)
        if not os.path.lexists(self.real(path)):
            self.real(path).symlink_to(target)

    def write(self, path: str, content: str | bytes) -> Path:
        file = self.real(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.unlink(missing_ok=True)
        file.write_bytes(os.fsencode(content))
        return file

    def gcc(self, platform: Platform, name: str = "") -> str:
        """The folder of the platform's real gcc, or one of its programs."""
        mount = GCC if platform == self.bench.platform else paths.NATIVE_GCC
        return paths.seen_by_build(
            gcc_program(platform.triple, name).replace(GCC, mount) if name else mount
        )

    @property
    def library_folders(self) -> list[str]:
        """Where a search finds the libraries of the system, of gcc and of the toolkit."""
        platform = self.bench.platform
        gcc, system = self.gcc(platform), f"{platform.triple}/sysroot/usr"
        own = [self.seen(file.parent) for file in self.real(gcc).glob("lib/gcc/*/*/libatomic.a")]
        return [f"{gcc}/{system}/lib64", f"{gcc}/{system}/lib", *own, f"{paths.TOOLKIT}/lib"]

    def take_sources(self) -> set[str]:
        """Makes the sources the build's own to change, and returns their paths."""
        found = set()
        for file in files_below(self.real(paths.REPOSITORY)):
            # A large input is a hard link into Pants's store, which a write would corrupt.
            if file.stat().st_nlink > 1:
                copy = shutil.copy(file, f"{self.root}/tmp/copy")
                os.chmod(copy, file.stat().st_mode | 0o200)
                os.replace(copy, file)
            found.add(path := str(file)[len(self.root) :])
            translated = file.suffix in (".c", ".cpp") and file.with_suffix(".pyx").exists()
            time = _LEFTOVER_TIME if translated or _LEFTOVER.search(path) else _SOURCE_TIME
            os.utime(file, (time, time))
        return found

    def _add_shim(self, path: str) -> None:
        """Puts a copy of the shim at a path.

        Programs follow links to learn what they are called.
        """
        self.write(path, Path(paths.HELPERS, "shim").read_bytes()).chmod(0o755)

    def _add_programs(self) -> None:
        platform = self.bench.platform
        tools = [name for name in BINUTILS if self.real(self.gcc(platform, name)).exists()]
        tools += (f"gcc-{name}" for name in WITH_LTO)
        native = (f"{LINUX_X86_64.triple}-{name}" for name in ("gcc", "g++"))
        for name in (
            *COMPILERS,
            *tools,
            *native,
            "git",
            "ninja",
            RUN_BUILT,
            IMPORT_BUILT,
            LOAD_BUILT,
        ):
            self._add_shim(f"/usr/bin/{name}")
        # The project's own requirements come first, as in a virtual environment.
        for mount in (paths.REQUIREMENTS, *sorted(Path(paths.PROGRAMS).iterdir())):
            for program in self.real(paths.seen_by_build(str(mount))).glob("bin/*"):
                self.link(f"/usr/bin/{program.name}", program)
        for folder in ("/bin", "/sbin"):
            self.link(folder, self.real("/usr/bin"))
        if platform.windows:
            name = "Windows-NVIDIA-CUDA.cmake"
            for home in (f"{paths.PROGRAMS}/cmake", f"{paths.REQUIREMENTS}/cmake/data"):
                for file in Path(home).glob(f"share/*/Modules/Platform/{name}"):
                    self.mount(paths.seen_by_build(str(file)), DATA / name)

    def _add_toolkit(self) -> None:
        """Joins the toolkit's parts into one tree with NVIDIA's layout, as builds expect."""
        toolkit, library = paths.TOOLKIT, f"{paths.TOOLKIT}/lib"
        self._add_shim(f"{toolkit}/bin/nvcc")
        self.mount(REAL_NVCC, f"{paths.TOOLKIT_PARTS}/nvcc/bin/nvcc")
        for part in self.bench.mounts:
            for name in ("bin", "include", "nvvm") * paths.is_inside(part, paths.TOOLKIT_PARTS):
                for child in self.real(paths.seen_by_build(part)).glob(f"{name}/*"):
                    self.link(f"{toolkit}/{name}/{child.name}", child)
        for package in self.real(paths.seen_by_build(paths.TOOLKIT_PARTS)).glob(
            "headers/lib/cmake/*"
        ):
            self.link(f"{library}/cmake/{package.name}", package)
        for archive in Path(paths.TOOLKIT_PARTS).glob("runtime/lib/libcudadevrt.a"):
            self.link(f"{library}/{archive.name}", self.real(paths.seen_by_build(str(archive))))
        # A link gets the right file in place of these, which are there to be found.
        suffix = ".dll.a" if self.bench.platform.windows else ".so"
        libs = (CUDART, *libs_named(self.bench.cuda_libs))
        names = (
            *(f"lib{file}{suffix}" for lib in libs for file in lib.files),
            *(f"lib{archive}.a" for lib in libs for archive in lib.archives),
            *(f"stubs/lib{file}{suffix}" for file in OF_THE_DRIVER.values()),
            *("libculibos.a", "libcudadevrt.a"),
        )
        for name in names:
            if not self.real(f"{library}/{name}").exists():
                self.write(f"{library}/{name}", EMPTY_ARCHIVE + _placeholder_member(f"{name:<32}"))
        self.link(f"{toolkit}/lib64", self.real(library))


def _placeholder_member(key: str) -> bytes:
    """Marks an archive as a placeholder, in a member that linkers take for a list of names."""
    text = paths.PLACEHOLDER + key.encode() + b"\n"
    return b"%-48s%-10d`\n%s" % (b"//", len(text), text)


def is_untouched(source: Path) -> bool:
    return source.stat().st_mtime in (_SOURCE_TIME, _LEFTOVER_TIME)
