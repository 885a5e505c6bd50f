"""How long a project's build would take on more cores, from the times of its steps in a trace.

Each step takes one core, and as long as it took in the trace. Our sources are dealt to the plugin's
lanes in the order in which the trace starts them. Their steps wait in one queue as they become
ready, as in Pants, and Pants's own work on them is done on a single core. Ninja runs a source's
steps one after another, and costs nothing itself.
"""

from __future__ import annotations

import heapq
import re
from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pants_cuda.compile.batches import LANES_PER_CORE

_OF_A_SOURCE = re.compile(r"(Preprocess|Parse|Compile|Assemble) (\S+)(?: for (the host|\w+))?")
_PASS = re.compile(r"Run the build .*, pass (\d+)")
_LAST = "Audit and write"
# By the times of its files, this much of a pass goes on configuring and linking, as Ninja must too.
_CONFIGURING_AND_LINKING = 10 / 19


class Step(NamedTuple):
    description: str
    seconds: float


class Task(NamedTuple):
    seconds: float
    after: tuple[int, ...] = ()  # The earlier tasks that it waits for.


def makespan(tasks: Sequence[Task], cores: int, own_work: float = 0) -> float:
    """`own_work` is done for one task at a time, before that task may take a core."""
    waits = [len(task.after) for task in tasks]
    followers: list[list[int]] = [[] for _ in tasks]
    for number, task in enumerate(tasks):
        for earlier in task.after:
            followers[earlier].append(number)
    events: list[tuple[float, int, bool]] = []  # When a task is queued, or has ended.
    queue: deque[int] = deque()
    now = own_work_ends = 0.0
    ready = [number for number, count in enumerate(waits) if not count]
    while True:
        for number in ready:
            own_work_ends = max(own_work_ends, now) + own_work
            heapq.heappush(events, (own_work_ends, number, False))
        while queue and cores:
            number, cores = queue.popleft(), cores - 1
            heapq.heappush(events, (now + tasks[number].seconds, number, True))
        if not events:
            return now
        now, number, ended = heapq.heappop(events)
        ready = []
        if not ended:
            queue.append(number)
            continue
        cores += 1
        for follower in followers[number]:
            waits[follower] -= 1
            ready += [follower] * (not waits[follower])


class Build:
    """One wheel of a project for one SM, whose first pass finds all its compiles."""

    def __init__(self, steps: Iterable[Step]) -> None:
        self._sources: list[dict[str, list[float]]] = []
        self._paths: list[str] = []
        self.before = self.after = self._last_pass = 0.0
        staged: dict[str, dict[str, list[float]]] = {}
        for description, seconds in steps:
            if found := _PASS.match(description):
                self.before += seconds * (found[1] == "1")
                self.after += seconds * (found[1] != "1")
                self._last_pass = seconds
            elif description.startswith(_LAST):
                self.after += seconds
            elif found := _OF_A_SOURCE.match(description):
                verb, path, goal = found.groups()
                stages = staged.get(path, {})
                if not stages:
                    self._sources.append(stages)
                    self._paths.append(path)
                if path.endswith(".cu"):
                    staged[path] = stages
                stage = (
                    "host" if goal == "the host" else verb if goal or verb != "Compile" else "last"
                )
                stages.setdefault(stage, []).append(seconds)

    def _tasks(self, lanes: int) -> list[Task]:
        tasks: list[Task] = []

        def chain(times: Iterable[float], after: tuple[int, ...]) -> tuple[int, ...]:
            for seconds in times:
                tasks.append(Task(seconds, after))
                after = (len(tasks) - 1,)
            return after

        ends: dict[int, tuple[int, ...]] = {}
        for number, stages in enumerate(self._sources):
            before = ends.get(number % lanes, ())
            parsed = chain((*stages.get("Preprocess", ()), *stages.get("Parse", ())), before)
            device = chain((*stages.get("Compile", ()), *stages.get("Assemble", ())), parsed)
            both = {*device, *chain(stages.get("host", ()), parsed)}
            ends[number % lanes] = chain(stages.get("last", ()), tuple(both))
        return tasks

    def ours(self, cores: int, own_work: float) -> float:
        tasks = self._tasks(LANES_PER_CORE * cores)
        return self.before + makespan(tasks, cores, own_work) + self.after

    def ninja(self, cores: int) -> float:
        """It needs no second try at any stage, and takes the sources by their paths."""
        times = (sum(tries[-1] for tries in stages.values()) for stages in self._sources)
        tasks = [Task(seconds) for _, seconds in sorted(zip(self._paths, times))]
        return makespan(tasks, cores) + _CONFIGURING_AND_LINKING * self._last_pass
