"""Refuses a wheel that would lack files of the project's."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import replace

from pants.backend.python.target_types import PythonSourceField
from pants.engine.addresses import Addresses
from pants.engine.fs import MergeDigests, PathGlobs
from pants.engine.target import Dependencies, DependenciesRequest, MultipleSourcesField, Target
from pants.util.frozendict import FrozenDict

from pants_cuda.engine.checkout.globs import escape_glob
from pants_cuda.engine.compat.api import (
    concurrently,
    implicitly,
    merge_digests,
    path_globs_to_digest,
    path_globs_to_paths,
    resolve_dependencies,
    unexpanded_targets,
)
from pants_cuda.engine.download_rules import download_part
from pants_cuda.engine.tool_rules import Sandbox, run_tool
from pants_cuda.errors import CudaError, blaming
from pants_cuda.fetch.recipes import tool_part
from pants_cuda.metadata.named_files_tool import (
    CHECK_NAMED_FILES,
    FIND_GLOBS,
    NamedFilesJob,
)
from pants_cuda.metadata.rules import ProjectFiles, TrackedRequest, tracked_files
from pants_cuda.sandbox.layout import SETUPTOOLS
from pants_cuda.targets.project import CudaCMakeProject


async def check_named_files_ship(
    wheel: Target, project: ProjectFiles, shipped: Iterable[str]
) -> None:
    """The files that `pyproject.toml` names must be among these paths in the wheel."""
    if not project.names_files:
        return
    path = project.job.pyproject
    job = NamedFilesJob(path, tuple(sorted(set(shipped))))
    description = f"Check the files that {path} names"
    found = await run_tool(FIND_GLOBS, job, description, Sandbox(digest=project.digest))
    with blaming(wheel.address, "dependencies"):
        globs = found.answer
    listed = await path_globs_to_paths(PathGlobs(globs))
    written = {file for file, _ in project.job.found.files} if project.job.found else set()
    files = tuple(f for f in listed.files if not any(f"/{f}".endswith(f"/{w}") for w in written))
    manifest = posixpath.join(posixpath.dirname(path), "MANIFEST.in")
    rules_of_files = await path_globs_to_digest(PathGlobs([escape_glob(manifest)]))
    sandbox = Sandbox(
        mounts=FrozenDict({SETUPTOOLS: await download_part(tool_part("setuptools"))}),
        digest=await merge_digests(MergeDigests((project.digest, rules_of_files))),
    )
    reply = await run_tool(CHECK_NAMED_FILES, replace(job, listed=files), description, sandbox)
    with blaming(wheel.address, "dependencies"):
        reply.check()


async def check_nothing_is_hidden(wheel: Target, closure: Sequence[Target]) -> None:
    # Pants follows `.gitignore` alone.
    ignored = (await tracked_files(TrackedRequest("", only_ignored=True), **implicitly())).paths
    seen = await path_globs_to_paths(PathGlobs(map(escape_glob, ignored)))
    hidden = sorted(set(ignored) - set(seen.files))
    if not hidden:
        return
    # A generator all of whose files are hidden is known only by the targets that name it.
    requests = [DependenciesRequest(target.get(Dependencies)) for target in (wheel, *closure)]
    named = await concurrently(resolve_dependencies(r, **implicitly()) for r in requests)
    addresses = {a.maybe_convert_to_target_generator() for listed in named for a in listed}
    wanted = set()
    for target in await unexpanded_targets(Addresses(sorted(addresses))):
        if target.has_field(MultipleSourcesField) and not isinstance(target, CudaCMakeProject):
            wanted.update(target[MultipleSourcesField].filespec_matcher.matches(hidden))
    modules = (t[PythonSourceField].file_path for t in closure if t.has_field(PythonSourceField))
    packages = tuple(m.removesuffix("__init__.py") for m in modules if m.endswith("/__init__.py"))
    wanted.update(path for path in hidden if path.startswith(packages) and path.endswith(".py"))
    if wanted:
        first, *others = sorted(wanted)
        raise CudaError(
            f"{wheel.address}, field `dependencies`: the wheel would lack"
            f" {', '.join((first, *others[:11]))}{' and more' * (len(others) > 11)}, which git"
            " tracks but Pants ignores, since a .gitignore matches. Make an exception there, as in"
            f" `!/{first}`, and for any ignored folder above it."
        )
