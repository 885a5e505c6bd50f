"""Lets a build after an edit start from the one before it, so that one pass may be enough.

This is only a guess that pantsd keeps. The pass's own compiles still have to confirm each object.
"""

from __future__ import annotations

from dataclasses import replace

from pants.engine.fs import Digest
from pants.util.frozendict import FrozenDict

from pants_cuda.backend.compile_rules import compile_all, groups_of
from pants_cuda.backend.knowledge import Knowledge, Settled, learn
from pants_cuda.backend.project import ProjectBuild
from pants_cuda.engine.files import files_in

_LAST: dict[tuple[str, object], Settled] = {}


def _slot(build: ProjectBuild) -> tuple[str, object]:
    return build.address, build.planned


def owes_nothing_to_earlier_passes(build: ProjectBuild, settled: Settled) -> bool:
    own = learn(build, Knowledge(), settled.last, settled.answers)
    return replace(own, results=settled.known.results) == settled.known


def remember(build: ProjectBuild, settled: Settled) -> None:
    if owes_nothing_to_earlier_passes(build, settled):
        _LAST[_slot(build)] = settled


async def head_start(build: ProjectBuild, sources: Digest) -> Knowledge | None:
    if (before := _LAST.get(_slot(build))) is None:
        return None
    last, answers = before.last, before.answers
    old, new = await files_in(last.sources), await files_in(sources)
    read = {file.path for answer in answers.values() for file in answer.compiled.request.files}
    # Any other edit might change the commands, and then each source would be compiled twice.
    if old.keys() == new.keys() and all(path in read for path in new if new[path] != old[path]):
        groups = await groups_of(build, last.reply, last.result.calls, sources, last.requirements)
        answers = await compile_all(build, groups)
    return replace(before.known, results=FrozenDict({k: a.result for k, a in answers.items()}))
