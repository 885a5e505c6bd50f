"""Copies a project's files out of the checkout's folders whose names start with a dot."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pants_cuda.metadata.tracked_tool import git_files
from pants_cuda.sandbox.tool import Tool

COPIES = "copies"
_MARKS_OF_TOOLS = {"pyvenv.cfg", "CACHEDIR.TAG"}


@dataclass(frozen=True)
class DotFoldersJob:
    root: str
    project: str
    folders: tuple[str, ...]
    follows_gitignore: bool


def _walk(top: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(top):
        if _MARKS_OF_TOOLS.intersection(files):
            folders.clear()
        else:
            folders[:] = (name for name in folders if name not in (".git", "__pycache__"))
            yield from (Path(folder, name) for name in files if name != ".git")


def _own_files(job: DotFoldersJob, folder: str) -> set[Path]:
    top = Path(job.root, folder)
    if os.path.dirname(folder) == job.project:
        # Most folders here are those of editors, environments and Pants.
        return {top / path for path in git_files(str(top), "--cached")}
    flags = ("--others", "--ignored", "--exclude-standard")
    ignored = git_files(str(top), *flags) if job.follows_gitignore else []
    return set(_walk(top)) - {top / path for path in ignored}


def copy_dot_folders(job: DotFoldersJob) -> None:
    for folder in job.folders:
        for file in _own_files(job, folder):
            if file.is_file() and file.resolve().is_relative_to(Path(job.root).resolve()):
                copy = COPIES / file.relative_to(job.root)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, copy)


COPY_DOT_FOLDERS = Tool(copy_dot_folders)
