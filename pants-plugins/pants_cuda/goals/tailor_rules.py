"""Lets `pants tailor` write `cuda_library` targets, and those of a CMake project."""

from __future__ import annotations

import itertools
import posixpath
import re
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Any

import webencodings
from pants.core.goals.tailor import (
    AllOwnedSources,
    PutativeTarget,
    PutativeTargets,
    PutativeTargetsRequest,
)
from pants.engine.target import AllUnexpandedTargets
from pants.engine.unions import UnionRule

from pants_cuda.engine.compat import (
    collect_rules,
    digest_to_snapshot,
    get_digest_contents,
    parse_toml,
    path_globs_to_digest,
    rule,
)
from pants_cuda.engine.subsystem import CudaSubsystem
from pants_cuda.facts.lock import shipped_versions
from pants_cuda.targets.cmake import CudaCMakeProject
from pants_cuda.targets.fields import LibrarySourcesField
from pants_cuda.targets.native import CudaLibrary, CudaWheel
from pants_cuda.targets.toolchain import CudaToolchain

_LISTS, _PYPROJECT = "CMakeLists.txt", "pyproject.toml"
# Of `[build-system].requires`, those that CMake itself looks for.
_FOUND_BY_CMAKE = re.compile(r"(pybind11|nanobind|numpy|cython)\b(?!-)[^;\[]*", re.IGNORECASE)


@dataclass(frozen=True)
class PutativeCudaLibraries(PutativeTargetsRequest):
    pass


def _holds(folder: str, path: str) -> bool:
    return not folder or path.startswith(f"{folder}/")


def _build_requirements(pyproject: bytes) -> tuple[str, ...]:
    try:
        listed = parse_toml(webencodings.decode(pyproject, "utf-8")[0])["build-system"]["requires"]
    except (ValueError, KeyError):
        return ()
    return tuple(line for line in listed if _FOUND_BY_CMAKE.fullmatch(line))


def _free_name(name: str, folder: str, taken: Container[tuple[str, str]]) -> str:
    """Pants would rename a target whose name is taken, and not the addresses that lead to it."""
    names = (f"{name}{number or ''}" for number in itertools.count())
    return next(free for free in names if (folder, free) not in taken)


def _cmake_targets(
    folder: str, pyproject: bytes, toolchain: str | None, taken: Container[tuple[str, str]]
) -> Iterator[PutativeTarget]:
    """None of them claims other files: tailor would narrow a target that shares some."""
    native, cuda, wheel = (_free_name(n, folder, taken) for n in ("native", "toolchain", "wheel"))

    def target(name: str, kind: Any, files: list[str], **fields: Any) -> PutativeTarget:
        # At the root, Pants keeps only a name that is among the fields.
        fields = fields if folder else {"name": name, **fields}
        return PutativeTarget(folder, name, kind.alias, files, files, kwargs=fields)

    requirements = _build_requirements(pyproject)
    own = {"build_requirements": requirements} if requirements else {}
    yield target(native, CudaCMakeProject, [_LISTS], **own)
    if toolchain is None:
        yield target(cuda, CudaToolchain, [], version=shipped_versions()[-1])
    fields = {"dependencies": (f":{native}",), "toolchains": (toolchain or f":{cuda}",)}
    yield target(wheel, CudaWheel, [], **fields, archs="all-major")


@rule
async def find_putative_libraries(
    request: PutativeCudaLibraries,
    owned: AllOwnedSources,
    targets: AllUnexpandedTargets,
    cuda: CudaSubsystem,
) -> PutativeTargets:
    if not cuda.tailor:
        return PutativeTargets()
    digest = await path_globs_to_digest(request.path_globs(_LISTS, _PYPROJECT))
    found = {file.path: file.content for file in await get_digest_contents(digest)}
    projects: dict[str, bytes] = {}
    for path in sorted(set(found) - set(owned), key=len):
        folder, name = posixpath.split(path)
        pyproject = found.get(posixpath.join(folder, _PYPROJECT))
        # A project that another one vendors is part of that one.
        if name == _LISTS and pyproject is not None and not any(_holds(p, path) for p in projects):
            projects[folder] = pyproject
    toolchains = (str(target.address) for target in targets if isinstance(target, CudaToolchain))
    toolchain = max(toolchains, default=None)
    taken = {(target.address.spec_path, target.address.target_name) for target in targets}
    of_cmake = [t for item in projects.items() for t in _cmake_targets(*item, toolchain, taken)]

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
    return PutativeTargets((*of_cmake, *libraries))


def rules() -> Any:
    return (*collect_rules(), UnionRule(PutativeTargetsRequest, PutativeCudaLibraries))
