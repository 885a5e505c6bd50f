"""Finds the variables that a project's `setup.py` reads, to suggest one that may mend its build."""

from __future__ import annotations

import re
from pathlib import Path

from pants_cuda.facts.build_scripts import needs_torch

NO_DOWNLOAD = re.compile(r"FORCE_BUILD|FROM_SOURCE|LOCAL_BUILD|PRE_?(BUILT|COMPILED)|DOWNLOAD")
ABOUT_CUDA = re.compile(r"(?!.*(_HOME|_PATH|_ROOT|_DIR|_ARCH|_VERSION)).*(CUDA|GPU|_EXT|_OPS)")

_READ = re.compile(
    r"""(?:getenv|environ(?:\.get)?)[(\[]\s*["'](\w+)["'][^)\]\n]*[)\]](?:\s*==\s*["'](\w*)["'])?"""
)


def _content_of(script: Path) -> bytes:
    return script.read_bytes() if script.is_file() else b""


def imports_torch(script: Path) -> bool:
    return needs_torch({"setup.py": _content_of(script)})


def switches_in(script: Path, names: re.Pattern[str]) -> tuple[str, ...]:
    """The variables that the script reads and whose names match.

    Each as `NAME`, or as `NAME=value` if the script compares it with one.
    """
    text = _content_of(script).decode("latin-1")
    found = (pair for pair in _READ.findall(text) if names.search(pair[0]))
    return tuple(dict.fromkeys("=".join(filter(None, pair)) for pair in found))
