#!/usr/bin/env python3
"""Builds a project from its sdist, unchanged but for a BUILD file and a pants.toml beside it.

Each file in `sdists/` is such a BUILD file. Its first line names the sdist and gives its sha256.
"""

from __future__ import annotations

import argparse
import hashlib
import html
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import urlopen

from pip._internal.models.index import PyPI

from installs import install_once

HERE = Path(__file__).resolve().parent
SDISTS = {path.stem: path for path in sorted((HERE / "sdists").glob("*.pants"))}
CONFIG = f"""\
[GLOBAL]
pants_version = "2.17.1"
pythonpath = ["{HERE.parent / "pants-plugins"}"]
backend_packages = ["pants.backend.python", "pants_cuda"]
# An sdist holds only what its build needs, even where its .gitignore matches that.
pants_ignore_use_gitignore = false

[anonymous-telemetry]
enabled = false

[python]
interpreter_constraints = ["CPython==3.12.*"]

[python-infer]
use_rust_parser = true
"""


def download(project: str, file: str, sha256: str) -> bytes:
    """pip would also run the sdist's own backend, to learn its metadata."""
    page = f"{(os.environ.get('PIP_INDEX_URL') or PyPI.simple_url).rstrip('/')}/{project}/"
    with urlopen(page) as reply:
        link = re.search(rf'href="([^"]*{re.escape(file)})[#"]', reply.read().decode())
    if not link:
        sys.exit(f"The package index doesn't offer {file}.")
    with urlopen(urljoin(page, html.unescape(link[1]))) as reply:
        content: bytes = reply.read()
    if hashlib.sha256(content).hexdigest() != sha256:
        sys.exit(f"{file} doesn't have the sha256 {sha256}, so it isn't built.")
    return content


def unpack(archive: bytes, folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        Path(scratch, "sdist").write_bytes(archive)
        with tarfile.open(Path(scratch, "sdist")) as members:
            members.extractall(Path(scratch, "tree"), filter="data")
        (top,) = Path(scratch, "tree").iterdir()
        for path in top.iterdir():
            shutil.move(path, folder)


def unpacked(project: str, folder: Path) -> Path:
    _, file, sha256 = SDISTS[project].read_text().splitlines()[0].split()
    return install_once(folder, sha256, lambda at: unpack(download(project, file, sha256), at))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", choices=SDISTS)
    parser.add_argument("folder", type=Path, help="where to unpack it; wheels go in its dist/")
    parser.add_argument("goal", nargs=argparse.REMAINDER, help="by default, package //:wheel")
    arguments = parser.parse_args()
    folder = unpacked(arguments.project, arguments.folder.absolute())
    shutil.copy(SDISTS[arguments.project], folder / "BUILD")
    (folder / "pants.toml").write_text(CONFIG)
    goal = arguments.goal or ["package", "//:wheel"]
    return subprocess.run([HERE.parent / "pants", "--no-pantsd", *goal], cwd=folder).returncode


if __name__ == "__main__":
    sys.exit(main())
