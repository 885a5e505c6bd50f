"""Chooses the order of a build's sources, and which of them share one process."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import NamedTuple

from pants_cuda.facts.languages import CUDA, C

# How many sources are under way for each core. Each lane compiles its share of them in turn.
LANES_PER_CORE = 4
# gcc compiles such a file in less time than Pants takes to start a process.
_SMALL_BYTES = 8 << 10
# With fewer of them, little is saved, and an edit should compile no file but its own.
_FEWEST_SMALL = 64
_USUAL_BATCH, _LARGEST_BATCH = 12, 24


class SourceWeight(NamedTuple):
    path: str
    language: str
    size: int  # In bytes, with the repository's headers that it includes.
    may_join: bool
    group: int = 0  # Only sources of one group have the same flags, and may share a process.


def _small_batches(sources: Sequence[SourceWeight], small: Sequence[int]) -> list[list[int]]:
    """Divides the small sources into batches.

    A file's own name decides whether it starts a batch, so adding one leaves the rest alone.
    """
    batches: list[list[int]] = []
    for n in small if len(small) >= _FEWEST_SMALL else ():
        starts = zlib.crc32(sources[n].path.encode()) % _USUAL_BATCH == 0
        if starts or not batches or len(batches[-1]) == _LARGEST_BATCH:
            batches.append([])
        batches[-1].append(n)
    return batches


def in_batches(sources: Sequence[SourceWeight]) -> list[tuple[int, ...]]:
    """Indices into `sources`, with what is likely to take longest first."""
    small: dict[int, list[int]] = {}
    for n, source in enumerate(sources):
        if source.may_join and source.language == C and source.size <= _SMALL_BYTES:
            small.setdefault(source.group, []).append(n)
    batches = [batch for group in small.values() for batch in _small_batches(sources, group)]
    alone = sorted(
        set(range(len(sources))).difference(*batches),
        key=lambda n: (sources[n].language != CUDA, -sources[n].size, n),
    )
    return [*((n,) for n in alone), *map(tuple, batches)]
