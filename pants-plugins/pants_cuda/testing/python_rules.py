"""The Python that will run a test, and the packages that Pants will give it."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from pants.backend.python.subsystems.pytest import PyTest, PythonTestFieldSet
from pants.backend.python.subsystems.setup import PythonSetup
from pants.backend.python.target_types import PexLayout
from pants.backend.python.util_rules.interpreter_constraints import InterpreterConstraints
from pants.backend.python.util_rules.pex import PexRequest
from pants.backend.python.util_rules.pex_requirements import PexRequirements
from pants.engine.fs import Digest, DigestSubset, PathGlobs
from pants.engine.process import ProcessExecutionFailure
from pants.engine.target import Target
from pants.util.frozendict import FrozenDict

from pants_cuda.engine.compat.api import (
    collect_rules,
    constraints_of,
    create_pex,
    digest_subset_to_digest,
    find_interpreter,
    get_digest_contents,
    implicitly,
    requirements_pex,
    rule,
)
from pants_cuda.engine.local_rules import ask_python
from pants_cuda.engine.stage_rules import NetworkRequest, network_settings
from pants_cuda.errors import CudaError
from pants_cuda.facts.pythons import Python
from pants_cuda.fetch.redaction import redact
from pants_cuda.testing.choosing import versions_in
from pants_cuda.testing.files_rules import make_files
from pants_cuda.testing.files_tool import EXTRACT_PEX

_DESCRIBE = """\
import json, platform, sys
print(json.dumps([sys.abiflags, {
    "implementation_name": sys.implementation.name,
    "implementation_version": "%d.%d.%d" % sys.implementation.version[:3],
    "platform_machine": platform.machine(),
    "platform_python_implementation": platform.python_implementation(),
    "platform_system": platform.system(),
    "python_full_version": platform.python_version(),
    "python_version": "%d.%d" % sys.version_info[:2],
    "sys_platform": sys.platform,
}]))
"""


@dataclass(frozen=True)
class InterpreterRequest:
    test: Target


@dataclass(frozen=True)
class Interpreter:
    constraints: InterpreterConstraints
    python: Python
    markers: FrozenDict[str, str]

    @property
    def runs_on(self) -> tuple[str, str]:
        return self.markers["sys_platform"], self.markers["platform_machine"]


@rule
async def interpreter_of(request: InterpreterRequest, setup: PythonSetup) -> Interpreter:
    constraints = constraints_of(PythonTestFieldSet.create(request.test), setup)
    executable = await find_interpreter(constraints, **implicitly())
    flags, markers = json.loads(await ask_python(executable, _DESCRIBE))
    python = Python("t" in flags, int(markers["python_version"].split(".")[1]))
    return Interpreter(constraints, python, FrozenDict(markers))


@dataclass(frozen=True)
class SuppliedRequest:
    test: Target
    constraints: InterpreterConstraints


@dataclass(frozen=True)
class Supplied:
    versions: FrozenDict[str, str]


@rule
async def supplied_packages(request: SuppliedRequest, pytest: PyTest) -> Supplied:
    """Pants builds these same two pexes for the test, so reading them costs nothing."""
    own = await requirements_pex(request.test.address)
    tools = await create_pex(pytest.to_pex_request(interpreter_constraints=request.constraints))
    versions = {}
    # The first on pytest's path wins, and that is pytest's own.
    for pex in (own, tools):
        info = await digest_subset_to_digest(DigestSubset(pex.digest, PathGlobs(["*/PEX-INFO"])))
        for file in await get_digest_contents(info):
            versions.update(versions_in(json.loads(file.content)["distributions"]))
    return Supplied(FrozenDict(versions))


@dataclass(frozen=True)
class MissingRequest:
    requirements: tuple[str, ...]
    constraints: InterpreterConstraints


@dataclass(frozen=True)
class MissingPackages:
    digest: Digest


@rule
async def fetch_missing(request: MissingRequest) -> MissingPackages:
    """With Pants's own pex, because our pinned pip runs only on x86-64."""
    names = redact(", ".join(request.requirements))
    wanted = PexRequest(
        output_filename="wheel-requirements.pex",
        internal_only=True,
        layout=PexLayout.PACKED,
        requirements=PexRequirements(request.requirements),
        interpreter_constraints=request.constraints,
        additional_args=("--no-compress",),
        description=f"Fetch {names}",
    )
    try:
        pex = await create_pex(wanted)
    except ProcessExecutionFailure as failure:
        network = await network_settings(NetworkRequest(), **implicitly())
        addresses = (*network.settings.indexes, *network.settings.find_links, *network.env.values())
        raise CudaError(
            f"The wheel requires {names}, which could not be fetched. Check `[python-repos]`, or"
            f" add them to the test's dependencies.\n{redact(str(failure), addresses)}"
        ) from None
    _, digest = await make_files(EXTRACT_PEX, pex.name, f"Unpack {names}", pex.digest)
    return MissingPackages(digest)


def rules() -> Any:
    return collect_rules()
