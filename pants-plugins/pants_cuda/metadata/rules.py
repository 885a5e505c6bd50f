"""Reads a wheel's `pyproject.toml` and the files that it names."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass, replace
from typing import Any

from pants.base.build_root import BuildRoot
from pants.engine.env_vars import CompleteEnvironmentVars
from pants.engine.fs import AddPrefix, Digest, MergeDigests, PathGlobs
from pants.engine.internals.session import SessionValues

from pants_cuda.engine.compat import (
    add_prefix,
    collect_rules,
    digest_to_snapshot,
    implicitly,
    merge_digests,
    path_globs_to_digest,
    rule,
)
from pants_cuda.engine.fresh_rules import ensure_fresh
from pants_cuda.engine.globs import escape_glob
from pants_cuda.engine.local_rules import run_here
from pants_cuda.engine.stage_rules import download_part
from pants_cuda.engine.tool_rules import Sandbox, run_tool
from pants_cuda.errors import CudaError, blaming
from pants_cuda.fetch.recipes import tool_part
from pants_cuda.loader.torch_check import TorchNeed
from pants_cuda.metadata.job import FoundVersion, ProjectJob
from pants_cuda.metadata.project_tool import FIND_REFERENCES, NAME_PROJECT
from pants_cuda.metadata.version_tool import FIND_VERSION, PACKAGES, VersionJob
from pants_cuda.sandbox.tool import Answer, Request, Tool
from pants_cuda.targets import wheel_fields

_VERSION_VARIABLES = r"PATH|HOME|SOURCE_DATE_EPOCH|(SETUPTOOLS_SCM|VCS_VERSIONING)_\w+"


@dataclass(frozen=True)
class ProjectRequest:
    pyproject: wheel_fields.PyprojectField
    version: str | None
    local_version: str | None
    torch: TorchNeed | None = None

    @property
    def path(self) -> str:
        return str(posixpath.normpath(self.pyproject.file_path))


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
    with blaming(request.pyproject.address, "pyproject"):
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
    with blaming(project.pyproject.address, "pyproject"):
        return reply.answer


@rule
async def read_project(request: ProjectRequest) -> ProjectFiles:
    outside = request.path.startswith(("/", "../"))
    digest = await path_globs_to_digest(PathGlobs([] if outside else [escape_glob(request.path)]))
    snapshot = await digest_to_snapshot(digest)
    if not snapshot.files:
        raise CudaError(
            f"{request.pyproject.address}, field `pyproject`: the repository has no {request.path}."
            " Give the path, from the BUILD file, of a file with a [project] table."
        )
    job = ProjectJob(request.path, request.version, request.local_version, torch=request.torch)
    fetched: tuple[str, ...] = ()
    while (wanted := await _ask(request, digest, FIND_REFERENCES, job)).globs != fetched:
        fetched = wanted.globs
        referenced = await path_globs_to_digest(PathGlobs(fetched))
        digest = await merge_digests(MergeDigests((digest, referenced)))
        if wanted.complete:
            break
    if wanted.scm:
        question = VersionRequest(replace(request, torch=None))
        job = replace(job, found=await version_in_checkout(question, **implicitly()))
    await ensure_fresh((await digest_to_snapshot(digest)).files, globbed=True)
    project = await _ask(request, digest, NAME_PROJECT, job)
    return ProjectFiles(
        digest, job, project.name, project.version, project.requires, wanted.names_files
    )


def rules() -> Any:
    return collect_rules()
