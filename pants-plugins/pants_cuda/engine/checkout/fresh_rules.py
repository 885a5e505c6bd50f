"""Checks what Pants believes about files against the disk, and makes it read them again."""

from __future__ import annotations

import fnmatch
import os
import posixpath
import stat
import time
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from pants.base.build_environment import get_buildroot
from pants.engine.fs import PathGlobs
from pants.engine.internals.session import RunId
from pants.engine.streaming_workunit_handler import (
    WorkunitsCallbackFactory,
    WorkunitsCallbackFactoryRequest,
)
from pants.engine.unions import UnionRule
from pants.option.global_options import GlobalOptions

from pants_cuda.engine.checkout.globs import escape_glob
from pants_cuda.engine.checkout.ledger import ABSENT, Ledger, Stamp, with_folders
from pants_cuda.engine.compat.api import (
    collect_rules,
    path_globs_to_digest,
    path_globs_to_paths,
    rule,
)
from pants_cuda.engine.compat.scheduler import can_forget_files, find_schedulers, forget_files
from pants_cuda.engine.files import files_in
from pants_cuda.errors import CudaError

LEDGER = Ledger(get_buildroot(), time.time_ns())
_USUALLY_IGNORED = (".", "dist", "__pycache__")


def _read_again(paths: Collection[str]) -> None:
    if not can_forget_files():
        raise CudaError("Files have changed that pantsd doesn't know of. Run with `--no-pantsd`.")
    forget_files({*paths, *map(posixpath.dirname, paths)})


def _before_each_run() -> None:
    # With no scheduler, only a build of ours that meets such a file is stopped.
    if can_forget_files() and (changed := LEDGER.to_read_again()):
        _read_again(changed)
        LEDGER.trust(changed)


class BeforeEachRun:
    pass


@rule
async def before_each_run(request: BeforeEachRun) -> WorkunitsCallbackFactory:
    """Has the files that changed read again at the start of each run.

    Pants calls such factories before it reads any target, when no work can be lost yet.
    """
    find_schedulers()
    return WorkunitsCallbackFactory(_before_each_run)


async def _misread_files(stamps: dict[str, Stamp]) -> list[str]:
    files = sorted(path for path, stamp in stamps.items() if not stat.S_ISDIR(stamp.mode))
    if not files:
        return []
    believed = await files_in(await path_globs_to_digest(PathGlobs(map(escape_glob, files))))
    return [
        path
        for path in files
        if (None if stamps[path] == ABSENT else LEDGER.fingerprint(path))
        != (believed[path].file_digest.fingerprint if path in believed else None)
    ]


async def _unlisted_paths(stamps: dict[str, Stamp], suffixes: set[str]) -> list[str]:
    """What a glob would miss, as Pants hasn't seen it appear."""
    new = [
        path
        for folder, stamp in stamps.items()
        if stat.S_ISDIR(stamp.mode)
        for path, is_folder in LEDGER.new_names(folder)
        if not posixpath.basename(path).startswith(_USUALLY_IGNORED)
        and (is_folder or posixpath.splitext(path)[1] in suffixes)
    ]
    if not new:
        return []
    seen = await path_globs_to_paths(PathGlobs(map(escape_glob, new)))
    return sorted(set(new) - {*seen.files, *seen.dirs})


async def ensure_fresh(paths: Iterable[str], *, globbed: bool = False) -> None:
    """Has Pants read again those files that it is wrong about, and watches them all.

    From now on, a change to these files or their folders reaches the next run at the latest.
    """
    paths = set(paths)
    doubted = LEDGER.doubtful(paths)
    stale = await _misread_files(doubted)
    if globbed:
        stale += await _unlisted_paths(doubted, {posixpath.splitext(path)[1] for path in paths})
    # First, so that a file that Pants ignores can't make the rule start again for ever.
    LEDGER.trust(doubted)
    if stale:
        _read_again(stale)


@dataclass(frozen=True)
class Fresh:
    pass


@dataclass(frozen=True)
class WatchRequest:
    folders: tuple[str, ...]  # Those of targets.
    files: tuple[str, ...]  # What they read, which may be missing.


@rule
async def watch_targets(request: WatchRequest, options: GlobalOptions) -> Fresh:
    """Keeps these files fresh, and the BUILD files and preludes that define the targets."""
    preludes = await path_globs_to_paths(PathGlobs(options.build_file_prelude_globs))
    paths = {*request.files, *preludes.files}
    # A BUILD file further up may hold `__defaults__`.
    for folder in with_folders(request.folders):
        here = os.path.join(LEDGER.root, folder)
        names = os.listdir(here) if os.path.isdir(here) else []
        for pattern in options.build_patterns:
            paths.update(posixpath.join(folder, name) for name in fnmatch.filter(names, pattern))
    await ensure_fresh(paths, globbed=True)
    return Fresh()


@dataclass(frozen=True)
class CheckAfterBuildRequest:
    built: Hashable  # What was made, so that each result gets a check after it.


@rule
async def check_after_build(request: CheckAfterBuildRequest, run: RunId) -> Fresh:
    """Has Pants read again what was edited while the build ran."""
    changed = {path: s for path, s in LEDGER.changed().items() if not stat.S_ISDIR(s.mode)}
    stale = await _misread_files(changed)
    LEDGER.trust(changed)
    if stale:
        _read_again(stale)
    return Fresh()


def rules() -> Any:
    return (*collect_rules(), UnionRule(WorkunitsCallbackFactoryRequest, BeforeEachRun))
