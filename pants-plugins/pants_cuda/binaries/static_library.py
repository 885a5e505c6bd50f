"""Reads the members of a static library."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

EMPTY_ARCHIVE = _MAGIC = b"!<arch>\n"
_THIN = b"!<thin>\n"
_HEADER_SIZE = 60


def is_archive(content: bytes) -> bool:
    return content.startswith((_MAGIC, _THIN))


def objects_in(path: Path) -> Iterator[bytes]:
    """Each member of a static library, or else the whole file."""
    content, at = path.read_bytes(), len(_MAGIC)
    if not is_archive(content):
        yield content
        return
    while header := re.fullmatch(rb"(?s)(.{16}).{32}(\d+) *`\n", content[at : at + _HEADER_SIZE]):
        name, start, size = header[1].rstrip(), at + _HEADER_SIZE, int(header[2])
        member, at = content[start : start + size], start + size + size % 2
        if name == b"//" and content.startswith(_THIN):
            # A thin archive has only the paths of its members.
            files = (path.parent / line.decode() for line in member.split(b"/\n") if line.strip())
            yield from (file.read_bytes() for file in files if file.is_file())
            return
        if name not in (b"/", b"//", b"/SYM64/"):
            yield member
