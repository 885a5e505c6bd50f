"""Decides which Python files go into a PEX beside its wheels."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Iterable

from pants.backend.python.util_rules.pex import PexRequest
from pants.backend.python.util_rules.pex_from_targets import PexFromTargetsRequest
from pants.backend.python.util_rules.python_sources import PythonSourceFilesRequest
from pants.engine.fs import EMPTY_DIGEST, CreateDigest, Digest
from pants.engine.target import TransitiveTargetsRequest

from pants_cuda.engine.compat.api import (
    create_digest,
    implicitly,
    stripped_python_sources,
    transitive_targets,
)
from pants_cuda.engine.files import files_in
from pants_cuda.errors import CudaError


def _within_packages(paths: Iterable[str], members: Collection[str]) -> list[str]:
    """The paths that a wheel lacks, though it has a package that they lie in."""
    packages = tuple(f"{posixpath.dirname(m)}/" for m in members if m.endswith("/__init__.py"))
    return [path for path in paths if path.startswith(packages) and path not in members]


async def sources_beside(
    request: PexFromTargetsRequest,
    plain: PexRequest,
    members: Collection[str],
    owner: str,
    *,
    merged: bool,
) -> Digest:
    """The PEX's sources without the wheels' files, which they would hide.

    `merged` says whether the PEX installs its sources and wheels into one folder.
    """
    sources = await files_in(plain.sources or EMPTY_DIGEST)
    kept = {path: file for path, file in sources.items() if path not in members}
    if request.internal_only and not request.include_source_files:
        # `run` and `repl` leave sources outside the PEX, where a wheel's package would hide them.
        found = await transitive_targets(
            TransitiveTargetsRequest(request.addresses), **implicitly()
        )
        stripped = await stripped_python_sources(PythonSourceFilesRequest(found.closure))
        outside = await files_in(stripped.stripped_source_files.snapshot.digest)
        kept.update((path, outside[path]) for path in _within_packages(outside, members))
    if not merged and (hidden := _within_packages(kept, members)):
        raise CudaError(
            f"{owner}, field `inherit_path`: with it, {hidden[0]} could not be imported, since its"
            " package comes from a wheel that lacks it. Add the file to the `cuda_wheel`, or move"
            " it to another package."
        )
    return await create_digest(CreateDigest(kept.values()))
