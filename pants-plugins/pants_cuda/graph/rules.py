"""From native targets to the plain `Node`s that planning reads."""

from __future__ import annotations

import fnmatch
import logging
import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pants.core.target_types import FileSourceField, ResourceSourceField
from pants.engine.addresses import Address
from pants.engine.fs import CreateDigest, FileEntry
from pants.engine.target import (
    Dependencies,
    DependenciesRequest,
    HydrateSourcesRequest,
    SourcesField,
    SourcesPathsRequest,
    Target,
    TransitiveTargetsRequest,
)
from pants.source.filespec import FilespecMatcher

from pants_cuda.engine.checkout.path_rules import Overlay
from pants_cuda.engine.compat.api import (
    collect_rules,
    concurrently,
    create_digest,
    get_digest_entries,
    hydrate_sources,
    implicitly,
    resolve_dependencies,
    resolve_source_paths,
    rule,
    targets_at,
    transitive_targets,
)
from pants_cuda.errors import CudaError, blaming
from pants_cuda.graph.inference_rules import EdgesRequest, find_edges
from pants_cuda.graph.input_rules import (
    FoldersRequest,
    TargetInputsRequest,
    check_folders,
    watch_inputs,
)
from pants_cuda.graph.locked import describe_locked
from pants_cuda.graph.unused import check_meant_for_libraries, check_node
from pants_cuda.model import nodes
from pants_cuda.model.nodes import Conditional, Node, Settings
from pants_cuda.targets import fields
from pants_cuda.targets.locked import CudaLockedLibrary
from pants_cuda.targets.native import NativeTarget
from pants_cuda.targets.project import CudaProject, ProjectTarget
from pants_cuda.targets.torch import TorchApiField

logger = logging.getLogger(__name__)

_NODES = (NativeTarget, ProjectTarget)
_GENERATED_AS = (fields.CudaSourcesField, FileSourceField, ResourceSourceField)


@dataclass(frozen=True)
class NodeRequest:
    target: Target


@dataclass(frozen=True)
class DescribedNode:
    node: Node
    generated: tuple[FileEntry, ...]


def _matching(target: Target, field: str, globs: Iterable[str], files: Sequence[str]) -> list[str]:
    """The files that the globs choose.

    The rules are those of `sources`, where `*` stays within a folder and `!` excludes.
    """
    chosen: list[str] = []
    excluded: list[str] = []
    for glob in globs:
        pattern = posixpath.normpath(posixpath.join(target.address.spec_path, glob.lstrip("!")))
        with blaming(target.address, field):
            try:
                matching = list(FilespecMatcher([pattern], []).matches(list(files)))
            except ValueError as error:
                raise CudaError(f"{glob!r} is not a glob: {error}") from None
            loosely = fnmatch.filter(files, pattern.replace("**/", "*"))
            if field == "conditional" and loosely and not matching:
                logger.warning(
                    f"{target.address}, field `conditional`: {glob!r} is taken to mean"
                    f" {loosely[0]} and the like, though `*` stays within one folder. Write"
                    f" '**/{posixpath.basename(glob)}'."
                )
                matching = loosely
            if not matching:
                raise CudaError(
                    f"{glob!r} matches none of the target's files. List the file in `sources` too."
                    " As there, `*` stays within one folder, and `**/` stands for any folders."
                )
        (excluded if glob.startswith("!") else chosen).extend(matching)
    return [path for path in chosen if path not in excluded]


def _conditionals(target: Target, files: Sequence[str]) -> Iterable[Conditional]:
    for condition, items in target.get(fields.ConditionalField).value or ():
        settings = dict(items)
        chosen = _matching(target, "conditional", settings.pop("sources", ()), files)
        yield Conditional(condition, Settings(**settings), tuple(chosen))


def _languages(target: Target, files: Sequence[str]) -> dict[str, str]:
    return {
        path: language
        for glob, language in target.get(fields.LanguagesField).value or ()
        for path in _matching(target, "languages", [glob], files)
    }


def _package_and_name(target: Target) -> tuple[str | None, str]:
    if target.kind == nodes.EXTENSION:
        package, _, name = target[fields.ModuleField].value.rpartition(".")
        return package, name
    package = target[fields.PackageField].value if target.has_field(fields.PackageField) else None
    return package, target.get(fields.LibraryNameField).value or target.address.target_name


async def _generated_by(generators: list[Target]) -> tuple[FileEntry, ...]:
    entries = []
    for target in generators:
        field = target.get(SourcesField)
        if not isinstance(field, _GENERATED_AS):
            request = HydrateSourcesRequest(
                field, for_sources_types=_GENERATED_AS, enable_codegen=True
            )
            sources = await hydrate_sources(request, **implicitly())
            entries += await get_digest_entries(sources.snapshot.digest)
    return tuple(entry for entry in entries if isinstance(entry, FileEntry))


async def _describe_project(target: Target) -> Node:
    below = await transitive_targets(TransitiveTargetsRequest([target.address]), **implicitly())
    locked = (t for t in below.dependencies if isinstance(t, CudaLockedLibrary))
    return Node(
        str(target.address),
        nodes.PROJECT,
        dependencies=tuple(str(library.address) for library in locked),
        settings=Settings(cuda_libs=target[fields.CudaLibsField].value or ()),
        when=target[fields.WhenField].value,
        torch_api=target[TorchApiField].value,
        whole_project=isinstance(target, CudaProject),
    )


@rule
async def describe_node(request: NodeRequest) -> DescribedNode:
    target = request.target
    if isinstance(target, ProjectTarget):
        return DescribedNode(await _describe_project(target), ())
    if target.kind == nodes.LOCKED:
        return DescribedNode(await describe_locked(target), ())
    addresses = await resolve_dependencies(
        DependenciesRequest(target[fields.CudaDependenciesField]), **implicitly()
    )
    dependencies = await targets_at(addresses)
    generated = await _generated_by([d for d in dependencies if not isinstance(d, _NODES)])
    paths = await resolve_source_paths(
        SourcesPathsRequest(target[fields.CudaSourcesField]), **implicitly()
    )
    edges = await find_edges(EdgesRequest(target.address), **implicitly())
    # A header under `#if USE_CUDA` must not link its library into a build without CUDA.
    unlinked = edges.sometimes - edges.explicit
    linked = [d for d in dependencies if isinstance(d, _NODES) and d.address not in unlinked]
    files = tuple(sorted({*paths.files, *(file.path for file in generated)}))
    package, name = _package_and_name(target)
    node = Node(
        address=str(target.address),
        kind=target.kind,
        files=files,
        languages=tuple(_languages(target, files).items()),
        dependencies=tuple(str(dependency.address) for dependency in linked),
        settings=Settings(*(target.get(field).value or () for field in fields.SETTINGS_FIELDS)),
        conditional=tuple(_conditionals(target, files)),
        when=target.get(fields.WhenField).value,
        only_archs=target.get(fields.OnlyArchsField).value or (),
        rdc=target.get(fields.RdcField).value,
        openmp=target.get(fields.OpenMpField).value,
        cuda_includers=edges.cuda_includers,
        package=package,
        name=name,
        exports=target.get(fields.ExportsField).value,
        cpu_variants=target.get(fields.CpuVariantsField).value or (),
        torch_api=target.get(TorchApiField).value,
        format=target.get(fields.DeviceCodeFormatField).value,
        abi3=target.get(fields.Abi3Field).value,
        build_requirements=target.get(fields.BuildRequirementsField).value or (),
    )
    for warning in check_node(node, target[fields.CudaSourcesField].value or ()):
        logger.warning(warning)
    await check_folders(FoldersRequest(node, tuple(f.path for f in generated)), **implicitly())
    return DescribedNode(node, generated)


@dataclass(frozen=True)
class GraphRequest:
    address: Address


@dataclass(frozen=True)
class Graph:
    described: tuple[DescribedNode, ...]
    roots: tuple[str, ...]  # The native targets that something other than a native target names.

    @property
    def nodes(self) -> tuple[Node, ...]:
        return tuple(item.node for item in self.described)

    def generated_by(self, addresses: Iterable[str]) -> tuple[FileEntry, ...]:
        wanted = set(addresses)
        chosen = (item for item in self.described if item.node.address in wanted)
        return tuple({file.path: file for item in chosen for file in item.generated}.values())


async def generated_for(graph: Graph, addresses: Iterable[str]) -> Overlay:
    """What these targets generate."""
    files = graph.generated_by(addresses)
    return Overlay((await create_digest(CreateDigest(files)),)) if files else Overlay()


@rule
async def native_graph(request: GraphRequest) -> Graph:
    targets = await transitive_targets(TransitiveTargetsRequest([request.address]), **implicitly())
    await watch_inputs(TargetInputsRequest(request.address), **implicitly())
    natives = [target for target in targets.closure if isinstance(target, _NODES)]
    described = await concurrently(describe_node(NodeRequest(t), **implicitly()) for t in natives)
    by_address = {item.node.address: item.node for item in described}
    for node in by_address.values():
        check_meant_for_libraries(node, by_address)
    # What `when` leaves out takes its dependencies with it, unless the wheel or its Python code
    # names them too.
    others = [t for t in targets.closure if not isinstance(t, NativeTarget)]
    requests = [DependenciesRequest(target.get(Dependencies)) for target in others]
    direct = await concurrently(resolve_dependencies(r, **implicitly()) for r in requests)
    named = {request.address, *(address for addresses in direct for address in addresses)}
    return Graph(described, tuple(str(t.address) for t in natives if t.address in named))


def rules() -> Any:
    return collect_rules()
