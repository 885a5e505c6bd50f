"""Replaces the files of a folder so that a failure, such as a full disk, leaves the old ones."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable

from pants_cuda.errors import CudaError


def write_by_rename(folder: str, write: Callable[[str], None], cleared: Iterable[str]) -> None:
    """Has `write` fill an empty folder, and then renames its files into `folder`.

    Nothing old is kept at or below the paths in `cleared`.
    """
    draft = None
    try:
        os.makedirs(folder, exist_ok=True)
        # Inside the folder, since a rename can't cross from one disk to another.
        draft = tempfile.mkdtemp(prefix=".writing-", dir=folder)
        write(draft)
    except Exception as error:
        if draft:
            shutil.rmtree(draft, ignore_errors=True)
        raise CudaError(f"{folder} can't be written, and is left as it was: {error}") from None
    try:
        for path in cleared:
            old, new = os.path.join(folder, path), os.path.join(draft, path)
            if os.path.isdir(old) and not os.path.islink(old):
                shutil.rmtree(old)
            elif os.path.lexists(old) and not os.path.isfile(new):
                os.remove(old)
        _move_into(draft, folder)
    except OSError as error:
        raise CudaError(f"{folder} can't be written: {error}") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _move_into(source: str, folder: str) -> None:
    for entry in list(os.scandir(source)):
        target = os.path.join(folder, entry.name)
        if entry.is_dir(follow_symlinks=False) and os.path.isdir(target):
            _move_into(entry.path, target)
        else:
            os.replace(entry.path, target)
