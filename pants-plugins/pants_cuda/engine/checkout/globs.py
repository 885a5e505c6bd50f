"""Pants's globs."""

from __future__ import annotations

import re


def escape_glob(path: str) -> str:
    escaped = re.sub(r"[\[*?]", r"[\g<0>]", path)
    return f"./{escaped}" if path.startswith("!") else escaped
