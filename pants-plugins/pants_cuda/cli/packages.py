"""The packages whose settings the command knows, from `packages.json`."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class KnownPackage:
    name: str
    version: str
    sha256: str  # Of its sdist.
    torch: str | None = None  # The release that it was checked with, if it needs one.
    cuda: str | None = None  # A toolkit, if the usual one won't do.
    project: dict[str, Any] = field(default_factory=dict)  # Fields of its `cuda_project`.
    wheel: dict[str, Any] = field(default_factory=dict)  # Fields of its `cuda_wheel`.
    downloads: list[dict[str, str]] = field(default_factory=list)  # Fields of each `cuda_source`.


@cache
def known_packages() -> dict[str, KnownPackage]:
    document = json.loads(Path(__file__).with_name("packages.json").read_bytes())
    return {entry["name"]: KnownPackage(**entry) for entry in document["packages"]}


def known_package(name: str) -> KnownPackage | None:
    return known_packages().get(re.sub(r"[-_.]+", "-", name).lower())
