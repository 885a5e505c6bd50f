"""What a process left behind, and a typed view of that."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pants.engine.fs import Digest, FileEntry
from pants.engine.process import FallibleProcessResult
from pants.util.frozendict import FrozenDict

from pants_cuda.engine.files import files_in
from pants_cuda.errors import CudaError
from pants_cuda.sandbox.lookups import without_reports
from pants_cuda.sandbox.steps import explain_failure
from pants_cuda.sandbox.tool import REFUSED, decode

_Answer = TypeVar("_Answer")


@dataclass(frozen=True)
class FinishedProcess:
    status: int
    stdout: bytes
    stderr: bytes
    digest: Digest
    files: FrozenDict[str, FileEntry]
    milliseconds: int  # How long it took when it ran, even if this result is from a cache.
    # The run of Pants in which it failed, unless it didn't or that is known only from a cache.
    failed_in: int | None = None


def really_ran(result: FallibleProcessResult) -> bool:
    """Whether the process ran, as against being found in a cache."""
    facts = result.metadata
    return bool(facts.source(facts.source_run_id) == facts.Source.RAN)


async def finished_process(result: FallibleProcessResult) -> FinishedProcess:
    files = FrozenDict(await files_in(result.output_digest))
    took = result.metadata.total_elapsed_ms or 0
    failed_in = result.metadata.source_run_id if result.exit_code and really_ran(result) else None
    return FinishedProcess(
        result.exit_code, result.stdout, result.stderr, result.output_digest, files, took, failed_in
    )


@dataclass(frozen=True)
class Reply(Generic[_Answer]):
    """A finished process's answer, or its refusal.

    Asking for the answer or an output of one that refused raises its `CudaError`.
    """

    run: FinishedProcess
    refusal: str | None
    read: Callable[[bytes], _Answer]

    def check(self) -> None:
        if self.refusal is not None:
            raise CudaError(self.refusal)

    @property
    def answer(self) -> _Answer:
        self.check()
        return self.read(self.run.stdout)

    def output(self, path: str) -> FileEntry:
        self.check()
        return self.run.files[path]


def tool_reply(run: FinishedProcess, description: str) -> Reply[Any]:
    message = without_reports(run.stderr).rstrip()
    if run.status not in (0, REFUSED):
        message = f"`{description}` ended with status {run.status}.\n{message}".rstrip()
    return Reply(run, message if run.status else None, decode)


def steps_reply(run: FinishedProcess) -> Reply[str]:
    """The reply of compilers or linkers, whose answer is what they printed."""
    refusal = explain_failure(run.status, run.stdout, run.stderr) if run.status else None
    return Reply(run, refusal, lambda printed: printed.decode(errors="replace"))
