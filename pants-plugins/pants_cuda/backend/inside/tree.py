"""Follows what the build does to its files, so that each compile can see them as they were."""

from __future__ import annotations

import bisect
import os
import posixpath
import re
import shutil
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pants_cuda.backend import paths
from pants_cuda.backend.inside.machine import BuildMachine, is_untouched
from pants_cuda.backend.job import TreeChanges
from pants_cuda.sandbox.hashing import sha256_of
from pants_cuda.sandbox.layout import WORK, from_sandbox_root
from pants_cuda.sandbox.walk import files_below

LOG = f"{WORK}/events"
# The kinds of record that `confine.c` writes. The last names a host, and the others a file.
READ, WRITTEN, RUN, NETWORK = "r", "w", "x", "n"

# No compiler reads these, and they differ from pass to pass.
_NO_SOURCE = re.compile(
    r"/CMakeFiles/(\d|CMakeScratch|CMakeTmp|(?!.*\.(h|hxx|c|cc|cpp|cxx|cu)$))|/CMakeCache\.txt"
    r"|/meson-(private|logs|info)/|/\.(cmake/|ninja_|git(/|$))"
    r"|\.(o|obj|a|d|gch|rsp|so[.\d]*|dll|pyd|exe|whl|ninja|cmake)$"
)


class WatchedTree:
    def __init__(self, machine: BuildMachine, sources: set[str]) -> None:
        self._machine, self._sources, self._ordered = machine, sources, sorted(sources)
        self._written: dict[str, object] = {}  # Each with how it last stood on the disk.
        self._hashes: dict[str, str] = {}
        self._removed: set[str] = set()
        self._offset = 0
        self.ignored: set[str] = set()
        self.changes: dict[TreeChanges, int] = {}
        self.hosts: list[str] = []
        self.on_use: Callable[[str, str, str], None] = lambda kind, program, path: None
        Path(LOG).touch()
        Path(paths.CHANGED).mkdir()

    def catch_up(self) -> None:
        with open(LOG, "rb") as log:
            log.seek(self._offset)
            words = log.read().split(b"\0")[:-1]
        for first, second in zip(words[::2], words[1::2]):
            self._offset += len(first) + len(second) + 2
            kind, text = chr(first[0]), os.fsdecode(second)
            if kind == NETWORK:
                self.hosts.append(text)
                continue
            path = posixpath.normpath(text)
            self.on_use(kind, os.fsdecode(first[1:]), path)
            if kind == WRITTEN:
                self.watch(path)

    def watch(self, path: str) -> None:
        watched = paths.is_inside(path, paths.REPOSITORY, paths.seen_by_build(paths.BUILD))
        if watched and path not in self._written and not _NO_SOURCE.search(path):
            self._written[path] = None
            self.watch(self._machine.seen(self._machine.real(path)))

    def _sources_at(self, path: str) -> list[str]:
        """The source of this name, or all in the folder. `0` is the character after `/`."""
        first, last = (bisect.bisect_left(self._ordered, path + end) for end in "/0")
        return [path] if path in self._sources else self._ordered[first:last]

    def _look_at(self, path: str) -> None:
        try:
            found = os.stat(self._machine.root + path)
        except OSError:
            if self._written[path] != ():
                self._written[path] = ()
                self._hashes.pop(path, None)
                self._removed.update(self._sources_at(path))
            return
        stamp, real = (found.st_ctime_ns, found.st_ino, found.st_size), self._machine.real(path)
        if stamp == self._written[path]:
            return
        self._written[path] = stamp
        if stat.S_ISDIR(found.st_mode):
            for file in files_below(real):
                inner = f"{path}/{file.relative_to(real)}"
                if inner not in self._sources or not is_untouched(file):
                    self.watch(inner)
        elif stat.S_ISREG(found.st_mode):
            copy = shutil.copyfile(real, f"{WORK}/copy")
            self._hashes[path] = sha256_of(copy)
            os.replace(copy, f"{paths.CHANGED}/{self._hashes[path]}")
            self._removed.discard(path)

    def now(self) -> int:
        """The number of the tree's present state among `changes`."""
        self.catch_up()
        done = set(self.ignored)
        while waiting := self._written.keys() - done:
            for path in waiting:
                # Another job of the build may remove it meanwhile.
                with suppress(FileNotFoundError):
                    self._look_at(path)
            done |= waiting
        written = (
            (from_sandbox_root(p), h) for p, h in self._hashes.items() if p not in self.ignored
        )
        removed = map(from_sandbox_root, self._removed)
        state = TreeChanges(tuple(sorted(written)), tuple(sorted(removed)))
        return self.changes.setdefault(state, len(self.changes))
