"""Finds the METADATA of a wheel, and reads its requirements."""

from __future__ import annotations

import email
import re
import zipfile


def is_metadata(path: str) -> bool:
    """Whether a path in a wheel, or in site-packages, is a distribution's METADATA."""
    return bool(re.fullmatch(r"[^/]+-info/METADATA", path))


def requirement_lines(wheel: zipfile.ZipFile) -> list[str]:
    names = filter(is_metadata, wheel.namelist())
    messages = (email.message_from_bytes(wheel.read(name)) for name in names)
    return [str(line) for message in messages for line in message.get_all("Requires-Dist", ())]
