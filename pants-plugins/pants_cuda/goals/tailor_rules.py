"""Lets `pants tailor` write `cuda_library` targets, and those of an existing project."""

from __future__ import annotations

import itertools
import posixpath
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from pants.core.goals.tailor import (
    AllOwnedSources,
    PutativeTarget,
    PutativeTargets,
    PutativeTargetsRequest,
)
from pants.engine.target import AllUnexpandedTargets
from pants.engine.unions import UnionRule

from pants_cuda.engine.compat.api import (
    collect_rules,
    digest_to_snapshot,
    path_globs_to_digest,
    rule,
)
from pants_cuda.engine.subsystem import CudaSubsystem
from pants_cuda.facts.lock import shipped_versions
from pants_cuda.metadata.declared import read_declared
from pants_cuda.targets.fields import LibrarySourcesField
from pants_cuda.targets.native import CudaLibrary, CudaWheel
from pants_cuda.targets.project import CudaCMakeProject, CudaProject
from pants_cuda.targets.toolchain import CudaToolchain

_BUILDS = ("CMakeLists.txt", "meson.build", "setup.py")
_PYPROJECT = "pyproject.toml"


@dataclass(frozen=True)
class PutativeCudaLibraries(PutativeTargetsRequest):
    pass


class _FoundProject(NamedTuple):
    kind: Any
    file: str
    has_cuda: bool


def _holds(folder: str, path: str) -> bool:
    return not folder or path.startswith(f"{folder}/")


def _free_name(name: str, folder: str, taken: Container[tuple[str, str]]) -> str:
    """The name, with a number if it is taken.

    Pants would rename a target whose name is taken, and not the addresses that lead to it.
    """
    names = (f"{name}{number or ''}" for number in itertools.count())
    return next(free for free in names if (folder, free) not in taken)


def _project_targets(
    folder: str,
    found: _FoundProject,
    toolchain: str | None,
    taken: Container[tuple[str, str]],
) -> Iterator[PutativeTarget]:
    """The targets that build an existing project.

    None of them claims other files: tailor would narrow a target that shares some.
    """
    native, cuda, wheel = (_free_name(n, folder, taken) for n in ("native", "toolchain", "wheel"))

    def target(name: str, kind: Any, files: list[str], **fields: Any) -> PutativeTarget:
        # At the root, Pants keeps only a name that is among the fields.
        fields = fields if folder else {"name": name, **fields}
        return PutativeTarget(folder, name, kind.alias, files, files, kwargs=fields)

    yield target(native, found.kind, [found.file])
    if toolchain is None:
        yield target(cuda, CudaToolchain, [], version=shipped_versions()[-1])
    fields = {"dependencies": (f":{native}",), "toolchains": (toolchain or f":{cuda}",)}
    # With `archs`, a cuda_project that compiles no CUDA source is refused.
    archs = {"archs": "all-major"} if found.has_cuda or found.kind is CudaCMakeProject else {}
    yield target(wheel, CudaWheel, [], **fields, **archs)


@rule
async def find_putative_libraries(
    request: PutativeCudaLibraries,
    owned: AllOwnedSources,
    targets: AllUnexpandedTargets,
    cuda: CudaSubsystem,
) -> PutativeTargets:
    if not cuda.tailor:
        return PutativeTargets()
    digest = await path_globs_to_digest(request.path_globs(*_BUILDS, "*.cu"))
    found = (await digest_to_snapshot(digest)).files
    projects: dict[str, _FoundProject] = {}
    for path in sorted(set(found) - set(owned), key=lambda path: (path.count("/"), path)):
        folder, name = posixpath.split(path)
        # A project that another one vendors is part of that one.
        if name not in _BUILDS or any(_holds(project, path) for project in projects):
            continue
        declared = await read_declared(posixpath.join(folder, _PYPROJECT))
        has_cuda = any(file.endswith(".cu") and _holds(folder, file) for file in found)
        if name == _BUILDS[0] and declared.text is not None:
            own = declared.backend or posixpath.join(folder, "setup.py") in found
            projects[folder] = _FoundProject(
                CudaProject if own else CudaCMakeProject, name, has_cuda
            )
        elif has_cuda and (declared.backend or name == "setup.py"):
            projects[folder] = _FoundProject(CudaProject, name, has_cuda)
    toolchains = (str(target.address) for target in targets if isinstance(target, CudaToolchain))
    toolchain = max(toolchains, default=None)
    taken = {(target.address.spec_path, target.address.target_name) for target in targets}
    of_projects = [
        t for item in projects.items() for t in _project_targets(*item, toolchain, taken)
    ]

    digest = await path_globs_to_digest(request.path_globs(*LibrarySourcesField.default))
    snapshot = await digest_to_snapshot(digest)
    by_folder = defaultdict(list)
    for path in sorted(set(snapshot.files) - set(owned)):
        if not any(_holds(folder, path) for folder in projects):
            by_folder[posixpath.dirname(path)].append(posixpath.basename(path))
    shared = {posixpath.dirname(path) for path in set(snapshot.files) & set(owned)}
    libraries = (
        PutativeTarget.for_target_type(
            CudaLibrary,
            path=folder,
            name="cuda",
            triggering_sources=files,
            # The default globs would also take the files that another target has.
            kwargs={"sources": tuple(files)} if folder in shared else None,
        )
        for folder, files in by_folder.items()
    )
    return PutativeTargets((*of_projects, *libraries))


def rules() -> Any:
    return (*collect_rules(), UnionRule(PutativeTargetsRequest, PutativeCudaLibraries))
