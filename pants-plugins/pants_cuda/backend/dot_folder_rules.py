"""Gives a project the files that Pants passes over by default: those in folders such as `.data`.

A backend takes whatever package data it finds, so it would leave these out with no error.
"""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pants.base.build_root import BuildRoot
from pants.engine.fs import FileEntry, PathGlobs
from pants.engine.internals.session import RunId, SessionValues
from pants.option.global_options import GlobalOptions
from pants.source.filespec import FilespecMatcher

from pants_cuda.backend import paths
from pants_cuda.backend.dot_folder_tool import COPIES, COPY_DOT_FOLDERS, DotFoldersJob
from pants_cuda.engine.checkout.ledger import with_folders
from pants_cuda.engine.compat.api import collect_rules, path_globs_to_paths, rule
from pants_cuda.engine.files import moved
from pants_cuda.engine.local_rules import run_here
from pants_cuda.metadata.rules import variables_for_git

_PANTS_DEFAULT = ".*/"


@dataclass(frozen=True)
class DotFilesRequest:
    project: str  # Its folder.
    includes: tuple[str, ...]
    excludes: tuple[str, ...] = ()


@dataclass(frozen=True)
class DotFiles:
    files: tuple[FileEntry, ...] = ()


def _dot_folders(root: str, folder: str) -> Iterator[str]:
    with suppress(FileNotFoundError), os.scandir(os.path.join(root, folder)) as entries:
        for entry in entries:
            if entry.name.startswith(".") and entry.name != ".git" and entry.is_dir():
                yield posixpath.join(folder, entry.name)


@rule
async def read_dot_folders(
    request: DotFilesRequest,
    options: GlobalOptions,
    root: BuildRoot,
    session: SessionValues,
    run: RunId,
) -> DotFiles:
    """Reads the matching files in dot folders, in each run, since pantsd doesn't watch them."""
    if _PANTS_DEFAULT not in options.pants_ignore:
        return DotFiles()
    globs = (*request.includes, *(f"!{glob}" for glob in request.excludes))
    seen = await path_globs_to_paths(PathGlobs(globs))
    folders = with_folders((request.project, *seen.dirs, *map(posixpath.dirname, seen.files)))
    own = (folder for folder in folders if paths.is_inside(folder, request.project))
    hidden = {found for folder in own for found in _dot_folders(root.path, folder)} - folders
    if not hidden:
        return DotFiles()
    follows = options.pants_ignore_use_gitignore
    reply = await run_here(
        COPY_DOT_FOLDERS,
        DotFoldersJob(root.path, request.project, tuple(sorted(hidden)), follows),
        "Read the folders that start with a dot",
        env=variables_for_git(session),
        outputs=(f"{COPIES}/",),
    )
    reply.check()
    files = {path.removeprefix(f"{COPIES}/"): file for path, file in reply.run.files.items()}
    matcher = FilespecMatcher(list(request.includes), list(request.excludes))
    return DotFiles(tuple(moved(files[path], path) for path in matcher.matches(sorted(files))))


def rules() -> Any:
    return collect_rules()
