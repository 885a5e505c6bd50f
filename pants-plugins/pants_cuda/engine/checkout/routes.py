"""Follows a path through folders and links as the kernel does, noting what it passes."""

from __future__ import annotations

import os
import posixpath
import stat
from collections.abc import Callable
from typing import NamedTuple

FILE, FOLDER, LINK, MISSING, OUTSIDE = "file", "folder", "link", "missing", "outside"
_MOST_LINKS = 40  # Linux's own limit.


class DiskEntry(NamedTuple):
    kind: str
    target: str = ""  # Of a link.


class Route(NamedTuple):
    kind: str  # Of what it ends at.
    real: str = ""  # Its path from the root, with no link or `..`.
    folders: tuple[str, ...] = ()  # Those that it leaves again by `..`.
    links: tuple[tuple[str, str], ...] = ()  # Each with its target.


def entry_at(root: str, path: str) -> DiskEntry:
    whole = os.path.join(root, path)
    try:
        mode = os.lstat(whole).st_mode
    except OSError:
        return DiskEntry(MISSING)
    if not stat.S_ISLNK(mode):
        return DiskEntry(FOLDER if stat.S_ISDIR(mode) else FILE)
    target = os.readlink(whole)
    if target.startswith(f"{root}/"):
        target = os.path.relpath(target, os.path.dirname(whole))
    return DiskEntry(LINK, target)


def follow(path: str, entry: Callable[[str], DiskEntry]) -> Route:
    """Follows a path from the root to its end.

    For a path that leaves the root, `real` is what remains to be followed from there.
    """
    pending, here, kind = path.split("/")[::-1], "", FOLDER
    folders: list[str] = []
    links: list[tuple[str, str]] = []
    if path.startswith("/"):
        return Route(OUTSIDE, path)
    while pending:
        name = pending.pop()
        if kind != FOLDER or len(links) > _MOST_LINKS:
            return Route(MISSING)
        if name == "..":
            if not here:
                return Route(OUTSIDE, "/".join((name, *pending[::-1])))
            folders.append(here)
            here = posixpath.dirname(here)
        elif name not in ("", "."):
            found = entry(posixpath.join(here, name))
            if found.kind != LINK:
                here, kind = posixpath.join(here, name), found.kind
            elif found.target.startswith("/"):
                return Route(OUTSIDE, "/".join((found.target, *pending[::-1])))
            else:
                links.append((posixpath.join(here, name), found.target))
                pending += found.target.split("/")[::-1]
    return Route(kind, here, tuple(folders), tuple(links))
