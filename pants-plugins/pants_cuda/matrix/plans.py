"""What a `cuda_wheel` would build: a plan for each of its wheels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pants.engine.fs import FileEntry
from pants.engine.target import Target

from pants_cuda.facts.platforms import Platform
from pants_cuda.facts.pythons import Python
from pants_cuda.graph.rules import Graph
from pants_cuda.loader.torch_check import TorchNeed
from pants_cuda.metadata.declared import Declared
from pants_cuda.metadata.rules import ProjectRequest
from pants_cuda.model.binary import Binary, Plan
from pants_cuda.model.torch import FULL, STABLE
from pants_cuda.model.variant import Variant
from pants_cuda.plan.tags import Tags
from pants_cuda.targets import wheel_fields


def need_of(binaries: Sequence[Binary], variant: Variant) -> TorchNeed | None:
    using = [binary for binary in binaries if binary.torch_api]
    if not using or variant.torch is None:
        return None
    full = [binary for binary in using if binary.torch_api == FULL]
    majors = (binary.toolchain.toolkit.major for binary in full if binary.toolchain)
    release = variant.torch.release(FULL if full else STABLE)
    return TorchNeed(release, bool(full), next(majors, None))


@dataclass(frozen=True)
class WheelPlan:
    variant: Variant
    tags: Tags
    plan: Plan
    local_version: str | None
    files: tuple[FileEntry, ...] = ()  # What CMake projects install, at their paths in the wheel.

    @property
    def platform(self) -> Platform:
        return self.variant.platform


@dataclass(frozen=True)
class WheelPlans:
    """What a `cuda_wheel` would build. Only a CMake project makes this fetch or run anything."""

    target: Target
    graph: Graph
    wheels: tuple[WheelPlan, ...]
    declared: Declared

    @property
    def pythons(self) -> tuple[Python, ...]:
        return self.declared.pythons(self.target[wheel_fields.PythonsField].value)

    def metadata_of(self, wheel: WheelPlan) -> ProjectRequest:
        return ProjectRequest(
            self.target[wheel_fields.PyprojectField],
            self.target[wheel_fields.VersionField].value,
            wheel.local_version,
            need_of(wheel.plan.binaries, wheel.variant),
        )
