"""Runs processes so that a build outlives its remote cache.

A hit's files stay on the server until a step needs them, and Pants gives up if the server is gone
by then. Steps are reproducible, so running their makers again puts the same files in the store.
"""

from __future__ import annotations

import logging
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

from pants.engine.fs import Digest
from pants.engine.internals.native_engine import IntrinsicError
from pants.engine.process import FallibleProcessResult, Process, ProcessCacheScope
from pants.util.logging import LogLevel

from pants_cuda.engine.compat.api import (
    collect_rules,
    concurrently,
    execute_locally,
    execute_process,
    implicitly,
    rule,
)
from pants_cuda.engine.download_rules import FolderDownloadRequest, store_download
from pants_cuda.engine.remote import file_makers
from pants_cuda.engine.remote.engine_failures import is_local, with_advice
from pants_cuda.engine.remote.file_maker_rules import fingerprints, note_file_maker
from pants_cuda.errors import CudaError

logger = logging.getLogger(__name__)

# A server that comes and goes may answer one round's lookups, and still lose their files.
_ROUNDS = 3


def _as_new_process(process: Process, number: int) -> Process:
    """A new process to the engine, with the same cache key."""
    delay = process.remote_cache_speculation_delay_millis + number
    return replace(process, remote_cache_speculation_delay_millis=delay)


async def _makers_behind(process: Process) -> dict[Hashable, set[Hashable]]:
    """The steps whose files it reads, directly or not, each with those that it reads from."""
    of_digest: dict[Digest, set[Hashable]] = {}
    needs: dict[Hashable, set[Hashable]] = {process: set()}
    queue: list[Hashable] = [process]
    for step in queue:
        if isinstance(step, Process):
            for digest in (step.input_digest, *step.immutable_input_digests.values()):
                if digest not in of_digest:
                    of_digest[digest] = file_makers.makers_of(await fingerprints(digest))
                needs[step] |= of_digest[digest]
            new = [maker for maker in needs[step] if maker not in needs]
            needs.update((maker, set()) for maker in new)
            queue += new
    del needs[process]
    return {step: makers - {process} for step, makers in needs.items()}


async def _make_inputs_again(process: Process, number: int) -> None:
    for wave in file_makers.in_waves(await _makers_behind(process)):
        fetches = [replace(s, round=number) for s in wave if isinstance(s, FolderDownloadRequest)]
        steps = [_as_new_process(step, number) for step in wave if isinstance(step, Process)]
        await concurrently(store_download(fetch, **implicitly()) for fetch in fetches)
        await concurrently(execute_process(step, **implicitly()) for step in steps)


async def execute_with_remote(process: Process, *, here: bool = False) -> FallibleProcessResult:
    for number in range(_ROUNDS):
        try:
            if number:
                await _make_inputs_again(process, number)
            if here:
                result = await execute_locally(_as_new_process(process, number))
            else:
                result = await execute_process(_as_new_process(process, number), **implicitly())
        except IntrinsicError as error:
            failure = str(error)
            if is_local(failure):
                break
            logger.debug(f"Making the inputs of `{process.description}` again, after: {failure}")
            continue
        await note_file_maker(process, result)
        return result
    raise CudaError(f"`{process.description}` could not be run: {with_advice(failure)}")


@dataclass(frozen=True)
class LocalCopyRequest:
    digest: Digest
    address: str


@dataclass(frozen=True)
class LocalCopy:
    pass


@rule
async def ensure_local_copy(request: LocalCopyRequest) -> LocalCopy:
    """Makes sure that this machine has the files of a digest.

    It is for files that Pants itself will write out, at a point where nothing could recover.
    """
    if file_makers.makers_of(await fingerprints(request.digest)):
        process = Process(
            ("/bin/sh", "-c", ":"),
            description=f"Download the files of {request.address}",
            level=LogLevel.DEBUG,
            input_digest=request.digest,
            cache_scope=ProcessCacheScope.PER_RESTART_SUCCESSFUL,
        )
        await execute_with_remote(process, here=True)
    return LocalCopy()


def rules() -> Any:
    return collect_rules()
