"""The first stage of a CUDA compile: asks nvcc for its plan, preprocesses, and runs cudafe++.

Later stages are keyed on the preprocessed text, so an edit that leaves it alone stops here.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from pants_cuda.compile.nvcc import positionless
from pants_cuda.compile.nvcc.nvcc_plan import NvccPlan, PreprocessStep, UnknownPlan, parse_plan
from pants_cuda.sandbox import commands
from pants_cuda.sandbox.tool import Tool, threads


@dataclass(frozen=True)
class FrontJob:
    nvcc: tuple[str, ...]
    macros: tuple[str, ...]  # The names that the target defines.


@dataclass(frozen=True)
class PreprocessedSource:
    plan: NvccPlan | None  # None if nvcc's plan can't be followed. `messages` then says why.
    messages: tuple[str, ...]
    wide_types_swapped: bool = False  # For Windows: see `mingw/wide.py`.


def finish_step(plan: NvccPlan, step: PreprocessStep) -> str:
    """Replaces the preprocessed text with what later stages read."""
    is_host = step.output == plan.front.input
    output = commands.run(plan.front.argv) if is_host else ""
    commands.pack(plan.front.host_source if is_host else step.output)
    if not is_host and (text := positionless.without_positions(Path(step.output).read_bytes())):
        commands.write_packed(step.output + positionless.SUFFIX, text)
    os.remove(step.output)
    if is_host:
        os.remove(plan.front.host_source)
    return output


def for_each(
    passes: Sequence[PreprocessStep], action: Callable[[PreprocessStep], str]
) -> list[str]:
    with ThreadPoolExecutor(threads()) as pool:
        return list(pool.map(action, passes))


def remarks_in(dry_run: str) -> str:
    return "\n".join(line for line in dry_run.splitlines() if not line.startswith("#$"))


def preprocess(job: FrontJob) -> PreprocessedSource:
    text = commands.run([*job.nvcc, "--dryrun"])
    try:
        plan = parse_plan(text)
    except UnknownPlan as unknown:
        return PreprocessedSource(None, (str(unknown),))
    printed = for_each(
        plan.preprocess, lambda step: commands.run(step.argv) + finish_step(plan, step)
    )
    return PreprocessedSource(plan, (remarks_in(text), *printed))


PREPROCESS = Tool(preprocess)
