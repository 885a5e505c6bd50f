"""Whether a condition of a BUILD file holds for one build within a variant."""

from __future__ import annotations

from pants_cuda.facts import conditions
from pants_cuda.facts.archs import Archs
from pants_cuda.model.toolchain import Toolchain
from pants_cuda.model.variant import Variant


def holds(
    condition: str | None,
    variant: Variant,
    toolchain: Toolchain | None,
    archs: Archs,
    cpu: str | None,
) -> bool:
    platform = variant.platform
    context = conditions.Context(
        cuda=toolchain.toolkit.version if toolchain else None,
        platform=platform.tag,
        os=platform.os,
        machine=platform.machine,
        sms=(*archs.sms, *archs.ptx),
        cpu=cpu or "baseline",
        torch=variant.torch.series if variant.torch else None,
    )
    return condition is None or conditions.holds(condition, context)
