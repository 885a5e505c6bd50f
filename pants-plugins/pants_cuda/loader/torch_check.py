"""Import PyTorch before code that links it, and make sure that it is a release that fits."""

from __future__ import annotations

import re
from typing import NamedTuple


class TorchNeed(NamedTuple):
    release: tuple[int, ...]
    """Such as (2, 11), or (2, 9, 1) where patch releases may differ in their ABI."""
    exact: bool
    """Whether later releases are ruled out, as they are for PyTorch's full API."""
    cuda_major: int | None = None

    def describe(self) -> str:
        cuda = f" for CUDA {self.cuda_major}" if self.cuda_major else ""
        return f"PyTorch {'.'.join(map(str, self.release))}{cuda if self.exact else ' or newer'}"

    def allows(self, version: str) -> bool:
        release = tuple(map(int, re.findall(r"\d+", version)[: len(self.release)]))
        return release == self.release if self.exact else release >= self.release

    def fits(self, version: str, cuda: str | None) -> bool:
        major = str(cuda).partition(".")[0]
        return self.allows(version) and (not self.cuda_major or major == str(self.cuda_major))


def import_torch(name: str, need: TorchNeed) -> None:
    try:
        # As a statement, which tools such as PyInstaller can see.
        import torch  # pants: no-infer-dep
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise ImportError(f"{name} needs {need.describe()}, which isn't installed") from None
    cuda = torch.version.cuda
    if not need.fits(torch.__version__, cuda):
        raise ImportError(
            f"{name} was built for {need.describe()}, but this is PyTorch {torch.__version__}"
            f" {f'for CUDA {cuda}' if cuda else 'without CUDA'}. Install a build of one that"
            " matches the other"
        )
