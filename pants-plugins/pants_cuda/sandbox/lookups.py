"""The reports of `lookups.c`, which a step writes to its stderr, each between two zero bytes."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from pants_cuda.sandbox.layout import WORK

# While this file is in the sandbox, `#pragma once` takes equal files for one.
TWINS = f"{WORK}/equal-files-are-one"
REPORT = re.compile(rb"\0([^\0])([^\0]*)\0")


class Lookups(NamedTuple):
    """What a step looked for in vain.

    Paths are from the sandbox's root, spelt as the program spelt them.
    """

    watched: bool  # Whether any compiler or linker ran with the library loaded.
    opened: frozenset[str]  # Files that a program tried to read.
    probed: frozenset[str]  # Files or folders that it only asked about.
    assembled: frozenset[str]  # Whatever the assembler looked for.
    unfound: frozenset[str]  # The names of includes that no folder had.
    cccl: bool  # Whether a compiler read a header of the toolkit's CUB or Thrust.


def lookups_in(stderr: bytes) -> Lookups:
    paths: dict[bytes, set[str]] = {}
    for kind, path in REPORT.findall(stderr):
        paths.setdefault(kind, set()).add(os.fsdecode(path))
    opened, probed, assembled, unfound = (
        frozenset(paths.get(kind, ())) for kind in (b"o", b"s", b"a", b"u")
    )
    return Lookups(b"!" in paths, opened, probed, assembled, unfound, cccl=b"c" in paths)


def without_reports(stderr: bytes) -> str:
    return REPORT.sub(b"", stderr).decode(errors="replace")
