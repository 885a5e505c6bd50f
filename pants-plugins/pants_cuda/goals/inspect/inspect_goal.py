"""`pants cuda-inspect`."""

from __future__ import annotations

import json
from typing import Any

from pants.base.build_root import BuildRoot
from pants.base.specs import Specs
from pants.engine.console import Console
from pants.engine.goal import Goal, GoalSubsystem, Outputting
from pants.option.option_types import BoolOption, StrListOption
from pants.util.strutil import softwrap

from pants_cuda.engine.compat.api import (
    collect_rules,
    concurrently,
    goal_rule,
)
from pants_cuda.engine.tool_rules import Sandbox, run_tool
from pants_cuda.goals.given_wheels import given_wheels
from pants_cuda.goals.inspect.inspect_tool import INSPECT


class CudaInspectSubsystem(Outputting, GoalSubsystem):
    name = "cuda-inspect"
    help = softwrap(
        """
        Describe wheels: their tags, libraries, SMs and PTX, the GPUs covered and the oldest driver.
        Give `cuda_wheel` targets, which are built, or `.whl` files in the repository, even ignored
        ones.
        """
    )

    json = BoolOption(default=False, help="Print a JSON list with an object for each wheel.")
    file = StrListOption(
        help=softwrap(
            """
            A wheel file to describe, absolute or from the repository's root. Pants accepts no plain
            argument outside the repository, but this may be anywhere.
            """
        ),
    )


class CudaInspect(Goal):
    subsystem_cls = CudaInspectSubsystem
    environment_behavior = Goal.EnvironmentBehavior.LOCAL_ONLY


@goal_rule
async def cuda_inspect(
    specs: Specs, options: CudaInspectSubsystem, root: BuildRoot, console: Console
) -> CudaInspect:
    given = await given_wheels(specs, options.file, root.path, options.name)
    of_targets = await concurrently(
        run_tool(INSPECT, file.path, f"Inspect {file.path}", Sandbox((file,)))
        for file in given.built
    )
    of_files = await concurrently(
        run_tool(INSPECT, path, f"Inspect {path}", Sandbox(), reads_this_machine=True)
        for path in given.paths
    )
    answers = [reply.answer for reply in (*of_targets, *of_files)]
    with options.output(console) as write:
        if options.json:
            write(json.dumps([answer.report for answer in answers], indent=2) + "\n")
        else:
            write("\n".join(answer.table for answer in answers))
    return CudaInspect(exit_code=0)


def rules() -> Any:
    return collect_rules()
