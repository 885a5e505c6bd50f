"""Deals work out to jobs that can't talk to each other, and so must each reach the same answer."""

from __future__ import annotations

import re
from collections.abc import Mapping

from pants_cuda.errors import CudaError

MAX_SHARDS = 10_000


def parse_shard(text: str | None) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,5})/([0-9]{1,5})", (text or "").strip())
    if not match or not int(match[1]) < int(match[2]) <= MAX_SHARDS:
        raise CudaError(
            f"[cuda-shard].shard is {repr(text) if text else 'not set'}. Give this job's number,"
            f" from 0, and how many there are, up to {MAX_SHARDS}: `--shard=0/8` to `--shard=7/8`."
        )
    return int(match[1]), int(match[2])


def assign_to_shards(weights: Mapping[str, int], count: int) -> list[list[str]]:
    """Deals the names out, the heaviest first, each to the shard that has the least so far.

    Those of equal weight go round in the order of their names. That parts the instances of one
    template, which have like names and like costs.
    """
    shards: list[list[str]] = [[] for _ in range(count)]
    loads = [0] * count
    for name in sorted(weights, key=lambda name: (-weights[name], name)):
        lightest = loads.index(min(loads))
        shards[lightest].append(name)
        loads[lightest] += weights[name]
    return shards
