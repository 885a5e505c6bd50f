"""Joins our wheels to Pants's PEXes, or refuses to depend on one where Pants won't allow that."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pants.backend.python.goals import repl
from pants.backend.python.target_types import InterpreterConstraintsField, PythonTestSourceField
from pants.backend.python.util_rules import pex_from_targets
from pants.engine.target import (
    FieldSet,
    Target,
    ValidatedDependencies,
    ValidateDependenciesRequest,
)
from pants.engine.unions import UnionRule

from pants_cuda.dependents import interpreter_rules, pex_rules, wheel_rules
from pants_cuda.dependents.pex_rules import with_cuda_wheels
from pants_cuda.dependents.repl import repl_with_cuda_wheels
from pants_cuda.engine.compat.api import ISOLATING_UNIONS, collect_rules, rule, targets_at
from pants_cuda.engine.compat.rule_wrapping import Wrapper, wrap_rules
from pants_cuda.errors import CudaError
from pants_cuda.targets.native import CudaWheel

_WRAPPERS: dict[Any, Wrapper] = {
    (pex_from_targets, "create_pex_from_targets"): with_cuda_wheels,
    (repl, "create_python_repl_request"): repl_with_cuda_wheels,
    (repl, "create_ipython_repl_request"): repl_with_cuda_wheels,
}


@dataclass(frozen=True)
class PythonCodeFieldSet(FieldSet):
    required_fields = (InterpreterConstraintsField,)

    @classmethod
    def opt_out(cls, target: Target) -> bool:
        return bool(target.has_field(PythonTestSourceField))


class RefuseWheelsRequest(ValidateDependenciesRequest):
    field_set_type = PythonCodeFieldSet


@rule
async def refuse_wheels(request: RefuseWheelsRequest) -> ValidatedDependencies:
    """Refuses a dependency on a `cuda_wheel`, so that no PEX is written without its wheel."""
    for target in await targets_at(request.dependencies):
        if isinstance(target, CudaWheel):
            raise CudaError(
                f"{request.field_set.address}, field `dependencies`: on this release of Pants it"
                f" would not get {target.address}. Upgrade pants-cuda, or use an older Pants."
            )
    return ValidatedDependencies()


def rules() -> Any:
    without = "only tests and Docker images can depend on a `cuda_wheel`"
    if wrap_rules(_WRAPPERS, pex_rules.add_wheels, without):
        own = (*pex_rules.rules(), *wheel_rules.rules(), *ISOLATING_UNIONS)
    else:
        own = (*collect_rules(), UnionRule(ValidateDependenciesRequest, RefuseWheelsRequest))
    return (*interpreter_rules.rules(), *own)
