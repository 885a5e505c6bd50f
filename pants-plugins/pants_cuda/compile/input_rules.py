"""Guesses the files of the repository that sources read, and completes that from their reports."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pants.engine.fs import CreateDigest

from pants_cuda.compile import command
from pants_cuda.engine.checkout.path_rules import (
    CheckoutPath,
    CheckoutPathsRequest,
    Overlay,
    find_in_checkout,
)
from pants_cuda.engine.compat.api import (
    collect_rules,
    create_digest,
    get_digest_contents,
    implicitly,
    rule,
)
from pants_cuda.engine.files import Input
from pants_cuda.engine.replies import Reply
from pants_cuda.errors import CudaError
from pants_cuda.graph.include_graph import IncludeGraph
from pants_cuda.graph.includes import file_names_in
from pants_cuda.model.nodes import Settings
from pants_cuda.sandbox.lookups import lookups_in


def merged_inputs(*groups: Iterable[Input]) -> tuple[Input, ...]:
    """Merges groups of inputs, with one for each path. The first wins."""
    by_path = {item.path: item for group in reversed(groups) for item in group}
    return tuple(by_path[path] for path in sorted(by_path))


@dataclass(frozen=True)
class InputsRequest:
    sources: tuple[str, ...]
    include_dirs: tuple[str, ...]
    forced: tuple[str, ...]
    hints: tuple[str, ...]
    generated: Overlay

    @classmethod
    def of(cls, sources: Iterable[str], settings: Settings, generated: Overlay) -> InputsRequest:
        macros = command.definitions(settings)
        return cls(
            tuple(sources),
            tuple(command.include_dirs(settings)),
            tuple(command.forced_includes(settings)),
            tuple(name for define in macros for name in file_names_in(define)),
            generated,
        )


@dataclass(frozen=True)
class SourceInputs:
    files: tuple[Input, ...]
    external: frozenset[str]


@dataclass(frozen=True)
class GuessedInputs:
    of_sources: tuple[SourceInputs, ...]


@rule
async def guess_inputs(request: InputsRequest) -> GuessedInputs:
    graph = IncludeGraph(
        request.sources, request.include_dirs, forced=request.forced, hints=request.hints
    )
    places: dict[str, CheckoutPath] = {}
    # gcc passes over a folder that is missing when it starts.
    wanted = (*request.include_dirs, *graph.wanted())
    while wanted:
        found = (
            await find_in_checkout(CheckoutPathsRequest(wanted, request.generated), **implicitly())
        ).found
        places.update(found)
        files = {place.real: place.file for place in found.values() if place.file}
        contents = await get_digest_contents(await create_digest(CreateDigest(files.values())))
        real_paths = {path: place.real for path, place in found.items() if place.file}
        graph.add(real_paths, {file.path: file.content for file in contents})
        wanted = tuple(graph.wanted())
    folders = [path for path in request.include_dirs if path in places]
    return GuessedInputs(
        tuple(
            SourceInputs(
                merged_inputs(*(places[p].inputs for p in (*c.paths, *folders))), c.external
            )
            for c in map(graph.closure, request.sources)
        )
    )


async def missed_paths(
    reply: Reply[Any], given: Iterable[Input], generated: Overlay, *, assembler_only: bool = False
) -> dict[str, CheckoutPath]:
    """What the step looked for in vain, though it would have found it in the checkout."""
    lookups = lookups_in(reply.run.stderr)
    if reply.refusal is None and not lookups.watched:
        raise CudaError(
            "it ran without the library that reports what it reads, so its result can't be trusted."
            " Check that this machine allows LD_PRELOAD in Pants's temporary folder."
        )
    opened = lookups.assembled if assembler_only else lookups.assembled | lookups.opened
    # A precompiled header only stands for its source.
    probed = set() if assembler_only else {p for p in lookups.probed if not p.endswith(".gch")}
    paths = tuple(sorted(opened | probed))
    if not paths:
        return {}
    places = await find_in_checkout(CheckoutPathsRequest(paths, generated), **implicitly())
    present, missed = {item.path for item in given}, {}
    for path, place in places.found.items():
        if place.fault and not place.is_folder:
            raise CudaError(f"it reads {path}, {place.fault}")
        counts = not place.is_folder or path in probed
        if counts and any(item.path not in present for item in place.inputs):
            missed[path] = place
    return missed


def rules() -> Any:
    return collect_rules()
