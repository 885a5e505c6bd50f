"""Locks the packages of a `cuda_locked_library`, for each platform that has them all."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pants_cuda.errors import CudaError
from pants_cuda.facts.lock import CONDA, Lock, Package, Part, dump_lock, parse_lock, parse_pin
from pants_cuda.facts.platforms import PLATFORMS, Platform
from pants_cuda.fetch.settings import Network
from pants_cuda.sandbox.tool import Tool

if TYPE_CHECKING:
    from pants_cuda.fetch.catalog import Catalog

_SUBDIRS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}


@dataclass(frozen=True)
class LibraryLockJob:
    source: str
    pins: tuple[str, ...]  # Such as `zlib==1.3.1`.
    network: Network


def _from_conda(catalog: Catalog, pin: str, platform: Platform) -> Package | None:
    """The build that conda ranks first."""
    subdir = "win-64" if platform.windows else _SUBDIRS[platform.machine]
    name, version, _ = parse_pin(pin)
    records = catalog.conda([name], [subdir, "noarch"])
    records = [r for r in records if r.package.version == version and r.package.meets(pin)]
    records.sort(key=lambda r: (-r.features, r.build_number, r.timestamp, r.package.file))
    return records[-1].package if records else None


def write_library_lock(job: LibraryLockJob) -> str:
    from pants_cuda.fetch.catalog import Catalog
    from pants_cuda.fetch.fetcher import Fetcher

    catalog, parts, lacking = Catalog(Fetcher(job.network)), [], {}
    for platform in PLATFORMS.values():
        found = {
            pin: _from_conda(catalog, pin, platform)
            if job.source == CONDA
            else catalog.wheel(*parse_pin(pin)[:2], platform.tag)
            for pin in job.pins
        }
        if missing := [pin for pin, package in found.items() if package is None]:
            lacking[platform.tag] = missing[0]
        else:
            parts.append(Part(f"library/{platform.tag}", tuple(filter(None, found.values()))))
    if not parts:
        tag, pin = next(iter(lacking.items()))
        raise CudaError(f"{job.source} has no {pin} for {tag}. Check its name and version.")
    text = dump_lock(Lock("", tuple(parts)))
    # Names and hashes came from the network: never write a lock that can't be read.
    parse_lock(text.encode(), "What the registries answered")
    return text


WRITE_LIBRARY_LOCK = Tool(write_library_lock, libraries=True, data=("facts/locks/tools.json",))
