"""CMake with Ninja, alone and behind ccache and sccache, on the plugin's own compilers."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import conda_env  # pants: no-infer-dep
import services  # pants: no-infer-dep
from installs import install_folder, install_once  # pants: no-infer-dep
from measure import timed
from subjects import Subject, write

PLAIN, CCACHE, SCCACHE = "CMake with Ninja", "ccache", "sccache"
PROGRAMS = ("cmake", "ninja", CCACHE, SCCACHE)
# The first sccache that can ignore a source's folder.
_BASEDIRS_SINCE = (0, 14)


def install_programs(folder: Path, sccache: Path | None) -> Path:
    """Links to conda-forge's builds, but for an sccache that is given."""
    identity = " ".join(PROGRAMS)
    prefix = install_folder("benchmark-peers", identity)
    installed = install_once(prefix, identity, lambda at: conda_env.install(at, list(PROGRAMS)))
    folder.mkdir()
    for name in PROGRAMS:
        given = sccache if name == SCCACHE else None
        (folder / name).symlink_to((given or installed / "bin" / name).resolve())
    return folder


def version_of(program: Path) -> str:
    printed = subprocess.check_output([program, "--version"], text=True)
    return str(re.findall(r"\d+(?:\.\d+)+", printed)[0])


@dataclass(frozen=True)
class Tools:
    programs: Path
    copies: Path  # Where `pants cuda-compile-commands` put the toolchain.
    cores: int

    def compiler(self, pattern: str) -> Path:
        (found,) = self.copies.glob(pattern)
        return found

    def python_headers(self, python: str) -> Path:
        headers = self.copies.glob("cpython-*/include/patchlevel.h")
        return next(header.parent for header in headers if f'"{python}.' in header.read_text())

    def can_be_tuned(self, kind: str) -> bool:
        version = tuple(map(int, version_of(self.programs / SCCACHE).split(".")))
        return kind == CCACHE or (kind == SCCACHE and version >= _BASEDIRS_SINCE)


class Leg(NamedTuple):
    configure: float
    build: float


class Peer:
    """One tool with one cache, which starts empty. It has two checkouts, at different paths."""

    def __init__(self, tools: Tools, kind: str, home: Path, *, tuned: bool = False) -> None:
        self.tools, self.kind, self.home = tools, kind, home
        self.checkouts = (home / "checkout", home / "other-checkout")
        home.mkdir(parents=True)
        self.env = {
            "PATH": f"{tools.programs}{os.pathsep}{os.defpath}",
            "HOME": str(home),
            "CCACHE_DIR": str(home / "cache"),
            "SCCACHE_DIR": str(home / "cache"),
            "SCCACHE_SERVER_PORT": str(services.free_port(0)),
            "SCCACHE_IDLE_TIMEOUT": "0",
        }
        if tuned:
            self.env["CCACHE_BASEDIR"] = str(home)
            self.env["CCACHE_NOHASHDIR"] = "1"
            self.env["SCCACHE_BASEDIRS"] = os.pathsep.join(map(str, self.checkouts))
        if kind == SCCACHE:
            timed([tools.programs / SCCACHE, "--start-server"], home, self.env)

    def close(self) -> None:
        if self.kind == SCCACHE:
            timed([self.tools.programs / SCCACHE, "--stop-server"], self.home, self.env)

    def compilers(self) -> dict[str, Path]:
        cxx = self.tools.compiler("gcc-*/bin/*-g++")
        return {
            "CMAKE_C_COMPILER": self.tools.compiler("gcc-*/bin/*-gcc"),
            "CMAKE_CXX_COMPILER": cxx,
            "CMAKE_CUDA_COMPILER": self.tools.compiler("cuda-*/bin/nvcc"),
            "CMAKE_CUDA_HOST_COMPILER": cxx,
        }

    def configure(self, subject: Subject, *, fresh: bool, checkout: int = 0) -> float:
        """For the first of the subject's Pythons."""
        tools, source = self.tools, self.checkouts[checkout]
        if fresh:
            shutil.rmtree(source / "build", ignore_errors=True)
        write(source, subject.for_cmake())
        settings: dict[str, object] = {
            **self.compilers(),
            "CMAKE_CUDA_ARCHITECTURES": subject.archs,
            "MORE_HEADERS": ";".join(map(str, tools.copies.glob("cublas-*/include"))),
        }
        if subject.pythons:
            settings["PYTHON_HEADERS"] = tools.python_headers(subject.pythons[0])
        if self.kind != PLAIN:
            for language in ("C", "CXX", "CUDA"):
                settings[f"CMAKE_{language}_COMPILER_LAUNCHER"] = tools.programs / self.kind
        cmake = [tools.programs / "cmake", "-GNinja", "-Bbuild", "--no-warn-unused-cli"]
        return timed(
            [*cmake, *(f"-D{k}={v}" for k, v in settings.items())], source, self.env
        ).seconds

    def ninja(self, checkout: int = 0) -> float:
        ninja = [self.tools.programs / "ninja", f"-j{self.tools.cores}"]
        return timed(ninja, self.checkouts[checkout] / "build", self.env).seconds

    def build(self, subject: Subject) -> float:
        """Ninja's time alone, in a build folder that is kept."""
        self.configure(subject, fresh=False)
        return self.ninja()

    def leg(self, subject: Subject, checkout: int = 0) -> float:
        """CMake's time and Ninja's, in a new build folder, as in a CI job."""
        return self.configure(subject, fresh=True, checkout=checkout) + self.ninja(checkout)

    def cold(self, subject: Subject) -> Leg:
        return Leg(self.configure(subject, fresh=True), self.ninja())

    def library(self, subject: Subject) -> bytes:
        return (self.checkouts[0] / f"build/lib{subject.name}.so").read_bytes()
