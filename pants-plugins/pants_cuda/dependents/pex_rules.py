"""Adds to a PEX the wheels that it depends on, and what they require."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from packaging.utils import canonicalize_name
from pants.backend.python.util_rules.pex import PexRequest
from pants.backend.python.util_rules.pex_from_targets import PexFromTargetsRequest
from pants.backend.python.util_rules.pex_requirements import PexRequirements
from pants.engine.fs import MergeDigests
from pants.engine.process import ProcessExecutionFailure

from pants_cuda.dependents import variants
from pants_cuda.dependents.contents import wheels_in
from pants_cuda.dependents.destinations import for_each
from pants_cuda.dependents.failures import pex_failure
from pants_cuda.dependents.pex_sources import sources_beside
from pants_cuda.dependents.wheel_names import project_of, versions_in
from pants_cuda.dependents.wheel_rules import (
    PexPlatform,
    WheelPex,
    WheelPexRequest,
    platforms_of,
    wheel_as_pex,
)
from pants_cuda.engine.compat.api import (
    collect_rules,
    concurrently,
    create_pex,
    implicitly,
    isolated_rule,
    merge_digests,
    parse_requirement,
)
from pants_cuda.errors import CudaError, blaming
from pants_cuda.matrix.plans import WheelPlans

PantsRule = Callable[[PexFromTargetsRequest], Awaitable[PexRequest]]

# Otherwise pex gives each wheel a folder of its own, and no RPATH leads from one to another.
_SIDE_BY_SIDE = ("--venv", "prepend", "--venv-site-packages-copies")


def _also_requiring(requirements: Any, lines: Iterable[str]) -> Any:
    if not isinstance(requirements, PexRequirements):
        return requirements  # A whole lock file.
    # Pants sorts them, so it can't take addresses beside text. It reads `//` as an address.
    own = (
        item if isinstance(item, str) else f"//{item.spec.removeprefix('//')}"
        for item in requirements.req_strings_or_addrs
    )
    return replace(requirements, req_strings_or_addrs={*own, *lines})


async def _unresolved(
    owner: str, wanted: Sequence[str], failure: ProcessExecutionFailure
) -> CudaError:
    advice = (
        f" Its wheels require {'; '.join(wanted)}. If your lock file lacks one of these, add a"
        " `python_requirement` and run `pants generate-lockfiles`. With no lock file, check"
        " `[python-repos]`."
    )
    message = f"{owner}, field `dependencies`: the PEX could not be built."
    return await pex_failure(message + (advice if wanted else ""), failure)


async def _torch_version(
    whole: PexRequest, platform: PexPlatform, planned: Sequence[WheelPlans]
) -> str | None:
    """The PyTorch that the targets' requirements resolve to, if a wheel has a choice of them."""
    offered = [{w.variant.torch.series for w in p.wheels if w.variant.torch} for p in planned]
    if all(len(releases) < 2 for releases in offered):
        return None
    ranges = [
        f"torch>={min(r)[0]}.{min(r)[1]},<{max(r)[0]}.{max(r)[1] + 1}"
        for r in offered
        if len(r) > 1
    ]
    wanted = platform.request(
        "torch-release.pex",
        _also_requiring(whole.requirements, ranges),
        description=f"Find the PyTorch of {platform.owner}",
    )
    # pex can take wheels from a lock's own PEX only into one that stores them in the same way.
    wanted = replace(wanted, internal_only=whole.internal_only)
    try:
        return versions_in(await wheels_in(await create_pex(wanted))).get("torch")
    except ProcessExecutionFailure as failure:
        raise await _unresolved(platform.owner, ranges, failure) from None


async def _choose_wheels(
    whole: PexRequest, platform: PexPlatform, local: variants.LocalPackages
) -> list[WheelPexRequest]:
    where = platform.destination
    planned = await variants.plan_for(local.wheels, where, platform.owner, "dependencies")
    torch = await _torch_version(whole, platform, planned)
    with blaming(platform.owner, "dependencies"):
        chosen = [variants.choose_variant(p, where.python, torch, platform.field) for p in planned]
    return [WheelPexRequest(wheel, platform) for wheel in chosen]


def _from_elsewhere(
    wheel: WheelPex, versions: Mapping[str, str], distributions: Collection[str]
) -> Iterator[Any]:
    """The wheel's requirements that the repository doesn't build itself, without its extras'.

    `versions` are those of our wheels, which pex would compare only when the PEX starts.
    """
    for requirement in map(parse_requirement, wheel.requirements):
        project = canonicalize_name(requirement.name)
        if project in distributions or re.search(r"\bextra ==", str(requirement.marker)):
            continue
        if project not in versions:
            yield requirement
        elif not (
            requirement.marker
            or requirement.specifier.contains(versions[project], prereleases=True)
        ):
            raise CudaError(
                f"{wheel.file} requires {requirement}, and the one that is built here is"
                f" {versions[project]}. Change one of them."
            )


async def _build_and_check(
    pex: PexRequest, owner: str, files: set[str], wanted: Sequence[str]
) -> None:
    """Builds the PEX ahead of Pants, which then finds it done, so as to explain what goes wrong."""
    try:
        held = await wheels_in(await create_pex(pex))
    except ProcessExecutionFailure as failure:
        raise await _unresolved(owner, wanted, failure) from None
    ours = {project_of(file): file for file in files}
    for file in held:
        if project_of(file) in ours and file not in files:
            raise CudaError(
                f"{owner}, field `dependencies`: the PEX would hold both {ours[project_of(file)]},"
                f" which is built here, and {file}. Drop the `cuda_wheel`, or else the requirement"
                " that brings the second."
            )


@dataclass(frozen=True)
class AddWheelsRequest:
    request: PexFromTargetsRequest
    plain: PexRequest  # What Pants makes of it.
    whole: PexRequest  # The same with the targets' requirements, if `plain` leaves them out.
    local: variants.LocalPackages


@dataclass(frozen=True)
class PexWithWheels:
    request: PexRequest


@isolated_rule
async def add_wheels(wanted: AddWheelsRequest) -> PexWithWheels:
    request, plain, local = wanted.request, wanted.plain, wanted.local
    first, *others = request.addresses
    owner = f"{first} and {len(others)} more" if others else str(first)
    asked = []
    for platform in await platforms_of(plain, owner):
        asked += await _choose_wheels(wanted.whole, platform, local)
    wheels = await concurrently(wheel_as_pex(each, **implicitly()) for each in asked)

    files = {wheel.file for wheel in wheels}
    needs: dict[Any, list[Any]] = {}
    for each, wheel in zip(asked, wheels):
        with blaming(owner, "dependencies"):
            required = _from_elsewhere(wheel, versions_in(files), local.distributions)
            needs.setdefault(each.platform.destination, []).extend(required)
    lines = for_each(needs) if request.include_requirements else []

    # One wheel may serve several platforms.
    pexes = {wheel.file: wheel.pex for wheel in wheels}.values()
    arguments = [word for pex in pexes for word in ("--requirements-pex", pex.name)]
    if not request.include_requirements:
        # Or pex would refuse to start for want of the wheels' requirements.
        arguments.append("--ignore-errors")
    # A virtual environment would hide the packages that such a PEX is meant to see.
    inherits = any(
        re.fullmatch("--inherit-path=(prefer|fallback)", a) for a in plain.additional_args
    )
    members = {member for wheel in wheels for member in wheel.members}
    inputs = (plain.additional_inputs, *(pex.digest for pex in pexes))
    complete = replace(
        plain,
        requirements=_also_requiring(plain.requirements, lines),
        sources=await sources_beside(request, plain, members, owner, merged=not inherits),
        additional_inputs=await merge_digests(MergeDigests(inputs)),
        additional_args=(*(() if inherits else _SIDE_BY_SIDE), *plain.additional_args, *arguments),
    )
    await _build_and_check(complete, owner, files, lines)
    return PexWithWheels(complete)


async def with_cuda_wheels(pants_rule: PantsRule, request: PexFromTargetsRequest) -> PexRequest:
    """Takes the place of Pants's rule that describes the PEX of some targets."""
    plain = await pants_rule(request)
    # The others hold only requirements, for linters and for pytest.
    runs = request.include_local_dists or not request.internal_only
    local = await variants.local_packages(request.addresses) if runs else None
    if not (local and local.wheels):
        return plain
    whole = await pants_rule(replace(request, include_requirements=True))
    wanted = AddWheelsRequest(request, plain, whole, local)
    return (await add_wheels(wanted, **implicitly())).request


def rules() -> Any:
    return collect_rules()
