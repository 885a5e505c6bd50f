"""Runs a `setup.py` over PyTorch's `cpp_extension`, with compilers that only note their calls."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import textwrap

from pants_cuda.backend.inside.machine import DATA

SETUP = """
    import os
    from setuptools import setup
    from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDAExtension

    flags = {"cxx": ["-O2"], "nvcc": ["--use_fast_math"]}
    setup(
        name="pkg",
        ext_modules=[
            CUDAExtension("pkg.ext", ["a.cpp", "k.cu"]),
            CUDAExtension("pkg.flags", ["b.cpp", "f.cu"], extra_compile_args=flags),
            CppExtension("pkg.limited", ["c.cpp"], py_limited_api=True),
        ],
        cmdclass={"build_ext": BuildExtension.with_options(use_ninja="NINJA" in os.environ)},
    )
"""
_RECORDER = """\
#!/bin/sh
case $1 in
  -dumpfullversion) echo 11.2.0 ;;
  --version) echo "release $CUDA_RELEASE, V$CUDA_RELEASE.1" ;;
  *) echo "${0##*/} $*" >> "$CUDA_HOME/../calls" ;;
esac
"""


def add_stand_in(site, package, gpus=(80, 90)):
    """`package` is the folder that is kept of a release. Returns the file of unknown names."""
    site.mkdir(exist_ok=True)
    unknown = site / "unknown"
    gpus = [divmod(number, 10) for number in gpus]
    settings = {"folder": str(package), "gpus": gpus, "cuda": None, "unknown": str(unknown)}
    shutil.copy(DATA / "torch_standin.py", site / "sitecustomize.py")
    (site / "sitecustomize.py.json").write_text(json.dumps(settings))
    return unknown


def recorded_calls(folder, path, cuda, ninja=None, **env):
    """The words of each compile and link. `path` has the folders that Python imports from."""
    (folder / "cuda/bin").mkdir(parents=True)
    for name in ("nvcc", "gcc", "g++"):
        (folder / "cuda/bin" / name).write_text(_RECORDER)
        (folder / "cuda/bin" / name).chmod(0o755)
    (folder / "setup.py").write_text(textwrap.dedent(SETUP))
    for source in re.findall(r'"(\w+\.c\w+)"', SETUP):
        (folder / source).touch()
    if ninja:
        (folder / "cuda/bin/ninja").symlink_to(ninja)
        env |= {"NINJA": "1", "MAX_JOBS": "1"}
    env |= {"PYTHONPATH": ":".join(map(str, path)), "PATH": f"{folder}/cuda/bin:/usr/bin:/bin"}
    env |= {"CC": "gcc", "CXX": "g++", "CUDA_HOME": f"{folder}/cuda", "CUDA_RELEASE": cuda}
    command = [sys.executable, "setup.py", "build_ext"]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    text = (folder / "calls").read_text().replace(str(folder), ".")
    return [shlex.split(line) for line in text.splitlines()]
