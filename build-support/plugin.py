"""What these programs use of the plugin. They run on a bare python3, with nothing installed."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "pants-plugins"))

from pants_cuda.cli import bootstrap, debian
from pants_cuda.cli.packages import KnownPackage, known_packages

PLUGIN_FOLDER = Path(sys.path[0])

__all__ = ["KnownPackage", "bootstrap", "debian", "known_packages"]
