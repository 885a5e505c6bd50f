"""One cell of a wheel's or a program's matrix."""

from __future__ import annotations

from dataclasses import dataclass

from pants_cuda.facts.archs import Archs
from pants_cuda.facts.platforms import Platform
from pants_cuda.facts.pythons import Python
from pants_cuda.model.toolchain import Toolchain
from pants_cuda.model.torch import Torch

RUNTIME_MODES = ("bundle", "static", "pip", "system")


@dataclass(frozen=True)
class Variant:
    """The choices that flow down to libraries, which name none of them themselves.

    A wheel is identified by its variant. Its tags can't serve, since they leave choices out.
    """

    platform: Platform
    toolchains: tuple[tuple[Toolchain, Archs], ...]
    runtime: str = "bundle"
    bundle_libs: tuple[str, ...] = ()
    cpu: str | None = None
    python: Python | None = None  # None if nothing is built for a Python.
    oldest_python: Python | None = None  # What abi3 modules and build requirements target.
    torch: Torch | None = None
    torch_runtime: bool = False  # Whether it runs on the CUDA libraries that PyTorch installs.
