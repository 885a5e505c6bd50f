"""Where the files of a wheel are once it is installed.

A wheel's path is from site-packages, unless it starts with `DATA` and a scheme such as `scripts`.
Only the writer knows the name of the `.data` folder, which holds the wheel's version.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable

DATA = ".data"

_FOLDERS = {"data": "/prefix", "scripts": "/prefix/bin", "headers": "/prefix/include/project"}
_SITE = "/prefix/lib/python/site-packages"


def in_site_packages(path: str) -> bool:
    return path.partition("/")[0] != DATA


def installed_at(path: str) -> str:
    """Where a path of the wheel ends up in a typical environment."""
    if in_site_packages(path):
        return posixpath.normpath(f"{_SITE}/{path}")
    _, scheme, *rest = path.split("/")
    return posixpath.join(_FOLDERS[scheme], *rest)


def rpath(origin: str, folders: Iterable[str]) -> str:
    """Leads a binary in one folder of a wheel to others. The name of site-packages isn't known."""
    known = (f for f in folders if in_site_packages(origin) or not in_site_packages(f))
    routes = dict.fromkeys(posixpath.relpath(installed_at(f), installed_at(origin)) for f in known)
    return ":".join("$ORIGIN" if route == "." else f"$ORIGIN/{route}" for route in routes)


def programs_folder(project: str) -> str:
    """A program in this folder of the wheel gets a command on the user's PATH."""
    return f"_{re.sub(r'[^a-z0-9]+', '_', project.lower())}_programs"
