"""Import PyTorch before code that links it, and make sure that it is a release that fits."""

from __future__ import annotations

import importlib
import importlib.util
import os
import re
import sys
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


def import_torch(name: str, need: TorchNeed) -> None:
    try:
        torch = importlib.import_module("torch")
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise ImportError(f"{name} needs {need.describe()}, which isn't installed") from None
    cuda, fits = torch.version.cuda, need.allows(torch.__version__)
    if not fits or (need.cuda_major and str(cuda).partition(".")[0] != str(need.cuda_major)):
        raise ImportError(
            f"{name} was built for {need.describe()}, but this is PyTorch {torch.__version__}"
            f" {f'for CUDA {cuda}' if cuda else 'without CUDA'}. Install a build of one that"
            " matches the other"
        )


def become_extension(name: str, folder: str, file: str, need: TorchNeed) -> None:
    """Python prefers a package to an extension of the same name, so that package runs first."""
    import_torch(name, need)
    spec = importlib.util.spec_from_file_location(name, os.path.join(os.path.dirname(folder), file))
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
