"""What these programs use of the plugin. They run on a bare python3, with nothing installed."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "pants-plugins"))

from pants_cuda.binaries import fatbin
from pants_cuda.binaries.image import Image
from pants_cuda.cli import bootstrap, debian
from pants_cuda.cli.launcher import cache_folder
from pants_cuda.cli.packages import KnownPackage, known_packages
from pants_cuda.facts.lock import shipped_versions
from pants_cuda.facts.torch_lock import TorchLock, shipped_torch_locks

PLUGIN_FOLDER = Path(sys.path[0])

__all__ = [
    "Image",
    "KnownPackage",
    "TorchLock",
    "bootstrap",
    "cache_folder",
    "debian",
    "fatbin",
    "known_packages",
    "shipped_torch_locks",
    "shipped_versions",
]
