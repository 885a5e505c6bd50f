"""Finds the files that a project names and its wheel would lack, before anything is compiled."""

from __future__ import annotations

import os
import posixpath
import sys
from dataclasses import dataclass
from pathlib import Path

from pants_cuda.errors import CudaError
from pants_cuda.sandbox.layout import SETUPTOOLS
from pants_cuda.sandbox.tool import Tool

_SHOWN = 12


@dataclass(frozen=True)
class NamedFilesJob:
    pyproject: str
    shipped: tuple[str, ...]  # Paths in the wheel.
    listed: tuple[str, ...] = ()  # The repository's files that `find_globs` asked for.


def find_globs(job: NamedFilesJob) -> list[str]:
    from pants_cuda.metadata.named_files import globs_to_list
    from pants_cuda.metadata.pyproject import beside, read_document

    try:
        globs = set(globs_to_list(read_document(job.pyproject), job.shipped))
        return sorted({beside(job.pyproject, glob) for glob in globs})
    except (AttributeError, TypeError):
        return []  # setuptools explains what is wrong with its table.


def check_named_files(job: NamedFilesJob) -> None:
    from pants_cuda.metadata.named_files import missing_files
    from pants_cuda.metadata.pyproject import read_document

    sys.path.insert(0, os.path.abspath(SETUPTOOLS))
    document, folder = read_document(job.pyproject), posixpath.dirname(job.pyproject)
    # Only their names matter, so empty files stand for the repository's.
    for path in map(Path, job.listed):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("a").close()
    os.chdir(folder or ".")
    missing = sorted(missing_files(document, job.shipped).items())
    if missing:
        lines = [f"  {posixpath.join(folder, file)}, for {why}" for file, why in missing[:_SHOWN]]
        lines += [f"  and {len(missing) - _SHOWN} more"] if len(missing) > _SHOWN else []
        raise CudaError(
            "\n".join((f"the wheel would lack files that {job.pyproject} names:", *lines))
            + "\nDepend on `python_sources` and `resources` that hold them, below the right source"
            " root, or take them out of that file. `data-files` and `script-files` never ship."
        )


FIND_GLOBS = Tool(find_globs, libraries=True)
CHECK_NAMED_FILES = Tool(check_named_files, libraries=True)
