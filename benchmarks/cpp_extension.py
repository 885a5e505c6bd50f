"""The peer for PyTorch extensions: a `setup.py` under the real PyTorch, with or without ccache."""

from __future__ import annotations

import os
import re
import shutil
import sys
from pathlib import Path

from bench import Bench
from installs import install_folder, install_once  # pants: no-infer-dep
from measure import timed

RELEASE = "2.11.0"


def _install_torch(folder: Path) -> None:
    timed([sys.executable, "-m", "venv", folder], folder, os.environ)
    pip = (folder / "bin/pip", "install", "--no-compile", f"torch=={RELEASE}", "setuptools")
    timed(pip, folder, os.environ)


def _toolkit(bench: Bench, home: Path, runtime: Path, launcher: str) -> None:
    """Scripts that start the plugin's compilers, laid out as PyTorch expects a toolkit."""
    nvcc = bench.tools.compiler("cuda-*/bin/nvcc")
    compilers = {
        name: bench.tools.compiler(f"gcc-*/bin/x86_64-*-{name}") for name in ("gcc", "g++")
    }
    for folder in ("bin", "lib"):
        (home / folder).mkdir(parents=True)
    for name, program in {**compilers, "nvcc": nvcc}.items():
        (home / "bin" / name).write_text(f'#!/bin/sh\nexec {launcher} "{program}" "$@"\n')
        (home / "bin" / name).chmod(0o755)
    (home / "include").symlink_to(nvcc.parents[1] / "include")
    (home / "lib/libcudart.so").symlink_to(runtime)


def _ccache_settings(bench: Bench) -> dict[str, str]:
    # It would take each build's new scripts for new compilers.
    return {"CCACHE_DIR": f"{bench.scratch}/cpp-extension-cache", "CCACHE_COMPILERCHECK": "none"}


def ccache_hits(bench: Bench) -> int:
    """Those of all builds so far."""
    asking = [bench.programs / "ccache", "--print-stats"]
    counters = timed(asking, bench.scratch, _ccache_settings(bench)).stdout
    return sum(map(int, re.findall(r"^\w+_cache_hit\t(\d+)", counters, re.MULTILINE)))


def build_ext(bench: Bench, project: Path, archs: str, python: str, *, cached: bool) -> float:
    """Another Python is only other headers here. PyTorch keeps its path, as suits ccache."""
    venv = install_once(install_folder("benchmark-torch", RELEASE), RELEASE, _install_torch)
    (runtime,) = venv.glob("lib/*/site-packages/nvidia/*/lib/libcudart.so.*")
    folder, home = bench.scratch / "cpp-extension", bench.scratch / "cpp-extension-toolkit"
    for old in (folder, home):
        shutil.rmtree(old, ignore_errors=True)
    shutil.copytree(project, folder)
    _toolkit(bench, home, runtime, "ccache" if cached else "")
    env = {
        "PATH": os.pathsep.join((f"{home}/bin", str(bench.programs), os.defpath)),
        "CUDA_HOME": str(home),
        "CPATH": str(runtime.parents[1] / "include"),  # For cuBLAS and the like.
        "CC": "gcc",
        "CXX": "g++",
        "FORCE_CUDA": "1",
        "MAX_JOBS": str(bench.cores),
        # As ours does, it leaves out the debug information that Python's own flags ask for.
        **dict.fromkeys(("CFLAGS", "CXXFLAGS"), "-O3 -DNDEBUG -g0"),
        "TORCH_CUDA_ARCH_LIST": ";".join(f"{int(a.split('-')[0]) / 10}" for a in archs.split(";")),
        **_ccache_settings(bench),
        "TORCH_NO_COMPILER_WRAPPER": "1",
        # ccache doesn't know nvcc's flags for dependency files.
        "TORCH_EXTENSION_SKIP_NVCC_GEN_DEPENDENCIES": "1",
    }
    headers = f"--include-dirs={bench.tools.python_headers(python)}"
    return timed([venv / "bin/python", "setup.py", "build_ext", headers], folder, env).seconds
