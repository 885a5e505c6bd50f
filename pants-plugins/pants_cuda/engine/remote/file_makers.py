"""Remembers which step made each file that may be on a remote server alone.

The table is state outside Pants's graph, because a digest doesn't say which process made it, and
Pants has no way to ask. Only the recovery from a lost server reads it. It decides what is run
again, never a result, and it stays empty unless a remote is configured.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Set
from typing import TypeVar

_Step = TypeVar("_Step", bound=Hashable)

_MADE_BY: dict[str, Hashable] = {}


def remember(step: Hashable, fingerprints: Iterable[str]) -> None:
    for fingerprint in fingerprints:
        # A later step that gives the same file may only be passing it on.
        _MADE_BY.setdefault(fingerprint, step)


def makers_of(fingerprints: Iterable[str]) -> set[Hashable]:
    return {_MADE_BY[fingerprint] for fingerprint in fingerprints if fingerprint in _MADE_BY}


def in_waves(needs: Mapping[_Step, Set[_Step]]) -> Iterator[list[_Step]]:
    """Every step, after those that it needs. The steps of one wave can run together."""
    done: set[_Step] = set()
    while waiting := [step for step in needs if step not in done]:
        wave = [step for step in waiting if needs[step] - {step} <= done] or waiting
        yield wave
        done.update(wave)
