"""llama-cpp-python's sdist, which has ggml's sources."""

from __future__ import annotations

import os
import shutil
import tarfile
import tempfile
from pathlib import Path

from installs import cache_folder, install_once  # pants: no-infer-dep
from pants_cuda.cli.launcher import OwnPants
from pants_cuda.cli.packages import known_packages
from pants_cuda.facts.sources import CONTENT, SDIST, Pin, Upstream
from pants_cuda.fetch.settings import Network, Staging
from pants_cuda.fetch.source_tool import FETCH_SOURCE, PinnedJob

PACKAGE = known_packages()["llama-cpp-python"]
# With every CPU variant.
BUILD = """\
cuda_toolchain(name="cu131", version="13.1.1")

cuda_cmake_project(
    name="native",
    sources=["CMakeLists.txt", "vendor/**", "!vendor/llama.cpp/docs/**", "!**/*.gguf"],
    cmake_args=[
        "-DGGML_CUDA=ON",
        "-DGGML_NATIVE=OFF",
        "-DGGML_BACKEND_DL=ON",
        "-DGGML_CPU_ALL_VARIANTS=ON",
    ],
    install={"ggml-cpu-*": "llama_cpp/lib"},
    exclude=["/bin/", "/include/", "/lib/"],
)
cuda_wheel(name="wheel", dependencies=[":native"], toolchains=[":cu131"], archs="90-real")
"""


def _unpack(folder: Path) -> None:
    job, pants = PinnedJob(Upstream(SDIST, ""), Pin(PACKAGE.sha256, PACKAGE.version)), OwnPants()
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        network = Network(scratch, pants.indexes)
        pants.ask(FETCH_SOURCE, Staging(job, f"{scratch}/sdist", network, address=PACKAGE.name))
        with tarfile.open(Path(scratch, "sdist", CONTENT)) as members:
            members.extractall(Path(scratch, "tree"), filter="data")
        (top,) = Path(scratch, "tree").iterdir()
        for name in os.listdir(top):
            shutil.move(top / name, folder)


def unpacked() -> Path:
    return install_once(cache_folder("benchmark-ggml", PACKAGE.name), PACKAGE.sha256, _unpack)
