"""What a `cuda_wheel` would build: a plan for each of its wheels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pants.engine.target import Target

from pants_cuda.backend.project import ProjectBuild
from pants_cuda.errors import CudaError
from pants_cuda.facts.platforms import Platform
from pants_cuda.facts.pythons import Python, allows
from pants_cuda.graph.rules import Graph
from pants_cuda.loader.torch_check import TorchNeed
from pants_cuda.metadata.declared import DeclaredProject
from pants_cuda.metadata.rules import ProjectRequest
from pants_cuda.model.binary import Binary, Plan
from pants_cuda.model.torch import FULL, STABLE
from pants_cuda.model.variant import Variant
from pants_cuda.plan.tags import Tags, serves
from pants_cuda.targets import wheel_fields


def check_installs(requires_python: Any, tags: Tags) -> None:
    if tags.abi == "none":
        return
    pythons = (Python(tags.abi.endswith("t"), minor) for minor in range(50))
    if not any(serves(tags, p) and allows(requires_python, p.minor) for p in pythons):
        raise CudaError(
            f"no Python could install the {tags.python}-{tags.abi} wheel, since the project's"
            f" `requires-python` is {requires_python}. Change one of the two."
        )


def torch_need_of(binaries: Sequence[Binary], variant: Variant) -> TorchNeed | None:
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
    tags: Tags  # A project's own build may narrow them.
    plan: Plan
    local_version: str | None

    @property
    def platform(self) -> Platform:
        return self.variant.platform


@dataclass(frozen=True)
class WheelPlans:
    """What a `cuda_wheel` would build. No compiler is fetched or run to plan it."""

    target: Target
    graph: Graph
    wheels: tuple[WheelPlan, ...]
    pyproject: str
    declared: DeclaredProject
    projects: tuple[Target, ...] = ()
    metadata_from: str | None = None  # The project whose backend writes the wheel's metadata.

    @property
    def pythons(self) -> tuple[Python, ...]:
        return self.declared.pythons(self.target[wheel_fields.PythonsField].value)

    def metadata_of(self, wheel: WheelPlan) -> ProjectRequest:
        return ProjectRequest(
            str(self.target.address),
            self.pyproject,
            self.target[wheel_fields.VersionField].value,
            wheel.local_version,
            torch_need_of(wheel.plan.with_projects, wheel.variant),
            in_checkout=not any(target.has_origin for target in self.projects),
        )

    def builds_of(self, wheel: WheelPlan) -> list[ProjectBuild]:
        targets = {str(target.address): target for target in self.projects}
        metadata = replace(self.metadata_of(wheel), local_version=None, torch=None)
        alone, others = (
            len({p.binary.address for p in wheel.plan.projects}) == 1,
            wheel.plan.compiled,
        )
        return [
            ProjectBuild(
                targets[project.binary.address],
                project,
                metadata,
                gives_metadata=project.binary.address == self.metadata_from,
                only_user_of_cuda=alone
                and not any(c.archs for b in others for c in b.compilations),
                only_user_of_torch=alone and not any(binary.torch_api for binary in others),
            )
            for project in wheel.plan.projects
        ]
