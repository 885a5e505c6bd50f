"""Asks git for the files that it tracks."""

from __future__ import annotations

import os
import subprocess
from contextlib import suppress
from dataclasses import dataclass

from pants_cuda.sandbox.tool import Tool


@dataclass(frozen=True)
class TrackedJob:
    folder: str
    only_ignored: bool  # Only those that a `.gitignore` matches.


def git_files(root: str, *flags: str) -> list[str]:
    """The files that `git ls-files` names and the disk has, by their paths from the folder."""
    argv = ("git", "ls-files", "-z", *flags)
    with suppress(FileNotFoundError):
        listed = os.fsdecode(subprocess.run(argv, cwd=root, capture_output=True).stdout)
        return [path for path in listed.split("\0") if os.path.isfile(os.path.join(root, path))]
    return []


def list_tracked(job: TrackedJob) -> list[str]:
    ignored = ("--ignored", "--exclude-standard") * job.only_ignored
    return git_files(job.folder, "--cached", *ignored)


LIST_TRACKED = Tool(list_tracked)
