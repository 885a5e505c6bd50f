"""A backend for tests. Its goal prints what the planning rules make of a `cuda_wheel`."""

import json

from pants.engine.console import Console
from pants.engine.goal import Goal, GoalSubsystem
from pants.engine.target import Targets

from pants_cuda.engine.compat.api import collect_rules, goal_rule, implicitly
from pants_cuda.matrix.rules import WheelPlansRequest, plan_wheels


class ShowPlanSubsystem(GoalSubsystem):
    name = "show-plan"
    help = "Print the plan of a wheel."


class ShowPlan(Goal):
    subsystem_cls = ShowPlanSubsystem
    environment_behavior = Goal.EnvironmentBehavior.LOCAL_ONLY


def _described(binary):
    return {
        "sources": [source.path for c in binary.compilations for source in c.sources],
        "defines": [define for c in binary.compilations for define in c.settings.defines],
        "sms": binary.archs(rdc=False).sms,
        "links": binary.links,
        "dependencies": [dependency.name for dependency in binary.dependencies],
    }


@goal_rule
async def show_plan(targets: Targets, console: Console) -> ShowPlan:
    plans = await plan_wheels(WheelPlansRequest(targets.expect_single()), **implicitly())
    wheels = {
        "-".join((*wheel.tags, wheel.platform.tag)): {
            b.path: _described(b) for b in wheel.plan.binaries
        }
        for wheel in plans.wheels
    }
    labels = list(dict.fromkeys(wheel.local_version for wheel in plans.wheels))
    console.print_stdout(json.dumps({"labels": labels, "wheels": wheels}))
    return ShowPlan(exit_code=0)


def rules():
    return collect_rules()
