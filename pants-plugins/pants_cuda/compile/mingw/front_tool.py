"""The first stage of a CUDA compile for Windows: nvcc's plan for Linux, with Windows's types."""

from __future__ import annotations

from pathlib import Path

from pants_cuda.compile.mingw import wide
from pants_cuda.compile.mingw.dry_run import dry_run
from pants_cuda.compile.mingw.preprocessed import user_tokens
from pants_cuda.compile.mingw.records import with_windows_layout
from pants_cuda.compile.nvcc.front_tool import (
    FrontJob,
    PreprocessedSource,
    finish_step,
    for_each,
    remarks_in,
)
from pants_cuda.compile.nvcc.nvcc_plan import PreprocessStep, UnknownPlan, parse_plan
from pants_cuda.errors import CudaError
from pants_cuda.sandbox import commands
from pants_cuda.sandbox.tool import Tool

_FRONT_END_FLAGS = (
    "--force-llp64",  # A 4-byte `long`, beside 8-byte pointers.
    "--diag_suppress=1217",  # Only gcc knows mingw's kinds of format, such as gnu_printf.
)


def _adapted_for_windows(argv: tuple[str, ...]) -> tuple[str, ...]:
    return (argv[0], *_FRONT_END_FLAGS, *argv[1:])


def preprocess_for_windows(job: FrontJob) -> PreprocessedSource:
    printed = dry_run(job.nvcc)
    try:
        plan = parse_plan(printed)
    except UnknownPlan as unknown:
        raise CudaError(
            f"For win_amd64, there is no plain nvcc, and its plan can't be followed: {unknown}."
            " Remove the entry of `nvcc_flags` that causes this, such as -dlto, or apply it only"
            ' with conditional={"os==linux": ...}.'
        ) from None
    plan = plan._replace(
        front=plan.front._replace(argv=_adapted_for_windows(plan.front.argv)),
        devices=tuple(
            device._replace(argv=_adapted_for_windows(device.argv)) for device in plan.devices
        ),
    )
    uses = wide.WideTypeUses(char16_is_host_only=wide.HOST_ONLY in job.macros)

    def preprocess(step: PreprocessStep) -> str:
        output = commands.run(step.argv)
        text = Path(step.output).read_bytes().decode("latin-1")
        tokens = list(user_tokens(text))
        uses.add(text, tokens)
        Path(step.output).write_bytes(with_windows_layout(text, tokens).encode("latin-1"))
        return output

    messages = for_each(plan.preprocess, preprocess)
    # Only now, as all passes must agree and any one of them may be the only one to use a type.
    swapped = uses.must_swap()

    def finish(step: PreprocessStep) -> str:
        if swapped:
            text = Path(step.output).read_bytes().decode("latin-1")
            Path(step.output).write_bytes(wide.swap_wide_types(text).encode("latin-1"))
        return finish_step(plan, step)

    messages += for_each(plan.preprocess, finish)
    return PreprocessedSource(plan, (remarks_in(printed), *messages), swapped)


PREPROCESS_FOR_WINDOWS = Tool(preprocess_for_windows)
