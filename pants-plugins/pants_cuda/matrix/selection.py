"""Picks, from all that a `cuda_wheel` builds, the part that a goal works on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from pants_cuda.errors import CudaError
from pants_cuda.facts.platforms import PLATFORMS
from pants_cuda.facts.pythons import Python
from pants_cuda.matrix.plans import WheelPlan, WheelPlans
from pants_cuda.matrix.torch_releases import best_first
from pants_cuda.plan.tags import serves
from pants_cuda.targets.wheel_fields import PlatformsField, PyprojectField


def wheel_targets(targets: Iterable[Any], goal: str) -> list[Any]:
    wheels = [target for target in targets if target.has_field(PyprojectField)]
    if not wheels:
        raise CudaError(f"No cuda_wheel was given. Name one, as in `pants {goal} //:wheel`.")
    return wheels


def platform_for(wheel: Any, system: str, machine: str) -> str | None:
    """The one of a `cuda_wheel`'s `platforms` that runs on such a machine."""
    tags = wheel[PlatformsField].value
    fitting = (t for t in tags if (PLATFORMS[t].os, PLATFORMS[t].machine) == (system, machine))
    return next(fitting, None)


def pythons_of(plans: WheelPlans) -> list[Python]:
    return list(plans.pythons)


def wheel_for(wheels: Sequence[WheelPlan], python: Python, torch: str | None) -> WheelPlan | None:
    """Picks the wheel for a Python and an installed PyTorch.

    A project's build runs on that Python if it is planned for, and else on an older one.
    """
    fitting = [wheel for wheel in best_first(wheels, torch) if serves(wheel.tags, python)]
    built_on = (w for w in fitting if not w.plan.projects or w.variant.python == python)
    return next(built_on, next(iter(fitting), None))
