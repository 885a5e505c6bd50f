"""Keeps the results of steps in a folder, and takes them from such folders in place of a run."""

from __future__ import annotations

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pants.base.build_root import BuildRoot
from pants.core.util_rules.distdir import DistDir
from pants.engine.fs import AddPrefix, RemovePrefix
from pants.engine.internals.session import RunId
from pants.engine.platform import Platform
from pants.engine.process import Process, ProcessCacheScope
from pants.util.frozendict import FrozenDict

from pants_cuda.engine.compat.api import add_prefix, collect_rules, described_rule, remove_prefix
from pants_cuda.engine.files import files_in
from pants_cuda.engine.local_rules import run_here
from pants_cuda.engine.remote.shard_key import shard_key
from pants_cuda.engine.remote.shard_tool import (
    FILES,
    FORMAT,
    NAME,
    PACK,
    PARTIAL,
    UNPACK,
    PackJob,
    ShardStep,
    title_of,
)
from pants_cuda.engine.replies import FinishedProcess
from pants_cuda.engine.subsystem import CudaShardSubsystem, CudaSubsystem

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Shards:
    offered: FrozenDict[str, tuple[str, ...]] = FrozenDict()  # Files, by their steps' keys.
    titles: frozenset[str] = frozenset()
    output: str | None = None
    platform: str = ""


def _results_in(folder: Path) -> list[Path]:
    paths = [p for p in sorted(folder.rglob("*")) if p.is_file() and not p.name.startswith(PARTIAL)]
    if others := [path for path in paths if not NAME.fullmatch(path.name)]:
        logger.warning(
            f"[cuda].shards_from: passing over {others[0]} and all else that `cuda-shard` didn't"
            f" write in format {FORMAT} ({len(others)} in all)."
        )
    if not paths:
        logger.warning(f"[cuda].shards_from: {folder} holds no shards, so all is compiled here.")
    return [path for path in paths if NAME.fullmatch(path.name)]


@described_rule(desc="Look for shards")
async def find_shards(
    cuda: CudaSubsystem,
    shard: CudaShardSubsystem,
    root: BuildRoot,
    dist: DistDir,
    platform: Platform,
    run: RunId,
) -> Shards:
    """Lists the steps that the given shards hold.

    Pants watches neither ignored files nor outside ones, so `run` makes each run look again.
    """

    def absolute(folder: str) -> Path:
        return Path(root.path, os.path.expanduser(folder))

    offered: dict[str, tuple[str, ...]] = {}
    titles = set()
    for path in _results_in(absolute(cuda.shards_from)) if cuda.shards_from else ():
        _, title, key, _ = path.name.split("-")
        offered[key] = (*offered.get(key, ()), str(path))
        titles.add(title)
    output = str(absolute(shard.output or f"{dist.relpath}/shards")) if shard.shard else None
    return Shards(FrozenDict(offered), frozenset(titles), output, platform.value)


async def take_from_shards(shards: Shards, process: Process) -> FinishedProcess | None:
    key = shard_key(process, shards.platform)
    if key not in shards.offered and title_of(process.description) in shards.titles:
        logger.info(f"The shards' `{process.description}` is from other inputs, so it runs here.")
    for path in shards.offered.get(key, ()):
        reply = await run_here(
            UNPACK,
            path,
            f"Take from a shard: {process.description}",
            outputs=(f"{FILES}/",),
            scope=ProcessCacheScope.PER_RESTART_SUCCESSFUL,
        )
        if reply.refusal is None:
            step = reply.answer
            digest = await remove_prefix(RemovePrefix(reply.run.digest, FILES))
            if (step.key, step.digest) == (key, digest.fingerprint):
                printed = (step.stdout.encode("latin-1"), step.stderr.encode("latin-1"))
                files = FrozenDict(await files_in(digest))
                return FinishedProcess(0, *printed, digest, files, step.milliseconds)
        why = reply.refusal or "it holds another step's files"
        logger.warning(f"Passing over {path}, the shards' `{process.description}`: {why}.")
    return None


async def add_to_shard(shards: Shards, process: Process, run: FinishedProcess) -> None:
    printed = (run.stdout.decode("latin-1"), run.stderr.decode("latin-1"))
    key = shard_key(process, shards.platform)
    step = ShardStep(key, process.description, run.digest.fingerprint, *printed, run.milliseconds)
    files = await add_prefix(AddPrefix(run.digest, FILES))
    description = f"Add to the shard: {process.description}"
    executables = tuple(path for path, file in run.files.items() if file.is_executable)
    assert shards.output
    packing = PackJob(step, shards.output, executables)
    reply = await run_here(PACK, packing, description, digest=files)
    reply.check()


def rules() -> Any:
    return collect_rules()
