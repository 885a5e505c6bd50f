#!/usr/bin/env python3
"""Checks that thinning PyTorch's headers changes no code. Each name takes some minutes.

For a release of PyTorch it builds an extension, and compares the PTX with plain nvcc's. It also
compiles a module's host code from the whole text and from the thinned one, and compares each
function. For a package that `pants-cuda` knows, it compares the PTX of every CUDA source.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

from plugin import (
    PLUGIN_FOLDER,
    Image,
    TorchLock,
    fatbin,
    known_packages,
    shipped_torch_locks,
    shipped_versions,
)
from same_code import FLAGS, differences

SAMPLES = Path(__file__).resolve().parent / "thinning"
ARCHS = "90"
_FELL_BACK = re.compile(r".*(?:with PyTorch's whole headers|goes to plain nvcc).*")
_BUILD = """\
cuda_toolchain(name="cuda", version="{cuda}")
cuda_torch(name="torch", version="{torch}")
cuda_extension(name="ext", module="sample", sources=["kernels.cu"], torch_api="full")
cuda_wheel(name="wheel", dependencies=[":ext"], toolchains=[":cuda"], torch=[":torch"],
           pythons=["3.12"], archs="{archs}")
"""
_CONFIG = """\
[GLOBAL]
pants_version = "2.17.1"
pythonpath = [{plugin}]
backend_packages = ["pants.backend.python", "pants_cuda"]
[anonymous-telemetry]
enabled = false
[python]
interpreter_constraints = ["CPython==3.12.*"]
"""


def run(argv: list[object], folder: Path) -> str:
    env = {**os.environ, "PYTHONPATH": str(PLUGIN_FOLDER)}
    done = subprocess.run(list(map(str, argv)), cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"`{' '.join(map(str, argv))}` failed:\n{done.stdout}{done.stderr}")
    return done.stdout + done.stderr


def pants_cuda(folder: Path, *arguments: str) -> str:
    return run([sys.executable, "-m", "pants_cuda.cli", *arguments], folder)


def ptx_in(wheel: Path) -> dict[str, bytes]:
    found = {}
    with zipfile.ZipFile(wheel) as archive:
        for name in (name for name in archive.namelist() if name.endswith(".so")):
            image = Image.of(archive.read(name), name)
            texts = (e for e in fatbin.entries(image) if e.kind == "ptx")
            found.update({f"{name}, {n}": fatbin.payload(image, e) for n, e in enumerate(texts)})
    return found


def check_ptx(folder: Path) -> Iterator[str]:
    """`folder` has one `cuda_wheel`."""
    texts = []
    for flags in ((), ("--no-cuda-staged",)):
        printed = pants_cuda(folder, "pants", *flags, "package", "//:wheel")
        yield from _FELL_BACK.findall(printed)
        texts.append(ptx_in(folder / re.findall(r"Wrote (\S+\.whl)", printed)[0]))
    thin, plain = texts
    kernels = sum(text.count(b".entry ") for text in plain.values())
    print(f"  {len(plain)} sources with {kernels} kernels", flush=True)
    yield from (
        f"the PTX of {name} differs" for name in plain | thin if thin.get(name) != plain.get(name)
    )
    if not kernels:
        yield "there is no kernel"


def check_host_code(folder: Path, standard: str) -> Iterator[str]:
    pants_cuda(folder, "pants", "cuda-compile-commands", "--python=3.12", "//:wheel")
    (entry,) = json.loads((folder / "compile_commands.json").read_bytes())
    words, copies = entry["arguments"], folder / "dist/cuda-toolchains"
    (gcc,), (python,) = copies.glob("gcc-*/bin/*-g++"), copies.glob("cpython-*")
    torch = next(copies.glob("torch-*"))
    folders = [f"-I{words[n + 1]}" for n, word in enumerate(words) if word == "-isystem"]
    sources = sorted((PLUGIN_FOLDER / "pants_cuda/compile/thin/data").glob("*.c"))
    run([str(gcc).removesuffix("g++") + "gcc", "-O2", *sources, "-o", "thin"], folder)
    flags = [gcc, f"-std={standard}", *FLAGS, "-fno-canonical-system-headers"]
    origins = ["--pytorch", torch, "--python", python, "--toolchain", copies]

    def thin_text(source: Path) -> str:
        run([*flags, *folders, "-E", source, "-o", "whole.ii"], folder)
        run(["./thin", "host", "whole.ii", "thin.ii", *origins], folder)
        return (folder / "thin.ii").read_text()

    (folder / "bare.cpp").write_text("#include <torch/extension.h>\ntorch::Tensor x;\n")
    if str(python) in thin_text(folder / "bare.cpp"):
        yield "Python's headers stay in a source that uses nothing of them"
    thin_text(SAMPLES / "module.cpp")
    run([*flags, "-S", "whole.ii", "thin.ii"], folder)
    whole, thin = ((folder / f"{name}.s").read_text() for name in ("whole", "thin"))
    print(f"  {thin.count('@function')} host functions", flush=True)
    yield from differences(whole, thin)


def check_release(lock: TorchLock, folder: Path) -> Iterator[str]:
    own = next(build.cuda for build in lock.builds if build.platform.endswith("x86_64"))
    cuda = next(version for version in shipped_versions() if version.startswith(f"{own}."))
    shutil.copy(SAMPLES / "kernels.cu", folder)
    (folder / "BUILD").write_text(_BUILD.format(cuda=cuda, torch=lock.version, archs=ARCHS))
    (folder / "pants.toml").write_text(_CONFIG.format(plugin=json.dumps(str(PLUGIN_FOLDER))))
    (folder / "pyproject.toml").write_text('[project]\nname = "sample"\nversion = "1"\n')
    yield from check_ptx(folder)
    yield from check_host_code(folder, lock.standard)


def check_package(name: str, folder: Path) -> Iterator[str]:
    torch = f"--torch={known_packages()[name].torch}"
    pants_cuda(folder, "init", name, torch, "--python=3.12", f"--archs={ARCHS}")
    yield from check_ptx(folder)


def main() -> int:
    locks = {lock.version: lock for lock in shipped_torch_locks()}
    packages = [name for name, package in known_packages().items() if package.torch]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default, each locked release")
    names, failed = parser.parse_args().names or list(locks), False
    if unknown := set(names) - {*locks, *packages}:
        parser.error(f"choose from {', '.join((*locks, *packages))}, not {', '.join(unknown)}")
    for name in names:
        print(name, flush=True)
        with tempfile.TemporaryDirectory(prefix="thinning-") as scratch:
            folder = Path(scratch)
            check = (
                check_release(locks[name], folder) if name in locks else check_package(name, folder)
            )
            try:
                faults = list(check)
            finally:
                for file in folder.glob(".pids/*/pantsd/pid"):
                    os.kill(int(file.read_text()), signal.SIGTERM)
        print(
            "".join(f"  {fault}\n" for fault in faults[:20]) or "  the same\n", end="", flush=True
        )
        failed = failed or bool(faults)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
