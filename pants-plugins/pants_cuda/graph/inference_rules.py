"""Infers a dependency on the `cuda_library` whose header a target includes."""

from __future__ import annotations

import logging
import posixpath
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from pants.engine.addresses import Address
from pants.engine.fs import PathGlobs
from pants.engine.target import (
    AllTargets,
    FieldSet,
    HydrateSourcesRequest,
    InferDependenciesRequest,
    InferredDependencies,
    SourcesPathsRequest,
    Target,
)
from pants.engine.unions import UnionRule
from pants.util.frozendict import FrozenDict

from pants_cuda.engine.checkout.globs import escape_glob
from pants_cuda.engine.compat.api import (
    ExplicitDependenciesRequest,
    collect_rules,
    concurrently,
    digest_to_snapshot,
    explicit_dependencies,
    get_digest_contents,
    hydrate_sources,
    implicitly,
    path_globs_to_digest,
    resolve_source_paths,
    rule,
)
from pants_cuda.graph.include_graph import candidates
from pants_cuda.graph.includes import Include, is_cuda_header, scan
from pants_cuda.model.nodes import LIBRARY, LOCKED, PREBUILT
from pants_cuda.targets.fields import CudaDependenciesField, CudaSourcesField, IncludeDirsField
from pants_cuda.targets.native import NativeTarget

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class OwnersRequest:
    pass


@dataclass(frozen=True)
class Owners:
    targets: FrozenDict[Address, Target]
    by_path: FrozenDict[str, tuple[Address, ...]]
    by_name: FrozenDict[str, tuple[Address, ...]]  # As included through an owner's `include_dirs`.


@rule
async def find_owners(request: OwnersRequest, everything: AllTargets) -> Owners:
    targets = [t for t in everything if isinstance(t, NativeTarget) and t.kind != LOCKED]
    libraries = [target for target in targets if target.kind in (LIBRARY, PREBUILT)]
    requests = [SourcesPathsRequest(library[CudaSourcesField]) for library in libraries]
    all_paths = await concurrently(resolve_source_paths(r, **implicitly()) for r in requests)
    by_path, by_name = defaultdict(set), defaultdict(set)
    for library, paths in zip(libraries, all_paths):
        for path in paths.files:
            by_path[path].add(library.address)
            for folder in library[IncludeDirsField].value or ():
                if folder == "." or path.startswith(f"{folder}/"):
                    by_name[posixpath.relpath(f"/{path}", f"/{folder}")].add(library.address)
    return Owners(
        FrozenDict({target.address: target for target in targets}),
        FrozenDict({path: tuple(sorted(owners)) for path, owners in by_path.items()}),
        FrozenDict({name: tuple(sorted(owners)) for name, owners in by_name.items()}),
    )


@dataclass(frozen=True)
class EdgesRequest:
    address: Address


@dataclass(frozen=True)
class Edges:
    """What one target's own BUILD entry and files point to."""

    explicit: frozenset[Address]
    always: frozenset[Address]
    sometimes: frozenset[Address]  # Included only under an `#if`.
    ambiguous: tuple[tuple[str, tuple[Address, ...]], ...]
    cuda_includers: tuple[str, ...]


def _may_be_ours(include: Include) -> bool:
    """Whether an include may name a header of the repository.

    `<math.h>` means the system's, even if some library of the repository has a math.h.
    """
    return include.quoted or "/" in include.name or include.name.endswith((".cuh", ".hpp"))


@rule
async def find_edges(request: EdgesRequest) -> Edges:
    owners = await find_owners(OwnersRequest(), **implicitly())
    target = owners.targets[request.address]
    explicit = await explicit_dependencies(
        ExplicitDependenciesRequest(target[CudaDependenciesField]), **implicitly()
    )
    includes = []
    if target.kind != PREBUILT:
        own = await hydrate_sources(HydrateSourcesRequest(target[CudaSourcesField]), **implicitly())
        contents = await get_digest_contents(own.snapshot.digest)
        includes = [(f.path, i) for f in contents for i in scan(f.content, f.path).includes]
    folders = target[IncludeDirsField].value or ()
    places = [list(map(posixpath.normpath, candidates(i, path, folders))) for path, i in includes]
    globs = PathGlobs({escape_glob(place) for found in places for place in found})
    nearby = await digest_to_snapshot(await path_globs_to_digest(globs))
    existing = set(nearby.files)
    always: set[Address] = set()
    sometimes: set[Address] = set()
    ambiguous, includers, cuda_includers = {}, defaultdict(set), set()
    for (path, include), found in zip(includes, places):
        place = next((place for place in found if place in existing), None)
        named = owners.by_name.get(include.name, ()) if _may_be_ours(include) else ()
        possible = owners.by_path.get(place, ()) if place else named
        possible = tuple(owner for owner in possible if owner not in explicit.ignores)
        if place and not include.conditional:
            includers[place].add(path)
        elif not named and not include.conditional and is_cuda_header(include.name):
            cuda_includers.add(path)
        if target.address in possible:
            continue
        if len(possible) > 1:
            ambiguous[include.name] = possible
        else:
            (sometimes if include.conditional else always).update(possible)
    while (
        more := {path for header in cuda_includers for path in includers[header]} - cuda_includers
    ):
        cuda_includers |= more
    return Edges(
        frozenset(explicit.includes),
        frozenset(always),
        frozenset(sometimes - always),
        tuple(sorted(ambiguous.items())),
        tuple(sorted(cuda_includers)),
    )


@dataclass(frozen=True)
class IncludesFieldSet(FieldSet):
    required_fields = (CudaSourcesField, CudaDependenciesField)

    sources: CudaSourcesField


class InferIncludes(InferDependenciesRequest):
    infer_from = IncludesFieldSet


@rule
async def infer_includes(request: InferIncludes) -> InferredDependencies:
    address = request.field_set.address
    owners = await find_owners(OwnersRequest(), **implicitly())
    edges: dict[Address, Edges] = {}
    points_to: dict[Address, frozenset[Address]] = {}
    frontier = [address] if address in owners.targets else []
    while frontier:
        requests = [EdgesRequest(next_address) for next_address in frontier]
        found = await concurrently(find_edges(r, **implicitly()) for r in requests)
        edges.update(zip(frontier, found))
        points_to.update((a, e.explicit | e.always | e.sometimes) for a, e in zip(frontier, found))
        reached = {a for source in frontier for a in points_to[source] if a in owners.targets}
        frontier = sorted(reached - edges.keys())
    if not edges:
        return InferredDependencies(())
    # Pants refuses cycles, and headers are found without the edge that would close one.
    leads_back = {address}
    while more := {a for a, to in points_to.items() if to & leads_back} - leads_back:
        leads_back |= more
    for name, possible in edges[address].ambiguous:
        if not edges.keys() & set(possible):
            logger.warning(
                f"{address} includes {name}, which {' and '.join(map(str, possible))} each have."
                " Add one of them to its `dependencies`, or exclude the others there with `!`."
            )
    inferred = (edges[address].always | edges[address].sometimes) - leads_back
    return InferredDependencies(sorted(inferred))


def rules() -> Any:
    return (*collect_rules(), UnionRule(InferDependenciesRequest, InferIncludes))
