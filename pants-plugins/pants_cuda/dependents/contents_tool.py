"""Lists what a wheel holds, and which wheels a PEX holds."""

from __future__ import annotations

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path

from pants_cuda.facts.dist_info import requirement_lines
from pants_cuda.sandbox.tool import Tool


@dataclass(frozen=True)
class WheelListing:
    files: tuple[str, ...]
    requirements: tuple[str, ...]  # With their markers. Those of extras are among them.


def list_wheel(wheel: str) -> WheelListing:
    with zipfile.ZipFile(wheel) as archive:
        return WheelListing(tuple(archive.namelist()), tuple(requirement_lines(archive)))


def list_pex(pex: str) -> tuple[str, ...]:
    """A PEX is a folder or a zip file, by its layout."""
    root = Path(pex) if Path(pex).is_dir() else zipfile.Path(pex)
    return tuple(json.loads((root / "PEX-INFO").read_bytes())["distributions"])


LIST_WHEEL = Tool(list_wheel)
LIST_PEX = Tool(list_pex)
