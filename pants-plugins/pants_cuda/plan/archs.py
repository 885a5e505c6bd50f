"""Gives each toolchain of a variant its SMs, from the field `archs`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Optional

from pants_cuda.errors import CudaError
from pants_cuda.facts import conditions
from pants_cuda.facts.archs import Archs, parse_archs
from pants_cuda.facts.platforms import Platform
from pants_cuda.model.toolchain import Toolchain

ArchChoices = Sequence[tuple[Optional[str], Sequence[str]]]


def with_archs(
    toolchains: Iterable[Toolchain], choices: ArchChoices | None, platform: Platform
) -> tuple[tuple[Toolchain, Archs], ...]:
    """Pairs each toolchain with its SMs. `choices` is the value of the field `archs`."""
    return tuple((t, _archs(t, choices, platform) if choices else Archs()) for t in toolchains)


def _archs(toolchain: Toolchain, choices: ArchChoices, platform: Platform) -> Archs:
    toolkit = toolchain.toolkit
    context = conditions.Context(
        toolkit.version, platform.tag, platform.os, platform.machine, (), "baseline"
    )
    for condition, entries in choices:
        if condition is None or conditions.holds(condition, context):
            return parse_archs(entries, toolkit)
    raise CudaError(
        f"no condition holds for CUDA {toolkit.label} on {platform.tag}. Add one, such as"
        f' "cuda=={toolkit.label}".'
    )
