"""Remembers how the files that builds have read stood on the disk.

pantsd learns of edits from a watcher, which misses a folder that is swapped and can lag behind many
edits. This is state outside Pants's graph, because its whole job is to doubt that graph. It decides
only what Pants must read again.
"""

from __future__ import annotations

import os
import posixpath
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pants_cuda.engine.checkout.routes import DiskEntry, entry_at
from pants_cuda.sandbox.hashing import sha256_of

# A second edit within one tick of a file system's clock may leave a file's times as they were.
_TICK_NANOS = 2 * 10**9


class Stamp(NamedTuple):
    changed: int = 0
    modified: int = 0
    inode: int = 0
    size: int = 0
    mode: int = 0


ABSENT = Stamp()


def with_folders(paths: Iterable[str]) -> set[str]:
    found = {""}
    for path in paths:
        while path not in found:
            found.add(path)
            path = posixpath.dirname(path)
    return found


class Ledger:
    def __init__(self, root: str, started: int) -> None:
        """`started` is a time before which Pants had read nothing."""
        self.root, self._started = root, started - _TICK_NANOS
        self._stamps: dict[str, Stamp] = {}
        self._unsettled: set[str] = set()
        self._entries: dict[str, DiskEntry] = {}
        self._shape = 0

    def stamp(self, path: str) -> Stamp:
        try:
            found = os.stat(os.path.join(self.root, path))
        except OSError:
            return ABSENT
        return Stamp(
            found.st_ctime_ns, found.st_mtime_ns, found.st_ino, found.st_size, found.st_mode
        )

    def fingerprint(self, path: str) -> str:
        return sha256_of(os.path.join(self.root, path))

    def is_new(self, stamp: Stamp) -> bool:
        return stamp == ABSENT or stamp.changed >= self._started

    def doubtful(self, paths: Iterable[str]) -> dict[str, Stamp]:
        """Watches the paths and their folders, and gives those that Pants may be wrong about."""
        fresh = {p: self.stamp(p) for p in with_folders(paths) if p not in self._stamps}
        doubted = {
            path: stamp
            for path, stamp in fresh.items()
            # A file keeps its times when a folder above it is swapped.
            if self.is_new(stamp)
            or any(
                self.is_new(fresh.get(folder) or self._stamps[folder])
                for folder in with_folders([path]) - {""}
            )
        }
        self.trust({path: stamp for path, stamp in fresh.items() if path not in doubted})
        return doubted

    def changed(self) -> dict[str, Stamp]:
        now = ((path, self.stamp(path), old) for path, old in list(self._stamps.items()))
        return {path: stamp for path, stamp, old in now if stamp != old}

    def to_read_again(self) -> dict[str, Stamp]:
        unsettled, self._unsettled = self._unsettled, set()
        return {**{path: self.stamp(path) for path in unsettled}, **self.changed()}

    def trust(self, stamps: dict[str, Stamp]) -> None:
        recent = time.time_ns() - _TICK_NANOS
        self._stamps.update(stamps)
        self._unsettled.update(path for path, stamp in stamps.items() if stamp.changed > recent)

    def new_names(self, folder: str) -> Iterator[tuple[str, bool]]:
        """What has appeared in it and isn't watched, each with whether it is a folder."""
        with os.scandir(os.path.join(self.root, folder)) as entries:
            for entry in entries:
                path = posixpath.join(folder, entry.name)
                if (
                    path not in self._stamps
                    and not entry.is_symlink()
                    and self.is_new(self.stamp(path))
                ):
                    yield path, entry.is_dir()

    def entry(self, path: str) -> DiskEntry:
        known = self._entries.get(path)
        return known or self._entries.setdefault(path, entry_at(self.root, path))

    def shape(self) -> int:
        """A number that changes when any answer of `entry` would."""
        if any(entry_at(self.root, p) != old for p, old in list(self._entries.items())):
            self._shape += 1
            self._entries = {}
        return self._shape
