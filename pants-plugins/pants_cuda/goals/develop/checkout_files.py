"""Lists the checkout's files that a wheel's build reads and may ship."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from pathlib import PurePosixPath

from pants.backend.python.target_types import PythonSourceField
from pants.core.target_types import ResourceSourceField
from pants.engine.fs import FileEntry, PathGlobs
from pants.engine.target import TransitiveTargetsRequest
from pants.source.source_root import SourceRootRequest

from pants_cuda.backend.source_rules import project_sources
from pants_cuda.engine.checkout.globs import escape_glob
from pants_cuda.engine.compat.api import (
    concurrently,
    get_source_root,
    implicitly,
    path_globs_to_digest,
    transitive_targets,
)
from pants_cuda.engine.files import files_in
from pants_cuda.goals.develop.matching import CheckoutFiles
from pants_cuda.matrix.plans import WheelPlan, WheelPlans


def _hashes(files: Mapping[str, FileEntry]) -> dict[str, str]:
    return {path: file.file_digest.fingerprint for path, file in files.items()}


async def _own_sources(plans: WheelPlans) -> dict[str, str]:
    """By their paths in the wheel, with each `__init__.py` that Pants would add from above them."""
    request = TransitiveTargetsRequest([plans.target.address])
    closure = await transitive_targets(request, **implicitly())
    sources = [
        PurePosixPath(target[field].file_path)
        for target in closure.dependencies
        for field in (PythonSourceField, ResourceSourceField)
        if target.has_field(field)
    ]
    folders = list({source.parent for source in sources})
    found = await concurrently(get_source_root(SourceRootRequest(folder)) for folder in folders)
    roots = {folder: root.path for folder, root in zip(folders, found)}
    owned, above = {}, {}
    for source in sources:
        root = roots[source.parent]
        path = source.relative_to(root)
        owned[str(path)] = str(source)
        for init in (folder / "__init__.py" for folder in path.parents):
            above[str(init)] = str(root / init)
    return {**above, **owned}


async def checkout_files(plans: WheelPlans, wheel: WheelPlan) -> CheckoutFiles:
    """The hashes are Pants's, so an edit during the build isn't taken for the build's doing."""
    own = await _own_sources(plans)
    globs = set(map(escape_glob, own.values()))
    globs.update([posixpath.join(posixpath.dirname(glob), "*.py") for glob in globs])
    of_targets = _hashes(await files_in(await path_globs_to_digest(PathGlobs(sorted(globs)))))
    of_projects = {}
    for build in plans.builds_of(wheel):
        if not build.target.has_origin:
            sources = await project_sources(build, **implicitly())
            of_projects.update(_hashes(await files_in(sources.digest)))
    present = {path: source for path, source in own.items() if source in of_targets}
    return CheckoutFiles(present, of_targets, of_projects)
