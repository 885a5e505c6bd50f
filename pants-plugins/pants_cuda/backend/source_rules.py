"""Gathers the files that a project's build sees, and reads from them which backend to call."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pants.core.target_types import FileSourceField, ResourceSourceField
from pants.engine.fs import CreateDigest, Digest, FileContent, FileEntry, PathGlobs
from pants.engine.target import (
    HydrateSourcesRequest,
    SourcesField,
    Target,
    TransitiveTargetsRequest,
)

from pants_cuda.backend import cmake_pyproject, paths
from pants_cuda.backend.dot_folder_rules import DotFilesRequest, read_dot_folders
from pants_cuda.backend.job import BackendCall, CMakeRules
from pants_cuda.backend.pinned.rules import origin_of
from pants_cuda.backend.project import ProjectBuild
from pants_cuda.backend.torch_package import BESIDE_TORCH, SETUPTOOLS
from pants_cuda.engine.checkout.fresh_rules import ensure_fresh
from pants_cuda.engine.checkout.globs import escape_glob
from pants_cuda.engine.compat.api import (
    collect_rules,
    create_digest,
    hydrate_sources,
    implicitly,
    path_globs_to_digest,
    rule,
    transitive_targets,
)
from pants_cuda.engine.files import files_in
from pants_cuda.errors import CudaError
from pants_cuda.facts.sources import Pin
from pants_cuda.metadata import scm
from pants_cuda.metadata.declared import declared_among, project_name, read_declared
from pants_cuda.metadata.rules import (
    TrackedRequest,
    read_project,
    referenced_files,
    tracked_files,
    version_from_git,
)
from pants_cuda.metadata.tables import as_toml, table_at
from pants_cuda.targets import project as fields

# What pip assumes of a project that says nothing.
_USUAL_BACKEND, _USUAL_REQUIREMENTS = "setuptools.build_meta:__legacy__", ["setuptools>=40.8.0"]
_PRETEND_VERSION = "SETUPTOOLS_SCM_PRETEND_VERSION"


async def _dot_files(
    folder: str, includes: Iterable[str], excludes: Iterable[str] = ()
) -> dict[str, FileEntry]:
    request = DotFilesRequest(folder, tuple(includes), tuple(excludes))
    return {file.path: file for file in (await read_dot_folders(request, **implicitly())).files}


@dataclass(frozen=True)
class ListedFilesRequest:
    target: Target


@dataclass(frozen=True)
class ListedFiles:
    digest: Digest


@rule
async def listed_files(request: ListedFilesRequest) -> ListedFiles:
    """The files of a project's `dependencies`, and of its `sources` or `origin`."""
    target, files = request.target, dict[str, FileEntry]()
    closure = await transitive_targets(TransitiveTargetsRequest([target.address]), **implicitly())
    kinds = (FileSourceField, ResourceSourceField)
    origin = await origin_of(target)
    for field in (
        each.get(SourcesField) for each in (*closure.dependencies, *[target] * (not origin))
    ):
        for wanted in (
            HydrateSourcesRequest(field),
            HydrateSourcesRequest(field, for_sources_types=kinds, enable_codegen=True),
        ):
            hydrated = await hydrate_sources(wanted, **implicitly())
            files.update(await files_in(hydrated.snapshot.digest))
    if origin:
        files = {**await files_in(origin.digest), **files}
        return ListedFiles(await create_digest(CreateDigest(files.values())))
    folder, globs = target.address.spec_path, target[fields.ProjectSourcesField].value or ()
    includes = (posixpath.join(folder, glob) for glob in globs if not glob.startswith("!"))
    excludes = (posixpath.join(folder, glob[1:]) for glob in globs if glob.startswith("!"))
    files.update(await _dot_files(folder, includes, excludes))
    return ListedFiles(await create_digest(CreateDigest(files.values())))


async def _files_at(folder: str, *names: str) -> dict[str, FileEntry]:
    globs = [escape_glob(posixpath.normpath(posixpath.join(folder, name))) for name in names]
    globs += [f"{glob}/**/*" for glob in globs]
    files = await files_in(await path_globs_to_digest(PathGlobs(globs)))
    await ensure_fresh(files, globbed=True)
    return {**files, **await _dot_files(folder, globs)}


async def _adapt_for_cmake(
    build: ProjectBuild, document: dict[str, Any], files: dict[str, FileEntry]
) -> tuple[dict[str, Any], CMakeRules]:
    """Adapts `pyproject.toml` for a `cuda_cmake_project`.

    Also adds to `files` what the backend reads, since `sources` needs to list only CMake's.
    """
    folder, packages = build.folder, {}
    for package, choices in cmake_pyproject.package_choices(document):
        for choice in choices:
            if found := await _files_at(folder, choice):
                packages[package] = choice
                files.update(found)
                break
        if len(choices) == 1 and package not in packages:
            raise CudaError(
                f"{build.address}: `wheel.packages` in pyproject.toml names {choices[0]}, which has"
                " no files. Correct the path, or check that Pants doesn't ignore it."
            )
    files.update(await _files_at(folder, ".gitignore", *cmake_pyproject.templates_in(document)))
    source = table_at(document, "tool", "scikit-build", "cmake").get("source-dir", ".")
    if (top := posixpath.normpath(f"./{folder}/{source}/CMakeLists.txt")) not in files:
        raise CudaError(
            f"{build.address}, field `sources`: it doesn't hold {top}. Put the BUILD file beside"
            " the project's top CMakeLists.txt, and list that."
        )
    document = cmake_pyproject.with_arguments(document, build.cmake_arguments)
    if build.gives_metadata:
        files.update(await files_in((await referenced_files(build.metadata))[0]))
        cmake_pyproject.drop_stray_keys(document)
        if build.metadata.version:
            cmake_pyproject.set_version(document, build.metadata.version)
    else:
        project = await read_project(build.metadata, **implicitly())
        cmake_pyproject.replace_metadata(document, project.name, project.version, packages)
    sources = ((name, posixpath.normpath(f"./{folder}/{path}")) for name, path in packages.items())
    return document, CMakeRules(build.target[fields.SkipCommandsField].value or (), tuple(sources))


def with_requirements(build: ProjectBuild, wanted: list[str]) -> tuple[str, ...]:
    """What to install, of what a project asks for. Its target's own list has the last word."""
    own = build.target[fields.ProjectRequirementsField].value or ()
    replaced = set(map(project_name, own))
    lines = {*own, *(line for line in wanted if project_name(line) not in replaced)}
    named = set(map(project_name, lines))
    if build.pattern.torch_api:
        lines.update(name for name in (*BESIDE_TORCH, "setuptools") if name not in named)
    elif "torch" in named and not build.is_cmake:
        raise CudaError(f"{build.address}: its build requires PyTorch. {build.how_to_see_torch}")
    return tuple(sorted(line for line in lines if project_name(line) != "torch"))


def _version_of_origin(
    build: ProjectBuild, pin: Pin, env: dict[str, str]
) -> dict[str, FileContent]:
    """Tells setuptools-scm the version of an `origin`, in which it finds no history.

    Returns the files that `git archive` would add.
    """
    if build.metadata.version:
        env.setdefault(_PRETEND_VERSION, build.metadata.version)
    if any(name.startswith(_PRETEND_VERSION) for name in env):
        return {}
    if not pin.ref.startswith("refs/tags/"):
        raise CudaError(
            f"{build.address}, field `origin`: the project takes its version from git's history,"
            " which a cuda_source lacks. Pin a tag or an sdist, or set `version` on the cuda_wheel."
        )
    path = posixpath.join(build.folder, ".git_archival.txt")
    text = f"node: {pin.commit}\ndescribe-name: {pin.ref.removeprefix('refs/tags/')}\n"
    return {path: FileContent(path, text.encode())}


@dataclass(frozen=True)
class ProjectSources:
    digest: Digest
    call: BackendCall
    cmake: CMakeRules | None


@rule
async def project_sources(build: ProjectBuild) -> ProjectSources:
    folder, own = build.folder, posixpath.join(build.folder, "pyproject.toml")
    files = await files_in(
        (await listed_files(ListedFilesRequest(build.target), **implicitly())).digest
    )
    if origin := await origin_of(build.target):
        declared = await declared_among(files, own)
    else:
        declared = await read_declared(build.metadata.path if build.gives_metadata else own)
    document, text, rules = declared.document, declared.text, None
    if fault := declared.fault:
        raise CudaError(f"{build.address}: its pyproject.toml is not valid TOML: {fault}")
    system = table_at(document, "build-system")
    backend = declared.backend or _USUAL_BACKEND
    wanted = system.get(
        "requires", [SETUPTOOLS] if build.pattern.torch_api else _USUAL_REQUIREMENTS
    )
    if not isinstance(wanted, list) or not all(isinstance(line, str) for line in wanted):
        raise CudaError(
            f"{build.address}: [build-system].requires is {wanted!r}. Write a list of strings."
        )
    if build.is_cmake:
        wanted = wanted if backend == cmake_pyproject.BACKEND else [cmake_pyproject.REQUIREMENT]
        document, rules = await _adapt_for_cmake(build, document, files)
        backend, text = cmake_pyproject.BACKEND, as_toml(document)
    elif text is None and posixpath.join(folder, "setup.py") not in files:
        raise CudaError(
            f"{build.address}, field `{'origin' if origin else 'sources'}`: it holds neither {own}"
            " nor a setup.py. Put the BUILD file beside one of those, or set `subdirectory`. For a"
            " plain CMake project, use cuda_cmake_project."
        )
    env = {name: value for name, (value,) in build.texts(fields.EnvField).items()}
    if build.gives_metadata and (found := await version_from_git(build.metadata)):
        env.setdefault(_PRETEND_VERSION, found.version)
    archival = {}
    if (
        origin
        and scm.settings_in(document) is not None
        and posixpath.join(folder, "PKG-INFO") not in files
    ):
        archival = _version_of_origin(build, origin.pin, env)
    tracked: tuple[str, ...] = ()
    if backend.startswith("setuptools") and "setuptools-scm" in map(project_name, wanted):
        if not origin:
            tracked = (await tracked_files(TrackedRequest(folder), **implicitly())).paths
        elif origin.pin.commit:
            tracked = tuple(filter(None, (paths.part_below(path, folder) for path in files)))
    call = BackendCall(
        folder,
        backend,
        tuple(map(str, system.get("backend-path", ()))),
        tuple(wanted),
        tuple(env.items()),
        tuple(build.texts(fields.ConfigSettingsField).items()),
        tracked,
    )
    written = {} if text is None else {own: FileContent(own, text.encode())}
    written.update(archival)
    return ProjectSources(
        await create_digest(CreateDigest({**files, **written}.values())), call, rules
    )


def rules() -> Any:
    return collect_rules()
