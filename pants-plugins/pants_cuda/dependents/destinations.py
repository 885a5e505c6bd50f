"""The machine and the Python on which a wheel is to run, and how a PEX's platforms name them."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pants_cuda.errors import CudaError
from pants_cuda.facts.pythons import Python


@dataclass(frozen=True)
class Destination:
    system: str  # As a `Platform` names them: linux or windows, x86_64 or aarch64.
    machine: str
    python: Python

    @property
    def marker(self) -> str:
        """The environment marker that holds there."""
        system, machine = self.system, self.machine
        if system == "windows":
            system, machine = "win32", "AMD64"
        return (
            f'sys_platform == "{system}" and platform_machine == "{machine}"'
            f' and python_version == "3.{self.python.minor}"'
        )


def _from_tag(abi: str, platform: str) -> Destination | None:
    python = re.fullmatch(r"cp3(\d+)(t?)m?", abi)
    place = re.fullmatch(r"(?:many)?([a-z]+)(?:[\d_]*)_([a-z]\w*)", re.sub("[-.]", "_", platform))
    if not (python and place):
        return None
    system, machine = ("windows", "x86_64") if platform == "win_amd64" else place.groups()
    return Destination(system, machine, Python(bool(python[2]), int(python[1])))


def of_abbreviated_platform(text: str) -> Destination:
    """Reads an entry of a `pex_binary`'s `platforms`."""
    platform, *_, abi = text.lower().rsplit("-", 3) if text.count("-") >= 3 else ("", "")
    if destination := _from_tag(abi, platform):
        return destination
    raise CudaError(
        f"{text!r} names no CPython and machine. Write it like manylinux_2_28_x86_64-cp-312-cp312."
    )


def of_complete_platform(path: str, content: bytes) -> Destination:
    """Reads a file of a `pex_binary`'s `complete_platforms`, whose best tag comes first."""
    try:
        tags = [tag.split("-") for tag in json.loads(content)["compatible_tags"]]
        return next(filter(None, (_from_tag(abi, platform) for _, abi, platform in tags)))
    except (ValueError, LookupError, TypeError, AttributeError, StopIteration):
        raise CudaError(
            f"{path} has no `compatible_tags` of a CPython. Write the file on the machine that it"
            " describes, with `pex3 interpreter inspect --markers --tags`."
        ) from None


def for_each(requirements: Mapping[Destination, Sequence[Any]]) -> list[str]:
    """Joins what each destination requires. What not all of them require gets a marker."""
    lines = {where: list(map(str, wanted)) for where, wanted in requirements.items()}
    joined = set()
    for where, wanted in requirements.items():
        for requirement in wanted:
            line = str(requirement)
            if all(line in others for others in lines.values()):
                joined.add(line)
            elif requirement.marker:
                bare = line.removesuffix(str(requirement.marker)).rstrip("; ")
                joined.add(f"{bare} ; ({requirement.marker}) and {where.marker}")
            else:
                joined.add(f"{line} ; {where.marker}")
    return sorted(joined)
