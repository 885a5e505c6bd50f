"""From a source's preprocessed text to its PTX for one virtual architecture."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from pants.engine.fs import FileEntry

from pants_cuda.compile.nvcc.cicc_split import BITCODE, Halves, halves_of, may_share, reports_error
from pants_cuda.compile.nvcc.nvcc_plan import PTX, Device, NvccPlan
from pants_cuda.compile.nvcc.placeless import without_lines
from pants_cuda.compile.nvcc.retarget_tool import RETARGET, SHARED_PTX, RetargetJob
from pants_cuda.compile.source import SourceRequest
from pants_cuda.compile.thin.thinner import without_false_warnings
from pants_cuda.engine.compat.api import collect_rules, concurrently, implicitly, rule
from pants_cuda.engine.files import moved
from pants_cuda.engine.replies import Reply
from pants_cuda.engine.tool_rules import Sandbox, run_steps, run_tool
from pants_cuda.sandbox.steps import Steps


@dataclass(frozen=True)
class CiccRequest:
    source: SourceRequest
    plan: NvccPlan
    device: Device
    module_id: FileEntry
    text: FileEntry
    placeless: FileEntry | None  # The same text, to be tried first. See `placeless.py`.


@dataclass(frozen=True)
class Translated:
    stub: FileEntry
    code: FileEntry  # At `BITCODE` or at `PTX`.
    printed: tuple[str, ...]
    milliseconds: int
    placeless: bool = False


def _worked(reply: Reply[str], *outputs: str) -> bool:
    written = reply.refusal is None and all(path in reply.run.files for path in outputs)
    return written and not reports_error(reply.answer)


async def _whole(request: CiccRequest) -> Translated:
    """Runs cicc in one piece.

    This also has the last word on a source that either half finds fault with.
    """
    source, device = request.source, request.device
    reply = await run_steps(
        Steps((device.argv,), packed=(device.input,), env=request.plan.env),
        source.describe("Compile", f" for {device.arch}"),
        source.nvcc_sandbox((request.text, request.module_id), device.ptx, device.stub),
    )
    printed, ptx = source.answer_of(reply), moved(reply.output(device.ptx), PTX)
    return Translated(reply.output(device.stub), ptx, (printed,), reply.run.milliseconds)


async def _parse(request: CiccRequest, halves: Halves, text: FileEntry) -> Translated | None:
    source, device = request.source, request.device
    inputs = (moved(text, request.text.path), request.module_id)
    reply = await run_steps(
        Steps((halves.front,), packed=(device.input,), env=request.plan.env),
        source.describe("Parse", f" for {device.arch}"),
        source.nvcc_sandbox(inputs, BITCODE, device.stub),
    )
    if not _worked(reply, BITCODE, device.stub):
        return None
    stub, bitcode = reply.output(device.stub), reply.output(BITCODE)
    printed = without_false_warnings(reply.answer) if source.thinner else reply.answer
    return Translated(stub, bitcode, (printed,), reply.run.milliseconds, text != request.text)


@rule
async def run_front_end(request: CiccRequest) -> Translated:
    """Runs cicc as far as the bitcode, or on to the PTX where it can't be split."""
    halves = halves_of(request.device) if request.source.split_cicc else None
    if halves is None:
        return await _whole(request)
    if request.placeless and not halves.records_lines:
        parsed = await _parse(request, halves, request.placeless)
        # A warning is of little use without its line.
        if parsed and not any(parsed.printed):
            return parsed
    return await _parse(request, halves, request.text) or await _whole(request)


async def _both_ends(request: CiccRequest, front: Translated) -> Translated:
    source, halves = request.source, halves_of(request.device)
    if front.code.path == PTX or halves is None:
        return front
    reply = await run_steps(
        Steps((halves.back,), env=request.plan.env),
        source.describe("Compile", f" for {request.device.arch}"),
        source.nvcc_sandbox((front.code,), PTX),
    )
    if not _worked(reply, PTX):
        return await _whole(request)
    printed = without_lines(reply.answer) if front.placeless else reply.answer
    took = front.milliseconds + reply.run.milliseconds
    return Translated(front.stub, reply.output(PTX), (*front.printed, printed), took)


def _sm_of(request: CiccRequest) -> int:
    return int(request.device.arch.removeprefix("compute_"))


async def make_ptx(request: CiccRequest, others: tuple[CiccRequest, ...]) -> Translated:
    """Makes the PTX for one virtual architecture.

    It takes the PTX of the oldest of `others` that has the same bitcode, if any has.
    """
    older = [other for other in others if may_share(other.device, request.device)]
    older.sort(key=_sm_of)
    own, *fronts = await concurrently(run_front_end(r, **implicitly()) for r in (request, *older))
    for other, front in zip(older, fronts):
        if front.code == own.code and own.code.path == BITCODE:
            shared = await _both_ends(other, front)
            reply = await run_tool(
                RETARGET,
                RetargetJob(_sm_of(other), _sm_of(request)),
                request.source.describe("Share the PTX of", f" with {request.device.arch}"),
                Sandbox((moved(shared.code, SHARED_PTX), own.code), outputs=(PTX,)),
            )
            if reply.answer:
                return replace(own, code=reply.output(PTX))
            break
    return await _both_ends(request, own)


def rules() -> Any:
    return collect_rules()
