"""Plans what the `cuda_cmake_project`s of a wheel give to one of its variants."""

from __future__ import annotations

import logging
import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from pants.engine.fs import CreateDigest, FileEntry, PathGlobs
from pants.engine.target import Target, TransitiveTargetsRequest
from pants.util.frozendict import FrozenDict

from pants_cuda.cmake import commands, report
from pants_cuda.cmake.binaries import CMakeVariant
from pants_cuda.cmake.binary_rules import CMakeBinariesRequest, cmake_binaries
from pants_cuda.cmake.command_rules import generate
from pants_cuda.cmake.configure_rules import (
    Configured,
    ConfigureRequest,
    Distribution,
    Tree,
    configure_project,
    results_of,
)
from pants_cuda.cmake.exclude_tool import FIND_EXCLUDED, ExcludeJob
from pants_cuda.cmake.install_tool import INSTALL, InstallRulesJob
from pants_cuda.cmake.layout import LayoutRules, candidates, lay_out_wheel
from pants_cuda.cmake.torch_package import variant_for, with_torch
from pants_cuda.engine.compat import (
    collect_rules,
    concurrently,
    create_digest,
    implicitly,
    path_globs_to_digest,
    rule,
    transitive_targets,
)
from pants_cuda.engine.files import files_in, moved
from pants_cuda.engine.globs import escape_glob
from pants_cuda.engine.tool_rules import Sandbox, run_tool
from pants_cuda.errors import CudaError, blaming
from pants_cuda.facts.archs import Archs
from pants_cuda.graph.locked import describe_locked
from pants_cuda.model.binary import Binary
from pants_cuda.model.nodes import Node
from pants_cuda.model.variant import Variant
from pants_cuda.plan.host_compiler import choose_host_compiler
from pants_cuda.targets import cmake as fields
from pants_cuda.targets.cmake import CMakeCudaLibsField
from pants_cuda.targets.fields import WhenField
from pants_cuda.targets.locked import CudaLockedLibrary

logger = logging.getLogger(__name__)

_NEVER_SHIPPED = ("__pycache__/", "*.py[co]", "BUILD", "BUILD.pants")


@dataclass(frozen=True)
class CMakeShare:
    """Binaries to build, and files that are ready, at their paths in the wheel."""

    binaries: tuple[Binary, ...] = ()
    files: tuple[FileEntry, ...] = ()
    report: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


async def _excluded(patterns: tuple[str, ...], paths: Iterable[str]) -> set[str]:
    job = ExcludeJob(patterns, tuple(sorted(paths)))
    return set((await run_tool(FIND_EXCLUDED, job, "Apply `exclude`", Sandbox())).answer)


async def _packages(configured: Configured) -> tuple[dict[str, str], dict[str, FileEntry]]:
    """The source of each package in `wheel.packages`, and their files by their paths there."""
    wanted = configured.request
    sources: dict[str, str] = {}
    files: dict[str, FileEntry] = {}
    for package, choices in configured.settings.packages:
        for choice in choices:
            source = posixpath.normpath(posixpath.join(wanted.folder, choice))
            globs = [escape_glob(source), f"{escape_glob(source)}/**"]
            if found := await files_in(await path_globs_to_digest(PathGlobs(globs))):
                sources[package] = source
                files.update(found)
                break
        if len(choices) == 1 and package not in sources:
            raise CudaError(
                f"{wanted.target.address}: `wheel.packages` in pyproject.toml names {choices[0]},"
                " which has no files. Correct the path, or check that Pants doesn't ignore it."
            )
    return sources, files


@rule
async def plan_cmake_project(request: ConfigureRequest) -> CMakeShare:
    configured = await configure_project(request, **implicitly())
    project, settings = configured.project, configured.settings
    where = f"{request.target.address} ({request.label})"
    early = await generate(configured, list(project.before_install))
    skipped = [c for c in project.commands if commands.is_skipped(c, request.skipped)]
    stand_ins = (
        *(path for t in project.targets if t.in_all for path in (t.file, *t.aliases)),
        *(path for command in skipped for path in command.outputs),
    )
    job = InstallRulesJob(configured.bench, stand_ins, project.folders, settings.components)
    description = f"Follow the install rules of {where}"
    reply = await run_tool(INSTALL, job, description, configured.sandbox(early))
    packages, sources = await _packages(configured)
    rules = LayoutRules(
        f"{request.distribution.name}-{request.distribution.version}",
        request.distribution.programs_folder,
        tuple(packages.items()),
        request.setting(fields.InstallField),
    )
    patterns = (*_NEVER_SHIPPED, *settings.exclude, *request.setting(fields.ExcludeField))
    with blaming(where):
        excluded = await _excluded(patterns, candidates(project, reply.answer, rules))
        layout = lay_out_wheel(project, reply.answer, rules, excluded)
    targets = [project.target(name) for name in layout.targets]
    needed = await generate(configured, [name for target in targets for name in target.needs])
    generated: Tree = FrozenDict({**early, **needed})

    # A library that an earlier build left in the package is replaced by the one that is built.
    built = {path for target in project.targets for path in (target.file, *target.aliases)}
    files = {
        path: file
        for source, file in {**sources, **configured.written, **generated}.items()
        if source not in built and (path := rules.in_package(source))
    }
    files.update(await files_in(await create_digest(CreateDigest(configured.for_wheel))))
    installed = results_of(reply)
    files.update((path, installed[str(index)]) for path, index in layout.files.items())
    left_out = {*layout.targets.values(), *await _excluded(patterns, files)}
    files = {path: file for path, file in files.items() if path not in left_out}

    wanted = CMakeBinariesRequest(configured, FrozenDict(layout.targets), generated, tuple(files))
    binaries = await cmake_binaries(wanted, **implicitly())
    if not targets and any(target.in_all for target in project.targets):
        raise CudaError(
            f"{where}: no library or program of the project would ship, since no install rule puts"
            ' one in the wheel. Place them with the field `install`, such as {"mylib": "mypkg"}.'
            f" CMake has these: {', '.join(sorted(target.name for target in project.targets))}."
        )
    members = {m.name: m for target in targets for m in commands.with_libraries(project, target)}
    keys = ", ".join(settings.passed_over)
    made = tuple(binaries.by_name.values())
    if request.torch_api:
        with blaming(where):
            made = with_torch(made, request.torch_api, request.build.variant)
    return CMakeShare(
        made,
        tuple(moved(file, path) for path, file in sorted(files.items())),
        (
            *report.contents(binaries.by_name),
            *layout.notes,
            *binaries.notes,
            *([f"These keys of [tool.scikit-build] are passed over: {keys}."] if keys else ()),
        ),
        (
            *project.warnings,
            *layout.warnings,
            *(
                f"For {name}, {step} is not run. To place the library, use the field `install`."
                for name, member in members.items()
                for step in member.build_steps
            ),
            *report.missing_sms(binaries.by_name, request.build.archs),
        ),
    )


@dataclass(frozen=True)
class CMakeNotice:
    """Equal ones are shown once, however many Pythons give them."""

    title: str
    report: tuple[str, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class NoticeShown:
    pass


@rule
async def show_notice(notice: CMakeNotice) -> NoticeShown:
    for log, lines in ((logger.info, notice.report), (logger.warning, notice.warnings)):
        if lines:
            log("\n".join((notice.title, *lines)).replace("\n", "\n  "))
    return NoticeShown()


@dataclass(frozen=True)
class CMakeProjectsRequest:
    targets: tuple[Target, ...]
    variant: Variant
    distribution: Distribution


async def _locked_below(target: Target) -> tuple[Node, ...]:
    below = await transitive_targets(TransitiveTargetsRequest([target.address]), **implicitly())
    locked = (t for t in below.dependencies if isinstance(t, CudaLockedLibrary))
    return await concurrently(describe_locked(target) for target in locked)


@rule
async def plan_cmake_projects(request: CMakeProjectsRequest) -> CMakeShare:
    variant = request.variant
    builds = [
        CMakeVariant(variant, t, archs, choose_host_compiler([t], variant.platform.tag))
        for t, archs in reversed(variant.toolchains)
    ] or [CMakeVariant(variant, None, Archs(), choose_host_compiler([], variant.platform.tag))]
    wanted = [
        ConfigureRequest(target, build, request.distribution)
        for target in request.targets
        for build in builds
    ]
    wanted = [r for r in wanted if r.holds(r.target[WhenField].value)]
    for index, one in enumerate(wanted):
        locked = tuple(node for node in await _locked_below(one.target) if one.holds(node.when))
        with blaming(one.target.address):
            more_libs = one.target[CMakeCudaLibsField].value or ()
            build = replace(one.build, more_libs=more_libs, locked=locked)
            wanted[index] = replace(one, build=variant_for(one.torch_api, build))
    shares = await concurrently(plan_cmake_project(r, **implicitly()) for r in wanted)
    binaries: dict[str, Binary] = {}
    for one, share in zip(wanted, shares):
        title = f"{one.target.address} ({one.label.rpartition(', ')[0]}):"
        await show_notice(CMakeNotice(title, share.report, share.warnings), **implicitly())
        # What has no use for CUDA is taken from the newest toolchain's configure.
        for binary in share.binaries:
            _check_one_build(binaries.setdefault(binary.path, binary), binary)
    files = dict.fromkeys(file for share in shares for file in share.files)
    return CMakeShare(tuple(binaries.values()), tuple(files))


def _recipe(binary: Binary) -> object:
    return binary.toolchain, binary.links, [(c.sources, c.settings) for c in binary.compilations]


def _check_one_build(first: Binary, second: Binary) -> None:
    if first.address != second.address:
        raise CudaError(
            f"{first.address} and {second.address} would both make {first.path}. Leave it out of"
            " one with `exclude`."
        )
    if _recipe(first) != _recipe(second):
        raise CudaError(
            f"{first.address}: the builds for several toolchains would all be {first.path}. Put"
            " {cuda} in its name through `cmake_args`, or write a cuda_wheel for each toolchain."
        )


def rules() -> Any:
    return collect_rules()
