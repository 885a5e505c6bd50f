"""What the tools that download are told."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

Job = TypeVar("Job")


def without_names(addresses: Iterable[str]) -> tuple[str, ...]:
    """The addresses alone. From 2.30 on, Pants lets an index be given as `name=address`."""
    return tuple(re.sub(r"^[\w.-]+=(?=\w+://|/)", "", address) for address in addresses)


@dataclass(frozen=True)
class Network:
    """How this machine reaches the registries. None of it may get into a cache key."""

    cache: str
    indexes: tuple[str, ...]
    find_links: tuple[str, ...] = ()
    conda_mirror: str | None = None
    ca_certs: str | None = None
    attempts: int = 5


@dataclass(frozen=True)
class FolderDownload(Generic[Job]):
    """A request to fill a new folder. `job` is all that decides what goes into it."""

    job: Job
    destination: str
    network: Network
    attempt: int = 0  # It makes a second try a new process to Pants.
    address: str = ""  # Where the job's file is, if no registry has it.
