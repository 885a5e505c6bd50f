"""Lets a build after an edit start from the one before it, which pantsd keeps.

Its objects are only a guess, so that one pass may be enough. That pass's own compiles still have to
confirm each of them.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

from pants.engine.fs import Digest
from pants.util.frozendict import FrozenDict

from pants_cuda.backend.compilations import CompileGroup
from pants_cuda.backend.compile_rules import AnsweredCall, compile_all, groups_of
from pants_cuda.backend.device_checks import check_device_code
from pants_cuda.backend.knowledge import BuildKnowledge, FinishedPass, SettledBuild, learn_from_pass
from pants_cuda.backend.project import ProjectBuild
from pants_cuda.engine.checkout.path_rules import Overlay, list_overlay
from pants_cuda.engine.compat.api import implicitly
from pants_cuda.engine.files import files_in
from pants_cuda.model.binary import Binary

LAST_BUILDS: dict[Hashable, SettledBuild] = {}


async def owes_nothing_to_earlier_passes(build: ProjectBuild, settled: SettledBuild) -> bool:
    own = await learn_from_pass(build, BuildKnowledge(), settled.last, settled.answers)
    return replace(own, results=settled.known.results) == settled.known


def _read_by(answer: AnsweredCall) -> set[str]:
    request = answer.compiled.request
    return {file.path for file in (*request.files, *request.embedded)}


def _is_reusable(answer: AnsweredCall) -> bool:
    """Whether an earlier build's result may be used again.

    A failure may have had a cause that has passed, and a twin is checked against `portable`.
    """
    return answer.compiled.failure is None and not answer.line.call.twin_of


async def _edited_files(old: Binary, new: Binary) -> set[str] | None:
    """The files in which two groups' trees differ. None if flags do, or if there is a new file."""
    (first,), (second,) = old.compilations, new.compilations
    alike = replace(first, tree=second.tree, sources=second.sources)
    if replace(old, compilations=(alike,)) != new:
        return None
    assert isinstance(first.tree, Overlay) and isinstance(second.tree, Overlay)
    before = (await list_overlay(first.tree, **implicitly())).files
    after = (await list_overlay(second.tree, **implicitly())).files
    if after.keys() - before.keys():
        return None
    return {path for path, file in before.items() if after.get(path) != file}


async def answer_calls(
    build: ProjectBuild, done: FinishedPass, known: BuildKnowledge, before: SettledBuild | None
) -> dict[str, AnsweredCall]:
    """Makes the pass's compiles, but for those whose flags and inputs are as they were before.

    To Pants, any edit gives each compile a new tree, which it would search again.
    """
    groups = await groups_of(build, done.reply, done.result.calls, done.sources, done.requirements)
    check_device_code(build, done.result, groups, known.results)
    if before is None or before.last.mounts != done.mounts:
        return await compile_all(build, groups)
    kept, rest = dict[str, AnsweredCall](), []
    for group in groups:
        edits: dict[int, set[str] | None] = {}
        (compilation,), stale = group.binary.compilations, {}
        for source, lines in zip(compilation.sources, group.lines):
            old = before.answers.get(lines[0].call.key)
            if old and id(old.binary) not in edits:
                edits[id(old.binary)] = await _edited_files(old.binary, group.binary)
            edited = edits[id(old.binary)] if old and _is_reusable(old) else None
            if old and edited is not None and not edited & _read_by(old):
                kept.update(
                    (n.call.key, AnsweredCall(n, old.compiled, group.binary)) for n in lines
                )
            else:
                stale[source] = lines
        if stale:
            binary = replace(group.binary, compilations=(replace(compilation, sources=(*stale,)),))
            rest.append(CompileGroup(binary, list(stale.values())))
    return {**kept, **await compile_all(build, rest)}


async def head_start(build: ProjectBuild, before: SettledBuild, sources: Digest) -> BuildKnowledge:
    answers = before.answers
    old, new = await files_in(before.last.sources), await files_in(sources)
    read = set[str]().union(*map(_read_by, answers.values()))
    # Any other edit might change the commands, and then each source would be compiled twice.
    if old.keys() == new.keys() and all(path in read for path in new if new[path] != old[path]):
        answers = await answer_calls(
            build, replace(before.last, sources=sources), BuildKnowledge(), before
        )
    return replace(before.known, results=FrozenDict({k: a.result for k, a in answers.items()}))
