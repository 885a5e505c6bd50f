"""`pants cuda-plan`."""

from __future__ import annotations

from typing import Any

from pants.engine.console import Console
from pants.engine.goal import Goal, GoalSubsystem
from pants.engine.target import Targets

from pants_cuda.backend.pass_rules import plan_compiles
from pants_cuda.compile.rules import SourcesRequest, prepare_sources
from pants_cuda.engine.compat.api import collect_rules, concurrently, goal_rule, implicitly
from pants_cuda.errors import CudaError
from pants_cuda.facts.languages import CUDA
from pants_cuda.matrix.plans import WheelPlan, WheelPlans
from pants_cuda.matrix.rules import WheelPlansRequest, plan_wheels
from pants_cuda.targets.wheel_fields import PyprojectField


class CudaPlanSubsystem(GoalSubsystem):
    name = "cuda-plan"
    help = (
        "Count the compiles of each given `cuda_wheel`, and make none but those of programs that a"
        " project's build runs. It fails unless that build gets to its end without the others."
    )


class CudaPlan(Goal):
    subsystem_cls = CudaPlanSubsystem
    environment_behavior = Goal.EnvironmentBehavior.LOCAL_ONLY


async def _summary(plans: WheelPlans, wheel: WheelPlan) -> str:
    planned = await concurrently(plan_compiles(b, **implicitly()) for b in plans.builds_of(wheel))
    for failure in (each.failure for each in planned if each.failure):
        raise CudaError(
            f"{failure}\n\nIt may only lack its compiles' results. `pants package` shows that."
        )
    binaries = (*wheel.plan.compiled, *(binary for each in planned for binary in each.binaries))
    prepared = await concurrently(
        prepare_sources(SourcesRequest(binary, compilation, plans.graph), **implicitly())
        for binary in binaries
        for compilation in binary.compilations
    )
    units = [source.unit for sources in prepared for source in sources.requests]
    python = wheel.variant.python
    facts = (wheel.platform.tag, wheel.local_version, f"Python {python.name}" if python else None)
    return (
        f"{plans.target.address} ({', '.join(filter(None, facts))}): {len(units)} compiles,"
        f" {sum(unit.language == CUDA for unit in units)} of them CUDA."
    )


@goal_rule
async def cuda_plan(targets: Targets, console: Console) -> CudaPlan:
    wheels = [WheelPlansRequest(target) for target in targets if target.has_field(PyprojectField)]
    if not wheels:
        raise CudaError("No cuda_wheel was given. Name one: `pants cuda-plan //:wheel`.")
    planned = await concurrently(plan_wheels(wheel, **implicitly()) for wheel in wheels)
    for line in await concurrently(_summary(p, wheel) for p in planned for wheel in p.wheels):
        console.print_stdout(line)
    return CudaPlan(exit_code=0)


def rules() -> Any:
    return collect_rules()
