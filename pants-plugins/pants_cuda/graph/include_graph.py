"""Guesses the files that a source reads, by following includes from file to file.

The guess only saves time. The compiler reports whatever else it looks for.
"""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from pants_cuda.graph.includes import Include, IncludeScan, scan
from pants_cuda.sandbox.layout import from_sandbox_root


class IncludeClosure(NamedTuple):
    paths: tuple[str, ...]  # As the compiler will spell them.
    external: frozenset[str]  # Names that are not in the repository.


def candidates(include: Include, includer: str, include_dirs: Sequence[str]) -> list[str]:
    """Where the compiler looks, in order, with any `..` still in place."""
    folders = (posixpath.dirname(includer), *include_dirs) if include.quoted else include_dirs
    paths = (from_sandbox_root(posixpath.join(folder, include.name)) for folder in folders)
    return [path for path in paths if _in_repository(path)]


def _in_repository(path: str) -> bool:
    return "\0" not in path and posixpath.normpath(path).split("/")[0] not in ("", ".", "..")


class IncludeGraph:
    """The includes that lead from some sources to other files.

    Every candidate that exists counts, not just the first, which also serves `include_next`. An
    include by macro is taken to mean `hints`, and the files that its own file's macros name.
    """

    def __init__(
        self,
        sources: Iterable[str],
        include_dirs: Sequence[str],
        *,
        forced: Iterable[str] = (),
        hints: Iterable[str] = (),
    ) -> None:
        self._include_dirs, self._hints = include_dirs, tuple(hints)
        self._forced = [Include(name, True, False) for name in forced]
        self._real: dict[str, str] = {}
        self._includes: dict[str, list[Include]] = {}
        self._edges: dict[str, tuple[list[str], set[str]]] = {}
        self._wanted = {*sources, *self._candidates("", self._forced)}
        self._asked: set[str] = set()

    def wanted(self) -> list[str]:
        """The paths to `add` next, of which few exist. None are left once the graph is whole."""
        wanted, self._wanted = self._wanted - self._asked, set()
        self._asked |= wanted
        return sorted(wanted)

    def add(self, real_paths: Mapping[str, str], contents: Mapping[str, bytes]) -> None:
        """Takes in the files that `wanted` asked for.

        `contents` is by real path, which has no link or `..`.
        """
        self._real.update(real_paths)
        for path, content in contents.items():
            if path not in self._includes:
                self._includes[path] = self._guesses(path, scan(content, path))
                self._wanted.update(self._candidates(path, self._includes[path]))

    def closure(self, source: str) -> IncludeClosure:
        forced, external = self._resolve("", self._forced)
        queue = [path for path in dict.fromkeys((source, *forced)) if path in self._real]
        paths = set(queue)
        for real in map(self._real.__getitem__, queue):
            if real not in self._edges:
                self._edges[real] = self._resolve(real, self._includes[real])
            found, missing = self._edges[real]
            external |= missing
            queue += set(found) - paths
            paths.update(found)
        return IncludeClosure(tuple(sorted(paths)), frozenset(external))

    def _guesses(self, path: str, found: IncludeScan) -> list[Include]:
        hints = [*found.hints, *self._hints] if found.computed else []
        # PyTorch's headers aren't scanned. They include these last, so each would cost a whole try.
        if any(include.name == "torch/extension.h" for include in found.includes):
            hints.append("Python.h")
        if posixpath.basename(path) == "Python.h":
            hints.append("frameobject.h")
        return [*found.includes, *(Include(name, True, True) for name in hints)]

    def _candidates(self, path: str, includes: Iterable[Include]) -> list[str]:
        return [place for i in includes for place in candidates(i, path, self._include_dirs)]

    def _resolve(self, path: str, includes: Iterable[Include]) -> tuple[list[str], set[str]]:
        found, missing = [], set()
        for include in includes:
            existing = [place for place in self._candidates(path, [include]) if place in self._real]
            found += existing
            if not existing:
                missing.add(include.name)
        return found, missing
