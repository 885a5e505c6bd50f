"""Builds the one wheel of a `cuda_wheel` for one of a PEX's platforms, as a PEX of its own."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pants.backend.python.target_types import PexLayout
from pants.backend.python.util_rules.interpreter_constraints import InterpreterConstraints
from pants.backend.python.util_rules.pex import CompletePlatforms, Pex, PexPlatforms, PexRequest
from pants.backend.python.util_rules.pex_requirements import PexRequirements
from pants.engine.fs import CreateDigest
from pants.engine.process import ProcessCacheScope, ProcessExecutionFailure

from pants_cuda.dependents import destinations
from pants_cuda.dependents.contents_tool import LIST_WHEEL
from pants_cuda.dependents.destinations import Destination
from pants_cuda.dependents.failures import pex_failure
from pants_cuda.dependents.interpreter_rules import InterpreterRequest, describe_interpreter
from pants_cuda.dependents.variants import no_wheel_for
from pants_cuda.engine.compat.api import (
    collect_rules,
    create_digest,
    create_pex,
    get_digest_contents,
    implicitly,
    rule,
)
from pants_cuda.engine.local_rules import run_here
from pants_cuda.errors import blaming
from pants_cuda.matrix.project_rules import WheelRequest
from pants_cuda.plan.tags import serves
from pants_cuda.wheel.rules import build_wheel

_NO_ABBREVIATED, _NO_COMPLETE = PexPlatforms(), CompletePlatforms()


@dataclass(frozen=True)
class PexPlatform:
    """One of the platforms of a PEX. With neither kind of platform, it is this machine."""

    owner: str  # The targets that the PEX is for.
    destination: Destination
    constraints: InterpreterConstraints
    abbreviated: PexPlatforms = _NO_ABBREVIATED
    complete: CompletePlatforms = _NO_COMPLETE

    @property
    def field(self) -> str:
        if self.complete:
            return "complete_platforms"
        return "platforms" if self.abbreviated else "interpreter_constraints"

    def request(self, name: str, requirements: Any, **more: Any) -> PexRequest:
        """Asks for a PEX of these requirements, for this platform alone."""
        return PexRequest(
            output_filename=name,
            internal_only=not (self.abbreviated or self.complete),
            layout=PexLayout.PACKED,
            requirements=requirements,
            interpreter_constraints=self.constraints,
            platforms=self.abbreviated,
            complete_platforms=self.complete,
            **more,
        )


async def platforms_of(pex: PexRequest, owner: str) -> list[PexPlatform]:
    constraints, found = pex.interpreter_constraints, []
    for file in await get_digest_contents(pex.complete_platforms.digest):
        with blaming(owner, "complete_platforms"):
            destination = destinations.of_complete_platform(file.path, file.content)
        complete = CompletePlatforms([file.path], digest=pex.complete_platforms.digest)
        found.append(PexPlatform(owner, destination, constraints, complete=complete))
    for text in sorted(set(pex.platforms) - {"current"}):
        with blaming(owner, "platforms"):
            destination = destinations.of_abbreviated_platform(text)
        found.append(PexPlatform(owner, destination, constraints, PexPlatforms([text])))
    if not found or "current" in pex.platforms:
        here = await describe_interpreter(InterpreterRequest(constraints), **implicitly())
        found.append(PexPlatform(owner, here.destination, constraints))
    return found


@dataclass(frozen=True)
class WheelPexRequest:
    wheel: WheelRequest
    platform: PexPlatform


@dataclass(frozen=True)
class WheelPex:
    pex: Pex  # It has the wheel and none of its requirements.
    file: str
    members: tuple[str, ...]
    requirements: tuple[str, ...]


@rule
async def wheel_as_pex(request: WheelPexRequest) -> WheelPex:
    """pex itself judges whether the wheel's tags and `Requires-Python` suit the platform."""
    platform, plans = request.platform, request.wheel.plans
    built = await build_wheel(request.wheel, **implicitly())
    if not serves(built.tags, platform.destination.python):
        with blaming(platform.owner, "dependencies"):
            raise no_wheel_for(plans, platform.destination.python, platform.field)
    file, digest = built.file.path, await create_digest(CreateDigest([built.file]))
    listed = await run_here(
        LIST_WHEEL, file, f"List {file}", digest=digest, scope=ProcessCacheScope.SUCCESSFUL
    )
    wanted = platform.request(
        f"cuda-wheel-{digest.fingerprint[:12]}.pex",
        PexRequirements([file]),
        additional_inputs=digest,
        additional_args=("--intransitive",),
        description=f"Put {file} in a PEX",
    )
    try:
        pex = await create_pex(wanted)
    except ProcessExecutionFailure as failure:
        raise await pex_failure(
            f"{platform.owner}, field `{platform.field}`: pex can't install {file}, from"
            f" {plans.target.address}, there. Name a Python that the project allows, and for Linux"
            " a platform of manylinux_2_28 or later.",
            failure,
        ) from None
    return WheelPex(pex, file, tuple(listed.answer.files), tuple(listed.answer.requirements))


def rules() -> Any:
    return collect_rules()
