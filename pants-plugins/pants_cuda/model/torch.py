"""A PyTorch release to build against, and the two interfaces that it offers."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from pants_cuda.facts.lock import Part
from pants_cuda.facts.torch_lock import (
    SERIES_WITH_ONE_ABI,
    TorchBuild,
    TorchLock,
    series_of,
    shipped_torch_locks,
)
from pants_cuda.model.toolchain import LocatedPart

FULL, STABLE = "full", "stable"
# As a `LinkInput.use`, each API stands for a stub that offers it. This one is our own code.
GLUE = "glue"
# The parts of a release are named after the folders that `toolchain/torch_tool.py` describes.
TORCH, SYMBOLS, PACKAGE = "torch", "symbols", "package"


def strongest(apis: Iterable[str | None]) -> str | None:
    used = set(apis)
    return next((api for api in (FULL, STABLE) if api in used), None)


@dataclass(frozen=True)
class Torch:
    address: str
    lock: TorchLock

    @property
    def series(self) -> tuple[int, int]:
        return series_of(self.lock.version)

    @property
    def label(self) -> str:
        """Its series, such as `2.11`."""
        return f"{self.series[0]}.{self.series[1]}"

    @property
    def is_shipped(self) -> bool:
        """Whether the plugin has a lock of this release, for any CUDA."""
        return any(
            lock.version == self.lock.version.partition("+")[0] for lock in shipped_torch_locks()
        )

    def release(self, api: str) -> tuple[int, ...]:
        """What a version must start with, or for the stable API be at least."""
        if api == STABLE or self.series in SERIES_WITH_ONE_ABI:
            return self.series
        return tuple(map(int, re.findall(r"\d+", self.lock.version)[:3]))

    def requirement(self, api: str) -> str:
        if api == STABLE:
            return f"torch>={self.label}"
        if self.series in SERIES_WITH_ONE_ABI:
            return f"torch=={self.label}.*"
        return f"torch=={self.lock.version.partition('+')[0]}"

    def part(self, name: str, build: TorchBuild) -> LocatedPart:
        source = Part(TORCH, (build.package,))
        return LocatedPart(f"{TORCH}/{name}", source, f" {self.lock.version} for {build.platform}")
