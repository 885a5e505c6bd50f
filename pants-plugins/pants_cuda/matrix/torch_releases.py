"""Which PyTorch releases get wheels of their own, and what each wheel needs of PyTorch."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pants_cuda.errors import CudaError, blaming
from pants_cuda.loader.torch_check import TorchNeed
from pants_cuda.matrix.plans import WheelPlan
from pants_cuda.model.toolchain import Toolchain
from pants_cuda.model.torch import FULL, Torch
from pants_cuda.plan.torch import api_of
from pants_cuda.plan.torch_checks import locked_build, minor_mismatches

logger = logging.getLogger(__name__)


def torch_requirement(wheel: WheelPlan) -> str | None:
    api, torch = api_of(wheel.plan), wheel.variant.torch
    return torch.requirement(api) if api and torch else None


def runs_with(wheel: WheelPlan, installed: str) -> bool:
    """Whether it works with this version of PyTorch, as one that doesn't use PyTorch does."""
    api, torch = api_of(wheel.plan), wheel.variant.torch
    return not (api and torch) or TorchNeed(torch.release(api), api == FULL).allows(installed)


def best_first(wheels: Sequence[WheelPlan], installed: str | None) -> list[WheelPlan]:
    """Sorts the wheels: those for the version of PyTorch that is at hand, and then the newest."""

    def rank(wheel: WheelPlan) -> tuple[bool, tuple[int, ...]]:
        torch = wheel.variant.torch
        at_hand = bool(torch and installed and runs_with(wheel, installed))
        return at_hand, torch.series if torch else ()

    return sorted(wheels, key=rank, reverse=True)


def across_releases(
    address: str, planned: Sequence[list[WheelPlan]], toolchains: Sequence[Toolchain]
) -> tuple[WheelPlan, ...]:
    """Chooses the wheels to build over all PyTorch releases.

    `planned` has a list for each platform and release, with the older releases first.
    """
    notes: list[str] = []
    wheels = tuple(_worth_building(address, planned, notes))
    taken = {toolchain for wheel in wheels for toolchain, _ in wheel.variant.toolchains}
    notes += (
        f"no release in the field `torch` takes {toolchain.address}, so nothing is built with it."
        for toolchain in toolchains
        if toolchain not in taken
    )
    if planned[0][0].variant.torch and not any(wheel.variant.torch for wheel in wheels):
        raise CudaError(
            f"{address}, field `torch`: nothing in the wheel uses PyTorch. Set `torch_api` on the"
            " targets that do, or remove this field."
        )
    if len(
        {
            (w.local_version, w.tags, w.platform, w.plan.projects and w.variant.python)
            for w in wheels
        }
    ) < len(wheels):
        raise CudaError(
            f"{address}, field `local_version`: the wheels for several PyTorch releases would have"
            " one name. Put {torch} in it, or name one release in the field `torch`."
        )
    for note in dict.fromkeys(notes):
        logger.warning(f"{address}: {note}")
    return wheels


def _worth_building(
    address: str, planned: Sequence[list[WheelPlan]], notes: list[str]
) -> Iterator[WheelPlan]:
    """Leaves out the wheels that others serve.

    Without the full API, a platform's wheels for the oldest release serve all the others.
    """
    served = set()
    for wheels in planned:
        first = wheels[0]
        api, torch = api_of(first.plan), first.variant.torch
        if torch and api == FULL:
            with blaming(address, "pythons"):
                yield from _for_its_pythons(wheels, torch, notes)
            notes += minor_mismatches(first.plan, torch)
        elif first.platform not in served:
            served.add(first.platform)
            yield from (wheel if api else _without_torch(wheel) for wheel in wheels)


def _without_torch(wheel: WheelPlan) -> WheelPlan:
    return replace(wheel, variant=replace(wheel.variant, torch=None))


def _for_its_pythons(wheels: list[WheelPlan], torch: Torch, notes: list[str]) -> list[WheelPlan]:
    platform = wheels[0].platform
    offered, kept, skipped = locked_build(torch, platform).pythons, [], []
    for wheel in wheels:
        python = wheel.variant.python
        if python and wheel.tags.abi != "abi3" and python.name not in offered:
            skipped.append(python.name)
        else:
            kept.append(wheel)
    lack = f"PyTorch {torch.lock.version} for {platform.tag} has no Python {', '.join(skipped)}"
    if not kept:
        raise CudaError(f"{lack}. List one of {', '.join(offered)}.")
    if skipped:
        notes.append(f"{lack}, so no wheel is built for that.")
    return kept
