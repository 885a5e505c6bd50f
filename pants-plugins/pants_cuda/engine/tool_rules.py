"""Runs tools and compilers as cached processes, here or on a remote worker."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from pants.engine.fs import EMPTY_DIGEST, CreateDigest, Digest, FileContent, MergeDigests
from pants.engine.internals.session import RunId
from pants.engine.process import Process, ProcessCacheScope
from pants.option.global_options import GlobalOptions
from pants.util.frozendict import FrozenDict
from pants.util.logging import LogLevel

from pants_cuda.engine import progress
from pants_cuda.engine.compat.api import (
    collect_rules,
    create_digest,
    execute_locally,
    execute_process,
    implicitly,
    merge_digests,
    rule,
)
from pants_cuda.engine.download_rules import download_part
from pants_cuda.engine.files import Input
from pants_cuda.engine.local_rules import GATE_CACHE, output_arguments
from pants_cuda.engine.remote.file_maker_rules import uses_remote
from pants_cuda.engine.remote.remote_rules import execute_with_remote
from pants_cuda.engine.remote.shard_rules import Shards, add_to_shard, take_from_shards
from pants_cuda.engine.replies import (
    FinishedProcess,
    Reply,
    finished_process,
    really_ran,
    steps_reply,
    tool_reply,
)
from pants_cuda.engine.subsystem import CudaSubsystem
from pants_cuda.engine.tool_code import tool_command, tool_files
from pants_cuda.fetch.recipes import TOOL_PYTHON, tool_part
from pants_cuda.sandbox.layout import PYTHON, PYTHON_PACKAGES, REQUEST, TOOL
from pants_cuda.sandbox.steps import Steps
from pants_cuda.sandbox.tool import Answer, Request, Tool, encode


@dataclass(frozen=True)
class Sandbox:
    """What a process sees, and what is kept of it."""

    files: tuple[Input, ...] = ()
    mounts: FrozenDict[str, Digest] = FrozenDict()
    outputs: tuple[str, ...] = ()  # Files, and folders with a `/` at the end.
    digest: Digest = EMPTY_DIGEST  # More files.
    # A failure is cached too. The caller may learn from it, but asks `is_from_earlier_run`
    # before giving up.
    keeps_failure: bool = False
    subject: str = ""  # The source that its time counts towards.


@dataclass(frozen=True)
class Command:
    argv: tuple[str, ...]
    description: str
    sandbox: Sandbox
    env: FrozenDict[str, str] = FrozenDict()
    level: LogLevel = LogLevel.DEBUG
    threads: int = 0  # The most that it can use. Its last argument says how many it may.
    reads_this_machine: bool = False  # If so it runs here, and again in each run of Pants.


@rule
async def run_command(
    command: Command, cuda: CudaSubsystem, options: GlobalOptions, shards: Shards
) -> FinishedProcess:
    sandbox, here = command.sandbox, command.reads_this_machine
    inputs = await create_digest(CreateDigest(sandbox.files))
    if sandbox.digest != EMPTY_DIGEST:
        inputs = await merge_digests(MergeDigests((inputs, sandbox.digest)))
    scope = ProcessCacheScope.ALWAYS if sandbox.keeps_failure else ProcessCacheScope.SUCCESSFUL
    process = Process(
        (*command.argv, "{pants_concurrency}") if command.threads else command.argv,
        description=command.description,
        level=command.level,
        input_digest=inputs,
        immutable_input_digests=sandbox.mounts,
        env=command.env,
        append_only_caches=GATE_CACHE,
        concurrency_available=command.threads,
        remote_cache_speculation_delay_millis=cuda.remote_cache_wait_millis,
        cache_scope=ProcessCacheScope.PER_SESSION if here else scope,
        **output_arguments(sandbox.outputs),
    )
    run = await take_from_shards(shards, process) if shards.offered and not here else None
    if run is None:
        if uses_remote(options):
            result = await execute_with_remote(process, here=here)
        elif here:
            result = await execute_locally(process)
        else:
            result = await execute_process(process, **implicitly())
        run = await finished_process(result)
        # A process's hash leaves out its description, as Pants's own key does.
        step, ran_in = hash(process), result.metadata.source_run_id
        if really_ran(result):
            progress.tally().note_run(
                step, command.description, sandbox.subject, run.milliseconds, ran_in
            )
        else:
            progress.tally().note_cache_hit(step, command.description, run.milliseconds)
    if shards.output and run.status == 0 and not here:
        await add_to_shard(shards, process, run)
    return run


@dataclass(frozen=True)
class ToolMountsRequest:
    tool: Tool[Any, Any]


@dataclass(frozen=True)
class ToolMounts:
    mounts: FrozenDict[str, Digest]


@rule
async def tool_mounts(request: ToolMountsRequest) -> ToolMounts:
    code = tool_files(request.tool, [PYTHON_PACKAGES])
    mounts = {
        PYTHON: await download_part(tool_part("python")),
        TOOL: await create_digest(CreateDigest(FileContent(*item) for item in code.items())),
    }
    if request.tool.libraries:
        mounts[PYTHON_PACKAGES] = await download_part(tool_part("python-packages"))
    return ToolMounts(FrozenDict(mounts))


def text_files(texts: Iterable[tuple[str, str]]) -> tuple[FileContent, ...]:
    return tuple(FileContent(path, text.encode()) for path, text in texts)


async def run_tool(
    tool: Tool[Request, Answer],
    request: Request,
    description: str,
    sandbox: Sandbox,
    *,
    level: LogLevel = LogLevel.DEBUG,
    threads: int = 0,
    reads_this_machine: bool = False,
) -> Reply[Answer]:
    """Runs a tool on the pinned Python. One that starts compilers needs `LAUNCHER` mounted."""
    own = await tool_mounts(ToolMountsRequest(tool), **implicitly())
    whole = replace(
        sandbox,
        files=(*sandbox.files, FileContent(REQUEST, encode(request).encode())),
        mounts=FrozenDict({**own.mounts, **sandbox.mounts}),
    )
    argv = tool_command(f"{PYTHON}/bin/{TOOL_PYTHON}")
    command = Command(argv, description, whole, FrozenDict(), level, threads, reads_this_machine)
    return tool_reply(await run_command(command, **implicitly()), description)


async def run_steps(
    steps: Steps, description: str, sandbox: Sandbox, *, level: LogLevel = LogLevel.DEBUG
) -> Reply[str]:
    """Runs compilers or linkers, with no Python in between. `LAUNCHER` must be mounted."""
    whole = replace(sandbox, files=(*sandbox.files, *text_files(steps.texts)))
    command = Command(steps.argv, description, whole, FrozenDict(steps.environment), level)
    return steps_reply(await run_command(command, **implicitly()))


@dataclass(frozen=True)
class ThisRunRequest:
    pass


@dataclass(frozen=True)
class ThisRun:
    number: int


@rule
async def this_run(request: ThisRunRequest, number: RunId) -> ThisRun:
    return ThisRun(number)


async def is_from_earlier_run(ran_in: int | None) -> bool:
    """Whether a result is from a cache. A failure may then have had a cause that has passed."""
    now = await this_run(ThisRunRequest(), **implicitly())
    return ran_in != now.number


def rules() -> Any:
    return collect_rules()
