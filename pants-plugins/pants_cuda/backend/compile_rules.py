"""Makes the compiles that a pass has recorded."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pants.engine.fs import AddPrefix, CreateDigest, Digest, FileEntry

from pants_cuda.backend import paths
from pants_cuda.backend.compilations import CompileGroup, compile_groups
from pants_cuda.backend.compile_line import CompileLine
from pants_cuda.backend.job import CompileCall, PassResult
from pants_cuda.backend.portability import platform_dependence
from pants_cuda.backend.project import ProjectBuild
from pants_cuda.backend.sm_choice import OwnArchs, own_archs
from pants_cuda.backend.workbench_rules import python_headers
from pants_cuda.compile.rules import GroupsRequest, SourcesRequest, compile_sources
from pants_cuda.compile.source import CompiledSource
from pants_cuda.engine.checkout.path_rules import Overlay
from pants_cuda.engine.compat.api import (
    add_prefix,
    concurrently,
    create_digest,
    get_digest_contents,
    implicitly,
)
from pants_cuda.engine.files import moved
from pants_cuda.engine.replies import Reply
from pants_cuda.errors import CudaError
from pants_cuda.facts.archs import Archs
from pants_cuda.facts.platforms import LINUX_X86_64
from pants_cuda.graph.rules import Graph
from pants_cuda.model.binary import Binary
from pants_cuda.model.nodes import CUBIN, PTX
from pants_cuda.targets.project import PortableField
from pants_cuda.toolchain.part_rules import fetch_part


class AnsweredCall(NamedTuple):
    line: CompileLine
    compiled: CompiledSource
    binary: Binary  # That of its group.

    @property
    def archs(self) -> Archs:
        return self.binary.compilations[0].archs

    @property
    def has_own_archs(self) -> bool:
        """Whether it is compiled for just the SMs that the call names."""
        toolchain, entries = self.binary.toolchain, self.line.sm_entries
        return not toolchain or own_archs(entries, toolchain.toolkit) == OwnArchs(self.archs)

    @property
    def result(self) -> FileEntry | str:
        """The file that the call asked for, or else what the compiler printed."""
        compiled, kind = self.compiled, self.line.device_file
        if compiled.failure is not None:
            return compiled.failure
        files = {PTX: [p.file for p in compiled.ptx], CUBIN: [c.file for c in compiled.cubins]}
        found = files.get(str(kind), [compiled.object])
        if len(found) != 1:
            return f"nvcc makes a {kind} file for exactly one architecture, and has {len(found)}."
        return moved(found[0], f"{paths.OBJECTS}/{self.line.call.key}")


async def groups_of(
    build: ProjectBuild,
    reply: Reply[PassResult],
    calls: Iterable[CompileCall],
    sources: Digest,
    requirements: Digest,
) -> list[CompileGroup]:
    """Groups a pass's calls, with the files that they may read.

    Each call sees the project's tree as it was at that moment, and nothing of the checkout.
    """
    calls, changes, python = list(calls), reply.answer.changes, {}
    packages = await add_prefix(AddPrefix(requirements, paths.REQUIREMENTS))
    for native in {call.native for call in calls}:
        part = python_headers(build.python, LINUX_X86_64 if native else build.variant.platform)
        python[native] = await add_prefix(AddPrefix(await fetch_part(part), paths.CPYTHON))
    written = await concurrently(
        create_digest(
            CreateDigest(
                moved(reply.output(f"{paths.CHANGED}/{h}"), path) for path, h in state.written
            )
        )
        for state in changes
    )

    def tree_of(call: CompileCall) -> Overlay:
        layers = (sources, packages, python[call.native], written[call.changes])
        return Overlay(layers, frozenset(changes[call.changes].removed), hides_checkout=True)

    return list(compile_groups(build, calls, reply.answer.calls, tree_of))


async def _check_portable(build: ProjectBuild, answered: AnsweredCall) -> None:
    name, platform = answered.line.call.twin_of, build.variant.platform
    if any(fnmatch.fnmatchcase(name, glob) for glob in build.target[PortableField].value or ()):
        return
    files = (file for file in answered.compiled.request.files if isinstance(file, FileEntry))
    own = [
        file for file in files if not paths.is_inside(file.path, paths.REQUIREMENTS, paths.CPYTHON)
    ]
    for file in await get_digest_contents(await create_digest(CreateDigest(own))):
        if word := platform_dependence(file.content, platform):
            raise CudaError(
                f"{build.where}: the build runs {name}, which only a build of it for x86-64 Linux"
                f" could do here. {file.path} has `{word}`, so that might give the wrong answer for"
                f' {platform.tag}. If its results are the same everywhere, set portable=["{name}"].'
            )


async def compile_all(
    build: ProjectBuild, groups: Sequence[CompileGroup]
) -> dict[str, AnsweredCall]:
    """Compiles the groups, and returns the result by the key of each call."""
    requests = [SourcesRequest(g.binary, g.binary.compilations[0], Graph((), ())) for g in groups]
    done = await compile_sources(GroupsRequest(tuple(requests)), **implicitly())
    answers = {
        line.call.key: AnsweredCall(line, compiled, group.binary)
        for group, objects in zip(groups, done.groups)
        for lines, compiled in zip(group.lines, objects.sources)
        for line in lines
    }
    await concurrently(_check_portable(build, a) for a in answers.values() if a.line.call.twin_of)
    return answers
