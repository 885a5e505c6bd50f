"""What the passes of one project's build have shown so far."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pants.engine.fs import Digest, FileEntry
from pants.util.frozendict import FrozenDict

from pants_cuda.backend import paths
from pants_cuda.backend.compile_rules import AnsweredCall
from pants_cuda.backend.job import PassResult, TidyWheel
from pants_cuda.backend.libraries import named_dependencies
from pants_cuda.backend.project import ProjectBuild
from pants_cuda.compile.command import wants_debug_info
from pants_cuda.engine.replies import Reply
from pants_cuda.errors import blaming
from pants_cuda.facts.schemes import rpath
from pants_cuda.graph.rules import Graph
from pants_cuda.link.rules import supplies_for


@dataclass(frozen=True)
class BuildKnowledge:
    """What the next pass is given."""

    requirements: frozenset[str] = frozenset()
    libraries: frozenset[str] = frozenset()
    results: FrozenDict[str, Any] = FrozenDict()  # A file or a failure, by the key of each call.
    rpaths: tuple[tuple[str, str], ...] = ()
    debug: bool = False
    gencodes: tuple[tuple[str, tuple[str, ...]], ...] = ()
    detected: tuple[FileEntry, ...] = field(default=(), compare=False)  # It only saves time.


@dataclass(frozen=True)
class FinishedPass:
    reply: Reply[PassResult]
    result: PassResult
    sources: Digest
    mounts: FrozenDict[str, Digest]

    @property
    def requirements(self) -> Digest:
        return self.mounts[paths.REQUIREMENTS]


@dataclass(frozen=True, eq=False)
class SettledBuild:
    """The last pass, whose wheel is the result."""

    last: FinishedPass
    wheel: TidyWheel
    answers: Mapping[str, AnsweredCall]
    known: BuildKnowledge


async def _rpaths(
    build: ProjectBuild, wheel: TidyWheel, every: Collection[str]
) -> tuple[tuple[str, str], ...]:
    """The RPATH for each link, by the path that it writes.

    Only the wheel shows where a link's result goes, and so what leads from there to others.
    """
    routes: dict[str, dict[str, None]] = {}
    for binary in () if build.variant.platform.windows else wheel.binaries:
        folder = posixpath.dirname(binary.path)
        with blaming(build.where):
            named = [d for _, d in named_dependencies(build, binary.libraries, every, folder)]
        user = replace(build.pattern, path=binary.path)
        supplies = await supplies_for(user, named, Graph((), ()))
        route = rpath(
            folder, (*binary.folders, *(f for s in supplies for f in s.dependency.folders))
        )
        routes.setdefault(binary.output, {}).update(dict.fromkeys(filter(None, route.split(":"))))
    return tuple((output, ":".join(found)) for output, found in sorted(routes.items()) if found)


def _gencodes(answers: Mapping[str, AnsweredCall]) -> tuple[tuple[str, tuple[str, ...]], ...]:
    """nvcc's flags for the SMs of each relocatable object, if we changed those of any.

    A device link must be for the SMs that its objects have, or it silently drops their code.
    """
    relocatable = {key: answer for key, answer in answers.items() if answer.line.rdc}
    if all(answer.has_own_archs for answer in relocatable.values()):
        return ()
    return tuple(sorted((key, a.archs.gencode_flags()) for key, a in relocatable.items()))


async def learn_from_pass(
    build: ProjectBuild,
    known: BuildKnowledge,
    done: FinishedPass,
    answers: Mapping[str, AnsweredCall],
) -> BuildKnowledge:
    result, outputs = done.result, done.reply.run.files
    libraries = known.libraries | set(result.libraries)
    rpaths = await _rpaths(build, result.wheel, libraries) if result.wheel else known.rpaths
    return BuildKnowledge(
        known.requirements | set(result.requirements),
        libraries,
        FrozenDict({**known.results, **{key: answer.result for key, answer in answers.items()}}),
        rpaths,
        known.debug
        or any(wants_debug_info(a.compiled.request.unit.settings) for a in answers.values()),
        _gencodes(answers),
        tuple(file for path, file in outputs.items() if paths.is_inside(path, paths.DETECTED)),
    )
