"""What the tools that read a project's metadata are asked. Paths are in their sandboxes."""

from __future__ import annotations

from dataclasses import dataclass

from pants_cuda.loader.torch_check import TorchNeed


@dataclass(frozen=True)
class FoundVersion:
    """What the checkout says of a project's version."""

    version: str  # Without the wheel's label.
    files: tuple[tuple[str, str], ...] = ()  # The paths and texts that its backend would write.


@dataclass(frozen=True)
class ProjectJob:
    pyproject: str
    version: str | None = None
    local_version: str | None = None
    requires: tuple[str, ...] = ()
    found: FoundVersion | None = None
    torch: TorchNeed | None = None
    built: str | None = None  # The dist-info folder of the project's own backend, if that ran.
