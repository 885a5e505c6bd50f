"""The middle stages of a CUDA compile: the code for each architecture, and the host code."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pants.engine.fs import FileEntry

from pants_cuda.compile.nvcc import host_split
from pants_cuda.compile.nvcc.cicc_rules import CiccRequest, make_ptx, run_front_end
from pants_cuda.compile.nvcc.host_tool import COMPILE_TO_ASSEMBLY
from pants_cuda.compile.nvcc.nvcc_plan import CUBIN
from pants_cuda.compile.source import Cubin, Ptx
from pants_cuda.engine.compat.api import collect_rules, concurrently, implicitly, rule
from pants_cuda.engine.files import moved
from pants_cuda.engine.tool_rules import run_steps, run_tool, text_files
from pants_cuda.sandbox.steps import Steps


@dataclass(frozen=True)
class ObjectParts:
    """Some of what goes into a source's object."""

    files: tuple[FileEntry, ...]
    messages: tuple[str, ...] = ()
    ptx: Ptx | None = None
    cubins: tuple[Cubin, ...] = ()


@dataclass(frozen=True)
class DeviceRequest:
    """One virtual architecture: its PTX, and the cubins that are made from that."""

    cicc: CiccRequest
    may_share: tuple[CiccRequest, ...] = ()


@rule
async def compile_device_code(request: DeviceRequest) -> ObjectParts:
    source, plan, device = request.cicc.source, request.cicc.plan, request.cicc.device
    made = await make_ptx(request.cicc, request.may_share)
    assemblies = [assembly for assembly in plan.assemblies if assembly.ptx == device.ptx]
    sandbox = source.nvcc_sandbox((made.code,), CUBIN)
    assembled = await concurrently(
        run_steps(Steps((a.argv,)), source.describe("Assemble", f" for {a.sm}"), sandbox)
        for a in assemblies
    )
    printed = (*made.printed, *(source.answer_of(reply) for reply in assembled))
    cubins = [Cubin(a.sm, moved(r.output(CUBIN), a.cubin)) for a, r in zip(assemblies, assembled)]
    ptx = Ptx(device.arch, moved(made.code, device.ptx), made.milliseconds)
    stubs = [made.stub] if device.stub == plan.stub else []
    files = (ptx.file, *stubs, *(cubin.file for cubin in cubins))
    return ObjectParts(files, printed, ptx, tuple(cubins))


@dataclass(frozen=True)
class HostRequest:
    stubs: CiccRequest  # The architecture whose kernel stubs the host code includes.
    host_source: FileEntry
    texts: tuple[tuple[str, str], ...]


@rule
async def compile_host_code(request: HostRequest) -> ObjectParts:
    """Compiles a source's host code to assembly.

    It gives no file if that code can't be compiled before its fatbin is made.
    """
    source, plan = request.stubs.source, request.stubs.plan
    front = await run_front_end(request.stubs, **implicitly())
    steps, output = host_split.assembly_steps(plan, request.texts), f"{host_split.ASSEMBLY}.zst"
    files = (request.host_source, front.stub, *text_files(steps.texts))
    description = source.describe("Compile", " for the host")
    reply = await run_tool(COMPILE_TO_ASSEMBLY, steps, description, source.sandbox(files, output))
    printed = source.answer_of(reply)
    return ObjectParts(()) if printed is None else ObjectParts((reply.output(output),), (printed,))


def rules() -> Any:
    return collect_rules()
