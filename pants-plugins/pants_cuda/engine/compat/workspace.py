"""Has `pants package` replace a wheel whole or not at all.

The goal deletes the old files before it writes the new, and has no hook for writing otherwise.
"""

from __future__ import annotations

import os
from typing import Any

from pants.base.build_environment import get_buildroot
from pants.engine.fs import Digest, Workspace

from pants_cuda.engine.compat.patches import patch
from pants_cuda.engine.renaming import write_by_rename


def _write_digest(original: Any, self: Workspace, digest: Digest, **options: Any) -> None:
    cleared, folder = options.get("clear_paths", ()), options.get("path_prefix")
    if not (folder and any(path.endswith(".whl") for path in cleared)):
        original(self, digest, **options)
        return
    root = get_buildroot()

    def write(draft: str) -> None:
        elsewhere = {"path_prefix": os.path.relpath(draft, root), "clear_paths": ()}
        original(self, digest, **{**options, **elsewhere})

    write_by_rename(os.path.join(root, folder), write, cleared)


def write_wheels_by_rename() -> None:
    patch(
        Workspace,
        "write_digest",
        ("self", "digest", "path_prefix", "clear_paths", "side_effecting"),
        _write_digest,
        without="a `package` that is interrupted may leave half a wheel in dist/",
    )
