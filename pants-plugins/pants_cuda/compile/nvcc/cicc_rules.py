"""From a source's preprocessed text to its PTX for one virtual architecture."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from pants.engine.fs import FileEntry

from pants_cuda.compile.nvcc.cicc_split import (
    BITCODE,
    CiccHalves,
    halves_of,
    may_share_ptx,
    reports_error,
)
from pants_cuda.compile.nvcc.nvcc_plan import PTX, CiccStep, NvccPlan
from pants_cuda.compile.nvcc.positionless import without_line_numbers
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
    device: CiccStep
    module_id: FileEntry
    text: FileEntry
    positionless: FileEntry | None  # The same text, to be tried first. See `positionless.py`.


@dataclass(frozen=True)
class CiccResult:
    stub: FileEntry
    code: FileEntry  # At `BITCODE` or at `PTX`.
    printed: tuple[str, ...]
    milliseconds: int
    positionless: bool = False


def _step_succeeded(reply: Reply[str], *outputs: str) -> bool:
    written = reply.refusal is None and all(path in reply.run.files for path in outputs)
    return written and not reports_error(reply.answer)


async def _run_whole_cicc(request: CiccRequest) -> CiccResult:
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
    return CiccResult(reply.output(device.stub), ptx, (printed,), reply.run.milliseconds)


async def _parse(request: CiccRequest, halves: CiccHalves, text: FileEntry) -> CiccResult | None:
    source, device = request.source, request.device
    inputs = (moved(text, request.text.path), request.module_id)
    reply = await run_steps(
        Steps((halves.front,), packed=(device.input,), env=request.plan.env),
        source.describe("Parse", f" for {device.arch}"),
        source.nvcc_sandbox(inputs, BITCODE, device.stub),
    )
    if not _step_succeeded(reply, BITCODE, device.stub):
        return None
    stub, bitcode = reply.output(device.stub), reply.output(BITCODE)
    printed = without_false_warnings(reply.answer) if source.thinner else reply.answer
    return CiccResult(stub, bitcode, (printed,), reply.run.milliseconds, text != request.text)


@rule
async def run_front_end(request: CiccRequest) -> CiccResult:
    """Runs cicc as far as the bitcode, or on to the PTX where it can't be split."""
    halves = halves_of(request.device) if request.source.split_cicc else None
    if halves is None:
        return await _run_whole_cicc(request)
    if request.positionless and not halves.records_lines:
        parsed = await _parse(request, halves, request.positionless)
        # A warning is of little use without its line.
        if parsed and not any(parsed.printed):
            return parsed
    return await _parse(request, halves, request.text) or await _run_whole_cicc(request)


async def _both_ends(request: CiccRequest, front: CiccResult) -> CiccResult:
    source, halves = request.source, halves_of(request.device)
    if front.code.path == PTX or halves is None:
        return front
    reply = await run_steps(
        Steps((halves.back,), env=request.plan.env),
        source.describe("Compile", f" for {request.device.arch}"),
        source.nvcc_sandbox((front.code,), PTX),
    )
    if not _step_succeeded(reply, PTX):
        return await _run_whole_cicc(request)
    printed = without_line_numbers(reply.answer) if front.positionless else reply.answer
    took = front.milliseconds + reply.run.milliseconds
    return CiccResult(front.stub, reply.output(PTX), (*front.printed, printed), took)


def _sm_of(request: CiccRequest) -> int:
    return int(request.device.arch.removeprefix("compute_"))


async def make_ptx(request: CiccRequest, others: tuple[CiccRequest, ...]) -> CiccResult:
    """Makes the PTX for one virtual architecture.

    It takes the PTX of the oldest of `others` that has the same bitcode, if any has.
    """
    older = [other for other in others if may_share_ptx(other.device, request.device)]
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
