"""Checks the targets of a `cuda_wheel` once, however many wheels it has."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pants.engine.target import TransitiveTargetsRequest

from pants_cuda.engine.compat.api import (
    collect_rules,
    implicitly,
    rule,
    transitive_targets,
)
from pants_cuda.engine.tool_rules import Sandbox, run_tool
from pants_cuda.errors import blaming
from pants_cuda.matrix.completeness import check_nothing_is_hidden
from pants_cuda.matrix.plans import WheelPlans
from pants_cuda.matrix.unused import report_unused
from pants_cuda.metadata.project_tool import CHECK_LICENSE
from pants_cuda.metadata.rules import ProjectFiles
from pants_cuda.model.binary import Binary


@dataclass(frozen=True)
class ChecksRequest:
    plans: WheelPlans
    project: ProjectFiles
    built: tuple[Binary, ...]


@dataclass(frozen=True)
class TargetsChecked:
    pass


@rule
async def check_targets(request: ChecksRequest) -> TargetsChecked:
    """Checks a wheel's targets for what is unused or hidden, and for their licences.

    It is a rule of its own, so that a target with many wheels is warned about once.
    """
    address = request.plans.target.address
    targets = await transitive_targets(TransitiveTargetsRequest([address]), **implicitly())
    await report_unused(request.plans, targets.dependencies, request.project, request.built)
    await check_nothing_is_hidden(request.plans.target, tuple(targets.dependencies))
    for node in request.plans.graph.nodes:
        if node.locked and node.locked.license:
            description = f"Check the licence of {node.address}"
            reply = await run_tool(CHECK_LICENSE, node.locked.license, description, Sandbox())
            with blaming(node.address, "license"):
                reply.check()
    return TargetsChecked()


def rules() -> Any:
    return collect_rules()
