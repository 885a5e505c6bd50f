"""The Python that will run a test, and the packages that Pants will give it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pants.backend.python.subsystems.pytest import PyTest, PythonTestFieldSet
from pants.backend.python.subsystems.setup import PythonSetup
from pants.backend.python.target_types import PexLayout
from pants.backend.python.util_rules.interpreter_constraints import InterpreterConstraints
from pants.backend.python.util_rules.pex import PexRequest
from pants.backend.python.util_rules.pex_requirements import PexRequirements
from pants.engine.fs import Digest
from pants.engine.process import ProcessExecutionFailure
from pants.engine.target import Target
from pants.util.frozendict import FrozenDict

from pants_cuda.dependents.contents import wheels_in
from pants_cuda.dependents.failures import pex_failure
from pants_cuda.dependents.interpreter_rules import (
    Interpreter,
    InterpreterRequest,
    describe_interpreter,
)
from pants_cuda.dependents.wheel_names import versions_in
from pants_cuda.engine.compat.api import (
    collect_rules,
    constraints_of,
    create_pex,
    implicitly,
    requirements_pex,
    rule,
)
from pants_cuda.fetch.redaction import redact
from pants_cuda.testing.files_rules import make_files
from pants_cuda.testing.files_tool import EXTRACT_PEX


@dataclass(frozen=True)
class PytestInterpreterRequest:
    test: Target


@rule
async def interpreter_of(request: PytestInterpreterRequest, setup: PythonSetup) -> Interpreter:
    constraints = constraints_of(PythonTestFieldSet.create(request.test), setup)
    return await describe_interpreter(InterpreterRequest(constraints), **implicitly())


@dataclass(frozen=True)
class ResolvedPackagesRequest:
    test: Target
    constraints: InterpreterConstraints


@dataclass(frozen=True)
class ResolvedPackages:
    versions: FrozenDict[str, str]


@rule
async def resolved_packages(request: ResolvedPackagesRequest, pytest: PyTest) -> ResolvedPackages:
    """Lists the test's own packages and pytest's. Pants builds these two pexes for it anyway."""
    own = await requirements_pex(request.test.address)
    tools = await create_pex(pytest.to_pex_request(interpreter_constraints=request.constraints))
    versions = {}
    # The first on pytest's path wins, and that is pytest's own.
    for pex in (own, tools):
        versions.update(versions_in(await wheels_in(pex)))
    return ResolvedPackages(FrozenDict(versions))


@dataclass(frozen=True)
class MissingRequest:
    requirements: tuple[str, ...]
    constraints: InterpreterConstraints


@dataclass(frozen=True)
class MissingPackages:
    digest: Digest


@rule
async def fetch_missing(request: MissingRequest) -> MissingPackages:
    """Fetches and unpacks them. Pants's own pex does, since our pinned pip needs x86-64."""
    names = redact(", ".join(request.requirements))
    wanted = PexRequest(
        output_filename="wheel-requirements.pex",
        internal_only=True,
        layout=PexLayout.PACKED,
        requirements=PexRequirements(request.requirements),
        interpreter_constraints=request.constraints,
        description=f"Fetch {names}",
    )
    try:
        pex = await create_pex(wanted)
    except ProcessExecutionFailure as failure:
        raise await pex_failure(
            f"The wheel requires {names}, which could not be fetched. Check `[python-repos]`, or"
            " add them to the test's dependencies.",
            failure,
        ) from None
    _, digest = await make_files(EXTRACT_PEX, pex.name, f"Unpack {names}", pex.digest)
    return MissingPackages(digest)


def rules() -> Any:
    return collect_rules()
