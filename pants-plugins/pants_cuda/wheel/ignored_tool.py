"""Asks git for the files that it tracks though a `.gitignore` matches them."""

from __future__ import annotations

import os
import subprocess
from contextlib import suppress

from pants_cuda.sandbox.tool import Tool


def tracked_but_ignored(root: str) -> list[str]:
    """Those that are on the disk, by their paths from the root."""
    argv = ("git", "ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
    with suppress(FileNotFoundError):
        listed = os.fsdecode(subprocess.run(argv, cwd=root, capture_output=True).stdout)
        return [path for path in listed.split("\0") if os.path.isfile(os.path.join(root, path))]
    return []


TRACKED_BUT_IGNORED = Tool(tracked_but_ignored)
