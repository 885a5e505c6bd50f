"""Tells `file_makers` of the results whose files this machine may not have."""

from __future__ import annotations

from collections.abc import Hashable

from pants.engine.fs import Digest
from pants.engine.process import FallibleProcessResult
from pants.option.global_options import GlobalOptions

from pants_cuda.engine.files import files_in
from pants_cuda.engine.remote import file_makers


def uses_remote(options: GlobalOptions) -> bool:
    return bool(options.remote_cache_read or options.remote_cache_write or options.remote_execution)


async def fingerprints(digest: Digest) -> list[str]:
    files = (entry.file_digest for entry in (await files_in(digest)).values())
    return [file.fingerprint for file in files if file.serialized_bytes_length]


async def note_file_maker(step: Hashable, result: FallibleProcessResult) -> None:
    """Remembers the step as the maker of its files, unless it ran here.

    A hit in the local cache counts too: it may be an earlier run's hit in the remote one.
    """
    facts = result.metadata
    ran = facts.source(facts.source_run_id) == facts.Source.RAN
    if not ran or facts.execution_environment.remote_execution:
        file_makers.remember(step, await fingerprints(result.output_digest))
