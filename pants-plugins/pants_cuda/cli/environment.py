"""Reads which Python, PyTorch and CUDA a virtual environment has. It imports nothing of it."""

from __future__ import annotations

import json
import re
import subprocess
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from pants_cuda.errors import CudaError

_ASK = """\
import json, sys, sysconfig
name = "%d.%d" % sys.version_info[:2] + "t" * bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
print(json.dumps([name, sys.path]))
"""


class Environment(NamedTuple):
    python: str
    torch: str | None = None  # As `torch.__version__` has it.
    cuda: str | None = None  # PyTorch's, or else that of NVIDIA's runtime. Such as `13.0`.


def read_environment(place: str) -> Environment:
    """Describes the environment whose folder, or whose Python, is at `place`."""
    python = Path(place, "bin/python") if Path(place).is_dir() else Path(place)
    try:
        argv = [str(python.absolute()), "-I", "-B", "-c", _ASK]
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        name, folders = json.loads(done.stdout.splitlines()[-1])
    except (OSError, ValueError, IndexError, subprocess.CalledProcessError):
        raise CudaError(
            f"--like: {python} doesn't run as a Python. Name a virtual environment's folder."
        ) from None
    for file in filter(Path.is_file, (Path(folder, "torch/version.py") for folder in folders)):
        values = dict(
            re.findall(r"""(?m)^(\w+)\b[^=\n]*= *["'](.*)["']""", file.read_text("utf-8"))
        )
        return Environment(name, values.get("__version__"), values.get("cuda"))
    runtimes = (
        found.version
        for found in metadata.distributions(path=folders)
        if re.fullmatch(r"nvidia.cuda.runtime(.cu\d+)?", found.metadata["Name"] or "")
    )
    return Environment(name, cuda=max((".".join(v.split(".")[:2]) for v in runtimes), default=None))
