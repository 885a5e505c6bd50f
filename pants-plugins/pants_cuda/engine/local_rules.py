"""Tools that run on this machine, on Pants's own Python, so that they need no download."""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pants.engine.fs import EMPTY_DIGEST, CreateDigest, Digest, FileContent, MergeDigests
from pants.engine.process import Process, ProcessCacheScope
from pants.util.frozendict import FrozenDict
from pants.util.logging import LogLevel

from pants_cuda.engine.compat.api import (
    collect_rules,
    create_digest,
    execute_locally,
    execute_process,
    implicitly,
    merge_digests,
    rule,
)
from pants_cuda.engine.heap import release_startup_memory
from pants_cuda.engine.replies import FinishedProcess, Reply, finished_process, tool_reply
from pants_cuda.engine.subsystem import CudaSubsystem
from pants_cuda.engine.tool_code import tool_command, tool_files
from pants_cuda.errors import blaming
from pants_cuda.facts.sizes import parse_size
from pants_cuda.sandbox.layout import DOWNLOADS, GATE, REQUEST, TOOL
from pants_cuda.sandbox.slots_tool import SET_SLOTS, MemoryOptions
from pants_cuda.sandbox.tool import VARIABLES, Answer, Request, Tool, encode

DOWNLOAD_CACHE = {"cuda_downloads": DOWNLOADS}
GATE_CACHE = {"cuda_gate": GATE}


@dataclass(frozen=True)
class LocalCall:
    tool: Tool[Any, Any]
    request: str
    description: str
    env: FrozenDict[str, str] = FrozenDict()
    digest: Digest = EMPTY_DIGEST
    outputs: tuple[str, ...] = ()  # Files, and folders with a `/` at the end.
    level: LogLevel = LogLevel.DEBUG
    scope: ProcessCacheScope = ProcessCacheScope.PER_SESSION


async def local_process(call: LocalCall) -> Process:
    code = tool_files(call.tool, sys.path)
    files = [FileContent(f"{TOOL}/{path}", text) for path, text in code.items()]
    # Pants's debug log shows a process's variables, and a proxy's address may hold a login.
    proxies = {name: value for name, value in call.env.items() if name.lower().endswith("_proxy")}
    files.append(FileContent(VARIABLES, json.dumps(proxies).encode()))
    own = await create_digest(CreateDigest((*files, FileContent(REQUEST, call.request.encode()))))
    return Process(
        tool_command(sys.executable),
        description=call.description,
        level=call.level,
        input_digest=await merge_digests(MergeDigests((own, call.digest))),
        env={name: value for name, value in call.env.items() if name not in proxies},
        append_only_caches={**DOWNLOAD_CACHE, **GATE_CACHE},
        cache_scope=call.scope,
        **output_arguments(call.outputs),
    )


def output_arguments(outputs: Sequence[str]) -> dict[str, list[str]]:
    return {
        "output_files": [path for path in outputs if not path.endswith("/")],
        "output_directories": [path[:-1] for path in outputs if path.endswith("/")],
    }


@rule
async def run_local_call(call: LocalCall) -> FinishedProcess:
    return await finished_process(await execute_locally(await local_process(call)))


async def run_here(
    tool: Tool[Request, Answer],
    request: Request,
    description: str,
    *,
    env: Mapping[str, str] | None = None,
    digest: Digest = EMPTY_DIGEST,
    outputs: Sequence[str] = (),
    level: LogLevel = LogLevel.DEBUG,
    scope: ProcessCacheScope = ProcessCacheScope.PER_SESSION,
) -> Reply[Answer]:
    """Runs a tool on this machine.

    By default the tool runs again in each run of Pants, since it looks at this machine.
    """
    call = LocalCall(
        tool,
        encode(request),
        description,
        FrozenDict(env or {}),
        digest,
        tuple(outputs),
        level,
        scope,
    )
    return tool_reply(await run_local_call(call, **implicitly()), description)


async def ask_python(python: Any, code: str) -> bytes:
    """What some code prints on an interpreter that Pants has found."""
    process = Process(
        (python.path, "-I", "-S", "-c", code, python.fingerprint),
        description=f"Describe {python.path}",
        level=LogLevel.DEBUG,
        append_only_caches=python.append_only_caches,
    )
    run = await finished_process(await execute_process(process, **implicitly()))
    tool_reply(run, process.description).check()
    return run.stdout


@dataclass(frozen=True)
class MemoryBudgetRequest:
    pass


@dataclass(frozen=True)
class MemoryBudget:
    slots: int


@rule
async def set_memory_budget(request: MemoryBudgetRequest, cuda: CudaSubsystem) -> MemoryBudget:
    release_startup_memory()
    with blaming("[cuda].memory_budget"):
        budget = cuda.memory_budget and parse_size(cuda.memory_budget)
    with blaming("[cuda].compile_memory"):
        each = parse_size(cuda.compile_memory)
    memory = MemoryOptions(budget or None, each)
    reply = await run_here(SET_SLOTS, memory, "Set the memory budget of compilers")
    return MemoryBudget(reply.answer)


def rules() -> Any:
    return collect_rules()
