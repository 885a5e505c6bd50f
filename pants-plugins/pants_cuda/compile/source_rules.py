"""Compiles one source. For CUDA that is nvcc's own steps, each as a process of its own."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from pants.engine.fs import EMPTY_FILE_DIGEST, FileContent, FileEntry
from pants.util.logging import LogLevel

from pants_cuda.compile import command, messages
from pants_cuda.compile.input_rules import InputsRequest, guess_inputs, merged_inputs, missed_paths
from pants_cuda.compile.mingw.finish_tool import FINISH_FOR_WINDOWS, FinishJob
from pants_cuda.compile.mingw.front_tool import PREPROCESS_FOR_WINDOWS
from pants_cuda.compile.nvcc import host_split, positionless
from pants_cuda.compile.nvcc.cicc_rules import CiccRequest
from pants_cuda.compile.nvcc.front_tool import PREPROCESS, FrontJob, PreprocessedSource
from pants_cuda.compile.nvcc.stage_rules import (
    DeviceRequest,
    HostRequest,
    ObjectParts,
    compile_device_code,
    compile_host_code,
)
from pants_cuda.compile.source import CompiledSource, SourceRequest, StageRefused
from pants_cuda.compile.thin import rules as thin
from pants_cuda.engine.compat.api import collect_rules, concurrently, implicitly, rule
from pants_cuda.engine.files import Input
from pants_cuda.engine.replies import Reply
from pants_cuda.engine.tool_rules import (
    Sandbox,
    is_from_earlier_run,
    run_steps,
    run_tool,
    text_files,
)
from pants_cuda.errors import CudaError, blaming
from pants_cuda.facts.languages import CUDA
from pants_cuda.sandbox.layout import WORK
from pants_cuda.sandbox.lookups import TWINS, lookups_in
from pants_cuda.sandbox.steps import OUT_OF_MEMORY, Steps

logger = logging.getLogger(__name__)


def _sandbox(request: SourceRequest, files: Iterable[Input], output: str) -> Sandbox:
    return replace(request.sandbox(files, output), keeps_failure=request.keeps_failure)


async def _first_stage(request: SourceRequest, steps: Steps) -> Reply[PreprocessedSource]:
    if request.thinner:
        return await thin.preprocess_cuda(request, steps)
    unit = request.unit
    macros = sorted({define.partition("=")[0] for define in unit.settings.defines})
    return await run_tool(
        PREPROCESS_FOR_WINDOWS if unit.platform.windows else PREPROCESS,
        FrontJob(steps.commands[0], tuple(macros)),
        request.describe("Preprocess"),
        _sandbox(request, (*request.files, *text_files(steps.texts)), f"{WORK}/"),
        threads=len(unit.archs.virtuals) + 1,
    )


async def _last_step(request: SourceRequest, steps: Steps, files: Iterable[Input]) -> Reply[str]:
    sandbox = _sandbox(request, files, command.OBJECT)
    return await run_steps(steps, request.describe("Compile"), sandbox, level=LogLevel.INFO)


async def _later_stages(
    request: SourceRequest, texts: tuple[tuple[str, str], ...], front: Reply[PreprocessedSource]
) -> tuple[tuple[ObjectParts, ...], Reply[str]]:
    """Returns the parts of the object, and the reply of the step that joined them."""
    preprocessed, unit = front.answer, request.unit
    plan = preprocessed.plan
    assert plan
    cudafe: Reply[Any] = front
    said: tuple[str, ...] = ()
    if request.thinner:
        request = thin.without_headers(request)
        cudafe = await thin.run_cudafe(request, front)
        said = (request.answer_of(cudafe),)
    module_id = cudafe.output(plan.front.module_id)
    host_source = cudafe.output(f"{plan.front.host_source}.zst")
    # Where cudafe++ has warned, cicc will too, and needs the lines for that.
    quiet = not any((*preprocessed.messages, *said))
    ciccs = tuple(
        CiccRequest(
            *(request, plan, device, module_id, front.output(f"{device.input}.zst")),
            front.run.files.get(f"{device.input}{positionless.SUFFIX}.zst") if quiet else None,
        )
        for device in plan.devices
    )
    devices = [DeviceRequest(cicc, ciccs if request.share_ptx else ()) for cicc in ciccs]
    headers = request.files if command.imports_macros(unit.settings) else ()
    # For Windows the host code is checked against the fatbin, and debug information holds its size.
    together = unit.platform.windows or headers or command.wants_debug_info(unit.settings)
    apart = not together and not request.device_only and host_split.can_split(plan)
    hosts = [
        HostRequest(c, host_source, texts) for c in ciccs if apart and c.device.stub == plan.stub
    ]
    parts = await concurrently(
        [
            *(compile_host_code(host, **implicitly()) for host in hosts),
            *(compile_device_code(device, **implicitly()) for device in devices),
        ]
    )
    parts = (*parts, ObjectParts((), said))
    files = [*(file for part in parts for file in part.files), *request.embedded]
    if request.device_only:
        output = f"--create={command.OBJECT}"
        fatbinary = (output if word.startswith("--create=") else word for word in plan.finish[0])
        return parts, await _last_step(request, Steps((tuple(fatbinary),)), files)
    if hosts and parts[0].files:
        return parts, await _last_step(request, host_split.joining_steps(plan, texts), files)
    files = list(merged_inputs(files, (host_source, *headers)))
    if not unit.platform.windows:
        steps = Steps(plan.finish, texts, (plan.front.host_source,))
        return parts, await _last_step(request, steps, files)
    job = FinishJob(plan, preprocessed.wide_types_swapped)
    sandbox = _sandbox(request, (*files, *text_files(texts)), command.OBJECT)
    description = request.describe("Compile")
    return parts, await run_tool(FINISH_FOR_WINDOWS, job, description, sandbox, level=LogLevel.INFO)


async def _with_missed_files(request: SourceRequest, reply: Reply[Any]) -> SourceRequest:
    """The request with each file that the compiler lacked, and a guess at what those include."""
    with blaming(f"{request.address}: {request.describe('Compiling')} failed"):
        missed = await missed_paths(reply, request.files, request.generated)
    if not missed:
        return request
    files = sorted(path for path, place in missed.items() if place.file)
    wanted = InputsRequest.of(files, request.unit.settings, request.generated)
    guessed = (await guess_inputs(wanted, **implicitly())).of_sources
    more = (*(place.inputs for place in missed.values()), *(found.files for found in guessed))
    return replace(request, files=merged_inputs(request.files, *more))


async def _with_embedded_files(request: SourceRequest, reply: Reply[Any]) -> SourceRequest:
    if request.device_only:
        return request
    with blaming(f"{request.address}: {request.describe('Compiling')} failed"):
        missed = await missed_paths(reply, request.embedded, request.generated, assembler_only=True)
    more = (place.inputs for place in missed.values())
    return replace(request, embedded=merged_inputs(request.embedded, *more))


@dataclass(frozen=True)
class CompileAttempt:
    """What one try at a compile gave: a request to try next, or a result, or a refusal."""

    again: SourceRequest | None = None
    unfound: frozenset[str] = frozenset()
    compiled: CompiledSource | None = None
    printed: str = ""
    failed_in: int | None = None


@rule
async def try_to_compile(request: SourceRequest) -> CompileAttempt:
    cuda = request.unit.language == CUDA
    steps = command.nvcc_steps(request.unit) if cuda else command.host_steps(request.unit)
    # Plain nvcc can't build for Windows.
    staged = cuda and (request.staged or request.unit.platform.windows or request.device_only)
    first: Reply[Any]
    if staged:
        first = await _first_stage(request, steps)
        if first.refusal is None and first.answer.plan is None:
            why, staged = first.answer.messages[0], False
            if request.device_only:
                cure = "Remove the entry of `nvcc_flags` that causes this."
                raise CudaError(request.failure(f"nvcc's plan can't be followed: {why}. {cure}"))
            logger.info(f"{request.unit.source} goes to plain nvcc: in its plan, {why}.")
    if not cuda and request.thinner:
        first = await thin.preprocess_cxx(request)
    elif not staged:
        first = await _last_step(request, steps, request.files)
    if (again := await _with_missed_files(request, first)) != request:
        return CompileAttempt(again)
    lookups = lookups_in(first.run.stderr)
    unfound = lookups.unfound
    last, printed = first, []
    parts: tuple[ObjectParts, ...] = ()
    if staged and first.refusal is None:
        parts, last = await _later_stages(request, steps.texts, first)
        printed = [*first.answer.messages, *(text for part in parts for text in part.messages)]
        if (again := await _with_embedded_files(request, last)) != request:
            return CompileAttempt(again)
    elif request.thinner and first.refusal is None:
        printed, last = [first.answer], await thin.compile_cxx(request, first)
        if (again := await _with_missed_files(request, last)) != request:
            return CompileAttempt(again)
    if last.refusal is not None:
        return CompileAttempt(unfound=unfound, printed=last.refusal, failed_in=last.run.failed_in)
    ptx = tuple(part.ptx for part in parts if part.ptx)
    cubins = tuple(cubin for part in parts for cubin in part.cubins)
    compiled = CompiledSource(
        request, last.output(command.OBJECT), ptx, cubins, has_cccl=lookups.cccl
    )
    if warnings := messages.tidy([*printed, last.answer]):
        logger.warning(f"{request.describe('Compiling')}:\n{warnings}")
    return CompileAttempt(unfound=unfound, compiled=compiled)


def _equal_files_in(request: SourceRequest, refusal: str) -> list[str]:
    """Equal files that the compiler's complaint of a second definition names."""
    if not re.search(r"redefinition|redeclar|multiple definition|already been", refusal):
        return []
    by_content: dict[object, list[str]] = {}
    for file in request.files:
        if isinstance(file, FileEntry):
            by_content.setdefault(file.file_digest, []).append(file.path)
    return next((paths for paths in by_content.values() if len(paths) > 1), [])


async def _attempt(request: SourceRequest) -> CompileAttempt:
    # Without the headers that it may never need, this is the same request for every Python.
    bare = replace(request, on_demand=(), on_demand_label="")
    try:
        return await try_to_compile(bare, **implicitly())
    except StageRefused as refused:
        if not request.thinner or OUT_OF_MEMORY in str(refused):
            raise
        return CompileAttempt(printed=str(refused))


@rule
async def compile_source(request: SourceRequest) -> CompiledSource:
    """Compiles a source, again until the compiler has found all that the checkout offers it."""
    twins: list[str] = []
    doubt = ""
    while True:
        attempt = await _attempt(request)
        if attempt.again:
            request = replace(request, files=attempt.again.files, embedded=attempt.again.embedded)
        elif request.needs_on_demand_headers(attempt.unfound):
            request = request.with_on_demand_headers()
        elif attempt.compiled:
            break
        elif request.thinner and OUT_OF_MEMORY not in attempt.printed:
            # The whole text has the last word.
            request, doubt = replace(request, thinner=None), messages.first_error(attempt.printed)
        elif not twins and (twins := _equal_files_in(request, attempt.printed)):
            request = replace(
                request, files=merged_inputs(request.files, [FileContent(TWINS, b"")])
            )
        elif request.keeps_failure and await is_from_earlier_run(attempt.failed_in):
            request = replace(request, keeps_failure=False)
        elif request.may_fail and OUT_OF_MEMORY not in attempt.printed:
            nothing = FileEntry(command.OBJECT, EMPTY_FILE_DIGEST)
            return CompiledSource(request, nothing, failure=messages.tidy([attempt.printed]))
        else:
            raise CudaError(request.failure(attempt.printed))
    if doubt:
        logger.info(f"{request.subject} was compiled with PyTorch's whole headers, after: {doubt}")
    if twins:
        logger.warning(
            f"{request.address}: {request.unit.source} compiles only if `#pragma once` takes equal"
            f" files, such as {' and '.join(twins)}, for one. Plain gcc does that only while their"
            " times are equal. Keep one copy, or give them an include guard."
        )
    return attempt.compiled


def rules() -> Any:
    return collect_rules()
