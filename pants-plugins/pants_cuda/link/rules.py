"""Compiles and links the binaries of a plan."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from pants.engine.fs import FileEntry
from pants.util.logging import LogLevel

from pants_cuda.compile import command
from pants_cuda.compile.input_rules import merged_inputs, missed_paths
from pants_cuda.compile.rules import GroupsRequest, SourcesRequest, compile_sources
from pants_cuda.compile.source import CompiledSource
from pants_cuda.compile.source_rules import compile_source
from pants_cuda.engine.checkout.fresh_rules import CheckAfterBuildRequest, check_after_build
from pants_cuda.engine.checkout.path_rules import CheckoutPathsRequest, find_in_checkout
from pants_cuda.engine.compat.api import (
    collect_rules,
    concurrently,
    implicitly,
    rule,
)
from pants_cuda.engine.files import Input, moved
from pants_cuda.engine.local_rules import MemoryBudgetRequest, set_memory_budget
from pants_cuda.engine.tool_rules import Sandbox, is_from_earlier_run, run_steps
from pants_cuda.errors import CudaError, blaming
from pants_cuda.facts.languages import CUDA
from pants_cuda.facts.platforms import Platform
from pants_cuda.graph.rules import Graph, generated_for
from pants_cuda.link import linux, windows
from pants_cuda.link.device_link import link_device_code
from pants_cuda.link.exports import check_exports
from pants_cuda.link.job import LinkJob, files_named_in
from pants_cuda.link.outcome import describe, output_of
from pants_cuda.link.supply_rules import (
    SuppliedDependency,
    SupplyDependencyRequest,
    supply_dependency,
)
from pants_cuda.model.binary import Binary, Plan
from pants_cuda.model.dependency import BY_NAME, Dependency, InRepository
from pants_cuda.model.nodes import Settings
from pants_cuda.sandbox.layout import WORK
from pants_cuda.toolchain.launcher_rules import gcc_mounts


@dataclass(frozen=True)
class ObjectsRequest:
    binary: Binary
    graph: Graph


@dataclass(frozen=True)
class BinaryObjects:
    files: tuple[FileEntry, ...]
    has_cccl: bool


async def _with_own_anchor(source: CompiledSource, anchors: set[str]) -> CompiledSource:
    """Compiles a source again with another anchor, if its own is taken.

    One source that is compiled in two ways would otherwise define its anchor twice.
    """
    request, copy = source.request, 0
    while command.anchor(request.unit) in anchors:
        copy += 1
        settings = source.request.unit.settings + Settings(defines=(f"__CUDA_UNIT_COPY={copy}",))
        request = replace(request, unit=replace(request.unit, settings=settings))
    anchors.add(command.anchor(request.unit))
    if copy:
        source = await compile_source(request, **implicitly())
    return source


def _generated_for(dependency: Dependency, graph: Graph) -> tuple[FileEntry, ...]:
    return graph.generated_by([dependency.name])


async def supplies_for(
    binary: Binary, dependencies: Iterable[Dependency], graph: Graph
) -> tuple[SuppliedDependency, ...]:
    wanted = [
        SupplyDependencyRequest(
            d,
            binary.platform,
            binary.host,
            binary.folder,
            _generated_for(d, graph),
            binary.external,
        )
        for d in dependencies
    ]
    return await concurrently(supply_dependency(r, **implicitly()) for r in wanted)


@rule
async def objects_of(request: ObjectsRequest) -> BinaryObjects:
    binary = request.binary
    prebuilt = [
        d for d in binary.dependencies if any(isinstance(i.origin, InRepository) for i in d.link)
    ]
    if not binary.compilations and not prebuilt:
        raise CudaError(
            f"{binary.address} has nothing to link for {binary.platform.tag}. Add a cuda_library"
            " with sources to its field `dependencies`, or leave it out of this build with `when`."
        )
    requests = tuple(SourcesRequest(binary, c, request.graph) for c in binary.compilations)
    compiled = (await compile_sources(GroupsRequest(requests), **implicitly())).groups
    objects: dict[str, FileEntry] = {}
    relocatable, seen = [], set()
    anchors: set[str] = set()
    for index, (compilation, result) in enumerate(zip(binary.compilations, compiled)):
        for source in result.sources:
            unit = source.request.unit
            if (key := (unit.source, source.object.file_digest)) in seen:
                continue
            seen.add(key)
            if unit.language == CUDA:
                source = await _with_own_anchor(source, anchors)
            # The linker's messages then show the source's path.
            path = f"{unit.source}.o" if unit.source[0] not in "-@." else f"_{unit.source}.o"
            path = f"{path[:-1]}{index}.o" if path in objects else path
            objects[path] = moved(source.object, path)
            if compilation.rdc and unit.language == CUDA:
                relocatable.append(objects[path])
    extra = []
    if relocatable:
        locked = (d for d in binary.dependencies if any(i.use == BY_NAME for i in d.link))
        supplies = await supplies_for(binary, (*prebuilt, *locked), request.graph)
        extra = await link_device_code(binary, relocatable, (f for s in supplies for f in s.link))
    has_cccl = any(source.has_cccl for result in compiled for source in result.sources)
    return BinaryObjects((*objects.values(), *extra), has_cccl)


@dataclass(frozen=True)
class LinkRequest:
    binary: Binary
    graph: Graph
    links: tuple[FileEntry, ...]  # The other binaries that it needs, at their paths in the wheel.


@dataclass(frozen=True)
class LinkedBinary:
    binary: Binary
    file: FileEntry  # At its path in the wheel.
    supplies: tuple[SuppliedDependency, ...]
    has_cccl: bool


def _linked_targets(binary: Binary) -> list[str]:
    return [binary.address, *(compilation.address for compilation in binary.compilations)]


@rule
async def link_binary(request: LinkRequest) -> LinkedBinary:
    binary, platform = request.binary, request.binary.platform
    objects = await objects_of(ObjectsRequest(binary, request.graph), **implicitly())
    supplies = await supplies_for(binary, binary.dependencies, request.graph)
    libraries = [
        moved(file, f"{WORK}/libraries/{file.path}")
        for file in (*request.links, *(file for supply in supplies for file in supply.link))
    ]
    settings = (Settings(link_flags=binary.link_flags), *(c.settings for c in binary.compilations))
    job = LinkJob(
        binary,
        output=f"{WORK}/{binary.file}",
        objects=tuple(file.path for file in objects.files),
        libraries=tuple(file.path for file in libraries),
        folders=(
            *map(posixpath.dirname, binary.links),
            *(folder for supply in supplies for folder in supply.dependency.folders),
        ),
        debug=any(map(command.wants_debug_info, settings)),
    )
    steps = windows.link_steps(job) if platform.windows else linux.link_steps(job)
    mounts = await gcc_mounts(binary.host, platform)
    generated = await generated_for(request.graph, _linked_targets(binary))
    wanted_files = CheckoutPathsRequest(files_named_in(binary.link_flags), generated)
    places = (await find_in_checkout(wanted_files, **implicitly())).found
    files: tuple[Input, ...] = (*objects.files, *libraries)
    keeps_failure = True
    while True:
        files = merged_inputs(files, *(place.inputs for place in places.values()))
        sandbox = Sandbox(files, mounts, (job.output,), keeps_failure=keeps_failure)
        reply = await run_steps(steps, describe("Link", binary), sandbox, level=LogLevel.INFO)
        with blaming(f"{binary.address}: {describe('Linking', binary)} failed"):
            places = await missed_paths(reply, files, generated)
        if not places:
            if (
                reply.refusal is None
                or not keeps_failure
                or not await is_from_earlier_run(reply.run.failed_in)
            ):
                break
            keeps_failure = False
    file = moved(output_of(binary, reply, job.output), binary.path)
    await check_exports(binary, file, mounts)
    return LinkedBinary(binary, file, tuple(supplies), objects.has_cccl)


@dataclass(frozen=True)
class NativeFilesRequest:
    plan: Plan
    platform: Platform
    graph: Graph
    given: tuple[LinkedBinary, ...] = ()  # What the plan's projects have linked.


@dataclass(frozen=True)
class NativeFiles:
    """Every native file of a plan, at its path in the wheel."""

    linked: tuple[LinkedBinary, ...]
    supplies: tuple[SuppliedDependency, ...]


@rule
async def build_natives(request: NativeFilesRequest) -> NativeFiles:
    plan, graph = request.plan, request.graph
    await set_memory_budget(MemoryBudgetRequest(), **implicitly())
    # All compiles first, so that none waits for the link of a library below it.
    await concurrently(objects_of(ObjectsRequest(b, graph), **implicitly()) for b in plan.binaries)
    linked = {made.binary.path: made for made in request.given}
    while waiting := [binary for binary in plan.binaries if binary.path not in linked]:
        requests = [
            LinkRequest(binary, graph, tuple(linked[path].file for path in binary.links))
            for binary in waiting
            if all(path in linked for path in binary.links)
        ]
        results = await concurrently(link_binary(r, **implicitly()) for r in requests)
        linked.update((result.binary.path, result) for result in results)
    wanted = [
        SupplyDependencyRequest(d, request.platform, generated=_generated_for(d, graph))
        for d in plan.prebuilt
    ]
    prebuilt = await concurrently(supply_dependency(r, **implicitly()) for r in wanted)
    supplies = (*prebuilt, *(supply for binary in linked.values() for supply in binary.supplies))
    await check_after_build(
        CheckAfterBuildRequest(tuple(b.file for b in linked.values())), **implicitly()
    )
    return NativeFiles(tuple(linked.values()), tuple(dict.fromkeys(supplies)))


def rules() -> Any:
    return collect_rules()
