"""The tool that audits and writes a wheel."""

from __future__ import annotations

from pants_cuda.sandbox.tool import Tool
from pants_cuda.wheel.job import WheelJob, WrittenWheel


def write_wheel(job: WheelJob) -> WrittenWheel:
    from pants_cuda.wheel.writing import write

    return write(job)


# The loader is made from the source of these modules, comments and all.
WRITE_WHEEL = Tool(
    write_wheel, libraries=True, data=("loader", "facts/sm.py", "wheel/cuda_symbols.json")
)
