"""Makes a Python import the unpacked wheel, whatever else is on its path.

pytest imports this module. The Pythons that tests start find a copy of it through PYTHONPATH, so it
needs nothing but the standard library.
"""

from __future__ import annotations

import importlib
import json
import os
import site
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder

VARIABLE = "_PANTS_CUDA_WHEEL"


class WheelFinder:
    """Finds modules in the wheel first. pytest puts the folders of tests first on `sys.path`."""

    def __init__(self, site: str, roots: Sequence[str], tests: Sequence[str], whole: bool) -> None:
        self._site, self._roots, self._tests, self._whole = site, roots, tests, whole

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        parents = name.split(".")[:-1]
        folder = os.path.join(self._site, *parents)
        if path is not None and folder not in path:
            return None
        spec = PathFinder.find_spec(name, [folder])
        if spec:
            # A namespace package has portions elsewhere, which the ordinary search gathers.
            return spec if spec.origin else None
        return self._source_within_package(name, parents) if parents else None

    def _source_within_package(self, name: str, parents: Sequence[str]) -> ModuleSpec | None:
        """Finds a module that the wheel lacks. A wheel under test may lack only tests."""
        for root in self._roots:
            spec = PathFinder.find_spec(name, [os.path.join(root, *parents)])
            stem = os.path.join(root, *name.split("."))
            is_test = any(t == f"{stem}.py" or t.startswith(f"{stem}/") for t in self._tests)
            if spec and (is_test or not self._whole or name.endswith(".conftest")):
                return spec
        return None


def activate() -> None:
    settings = json.loads(os.environ[VARIABLE])
    sys.meta_path.insert(0, WheelFinder(*map(settings.get, ("site", "roots", "tests", "whole"))))
    sys.path.insert(0, settings["site"])
    # For its `.pth` files.
    site.addsitedir(settings["site"])
    # Last, so that the test's own resolve wins.
    sys.path.extend(settings["requirements"])


def _run_the_hidden_sitecustomize() -> None:
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ModuleNotFoundError as error:
        sys.modules[__name__] = this
        if error.name != __name__:
            raise


if __name__ == "sitecustomize":
    if VARIABLE in os.environ:
        activate()
    _run_the_hidden_sitecustomize()
