#!/usr/bin/env python3
"""Installs programs from conda-forge into a folder, with no conda on the machine."""

from __future__ import annotations

import argparse
import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

from installs import install_folder, install_once
from plugin import bootstrap


def import_path_of_rattler() -> Path:
    pins = (bootstrap.PINS / "installer.txt").read_text()
    home = install_once(
        install_folder("rattler", pins),
        pins,
        lambda folder: bootstrap.install_rattler(folder / "lib"),
    )
    return home / "lib"


async def solve_and_install(prefix: Path, specs: list[str], platform: str | None) -> None:
    import rattler

    if platform is None:
        subdir = rattler.Platform.current()
        system = [package.into_generic() for package in rattler.VirtualPackage.detect()]
    else:
        # Another platform can't be probed, so assume the oldest system that our wheels run on.
        subdir = rattler.Platform(platform)
        linux = {"__unix": "0", "__linux": "4.18", "__glibc": "2.28"}
        system = [
            rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), "0")
            for name, version in ({"__win": "10"} if subdir.is_windows else linux).items()
        ]
    channel = os.environ.get("PANTS_CUDA_CONDA_MIRROR") or "conda-forge"
    cache = install_folder("conda", channel)
    records = await rattler.solve(
        [channel],
        specs,
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        platforms=[subdir, rattler.Platform("noarch")],
        virtual_packages=system,
    )
    await rattler.install(
        records, prefix, cache_dir=cache / "packages", platform=subdir, show_progress=False
    )


def install(prefix: Path, specs: list[str], platform: str | None = None) -> None:
    """Fill `prefix`, in a process of its own so that the caller can exit in the ordinary way."""
    print(f"Installing {', '.join(specs)} in {prefix}", file=sys.stderr, flush=True)
    command = [sys.executable, __file__, "--in-process", str(prefix), *specs]
    command += ["--platform", platform] if platform else []
    try:
        bootstrap.run(*command, PYTHONPATH=str(import_path_of_rattler()))
    except subprocess.CalledProcessError:
        sys.exit(f"Could not install {', '.join(specs)} from conda-forge.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="a new folder, or one that this program made")
    parser.add_argument("specs", nargs="+", metavar="spec", help="such as python=3.12")
    parser.add_argument("--platform", help="such as win-64 or linux-aarch64; default: this one")
    parser.add_argument("--in-process", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    prefix, specs, platform = options.prefix.absolute(), sorted(options.specs), options.platform
    if not options.in_process:
        identity = json.dumps([specs, platform])
        install_once(prefix, identity, lambda folder: install(folder, specs, platform))
        return
    # py-rattler's threads can crash an interpreter that is shutting down, hence os._exit.
    try:
        asyncio.run(solve_and_install(prefix, specs, platform))
    except Exception as error:  # py-rattler's errors have no base class of their own.
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    main()
