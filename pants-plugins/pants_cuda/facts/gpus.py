"""A machine's GPUs, and whether they are enough for a test."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from pants_cuda.errors import CudaError


class GpuNeeds(NamedTuple):
    gpus: int = 1
    capability: tuple[int, int] | None = None


class GpuModel(NamedTuple):
    name: str
    capability: tuple[int, int]

    @property
    def label(self) -> str:
        return f"{self.name} ({self.capability[0]}.{self.capability[1]})"


class Machine(NamedTuple):
    """A machine's driver and its models of GPU.

    It goes into cache keys, so it tells models apart but not two GPUs of one model.
    """

    cuda: tuple[int, int] | None  # The newest release that the driver supports.
    driver: str
    gpus: tuple[GpuModel, ...]
    problem: str | None


def driver_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """Those that decide which driver a process finds, and which GPUs it sees."""
    return {
        name: value
        for name, value in variables.items()
        if name == "LD_LIBRARY_PATH" or ("CUDA" in name and not name.startswith("PANTS_"))
    }


def parse_capability(value: object) -> tuple[int, int]:
    match = re.fullmatch(r"([1-9]\d?)\.(\d)|(?:sm_)?([1-9]\d?)(\d)", str(value).strip().lower())
    # Read as an SM, a bare major such as 10 would be 1.0, which every GPU passes.
    if not match or int(match[1] or match[3]) < 3:
        raise CudaError(f'{value!r} is not a compute capability. Write one such as "8.0" or "9.0".')
    return int(match[1] or match[3]), int(match[2] or match[4])


def suitable(machine: Machine, needs: GpuNeeds) -> list[GpuModel]:
    return [gpu for gpu in machine.gpus if gpu.capability >= (needs.capability or (0, 0))]


def shortfall(machine: Machine, needs: GpuNeeds) -> str | None:
    """Why the test can't run here, or None if it can."""
    if not machine.gpus:
        return machine.problem or "there is no GPU"
    if len(suitable(machine, needs)) >= needs.gpus:
        return None
    wanted = "a GPU" if needs.gpus == 1 else f"{needs.gpus} GPUs"
    if needs.capability:
        wanted += " of compute capability {}.{} or more".format(*needs.capability)
    labels = [gpu.label for gpu in machine.gpus]
    found = ", ".join(f"{labels.count(label)} x {label}" for label in sorted(set(labels)))
    return f"it needs {wanted}, and this machine has {found}"
