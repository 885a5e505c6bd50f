"""Where things are in a test's sandbox."""

from __future__ import annotations

import os
from pathlib import Path

from pants_cuda.sandbox.layout import GATE

ROOT = ".cuda-test"
ORDERS = f"{ROOT}/orders"
STARTUP = f"{ROOT}/startup"
WHEELS = f"{ROOT}/wheels"
# In a wheel's folder, as deep as in a virtual environment, so that paths to its data hold.
SITE, SCRIPTS = "lib/python3/site-packages", "bin"
ANY_PYTHON = "/python-of-the-test"  # In a script's first line, until that Python is known.
SANITIZERS = f"{ROOT}/sanitizers"
# The plugin's own modules go by another name in pytest, since the tests may import the real ones.
SHIPPED_PACKAGE = "_pants_cuda"

_PEX_CACHE = ".cache/pex_root"


def pool_folder() -> Path:
    """The folder of the GPUs' lock files.

    It is in a named cache. pytest gets only pex's, but Pants keeps them all side by side.
    """
    if os.path.exists(GATE):
        return Path(GATE, "gpus").absolute()
    return Path(_PEX_CACHE).resolve().parent / "cuda_gate" / "gpus"
