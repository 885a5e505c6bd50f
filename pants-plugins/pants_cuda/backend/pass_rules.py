"""Runs a project's backend again and again, until it has had the real object of every compile."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pants.engine.fs import AddPrefix, FileEntry
from pants.util.frozendict import FrozenDict
from pants.util.logging import LogLevel

from pants_cuda.backend import paths
from pants_cuda.backend.compile_rules import AnsweredCall, compile_all, groups_of
from pants_cuda.backend.device_checks import check_device_code
from pants_cuda.backend.head_start import (
    LAST_BUILDS,
    answer_calls,
    head_start,
    owes_nothing_to_earlier_passes,
)
from pants_cuda.backend.inside.pass_tool import RUN_PASS
from pants_cuda.backend.job import (
    DEVICE_OPTIMISER,
    PassJob,
    PassKnowledge,
    PassResult,
    SuppliedLibrary,
    TidyRules,
)
from pants_cuda.backend.knowledge import BuildKnowledge, FinishedPass, SettledBuild, learn_from_pass
from pants_cuda.backend.libraries import named_dependencies
from pants_cuda.backend.pinned.rules import ProjectDownloadsRequest, project_downloads
from pants_cuda.backend.project import ProjectBuild
from pants_cuda.backend.source_rules import project_sources, with_requirements
from pants_cuda.backend.workbench_rules import WorkbenchRequest, mount_workbench
from pants_cuda.engine.compat.api import add_prefix, collect_rules, implicitly, rule
from pants_cuda.engine.files import moved
from pants_cuda.engine.local_rules import MemoryBudgetRequest, set_memory_budget
from pants_cuda.engine.subsystem import CudaSubsystem
from pants_cuda.engine.tool_rules import Sandbox, run_tool
from pants_cuda.errors import CudaError, blaming
from pants_cuda.facts.cuda_libs import CUDART
from pants_cuda.graph.rules import Graph
from pants_cuda.link.rules import supplies_for
from pants_cuda.model.binary import Binary
from pants_cuda.targets import project as fields

# Each level of generator takes a pass, and so may a trial that was taken for a compile.
_MOST_PASSES = 40
_MOST_PASSES_WITH_NO_NEW_SOURCE = 5
_WHAT_IT_SEES = (
    "The build sees only `sources`, `dependencies`, its requirements and the toolchain: none of"
    " this machine's files, programs or variables. Set variables with the field `env`."
)


async def _supply_libraries(
    build: ProjectBuild, names: Collection[str]
) -> tuple[tuple[SuppliedLibrary, ...], list[FileEntry]]:
    with blaming(build.where):
        named = list(named_dependencies(build, names, names, ""))
    # Until a link names it, a library is neither fetched nor made a stub of.
    named = [(own, dependency) for own, dependency in named if set(own) & set(names)]
    supplies = await supplies_for(build.pattern, (d for _, d in named), Graph((), ()))
    libraries = [SuppliedLibrary(DEVICE_OPTIMISER, (), False)] * (DEVICE_OPTIMISER in names)
    files = {}
    for (own, _), supply in zip(named, supplies):
        links = {posixpath.basename(file.path): file for file in supply.link}
        ships = {file.file_digest for file in supply.link} <= {f.file_digest for f in supply.ship}
        libraries += (SuppliedLibrary(name, tuple(links), ships) for name in own)
        files.update(links)
    return tuple(libraries), [
        moved(f, f"{paths.ROOT}{paths.LIBRARIES}/{n}") for n, f in files.items()
    ]


async def _one_pass(build: ProjectBuild, known: BuildKnowledge, number: int) -> FinishedPass:
    sources = await project_sources(build, **implicitly())
    asked = sorted({*sources.call.requirements, *known.requirements})
    wanted = WorkbenchRequest(
        build, with_requirements(build, asked), DEVICE_OPTIMISER in known.libraries
    )
    mounted = await mount_workbench(wanted, **implicitly())
    downloads = await project_downloads(ProjectDownloadsRequest(build.target), **implicitly())
    # CMake's trials of nvcc link the runtime.
    libraries, files = await _supply_libraries(
        build, {*known.libraries, *[CUDART.name] * bool(build.pattern.toolchain)}
    )
    failures = tuple(
        sorted((key, text) for key, text in known.results.items() if isinstance(text, str))
    )
    job = PassJob(
        replace(mounted.bench, mounts=(*mounted.bench.mounts, *downloads.mounts)),
        replace(sources.call, requirements=tuple(asked)),
        TidyRules(
            build.setting(fields.InstallField),
            build.setting(fields.ExcludeField),
            build.pattern.external,
        ),
        sources.cmake,
        PassKnowledge(failures, libraries, known.rpaths, known.debug, known.gencodes),
        downloads.served,
    )
    sandbox = Sandbox(
        (
            *files,
            *known.detected,
            *(file for file in known.results.values() if not isinstance(file, str)),
        ),
        FrozenDict({**mounted.mounts, **downloads.mounts}),
        tuple(f"{p}/" for p in (paths.CHANGED, paths.DETECTED, paths.WHEEL, paths.DIST_INFO)),
        await add_prefix(AddPrefix(sources.digest, f"{paths.ROOT}{paths.REPOSITORY}")),
    )
    description = f"Run the build of {build.where}, pass {number}"
    reply = await run_tool(RUN_PASS, job, description, sandbox, level=LogLevel.INFO)
    with blaming(build.where):
        return FinishedPass(reply, reply.answer, sources.digest, mounted.mounts)


def _inputs_of(answer: AnsweredCall) -> set[tuple[str, object]]:
    files = (file for file in answer.compiled.request.files if isinstance(file, FileEntry))
    return {*((w, None) for w in answer.line.call.words), *((f.path, f.file_digest) for f in files)}


def _never_settles_error(
    build: ProjectBuild, before: Mapping[str, AnsweredCall], after: Mapping[str, AnsweredCall]
) -> CudaError:
    old = {fact for answer in before.values() for fact in _inputs_of(answer)}
    changing = sorted({name for answer in after.values() for name, _ in _inputs_of(answer) - old})
    return CudaError(
        f"{build.where}: its build never settles, since these differ each time that it runs:"
        f" {', '.join(changing[:8]) or 'the places of its libraries'}. Give the project a fixed"
        " value for the time or the random number that it puts there, as with"
        ' env={"SOURCE_DATE_EPOCH": "0"}.'
    )


def _failure_error(
    build: ProjectBuild, result: PassResult, answers: Mapping[str, AnsweredCall]
) -> CudaError:
    compiler_spoke = any(answer.compiled.failure for answer in answers.values())
    advice = (
        () if compiler_spoke and "No such file" not in str(result.failure) else (_WHAT_IT_SEES,)
    )
    if "No module named 'torch'" in str(result.failure):
        advice = (build.how_to_see_torch,)
    return CudaError(
        "\n\n".join((f"{build.where}: its build failed.", str(result.failure), *advice))
    )


async def _settle_from(
    build: ProjectBuild, known: BuildKnowledge, before: SettledBuild | None
) -> SettledBuild:
    """Runs passes until one is the last.

    A pass takes its objects on trust. They are right if its own compiles give them again.
    """
    sources, idle = set[str](), 0
    earlier: Mapping[str, AnsweredCall] = {}
    number = 0
    while True:
        number += 1
        done = await _one_pass(build, known, number)
        result = done.result
        answers = await answer_calls(build, done, known, before)
        learnt = await learn_from_pass(build, known, done, answers)
        if learnt == known:
            if result.wheel is None:
                raise _failure_error(build, result, answers)
            return SettledBuild(done, result.wheel, answers, known)
        idle += {call.source for call in result.calls} <= sources
        if idle >= _MOST_PASSES_WITH_NO_NEW_SOURCE or number >= _MOST_PASSES:
            raise _never_settles_error(build, earlier, answers)
        sources.update(call.source for call in result.calls)
        known, earlier = learnt, answers


@rule
async def settle_build(build: ProjectBuild, cuda: CudaSubsystem) -> SettledBuild:
    await set_memory_budget(MemoryBudgetRequest(), **implicitly())
    slot, guess = (build.planned, cuda.staged, cuda.split_cicc, cuda.thin_headers), BuildKnowledge()
    if before := LAST_BUILDS.get(slot):
        sources = await project_sources(build, **implicitly())
        guess = await head_start(build, before, sources.digest)
    settled = await _settle_from(build, guess, before)
    if before and not await owes_nothing_to_earlier_passes(build, settled):
        settled = await _settle_from(build, BuildKnowledge(), settled)
    if await owes_nothing_to_earlier_passes(build, settled):
        LAST_BUILDS[slot] = settled
    return settled


@dataclass(frozen=True)
class PlannedCompiles:
    binaries: tuple[Binary, ...]
    failure: str | None  # Why the build stopped before its wheel, and may have more compiles.


@rule
async def plan_compiles(build: ProjectBuild) -> PlannedCompiles:
    """What the build would compile. Only the programs that it runs on the way are built."""
    known = BuildKnowledge()
    for number in range(1, _MOST_PASSES + 1):
        done = await _one_pass(build, known, number)
        result, given = done.result, (done.sources, done.requirements)
        to_run = (call for call in result.calls if call.key in result.to_run)
        answers = await compile_all(build, await groups_of(build, done.reply, to_run, *given))
        if not answers and set(result.requirements) <= known.requirements:
            break
        known = await learn_from_pass(build, known, done, answers)
    if result.wheel is None and not result.calls:
        raise _failure_error(build, result, {})
    groups = await groups_of(build, done.reply, result.calls, *given)
    check_device_code(build, result, groups, known.results)
    failure = None if result.wheel else str(_failure_error(build, result, {}))
    return PlannedCompiles(tuple(group.binary for group in groups), failure)


def rules() -> Any:
    return collect_rules()
