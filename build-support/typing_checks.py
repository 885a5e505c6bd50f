"""Calls that mypy must reject. Nothing runs this.

mypy reports an `ignore` that hides no error, so it fails here if one of these calls gets through.
"""

from __future__ import annotations

from pants_cuda.engine.local_rules import run_here
from pants_cuda.engine.tool_rules import Sandbox, run_tool
from pants_cuda.sandbox.slots_tool import SET_SLOTS, MemoryOptions
from pants_cuda.wheel.write_tool import WRITE_WHEEL


async def a_tool_takes_only_its_own_request() -> None:
    await run_tool(WRITE_WHEEL, MemoryOptions(1, 1), "", Sandbox())  # type: ignore[misc]
    await run_here(SET_SLOTS, {"budget": 1, "each": 1}, "")  # type: ignore[misc]


async def a_tool_gives_only_its_own_answer() -> str:
    return (await run_here(SET_SLOTS, MemoryOptions(1, 1), "")).answer  # type: ignore[return-value]
