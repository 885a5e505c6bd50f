"""Matches paths against patterns in gitignore's syntax, with the library that backends use."""

from __future__ import annotations

from dataclasses import dataclass

from pants_cuda.errors import CudaError
from pants_cuda.sandbox.tool import Tool


@dataclass(frozen=True)
class ExcludeJob:
    patterns: tuple[str, ...]
    paths: tuple[str, ...]


def find_excluded(job: ExcludeJob) -> list[str]:
    from pathspec import GitIgnoreSpec

    try:
        return list(map(str, GitIgnoreSpec.from_lines(job.patterns).match_files(job.paths)))
    except ValueError as error:
        raise CudaError(f"{error}. Write it as in a .gitignore.") from None


FIND_EXCLUDED = Tool(find_excluded, libraries=True)
