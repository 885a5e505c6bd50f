"""Imports an editable package: its Python from the checkout, and all else as it was built.

This module is installed with the package, and so is the one module of the plugin that it imports.
"""

from __future__ import annotations

import os
import sys
import zlib
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import (
    EXTENSION_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    ModuleSpec,
    PathFinder,
    SourceFileLoader,
)
from types import CodeType, ModuleType
from typing import Any

from pants_cuda.goals.develop.mirror import Mirror, module_stem

_LOADERS = ((ExtensionFileLoader, EXTENSION_SUFFIXES), (SourceFileLoader, [".py"]))


def checksum_of(path: str) -> str | None:
    """The sha256 of a file that may have been deleted."""
    import hashlib  # It takes longer to import than all the rest, and is seldom needed.

    with suppress(FileNotFoundError), open(path, "rb") as file:
        return hashlib.sha256(file.read()).hexdigest()
    return None


def _with_filename(code: CodeType, filename: str) -> CodeType:
    inner = (_with_filename(c, filename) if isinstance(c, CodeType) else c for c in code.co_consts)
    return code.replace(co_filename=filename, co_consts=tuple(inner))


class CheckoutLoader(SourceFileLoader):
    """Runs the checkout's code in a module whose `__file__` and bytecode are in site-packages."""

    def __init__(self, name: str, path: str, source: str) -> None:
        super().__init__(name, path)
        self._source = source

    def get_data(self, path: str) -> bytes:
        return super().get_data(self._source if path == self.path else path)

    def path_stats(self, path: str) -> dict[str, int]:
        """Dates the bytecode by the text. Python's own date misses two edits in one second."""
        text = self.get_data(path)
        return {"mtime": zlib.crc32(text), "size": len(text)}

    def get_code(self, fullname: str) -> CodeType:
        try:
            code = super().get_code(fullname)
        except SyntaxError as error:
            error.filename = self._source
            raise error.with_traceback(None) from None
        assert code
        return _with_filename(code, self._source)


class HookedCheckoutLoader(CheckoutLoader):
    """First runs the statements that the wheel's writer has put in an `__init__.py`.

    Other modules do without it, since its frame shows in tracebacks and shifts a `stacklevel`.
    """

    def __init__(self, name: str, path: str, source: str, hooks: Sequence[str]) -> None:
        super().__init__(name, path, source)
        self._hooks = hooks

    def exec_module(self, module: ModuleType) -> None:
        for statement in self._hooks:
            exec(statement, vars(module))
        super().exec_module(module)


class CheckoutTestFinder:
    """Shows pytest's import hook the checkout, since it refuses a test from any other place."""

    def __init__(self, mirror: Mirror, hook: Any) -> None:
        self._mirror, self._hook = mirror, hook

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        source = self._mirror.source_of(f"{name.replace('.', '/')}.py") if path else None
        return self._hook.find_spec(name, [os.path.dirname(source)]) if source else None


class EditableFinder:
    """Finds the wheel's modules in site-packages, whatever the current folder holds."""

    def __init__(self, mirror: Mirror) -> None:
        self._mirror, self._manifest = mirror, mirror.manifest
        self._cure = f"pants cuda-develop {self._manifest['target']}"
        stems = filter(None, map(module_stem, mirror.built))
        self._tops = {*self._manifest["names"], *(stem.partition("/")[0] for stem in stems)}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in self._tops:
            return None
        try:
            if name in self._manifest["names"]:
                self._check_checkout(name)
                self._mirror.refresh_all()
                self._go_before_pytest()
            return self._spec(name)
        except OSError as error:
            raise ImportError(
                f"{name} is an editable install, and its files in {self._mirror.site} couldn't be"
                f" brought up to date: {error}",
                name=name,
            ) from None

    def _check_checkout(self, name: str) -> None:
        checkout = self._mirror.checkout
        if not any(os.path.exists(f"{checkout}/{path}") for path in self._manifest["names"][name]):
            raise ImportError(
                f"{name} is an editable install of {checkout}, where its files no longer are. Run"
                f" `{self._cure}` where the checkout is now, or uninstall it.",
                name=name,
            )
        for source, checksum in self._manifest["watched"].items():
            if checksum_of(f"{checkout}/{source}") != checksum:
                raise ImportError(
                    f"{checkout}/{source} has changed since {name} was built, and an edit to that"
                    f" file takes a build. Run `{self._cure}` again.",
                    name=name,
                )

    def _go_before_pytest(self) -> None:
        for index, finder in enumerate(sys.meta_path):
            if isinstance(finder, CheckoutTestFinder):
                return
            if type(finder).__name__ == "AssertionRewritingHook":
                sys.meta_path.insert(index, CheckoutTestFinder(self._mirror, finder))
                return

    def _spec(self, name: str) -> ModuleSpec | None:
        mirror, stem = self._mirror, name.replace(".", "/")
        sources = {path: mirror.refresh(path) for path in (f"{stem}/__init__.py", f"{stem}.py")}
        parent = os.path.dirname(f"{mirror.site}/{stem}")
        spec = FileFinder(parent, *_LOADERS).find_spec(name)
        if spec is None or spec.origin is None:
            # Python's own finder makes namespaces, and mustn't go by a listing that it remembers.
            if mirror.is_folder(stem):
                os.makedirs(f"{mirror.site}/{stem}", exist_ok=True)
            sys.path_importer_cache.pop(parent, None)
            return None
        path = spec.origin.removeprefix(f"{mirror.site}/")
        source, hooks = sources.get(path), self._manifest["hooks"].get(path)
        if source and hooks:
            spec.loader = HookedCheckoutLoader(name, spec.origin, source, hooks)
        elif source:
            spec.loader = CheckoutLoader(name, spec.origin, source)
        return spec if source or path in mirror.built else None


def start(dist_info: str) -> None:
    """Called from a `.pth` file, which Python may read twice."""
    if any(isinstance(finder, EditableFinder) for finder in sys.meta_path):
        return
    mirror = Mirror(os.path.join(os.path.dirname(__file__), dist_info))
    # For what goes past the finder, such as a script that is run by its path. A failure would stop
    # nothing here, and comes again as an error when the package is imported.
    with suppress(OSError):
        mirror.refresh_all()
    # Behind the wheel's guard for PyTorch, which wraps what the later finders give.
    sys.meta_path.insert(sys.meta_path.index(PathFinder), EditableFinder(mirror))
