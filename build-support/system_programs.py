#!/usr/bin/env python3
"""Prints the path of a program that the tests run, after getting it if this machine lacks it.

It is then unpacked from Debian's or Ubuntu's packages into the user's cache, which needs no root.
"""

from __future__ import annotations

import argparse
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from installs import install_folder, install_once
from plugin import debian

# Those after the first are named because we need their files even where they are installed.
PACKAGES = {
    "bwrap": ["bubblewrap"],
    "openssl": ["openssl"],
    "qemu-aarch64": ["qemu-user"],
    "strace": ["strace"],
    "wine": ["wine64", "libwine", "libz-mingw-w64"],
}
LIBRARIES = "lib/x86_64-linux-gnu"
LOADER = "/lib64/ld-linux-x86-64.so.2"


def wine_command(root: Path, libraries: str) -> list[str]:
    # libwine's installation script would make this file: MinGW's zlib, marked as Wine's own.
    zlib = (root / "usr/x86_64-w64-mingw32/lib/zlib1.dll").read_bytes()
    for folder in root.glob(f"usr/{LIBRARIES}/wine/x86_64-windows"):
        marker = b"Wine builtin DLL".ljust(32, b"\0")
        (folder / "zlib1.dll").write_bytes(zlib[:64] + marker + zlib[96:])
    # This script names the server by its installed path.
    programs = root / "usr/lib/wine"
    (programs / "wineserver").unlink(missing_ok=True)
    (programs / "wineserver").symlink_to("wineserver64")
    # Without this file, fontconfig would print a complaint into each program's output.
    fonts = root / "fonts.conf"
    fonts.write_text(f"<fontconfig><cachedir>{root}/font-cache</cachedir></fontconfig>")
    # Wine starts more programs of its own, which need the libraries too.
    variables = [f"LD_LIBRARY_PATH={libraries}", f"FONTCONFIG_FILE={fonts}"]
    return ["env", *variables, str(programs / "wine64")]


def install(name: str, folder: Path) -> None:
    print(f"Unpacking {name} in {folder}", file=sys.stderr, flush=True)
    root = folder / "root"
    debian.unpack(PACKAGES[name], root)
    libraries = f"{root}/usr/{LIBRARIES}:{root}/{LIBRARIES}"
    if name == "wine":
        command = wine_command(root, libraries)
    else:
        # Unlike LD_LIBRARY_PATH, this doesn't reach the programs that strace and bwrap start.
        command = [LOADER, "--library-path", libraries, str(root / "usr/bin" / name)]
    (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    (folder / name).chmod(0o755)


def find(name: str) -> Path:
    if installed := shutil.which(name):
        return Path(installed)
    if not shutil.which("apt-get"):
        sys.exit(f"Install {name} and put it on PATH. Only on Debian or Ubuntu can we get it.")
    identity = Path("/etc/os-release").read_text() + Path(__file__).read_text()
    folder = install_folder(name, identity)
    try:
        return install_once(folder, identity, lambda empty: install(name, empty)) / name
    except subprocess.CalledProcessError:
        sys.exit(f"Could not get {name} from apt's sources. Try again, or put it on PATH.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=PACKAGES)
    print(find(parser.parse_args().name))
