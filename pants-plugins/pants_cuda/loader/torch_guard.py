"""Have PyTorch imported and checked before a module that links it is loaded.

The dynamic linker would fail on a missing library or symbol before any code of the module's ran.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from pants_cuda.loader.torch_check import TorchNeed, import_torch


class AfterTorchLoader(ExtensionFileLoader):
    need: TorchNeed

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        import_torch(spec.name, self.need)
        return super().create_module(spec)


class TorchGuard:
    """A finder that has PyTorch imported before the modules that link it.

    It leaves the search to the other finders, and imports nothing until a module is loaded.
    """

    def __init__(self, needs: Mapping[str, TorchNeed]) -> None:
        self._needs = needs

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._needs:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        finders = (finder for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        if spec and isinstance(spec.loader, ExtensionFileLoader):
            spec.loader = loader = AfterTorchLoader(name, spec.loader.path)
            loader.need = self._needs[name]
        return spec


def _is_other_release(need: TorchNeed) -> bool:
    """Whether the installed PyTorch is known not to fit. It isn't imported for that."""
    spec = PathFinder.find_spec("torch")
    folders = list(spec.submodule_search_locations or ()) if spec else []
    file = os.path.join(folders[0], "version.py") if folders else ""
    if not os.path.isfile(file):
        return False
    facts: dict[str, Any] = {}
    with open(file, "rb") as source:
        exec(source.read(), facts)
    return "__version__" in facts and not need.fits(facts["__version__"], facts.get("cuda"))


def guard_files(folder: str, needs: Mapping[str, TorchNeed]) -> None:
    """Have ctypes refuse the files that were built for another PyTorch than the installed one.

    `torch.ops.load_library` goes past every finder, and only an audit hook sees it. That can't be
    removed and slows the whole process, so it is added only to give the error.
    """
    unfit = set(filter(_is_other_release, set(needs.values())))
    paths = {os.path.realpath(f"{folder}/{f}"): need for f, need in needs.items() if need in unfit}

    def refuse(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "ctypes.dlopen" and (path := os.path.realpath(arguments[0] or "")) in paths:
            import_torch(os.path.basename(path), paths[path])

    if paths:
        sys.addaudithook(refuse)
