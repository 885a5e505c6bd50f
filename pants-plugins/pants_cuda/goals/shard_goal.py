"""`pants cuda-shard`. The engine writes each step to the shard; this only chooses the sources."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, field
from typing import Any

from pants.engine.console import Console
from pants.engine.goal import Goal
from pants.engine.target import Targets
from pants.option.global_options import GlobalOptions

from pants_cuda.compile.rules import SourcesRequest, prepare_sources
from pants_cuda.compile.source import SourceRequest
from pants_cuda.compile.source_rules import compile_source
from pants_cuda.engine.compat.api import collect_rules, concurrently, goal_rule, implicitly, rule
from pants_cuda.engine.local_rules import MemoryBudgetRequest, set_memory_budget
from pants_cuda.engine.remote.shard_rules import Shards
from pants_cuda.engine.subsystem import CudaShardSubsystem
from pants_cuda.errors import CudaError
from pants_cuda.facts.languages import CUDA
from pants_cuda.goals.shard_assignment import assign_to_shards, parse_shard
from pants_cuda.matrix.project_rules import compiled_binaries
from pants_cuda.matrix.rules import WheelPlansRequest, plan_wheels
from pants_cuda.targets.wheel_fields import PyprojectField


class CudaShard(Goal):
    subsystem_cls = CudaShardSubsystem
    environment_behavior = Goal.EnvironmentBehavior.LOCAL_ONLY


@dataclass(frozen=True, eq=False)
class _Queue:
    """The sources that this shard has to compile.

    They wait here and not in Pants, where one can't be held back once time is up.
    """

    sources: tuple[SourceRequest, ...]
    deadline: float
    # Nothing is ever taken out, so that a lane which Pants restarts finds its sources again.
    lanes: dict[int, int] = field(default_factory=dict)


@dataclass(frozen=True)
class ShardLane:
    queue: _Queue
    number: int


@dataclass(frozen=True)
class ShardLaneEnded:
    pass


@rule
async def compile_until_time_is_up(lane: ShardLane) -> ShardLaneEnded:
    queue = lane.queue
    for index, source in enumerate(queue.sources):
        # Each lane compiles something, so that a job that is run again and again gets to the end.
        if time.monotonic() > queue.deadline and lane.number in queue.lanes.values():
            break
        if queue.lanes.setdefault(index, lane.number) == lane.number:
            await compile_source(source, **implicitly())
    return ShardLaneEnded()


def _weight(source: SourceRequest) -> int:
    """A guess at its cost, in which a pass of nvcc's is worth four host compiles."""
    unit = source.unit
    if unit.language != CUDA:
        return 1
    return 1 + 4 * len(unit.archs.virtuals) + 2 * len(unit.archs.sms)


async def _compiles_by_name(wheels: list[WheelPlansRequest]) -> dict[str, list[SourceRequest]]:
    """Every compile of the wheels, by its toolkit and source.

    A source's compiles for one toolkit stay together, since they may have steps in common.
    """
    planned = await concurrently(plan_wheels(wheel, **implicitly()) for wheel in wheels)
    every = [(plans, wheel) for plans in planned for wheel in plans.wheels]
    found = await concurrently(compiled_binaries(plans, wheel) for plans, wheel in every)
    requests = [
        SourcesRequest(binary, compilation, plans.graph)
        for (plans, _), binaries in zip(every, found)
        for binary in binaries
        for compilation in binary.compilations
    ]
    prepared = await concurrently(prepare_sources(r, **implicitly()) for r in requests)
    compiles: dict[str, list[SourceRequest]] = {}
    for request, sources in zip(requests, prepared):
        toolchain = request.binary.toolchain
        toolkit = toolchain.toolkit.version if toolchain else ""
        for source in sources.requests:
            name = f"{toolkit if source.unit.language == CUDA else ''} {source.unit.source}"
            if source not in compiles.setdefault(name, []):
                compiles[name].append(source)
    return compiles


@goal_rule
async def cuda_shard(
    targets: Targets,
    options: CudaShardSubsystem,
    shards: Shards,
    pants: GlobalOptions,
    console: Console,
) -> CudaShard:
    number, count = parse_shard(options.shard)
    if options.minutes is not None and not options.minutes >= 0:
        raise CudaError(f"[cuda-shard].minutes is {options.minutes}. Give 0 or more.")
    deadline = time.monotonic() + (math.inf if options.minutes is None else options.minutes * 60)
    wheels = [WheelPlansRequest(target) for target in targets if target.has_field(PyprojectField)]
    if not wheels:
        raise CudaError(
            "No cuda_wheel was given. Name one: `pants cuda-shard --shard=0/8 //:wheel`."
        )
    await set_memory_budget(MemoryBudgetRequest(), **implicitly())
    compiles = await _compiles_by_name(wheels)
    weights = {name: sum(map(_weight, sources)) for name, sources in compiles.items()}
    assigned = assign_to_shards(weights, count)[number]
    queue = _Queue(tuple(source for name in assigned for source in compiles[name]), deadline)
    lanes = [ShardLane(queue, n) for n in range(pants.process_execution_local_parallelism)]
    await concurrently(compile_until_time_is_up(lane, **implicitly()) for lane in lanes)
    done, total = len(queue.lanes), sum(map(len, compiles.values()))
    console.print_stdout(
        f"Shard {number}/{count} has {done} of {total} compiles, in {shards.output}."
    )
    if left := len(queue.sources) - done:
        console.print_stdout(f"Time was up with {left} of its share left.")
    return CudaShard(exit_code=0)


def rules() -> Any:
    return collect_rules()
