"""Finds the `cuda_wheel` targets below a target, and the one wheel of each that suits it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name
from pants.backend.python.target_types import PythonProvidesField
from pants.engine.addresses import Address
from pants.engine.target import Target, TransitiveTargetsRequest

from pants_cuda.dependents.destinations import Destination
from pants_cuda.engine.compat.api import implicitly, transitive_targets
from pants_cuda.errors import CudaError, blaming
from pants_cuda.facts.pythons import Python
from pants_cuda.matrix.plans import WheelPlans
from pants_cuda.matrix.project_rules import WheelRequest
from pants_cuda.matrix.rules import WheelPlansRequest, plan_wheels
from pants_cuda.matrix.selection import platform_for, wheel_for
from pants_cuda.targets.native import CudaWheel


@dataclass(frozen=True)
class LocalPackages:
    wheels: tuple[Target, ...]
    distributions: frozenset[str]  # The names of the `python_distribution` targets' projects.


async def local_packages(addresses: Iterable[Address]) -> LocalPackages:
    """The packages that the repository builds for these targets."""
    found = await transitive_targets(TransitiveTargetsRequest(addresses), **implicitly())
    provided = (t[PythonProvidesField] for t in found.closure if t.has_field(PythonProvidesField))
    return LocalPackages(
        tuple(target for target in found.closure if isinstance(target, CudaWheel)),
        frozenset(canonicalize_name(field.value.kwargs.get("name", "")) for field in provided),
    )


def no_wheel_for(plans: WheelPlans, python: Python, field: str) -> CudaError:
    """`field` is the one by which the dependent chose that Python."""
    return CudaError(
        f"{plans.target.address} has no wheel for Python {python.name}. Add that to its"
        f" `pythons`, or change `{field}`."
    )


def _check_one_per_project(planned: Sequence[WheelPlans]) -> None:
    """Refuses two targets that build the same project, of which only one could be imported."""
    builders: dict[object, Address] = {}
    for plans in planned:
        project = canonicalize_name(plans.declared.name or "") or plans.metadata_from
        first = builders.setdefault(project or plans.pyproject, plans.target.address)
        if first != plans.target.address:
            raise CudaError(
                f"{first} and {plans.target.address} are both wheels of one project, and only one"
                f" can be installed. Name one, or leave one out with `!!{first}` in `dependencies`."
            )


async def plan_for(
    wheels: Iterable[Target], destination: Destination, owner: object, field: str
) -> list[WheelPlans]:
    """Plans each target for the destination's platform alone. `owner` names them in `field`."""
    planned = []
    for wheel in wheels:
        platform = platform_for(wheel, destination.system, destination.machine)
        if platform is None:
            raise CudaError(
                f"{owner}, field `{field}`: {wheel.address} has no wheel for {destination.system}"
                f" on {destination.machine}. Add that to its `platforms`, or use another machine."
            )
        planned.append(await plan_wheels(WheelPlansRequest(wheel, platform), **implicitly()))
    with blaming(owner, field):
        _check_one_per_project(planned)
    return planned


def choose_variant(
    plans: WheelPlans, python: Python, torch: str | None, field: str
) -> WheelRequest:
    """`torch` is the version of PyTorch that the dependent gets, if that is known."""
    if wheel := wheel_for(plans.wheels, python, torch):
        return WheelRequest(plans, wheel)
    raise no_wheel_for(plans, python, field)
