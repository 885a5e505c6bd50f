"""Counts a run's sources and times its steps.

This is state outside Pants's graph, because it tells what happened in one run, which no result may
depend on.
"""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import NamedTuple

_SLOWEST_SHOWN = 3


class TimedStep(NamedTuple):
    start: float
    seconds: float
    description: str


class Tally:
    def __init__(self, run: int = 0) -> None:
        self._run = run
        self._expected: set[Hashable] = set()
        self._finished: dict[Hashable, str] = {}
        self._milliseconds: Counter[str] = Counter()
        self._steps: dict[Hashable, TimedStep] = {}
        self._cached: dict[Hashable, tuple[str, float]] = {}
        self._cpu_at_start = time.process_time()

    def expect(self, sources: Iterable[Hashable]) -> None:
        self._expected.update(sources)

    def finish(self, source: Hashable, subject: str) -> None:
        self._expected.add(source)
        self._finished[source] = subject

    def note_run(
        self, step: Hashable, description: str, subject: str, milliseconds: int, run: int = 0
    ) -> None:
        """Notes a step that didn't come from a cache.

        Each source that shares it reports it, and pantsd also remembers those of earlier runs.
        """
        if run < self._run:
            return
        seconds = milliseconds / 1000
        self._steps.setdefault(step, TimedStep(time.time() - seconds, seconds, description))
        if subject:
            self._milliseconds[subject] += milliseconds

    def note_cache_hit(self, step: Hashable, description: str, milliseconds: int) -> None:
        """Notes a step from a cache, with the time that it took when it ran."""
        self._cached[step] = (description, milliseconds / 1000)

    def _reused(self) -> int:
        return sum(subject not in self._milliseconds for subject in list(self._finished.values()))

    def so_far(self) -> str | None:
        done, total = len(self._finished), len(self._expected)
        return f"Sources: {done} of {total}, {self._reused()} from the cache." if total else None

    def summary(self) -> str | None:
        if not self._finished:
            return None
        reused, slowest = self._reused(), self._milliseconds.most_common(_SLOWEST_SHOWN)
        counts = f"Sources: {len(self._finished) - reused} compiled, {reused} from the cache."
        lines = (f"\n  {took / 1000:6.1f} s  {subject}" for subject, took in slowest)
        return counts + (" The slowest, over all their steps:" if slowest else "") + "".join(lines)

    def trace(self) -> str:
        """The run's steps in the trace event format, with a row for each that ran beside others."""
        steps, events = sorted(self._steps.values()), []
        row_ends: list[float] = []
        for step in steps:
            row = next((n for n, end in enumerate(row_ends) if end <= step.start), len(row_ends))
            row_ends[row : row + 1] = [step.start + step.seconds]
            times = {"ts": (step.start - steps[0].start) * 1e6, "dur": step.seconds * 1e6}
            events.append({"name": step.description, "ph": "X", "pid": 1, "tid": row + 1, **times})
        more = {
            "cachedSteps": [
                cached for step, cached in self._cached.items() if step not in self._steps
            ],
            "pantsCpuSeconds": time.process_time() - self._cpu_at_start,
        }
        return json.dumps({"traceEvents": events, "otherData": more})


_CURRENT = [Tally()]


def tally() -> Tally:
    """The current run's tally. pantsd serves one run at a time."""
    return _CURRENT[0]


def start_tally(run: int) -> Tally:
    _CURRENT[0] = Tally(run)
    return tally()
