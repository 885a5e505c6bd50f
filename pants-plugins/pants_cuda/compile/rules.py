"""Prepares the compile of each source of a binary or a project, and runs them all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from pants.engine.fs import FileEntry
from pants.option.global_options import GlobalOptions

from pants_cuda.compile import command
from pants_cuda.compile.batch_rules import compile_batch
from pants_cuda.compile.batches import LANES_PER_CORE, SourceWeight, in_batches
from pants_cuda.compile.cython_rules import without_cython
from pants_cuda.compile.input_rules import InputsRequest, guess_inputs
from pants_cuda.compile.mount_rules import CompilersRequest, mount_compilers
from pants_cuda.compile.source import CompiledSource, SourceRequest
from pants_cuda.compile.source_rules import compile_source
from pants_cuda.compile.thin.rules import build_thinner, may_thin
from pants_cuda.compile.thin.thinner import includes_pytorch
from pants_cuda.engine import progress
from pants_cuda.engine.checkout.path_rules import Overlay
from pants_cuda.engine.compat.api import (
    collect_rules,
    concurrently,
    implicitly,
    rule,
)
from pants_cuda.engine.files import Input
from pants_cuda.engine.remote.file_maker_rules import uses_remote
from pants_cuda.engine.remote.shard_rules import Shards
from pants_cuda.engine.subsystem import CudaSubsystem
from pants_cuda.facts.languages import CUDA, language_of
from pants_cuda.facts.toolkits import SPLIT_CICC
from pants_cuda.graph.rules import Graph, generated_for
from pants_cuda.model.binary import Binary, Compilation, Source
from pants_cuda.model.nodes import DEVICE_CODE, Settings


@dataclass(frozen=True)
class SourcesRequest:
    binary: Binary
    compilation: Compilation
    graph: Graph


@dataclass(frozen=True)
class SourceRequests:
    requests: tuple[SourceRequest, ...]


@rule
async def prepare_sources(request: SourcesRequest, cuda: CudaSubsystem) -> SourceRequests:
    binary, compilation, graph = request.binary, request.compilation, request.graph
    compilers = await mount_compilers(CompilersRequest.of(binary, compilation), **implicitly())
    mounted = compilers.headers
    always = [m for m, headers in zip(mounted, compilation.headers) if not headers.on_demand]
    on_demand = [headers for headers in mounted if headers not in always]
    generated = compilation.tree
    if not isinstance(generated, Overlay):
        generated = await generated_for(graph, compilation.visible)
    translated, generated = await without_cython(binary, compilation, mounted, generated)
    sources, settings = translated.sources, translated.settings
    paths = (source.path for source in sources)
    inputs = await guess_inputs(InputsRequest.of(paths, settings, generated), **implicitly())
    python = binary.label(f"Python {binary.extension.python.name}") if binary.extension else ""
    toolchain = binary.toolchain
    split = bool(cuda.split_cicc and toolchain and toolchain.toolkit.version in SPLIT_CICC)

    def request_for(source: Source, files: tuple[Input, ...], settings: Settings) -> SourceRequest:
        unit = command.Unit(
            *source, settings, (), compilation.archs, compilation.rdc, binary.platform
        )
        mounts = compilers.with_nvcc if source.language == CUDA else compilers.gcc
        bare = SourceRequest(
            unit, files, mounts, cuda.staged, compilation.address, binary.label(), generated
        ).with_headers(always)
        return replace(
            bare,
            on_demand=tuple(on_demand),
            on_demand_label=python if on_demand else "",
            split_cicc=split,
            share_ptx=binary.share_ptx,
            device_only=binary.kind == DEVICE_CODE,
            may_fail=compilation.tree is not None,
        )

    has_pytorch = cuda.thin_headers and any(headers.may_thin for headers in compilation.headers)
    requests = []
    for source, found in zip(sources, inputs.of_sources):
        own = request_for(source, found.files, settings)
        if has_pytorch and includes_pytorch(found.external) and may_thin(own):
            own = replace(own, thinner=(await build_thinner(binary.host, **implicitly())).digest)
        # A source that includes nothing of Python's is the same process for every Python.
        requests.append(
            own.with_on_demand_headers() if own.needs_on_demand_headers(found.external) else own
        )
    if on_demand and compilation == binary.compilations[0]:
        support = Settings(host_flags=("-fvisibility=hidden", "-fno-strict-aliasing"))
        theirs = (Source(p, str(language_of(p))) for headers in on_demand for p in headers.sources)
        requests += [request_for(source, (), support).with_on_demand_headers() for source in theirs]
    return SourceRequests(tuple(requests))


@dataclass(frozen=True)
class CompiledGroup:
    sources: tuple[CompiledSource, ...]


@dataclass(frozen=True)
class LaneRequest:
    batches: tuple[tuple[SourceRequest, ...], ...]


def _count_as_done(source: SourceRequest, compiled: CompiledSource) -> None:
    progress.tally().finish((source.unit, source.label), compiled.batch or compiled.request.subject)


@rule
async def compile_in_turn(request: LaneRequest) -> CompiledGroup:
    done: list[CompiledSource] = []
    for batch in request.batches:
        compiled = await compile_batch(batch) if len(batch) > 1 else None
        if compiled is None:
            compiled = list(await concurrently(compile_source(s, **implicitly()) for s in batch))
        for source, result in zip(batch, compiled):
            _count_as_done(source, result)
        done += compiled
    return CompiledGroup(tuple(done))


def _weights(
    sources: Sequence[SourceRequest], group: int, may_join: bool
) -> Iterator[SourceWeight]:
    # A batch has one set of mounts.
    fewest = min((source.mounts for source in sources), key=len, default=None)
    for source in sources:
        files = (file for file in source.files if isinstance(file, FileEntry))
        size = sum(file.file_digest.serialized_bytes_length for file in files)
        joins = may_join and source.mounts == fewest
        yield SourceWeight(source.unit.source, source.unit.language, size, joins, group)


@dataclass(frozen=True)
class GroupsRequest:
    groups: tuple[SourcesRequest, ...]


@dataclass(frozen=True)
class CompiledGroups:
    groups: tuple[CompiledGroup, ...]


@rule
async def compile_sources(
    request: GroupsRequest, options: GlobalOptions, shards: Shards
) -> CompiledGroups:
    """Compiles all sources, only as many at once as keep the cores, or the servers, busy.

    A waiting process holds memory in Pants, and Pants is forked for each one that starts. With all
    sources waiting, the cost of a build would grow with the square of their number. And since each
    stage queues behind all that waits, no source would be done until nearly all were. The groups
    share their lanes, or the slowest kernels would wait behind every other group's host code.
    """
    groups = await concurrently(prepare_sources(group, **implicitly()) for group in request.groups)
    sources = [source for group in groups for source in group.requests]
    progress.tally().expect((source.unit, source.label) for source in sources)
    # Shards hold each source's own result.
    joins = not shards.offered and not shards.output
    batches = in_batches([w for n, g in enumerate(groups) for w in _weights(g.requests, n, joins)])
    most = max(
        LANES_PER_CORE * options.process_execution_local_parallelism,
        options.process_execution_remote_parallelism if uses_remote(options) else 0,
    )
    lanes = [batches[first::most] for first in range(min(most, len(batches)))]
    wanted = (LaneRequest(tuple(tuple(sources[n] for n in b) for b in lane)) for lane in lanes)
    done = await concurrently(compile_in_turn(lane, **implicitly()) for lane in wanted)
    numbers = (n for lane in lanes for batch in lane for n in batch)
    by_number = dict(zip(numbers, (compiled for lane in done for compiled in lane.sources)))
    # A lane that pantsd remembers doesn't run again, and so doesn't count its sources.
    for number, result in by_number.items():
        _count_as_done(sources[number], result)
    in_order = (by_number[number] for number in range(len(sources)))
    return CompiledGroups(
        tuple(CompiledGroup(tuple(islice(in_order, len(g.requests)))) for g in groups)
    )


def rules() -> Any:
    return collect_rules()
