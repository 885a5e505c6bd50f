"""Folders that are filled once, however many programs ask for them and whenever one is killed."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from plugin import cache_folder

STAMP = ".installed"


def install_folder(name: str, identity: str) -> Path:
    """A place beside the launcher's own installation. A new identity gives a new place."""
    return cache_folder() / f"{name}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"


def install_once(folder: Path, identity: str, fill: Callable[[Path], object]) -> Path:
    """Have `fill` fill an empty `folder`, unless it already did so for this identity.

    Installed programs embed their own path, so the folder can't be made elsewhere and renamed.
    Its stamp is empty until it is whole, and shows that it is ours to delete.
    """
    stamp = folder / STAMP
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        if stamp.exists() and stamp.read_text() == identity:
            return folder
        contents = [path for path in folder.iterdir() if path != stamp]
        if contents and not stamp.exists():
            sys.exit(f"{folder} holds other files. Name a new or empty folder.")
        stamp.write_text("")
        for path in contents:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
        fill(folder)
        stamp.write_text(identity)
        return folder
    finally:
        os.close(descriptor)
