"""`pants cuda-share-ptx`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from pants.engine.console import Console
from pants.engine.fs import FileEntry
from pants.engine.goal import Goal, GoalSubsystem
from pants.engine.target import Target, Targets
from pants.util.frozendict import FrozenDict
from pants.util.strutil import softwrap

from pants_cuda.compile.rules import SourcesRequest, prepare_sources
from pants_cuda.compile.source import SourceRequest
from pants_cuda.compile.source_rules import compile_source
from pants_cuda.engine.compat.api import collect_rules, concurrently, goal_rule, implicitly, rule
from pants_cuda.engine.files import moved
from pants_cuda.engine.local_rules import MemoryBudgetRequest, set_memory_budget
from pants_cuda.engine.tool_rules import Sandbox, run_tool
from pants_cuda.facts.languages import CUDA
from pants_cuda.facts.platforms import PLATFORMS
from pants_cuda.goals.share_ptx import sharing
from pants_cuda.goals.share_ptx.ptx_tool import COMPARE_PTX, PtxJob
from pants_cuda.matrix.project_rules import compiled_binaries
from pants_cuda.matrix.rules import WheelPlansRequest, plan_wheels
from pants_cuda.matrix.selection import wheel_targets
from pants_cuda.model.nodes import DEVICE_CODE
from pants_cuda.plan.archs import with_archs
from pants_cuda.sandbox.layout import WORK
from pants_cuda.targets import wheel_fields
from pants_cuda.toolchain.rules import ToolchainsRequest, resolve_toolchains


class CudaSharePtxSubsystem(GoalSubsystem):
    name = "cuda-share-ptx"
    help = softwrap(
        """
        Compile the CUDA sources of each given `cuda_wheel`, and report which SMs get the same PTX,
        the time that sharing it would save, and the `archs` that does so. It changes no file.
        """
    )


class CudaSharePtx(Goal):
    subsystem_cls = CudaSharePtxSubsystem
    environment_behavior = Goal.EnvironmentBehavior.LOCAL_ONLY


@dataclass(frozen=True)
class EvidenceRequest:
    source: SourceRequest


@rule
async def gather_evidence(request: EvidenceRequest) -> sharing.PtxEvidence:
    # Only a staged compile keeps its PTX.
    source: SourceRequest = replace(request.source, staged=True, share_ptx=False)
    compiled = await compile_source(source, **implicitly())
    by_virtual = {ptx.arch.removeprefix("compute_"): ptx for ptx in compiled.ptx}
    ptx = {virtual: moved(p.file, f"{WORK}/{p.arch}.ptx") for virtual, p in by_virtual.items()}
    files = [file for file in source.files if isinstance(file, FileEntry)]
    job = PtxJob({v: file.path for v, file in ptx.items()}, tuple(file.path for file in files))
    description = source.describe("Compare the PTX of")
    found = (await run_tool(COMPARE_PTX, job, description, Sandbox((*files, *ptx.values())))).answer
    return sharing.PtxEvidence(
        source.unit.source,
        source.unit.archs.virtuals,
        FrozenDict(found.fingerprints),
        FrozenDict({virtual: p.milliseconds for virtual, p in by_virtual.items()}),
        found.list_in_symbols,
        found.list_readers,
    )


@dataclass(frozen=True)
class LegEvidenceRequest:
    compilations: tuple[SourcesRequest, ...]


@dataclass(frozen=True)
class LegEvidence:
    sources: tuple[sharing.PtxEvidence, ...]


@rule
async def gather_leg_evidence(request: LegEvidenceRequest) -> LegEvidence:
    prepared = await concurrently(prepare_sources(r, **implicitly()) for r in request.compilations)
    # Pythons and binaries that share a compile count it once.
    requests = dict.fromkeys(
        EvidenceRequest(source)
        for sources in prepared
        for source in sources.requests
        if source.unit.language == CUDA
    )
    return LegEvidence(await concurrently(gather_evidence(r, **implicitly()) for r in requests))


@dataclass(frozen=True)
class SharingRequest:
    target: Target


@dataclass(frozen=True)
class SharingReport:
    text: str


@rule
async def report_sharing(request: SharingRequest) -> SharingReport:
    target = request.target
    plans = await plan_wheels(WheelPlansRequest(target), **implicitly())
    resolved = await resolve_toolchains(
        ToolchainsRequest(target[wheel_fields.ToolchainsField]), **implicitly()
    )
    planned = await concurrently(compiled_binaries(plans, wheel) for wheel in plans.wheels)
    binaries = dict.fromkeys(b for each in planned for b in each if b.kind != DEVICE_CODE)
    legs, requests = [], []
    for tag in target[wheel_fields.PlatformsField].value:
        choices = target[wheel_fields.ArchsField].value
        for toolchain, archs in with_archs(resolved.toolchains, choices, PLATFORMS[tag]):
            compilations = tuple(
                SourcesRequest(binary, compilation, plans.graph)
                for binary in binaries
                if (binary.toolchain, binary.platform.tag) == (toolchain, tag)
                for compilation in binary.compilations
                if compilation.archs
            )
            legs.append((toolchain.toolkit.label, tag, archs))
            requests.append(LegEvidenceRequest(compilations))
    if not any(leg.compilations for leg in requests):
        return SharingReport(f"{target.address} has no CUDA sources.")
    await set_memory_budget(MemoryBudgetRequest(), **implicitly())
    found = await concurrently(gather_leg_evidence(r, **implicitly()) for r in requests)
    advice = [sharing.advise(*leg, evidence.sources) for leg, evidence in zip(legs, found)]
    return SharingReport(sharing.report(str(target.address), advice))


@goal_rule
async def cuda_share_ptx(targets: Targets, console: Console) -> CudaSharePtx:
    requests = [SharingRequest(t) for t in wheel_targets(targets, CudaSharePtxSubsystem.name)]
    reports = await concurrently(report_sharing(r, **implicitly()) for r in requests)
    console.print_stdout("\n\n".join(report.text for report in reports))
    return CudaSharePtx(exit_code=0)


def rules() -> Any:
    return collect_rules()
