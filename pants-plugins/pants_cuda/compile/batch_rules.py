"""Compiles several small sources in one process, where that gives what each would give alone."""

from __future__ import annotations

from collections.abc import Sequence

from pants_cuda.compile import command
from pants_cuda.compile.input_rules import merged_inputs, missed_paths
from pants_cuda.compile.source import CompiledSource, SourceRequest
from pants_cuda.engine.files import moved
from pants_cuda.engine.tool_rules import Sandbox, run_steps
from pants_cuda.errors import CudaError
from pants_cuda.sandbox.layout import WORK
from pants_cuda.sandbox.lookups import lookups_in
from pants_cuda.sandbox.steps import Steps


async def compile_batch(sources: Sequence[SourceRequest]) -> list[CompiledSource] | None:
    """Compiles the sources in one process.

    None if the compiler said anything or lacked a file. Each source then gets its own try.
    """
    first, files = sources[0], merged_inputs(*(source.files for source in sources))
    objects = tuple(f"{WORK}/{number}.o" for number in range(len(sources)))
    commands = (command.host_steps(s.unit, path).commands[0] for s, path in zip(sources, objects))
    subject = first.describe("", f" and {len(sources) - 1} more").lstrip()
    sandbox = Sandbox(files, first.mounts, objects, keeps_failure=True, subject=subject)
    reply = await run_steps(Steps(tuple(commands)), f"Compile {subject}", sandbox)
    if reply.refusal is not None or reply.answer:
        return None
    try:
        missed = await missed_paths(reply, files, first.generated)
    except CudaError:
        return None
    lookups = lookups_in(reply.run.stderr)
    if missed or first.needs_on_demand_headers(lookups.unfound):
        return None
    made = (moved(reply.output(path), command.OBJECT) for path in objects)
    return [
        CompiledSource(source, file, batch=subject, has_cccl=lookups.cccl)
        for source, file in zip(sources, made)
    ]
