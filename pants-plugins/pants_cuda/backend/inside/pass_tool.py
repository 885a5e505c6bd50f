"""Runs a project's backend once, with the objects that there are so far."""

from __future__ import annotations

from pants_cuda.backend.job import PassJob, PassResult
from pants_cuda.sandbox.tool import Tool


def run_pass(job: PassJob) -> PassResult:
    from pants_cuda.backend.inside.one_pass import OnePass

    return OnePass(job).run()


RUN_PASS = Tool(
    run_pass,
    libraries=True,
    data=tuple(
        f"backend/data/{name}"
        for name in (
            "call_backend.py",
            "site_hook.py",
            "torch_standin.py",
            "Windows-NVIDIA-CUDA.cmake",
        )
    ),
)
