"""Facts about a wheel as a whole, for the build's summary and for `cuda-inspect`."""

from __future__ import annotations

from collections.abc import Iterable

from pants_cuda.binaries.library import Library
from pants_cuda.errors import CudaError
from pants_cuda.facts import toolkits
from pants_cuda.facts.sm import sort_key
from pants_cuda.loader.builds import ZSTD_SINCE


def total_by_arch(sizes: Iterable[dict[str, int]]) -> dict[str, int]:
    """Sums the bytes of each architecture, in order."""
    sums: dict[str, int] = {}
    for part in sizes:
        for arch, size in part.items():
            sums[arch] = sums.get(arch, 0) + size
    return {arch: sums[arch] for arch in sorted(sums, key=sort_key)}


def driver_for(library: Library, cuda: tuple[int, int] | None) -> str | None:
    """The oldest driver that a library runs on.

    None if there is no CUDA in it, or its release is unknown, as a prebuilt's can be.
    """
    if cuda is None:
        return None
    only_ptx = bool(library.ptx) and not library.cubins
    windows = library.format == "PE"
    try:
        if library.zstd and cuda[0] <= ZSTD_SINCE[0]:
            newest = max(cuda, ZSTD_SINCE) if only_ptx else ZSTD_SINCE
            return toolkits.oldest_driver(newest, windows=windows, ptx=True)
        return toolkits.oldest_driver(cuda, windows=windows, ptx=only_ptx)
    except CudaError:
        return None


def oldest_driver(drivers: Iterable[tuple[str, str | None]]) -> str | None:
    """The oldest driver on which one build of every name runs.

    It is given each library's load name and driver.
    """
    choices: dict[str, list[str]] = {}
    for name, driver in drivers:
        if driver:
            choices.setdefault(name, []).append(driver)
    return max((min(some, key=_number) for some in choices.values()), key=_number, default=None)


def _number(driver: str) -> list[int]:
    return [int(part) for part in driver.split(".")]


def size_text(size: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"
