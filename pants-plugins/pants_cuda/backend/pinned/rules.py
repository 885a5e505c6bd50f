"""Gets the files of a project's `origin`, and what answers its `downloads`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from pants.engine.fs import AddPrefix, Digest, PathGlobs, RemovePrefix
from pants.engine.target import Target
from pants.util.frozendict import FrozenDict

from pants_cuda.backend import paths
from pants_cuda.backend.job import ServedDownload
from pants_cuda.backend.pinned import prepare_tool
from pants_cuda.backend.pinned.prepare_tool import (
    FILE,
    REPOSITORY,
    TREE,
    PreparedSource,
    PrepareJob,
)
from pants_cuda.engine.checkout.fresh_rules import WatchRequest, watch_targets
from pants_cuda.engine.checkout.globs import escape_glob
from pants_cuda.engine.compat.api import (
    add_prefix,
    collect_rules,
    concurrently,
    get_digest_contents,
    implicitly,
    path_globs_to_digest,
    remove_prefix,
    resolve_addresses,
    rule,
    targets_at,
)
from pants_cuda.engine.download_rules import download_folder, download_part
from pants_cuda.engine.files import files_in, moved
from pants_cuda.engine.tool_rules import Sandbox, run_tool
from pants_cuda.errors import CudaError, blaming
from pants_cuda.facts import sources
from pants_cuda.facts.sources import GIT, SDIST, Pin, Upstream
from pants_cuda.fetch.recipes import tool_part
from pants_cuda.fetch.source_tool import FETCH_SOURCE, PinnedJob
from pants_cuda.targets.source import (
    CudaSource,
    DownloadsField,
    OriginField,
    PatchesField,
    SourceSha256Field,
    StandsForField,
)


async def _pin_of(target: CudaSource) -> Pin:
    if sha256 := target[SourceSha256Field].value:
        return Pin(sha256.lower())
    path, cure = target[PatchesField].lock_path, f"Run `pants cuda-lock {target.address}`."
    files = await get_digest_contents(await path_globs_to_digest(PathGlobs([escape_glob(path)])))
    with blaming(target.address):
        if not files:
            raise CudaError(f"it isn't pinned yet, since {path} doesn't exist. {cure}")
        identity, pin = sources.parse_source_lock(files[0].content, path)
        if identity != target.source.identity or bool(pin.commit) != (target.source.kind == GIT):
            raise CudaError(f"{path} is for another source than the target names. {cure}")
    return pin


@dataclass(frozen=True)
class PinnedRequest:
    target: CudaSource
    form: str


@dataclass(frozen=True)
class PinnedSource:
    digest: Digest
    pin: Pin
    facts: PreparedSource


@rule
async def prepare_source(request: PinnedRequest) -> PinnedSource:
    target, source, field = request.target, request.target.source, request.target[PatchesField]
    watched = WatchRequest((target.address.spec_path,), (*field.paths, field.lock_path))
    await watch_targets(watched, **implicitly())
    pin = await _pin_of(target)
    inside = [escape_glob(path) for path in field.paths if not path.startswith(("/", "../"))]
    patches = await files_in(await path_globs_to_digest(PathGlobs(inside)))
    for path in (path for path in field.paths if path not in patches):
        raise CudaError(
            f"{target.address}, field `patches`: the repository has no {path}. Give its path from"
            " the BUILD file, and check that .gitignore doesn't match it."
        )
    job = PinnedJob(Upstream(source.kind, ""), replace(pin, ref=""))
    content = await download_folder(FETCH_SOURCE, job, f"Fetch {target.address}", source.address)
    with_git = {prepare_tool.GIT_MOUNT: await download_part(tool_part("git"))}
    sandbox = Sandbox(
        tuple(moved(file, f"{prepare_tool.PATCHES}/{path}") for path, file in patches.items()),
        FrozenDict(with_git),
        (f"{prepare_tool.PREPARED}/",),
        await add_prefix(AddPrefix(content, prepare_tool.DOWNLOADED)),
    )
    name = sources.file_name_in(target[StandsForField].value or source.address)
    name = name if request.form == FILE and name.strip(".") else sources.CONTENT
    wanted = PrepareJob(request.form, name, tuple(field.paths))
    reply = await run_tool(prepare_tool.PREPARE_SOURCE, wanted, f"Unpack {target.address}", sandbox)
    with blaming(target.address):
        facts = reply.answer
    digest = await remove_prefix(RemovePrefix(reply.run.digest, prepare_tool.PREPARED))
    return PinnedSource(digest, pin, facts)


async def _sources_in(field: Any) -> list[CudaSource]:
    addresses = await resolve_addresses(field.to_unparsed_address_inputs(), **implicitly())
    targets = list(await targets_at(addresses))
    for target in (target for target in targets if not isinstance(target, CudaSource)):
        raise CudaError(
            f"{field.address}, field `{field.alias}`: {target.address} is a {target.alias}. Name a"
            " cuda_source."
        )
    return targets


async def origin_of(project: Target) -> PinnedSource | None:
    """The project's `origin`, if it has one, with its files in the folder of the BUILD file."""
    if not project.has_field(OriginField) or not project[OriginField].value:
        return None
    (target,) = await _sources_in(project[OriginField])
    found = await prepare_source(PinnedRequest(target, TREE), **implicitly())
    placed = await add_prefix(AddPrefix(found.digest, project.address.spec_path))
    return replace(found, digest=placed)


@dataclass(frozen=True)
class ProjectDownloadsRequest:
    project: Target


@dataclass(frozen=True)
class ProjectDownloads:
    served: tuple[ServedDownload, ...]
    mounts: FrozenDict[str, Digest]


def _addresses(target: CudaSource) -> set[str]:
    source, other = target.source, target[StandsForField].value
    if source.kind == SDIST and not other:
        raise CudaError(
            f"{target.address} needs the field `stands_for`, with the address that the build asks"
            " for, since it is one of a project's `downloads`."
        )
    own = None if source.kind == SDIST else source.address
    return {sources.address_key(a, repository=bool(source.rev)) for a in (own, other) if a}


@rule
async def project_downloads(request: ProjectDownloadsRequest) -> ProjectDownloads:
    field, answering = request.project[DownloadsField], dict[tuple[str, str], CudaSource]()
    targets = await _sources_in(field)
    for target, key in ((t, k) for t in targets for k in _addresses(t)):
        if (first := answering.setdefault((key, target.source.rev), target)) is not target:
            raise CudaError(
                f"{field.address}, field `downloads`: {first.address} and {target.address} answer"
                " for the same address. Keep one."
            )
    prepared = await concurrently(
        prepare_source(PinnedRequest(t, REPOSITORY if t.source.rev else FILE), **implicitly())
        for t in targets
    )
    mounts = {f"{paths.DOWNLOADS}/{number}": found.digest for number, found in enumerate(prepared)}
    served = (
        ServedDownload(
            tuple(sorted(_addresses(target))),
            mount,
            found.facts.binaries,
            found.facts.head,
            found.pin.commit or target.source.rev,
            found.pin.ref if found.pin.commit else f"refs/tags/{target.source.rev}",
        )
        for target, mount, found in zip(targets, mounts, prepared)
    )
    return ProjectDownloads(tuple(served), FrozenDict(mounts))


def rules() -> Any:
    return collect_rules()
