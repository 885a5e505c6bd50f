"""Reads CMake's `build.ninja`, for the fields of `cuda_cmake_project` that name its parts."""

from __future__ import annotations

import fnmatch
import posixpath
import re
import shlex
from collections.abc import Sequence

from pants_cuda.backend import paths

SKIPPED = "skipped".ljust(32)

_LINK = re.compile(
    r"^# Link build statements for (?:SHARED_LIBRARY|MODULE_LIBRARY|EXECUTABLE) target (.+)\n"
    r"(?:.*\n)*?build ((?:\$.|[^ :])+).*: \w+_(?<!DEVICE_)LINKER__",
    re.MULTILINE,
)
_CUSTOM = re.compile(
    r"^(build ((?:\$.|[^|:\n])+).*: CUSTOM_COMMAND.*\n  COMMAND = ).*", re.MULTILINE
)


def _unescaped(path: str) -> str:
    return re.sub(r"\$(.)", r"\1", path)


def targets_in(text: str) -> dict[str, str]:
    """The file of each library, module and program."""
    return {name: _unescaped(file) for name, file in _LINK.findall(text)}


def without_commands(text: str, globs: Sequence[str]) -> str:
    """Makes the custom commands whose outputs match write only placeholders."""

    def replaced(edge: re.Match[str]) -> str:
        files = list(map(_unescaped, re.findall(r"(?:\$.|[^ ])+", edge[2])))
        if not any(fnmatch.filter(map(posixpath.basename, files), glob) for glob in globs):
            return edge[0]
        # A custom target's own output is never made.
        made = shlex.join(file for file in files if "CMakeFiles/" not in file).replace("$", "$$")
        return f"{edge[1]}echo '{paths.PLACEHOLDER.decode()}{SKIPPED}' | tee {made} >/dev/null"

    return _CUSTOM.sub(replaced, text)
