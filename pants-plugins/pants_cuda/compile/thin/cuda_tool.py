"""The first stage of a thinned CUDA compile: asks nvcc for its plan, preprocesses, and thins.

Only this stage reads Python's headers. If nothing in the source leads to them, it gives the same
text for every Python, and all later stages are done once.
"""

from __future__ import annotations

import os
from dataclasses import dataclass

from pants_cuda.compile.nvcc.cicc_split import halves_of
from pants_cuda.compile.nvcc.front_tool import PreprocessedSource, finish_step, for_each, remarks_in
from pants_cuda.compile.nvcc.nvcc_plan import PreprocessStep, UnknownPlan, parse_plan
from pants_cuda.compile.thin.thinner import FOR_DEVICE, FOR_HOST, thin_command
from pants_cuda.errors import CudaError
from pants_cuda.sandbox import commands
from pants_cuda.sandbox.tool import Tool


@dataclass(frozen=True)
class ThinJob:
    nvcc: tuple[str, ...]
    thins_host: bool


def preprocess_and_thin(job: ThinJob) -> PreprocessedSource:
    text = commands.run([*job.nvcc, "--dryrun"])
    try:
        plan = parse_plan(text)
    except UnknownPlan as unknown:
        raise CudaError(f"in nvcc's plan, {unknown}") from None
    if not all(map(halves_of, plan.devices)):
        raise CudaError("cicc has a flag with which thinning hasn't been compared")

    def run(step: PreprocessStep) -> str:
        printed, is_host = commands.run(step.argv), step.output == plan.front.input
        if job.thins_host or not is_host:
            commands.run(
                thin_command(FOR_HOST if is_host else FOR_DEVICE, step.output, step.output)
            )
        if not is_host:
            return printed + finish_step(plan, step)
        commands.pack(step.output)
        os.remove(step.output)
        return printed

    return PreprocessedSource(plan, (remarks_in(text), *for_each(plan.preprocess, run)))


PREPROCESS_AND_THIN = Tool(preprocess_and_thin)
