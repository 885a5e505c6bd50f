"""Turns the memory options into the number of compilers that may run at once."""

from __future__ import annotations

import os
from dataclasses import dataclass

from pants_cuda.sandbox.layout import GATE
from pants_cuda.sandbox.tool import Tool

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def machine_memory() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CONTAINER_LIMITS:
        try:
            with open(path) as file:
                limits.append(int(file.read()))
        except (OSError, ValueError):
            continue
    return min(limits)


@dataclass(frozen=True)
class MemoryOptions:
    budget: int | None  # None for all that the machine has.
    each: int


def set_slots(memory: MemoryOptions) -> int:
    slots = max(1, (memory.budget or machine_memory()) // memory.each)
    draft = f"{GATE}/slots.{os.urandom(8).hex()}"
    with open(draft, "w") as file:
        file.write(str(slots))
    os.replace(draft, f"{GATE}/slots")
    return slots


SET_SLOTS = Tool(set_slots)
