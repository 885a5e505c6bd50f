"""One source to compile, and what comes of it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from pants.engine.fs import Digest, FileEntry
from pants.util.frozendict import FrozenDict

from pants_cuda.compile import command, messages
from pants_cuda.compile.mount_rules import MountedHeaders
from pants_cuda.engine.checkout.path_rules import Overlay
from pants_cuda.engine.files import Input
from pants_cuda.engine.replies import Reply
from pants_cuda.engine.tool_rules import Sandbox
from pants_cuda.errors import CudaError
from pants_cuda.model.nodes import Settings
from pants_cuda.sandbox.layout import LAUNCHER, NVCC
from pants_cuda.sandbox.tool import Answer


class StageRefused(CudaError):
    """A compiler has failed, as against Pants or the machine."""


@dataclass(frozen=True)
class SourceRequest:
    unit: command.Unit
    files: tuple[Input, ...]
    mounts: FrozenDict[str, Digest]
    staged: bool
    address: str
    label: str  # Such as `CUDA 13.1, aarch64`.
    # Files that it may read as if they were in the repository.
    generated: Overlay = field(default_factory=Overlay)
    embedded: tuple[Input, ...] = ()  # What the assembler reads for a CUDA source's host code.
    # Headers that it gets only if it includes one, with the label that it has then.
    on_demand: tuple[MountedHeaders, ...] = ()
    on_demand_label: str = ""
    # A failure tells which files were missing, so caching it saves the same try in every build.
    keeps_failure: bool = True
    split_cicc: bool = False
    share_ptx: bool = False
    thinner: Digest | None = None  # With it, PyTorch's headers are thinned.
    device_only: bool = False  # If so its result is a fatbin, and its host code isn't compiled.
    may_fail: bool = False  # If so the compiler's refusal is a result, and no error.

    @property
    def subject(self) -> str:
        """What its steps are counted under."""
        return self.describe("").lstrip()

    def sandbox(self, files: Iterable[Input], *outputs: str) -> Sandbox:
        return Sandbox(tuple(files), self.mounts, outputs, subject=self.subject)

    def nvcc_sandbox(self, files: Iterable[Input], *outputs: str) -> Sandbox:
        """A sandbox that mounts only nvcc and the launcher.

        Without gcc and the headers in its key, a step can be the same for several platforms.
        """
        mounts = FrozenDict({mount: self.mounts[mount] for mount in (NVCC, LAUNCHER)})
        return replace(self.sandbox(files, *outputs), mounts=mounts)

    def describe(self, verb: str, goal: str = "") -> str:
        return f"{verb} {self.unit.source}{goal}" + (f" ({self.label})" if self.label else "")

    def with_headers(self, mounted: Sequence[MountedHeaders]) -> SourceRequest:
        defines = tuple(define for headers in mounted for define in headers.defines)
        unit = replace(
            self.unit,
            settings=Settings(defines=defines) + self.unit.settings,
            system_dirs=(*self.unit.system_dirs, *(f for h in mounted for f in h.folders)),
        )
        mounts = {**self.mounts, **{headers.mount: headers.digest for headers in mounted}}
        return replace(self, unit=unit, mounts=FrozenDict(mounts))

    def needs_on_demand_headers(self, names: frozenset[str]) -> bool:
        return any(names & headers.provided for headers in self.on_demand)

    def with_on_demand_headers(self) -> SourceRequest:
        whole = self.with_headers(self.on_demand)
        return replace(whole, label=self.on_demand_label, on_demand=(), on_demand_label="")

    def failure(self, output: str) -> str:
        heading = f"{self.address}: {self.describe('Compiling')} failed.\n"
        return "\n".join(filter(None, (heading, messages.tidy([output]), messages.advice(output))))

    def answer_of(self, reply: Reply[Answer]) -> Answer:
        if reply.refusal is None:
            return reply.answer
        raise StageRefused(self.failure(reply.refusal))


@dataclass(frozen=True)
class Ptx:
    arch: str  # Such as `compute_80`.
    file: FileEntry
    milliseconds: int = field(compare=False)


@dataclass(frozen=True)
class Cubin:
    sm: str  # Such as `sm_80`.
    file: FileEntry


@dataclass(frozen=True)
class CompiledSource:
    request: SourceRequest
    object: FileEntry
    ptx: tuple[Ptx, ...] = ()
    cubins: tuple[Cubin, ...] = ()
    batch: str = ""  # The subject of the process that it shared with other sources.
    has_cccl: bool = False  # Whether it includes CUB or Thrust.
    failure: str | None = None  # What the compiler printed, if there is no object.
