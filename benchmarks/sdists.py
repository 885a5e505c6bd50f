"""The sdists of packages that `pants-cuda` knows."""

from __future__ import annotations

import os
import shutil
import tarfile
import tempfile
from pathlib import Path

from installs import install_folder, install_once  # pants: no-infer-dep
from pants_cuda.cli.launcher import OwnPants
from pants_cuda.cli.packages import KnownPackage, known_packages
from pants_cuda.facts.sources import CONTENT, SDIST, Pin, Upstream
from pants_cuda.fetch.settings import FolderDownload, Network
from pants_cuda.fetch.source_tool import FETCH_SOURCE, PinnedJob


def _unpack(package: KnownPackage, folder: Path) -> None:
    job, pants = PinnedJob(Upstream(SDIST, ""), Pin(package.sha256, package.version)), OwnPants()
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        network = Network(scratch, pants.indexes)
        pants.ask(
            FETCH_SOURCE, FolderDownload(job, f"{scratch}/sdist", network, address=package.name)
        )
        with tarfile.open(Path(scratch, "sdist", CONTENT)) as members:
            members.extractall(Path(scratch, "tree"), filter="data")
        (top,) = Path(scratch, "tree").iterdir()
        for name in os.listdir(top):
            shutil.move(top / name, folder)


def unpacked(name: str) -> Path:
    package = known_packages()[name]
    folder = install_folder("benchmark-sdist", package.name)
    return install_once(folder, package.sha256, lambda at: _unpack(package, at))
