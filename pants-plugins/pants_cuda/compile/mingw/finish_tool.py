"""The last stage of a CUDA compile for Windows: checks the device code, compiles the host's."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from pants_cuda.binaries.image import open_image
from pants_cuda.compile.mingw import launches, wide
from pants_cuda.compile.nvcc.nvcc_plan import NvccPlan
from pants_cuda.sandbox import commands
from pants_cuda.sandbox.tool import Tool


def _rewrite(path: str, text: str, *, swapped: bool) -> None:
    Path(path).unlink()  # Pants may have linked it from its store.
    Path(path).write_bytes((wide.swap_wide_types(text) if swapped else text).encode("latin-1"))


@dataclass(frozen=True)
class FinishJob:
    plan: NvccPlan
    wide_types_swapped: bool


def finish_for_windows(job: FinishJob) -> str:
    plan, swapped = job.plan, job.wide_types_swapped
    host_path, (fatbinary, compile_host) = plan.front.host_source, plan.finish
    ptx_path = next(device.ptx for device in plan.devices if device.stub == plan.stub)
    commands.unpack(host_path)
    host, stub, ptx = (
        Path(path).read_bytes().decode("latin-1") for path in (host_path, plan.stub, ptx_path)
    )
    _rewrite(host_path, launches.with_kernels_required(host), swapped=swapped)
    _rewrite(plan.stub, launches.with_sizes_asserted(stub, ptx), swapped=swapped)
    printed = commands.run(fatbinary)
    created = next(word for word in fatbinary if word.startswith("--create="))
    with open_image(created.partition("=")[2], "the fatbin") as image:
        launches.check_kernels(launches.registered_kernels(stub), image)
    return printed + commands.run(compile_host)


FINISH_FOR_WINDOWS = Tool(finish_for_windows)
