"""Gives a project's build its stand-in for PyTorch, and tells what that was asked in vain."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from pants_cuda.backend import paths
from pants_cuda.backend.inside.environment import SITE_PACKAGES, add_startup_module
from pants_cuda.backend.inside.machine import BuildMachine
from pants_cuda.backend.job import TorchStandInFacts
from pants_cuda.sandbox.layout import TORCH_MOUNT

_UNKNOWN = f"{paths.OURS}/unknown-to-torch"


def add_torch(machine: BuildMachine, torch: TorchStandInFacts) -> None:
    settings = {
        "folder": paths.seen_by_build(TORCH_MOUNT),
        "gpus": [divmod(number, 10) for number in torch.gpus],
        "cuda": torch.cuda,
        "unknown": _UNKNOWN,
    }
    add_startup_module(machine, "torch_standin", settings)
    site = SITE_PACKAGES.format(machine.bench.python.name)
    metadata = Path(TORCH_MOUNT, "METADATA").read_bytes()
    machine.write(f"{site}/torch-{torch.version}.dist-info/METADATA", metadata)


def was_imported(machine: BuildMachine) -> bool:
    return machine.real(_UNKNOWN).exists()


def unknown_names(machine: BuildMachine) -> Iterator[str]:
    if was_imported(machine):
        yield from dict.fromkeys(machine.real(_UNKNOWN).read_text().splitlines())
