"""Reads a wheel's `pyproject.toml` and the files that it names."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pants.base.build_root import BuildRoot
from pants.engine.env_vars import CompleteEnvironmentVars
from pants.engine.fs import AddPrefix, Digest, MergeDigests, PathGlobs
from pants.engine.internals.session import SessionValues

from pants_cuda.engine.checkout.fresh_rules import ensure_fresh
from pants_cuda.engine.checkout.globs import escape_glob
from pants_cuda.engine.compat.api import (
    add_prefix,
    collect_rules,
    digest_to_snapshot,
    implicitly,
    merge_digests,
    path_globs_to_digest,
    rule,
)
from pants_cuda.engine.download_rules import download_part
from pants_cuda.engine.local_rules import run_here
from pants_cuda.engine.tool_rules import Sandbox, run_tool
from pants_cuda.errors import CudaError, blaming
from pants_cuda.fetch.recipes import tool_part
from pants_cuda.loader.torch_check import TorchNeed
from pants_cuda.metadata import scm
from pants_cuda.metadata.declared import read_declared
from pants_cuda.metadata.job import FoundVersion, ProjectJob
from pants_cuda.metadata.project_tool import FIND_REFERENCES, NAME_PROJECT, ReferencedGlobs
from pants_cuda.metadata.tracked_tool import LIST_TRACKED, TrackedJob
from pants_cuda.metadata.version_tool import FIND_VERSION, PACKAGES, VersionJob
from pants_cuda.sandbox.tool import Answer, Request, Tool

_VERSION_VARIABLES = r"PATH|HOME|SOURCE_DATE_EPOCH|(SETUPTOOLS_SCM|VCS_VERSIONING)_\w+"


@dataclass(frozen=True)
class ProjectRequest:
    address: str  # The wheel's.
    path: str  # Of the pyproject.toml.
    version: str | None
    local_version: str | None = None
    torch: TorchNeed | None = None
    in_checkout: bool = True  # If not, the project is an `origin`.


@dataclass(frozen=True)
class ProjectFiles:
    digest: Digest  # pyproject.toml, and the files that it refers to.
    job: ProjectJob
    name: str
    version: str
    requires: tuple[str, ...]  # Also those of its extras.
    names_files: bool


async def _ask(
    request: ProjectRequest, digest: Digest, tool: Tool[Request, Answer], job: Request
) -> Answer:
    result = await run_tool(tool, job, f"Read {request.path}", Sandbox(digest=digest))
    with blaming(request.address, "pyproject"):
        return result.answer


@dataclass(frozen=True)
class VersionRequest:
    project: ProjectRequest


@rule
async def version_in_checkout(
    request: VersionRequest, root: BuildRoot, session: SessionValues
) -> FoundVersion:
    project, variables = request.project, session[CompleteEnvironmentVars]
    packages = await add_prefix(AddPrefix(await download_part(tool_part(PACKAGES)), PACKAGES))
    reply = await run_here(
        FIND_VERSION,
        VersionJob(root.path, ProjectJob(project.path, project.version, project.local_version)),
        f"Find the version of {project.path}",
        env={name: variables[name] for name in variables if re.fullmatch(_VERSION_VARIABLES, name)},
        digest=packages,
    )
    with blaming(project.address, "pyproject"):
        return reply.answer


async def version_from_git(request: ProjectRequest) -> FoundVersion | None:
    """The version that git gives, for a project's own backend, whose sandbox has no history."""
    document = (await read_declared(request.path)).document if request.in_checkout else {}
    if scm.settings_in(document) is None and not scm.hatch_hook(document):
        return None
    try:
        return await version_in_checkout(
            VersionRequest(replace(request, torch=None)), **implicitly()
        )
    except CudaError:
        # With no settings, it may be required only to list files. If not, the backend will say so.
        if scm.settings_in({**document, "build-system": {}}) is None:
            return None
        raise


async def referenced_files(request: ProjectRequest) -> tuple[Digest, ReferencedGlobs]:
    """pyproject.toml, and the files that its metadata is made from."""
    outside = request.path.startswith(("/", "../"))
    digest = await path_globs_to_digest(PathGlobs([] if outside else [escape_glob(request.path)]))
    snapshot = await digest_to_snapshot(digest)
    if not snapshot.files:
        raise CudaError(
            f"{request.address}, field `pyproject`: the repository has no {request.path}."
            " Give the path, from the BUILD file, of a file with a [project] table."
        )
    job = ProjectJob(request.path, request.version, request.local_version)
    fetched: tuple[str, ...] = ()
    while (wanted := await _ask(request, digest, FIND_REFERENCES, job)).globs != fetched:
        fetched = wanted.globs
        referenced = await path_globs_to_digest(PathGlobs(fetched))
        digest = await merge_digests(MergeDigests((digest, referenced)))
        if wanted.complete:
            break
    return digest, wanted


@rule
async def read_project(request: ProjectRequest) -> ProjectFiles:
    digest, wanted = await referenced_files(request)
    job = ProjectJob(request.path, request.version, request.local_version, torch=request.torch)
    if wanted.scm:
        question = VersionRequest(replace(request, torch=None))
        job = replace(job, found=await version_in_checkout(question, **implicitly()))
    await ensure_fresh((await digest_to_snapshot(digest)).files, globbed=True)
    project = await _ask(request, digest, NAME_PROJECT, job)
    return ProjectFiles(
        digest, job, project.name, project.version, project.requires, wanted.names_files
    )


async def read_built_project(
    request: ProjectRequest, dist_info: Digest, folder: str
) -> ProjectFiles:
    found = await version_from_git(request)
    job = ProjectJob(
        request.path, request.version, request.local_version, (), found, request.torch, folder
    )
    project = await _ask(request, dist_info, NAME_PROJECT, job)
    return ProjectFiles(dist_info, job, project.name, project.version, project.requires, False)


@dataclass(frozen=True)
class TrackedRequest:
    folder: str
    only_ignored: bool = False


@dataclass(frozen=True)
class TrackedFiles:
    paths: tuple[str, ...]


def variables_for_git(session: SessionValues) -> dict[str, str]:
    return {k: v for k, v in session[CompleteEnvironmentVars].items() if k in ("PATH", "HOME")}


@rule
async def tracked_files(
    request: TrackedRequest, root: BuildRoot, session: SessionValues
) -> TrackedFiles:
    folder = Path(root.path, request.folder)
    if not any((above / ".git").exists() for above in (folder, *folder.parents)):
        return TrackedFiles(())
    job, env = TrackedJob(str(folder), request.only_ignored), variables_for_git(session)
    return TrackedFiles(
        tuple((await run_here(LIST_TRACKED, job, "Ask git what it tracks", env=env)).answer)
    )


def rules() -> Any:
    return collect_rules()
