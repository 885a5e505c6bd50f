"""`pants cuda-compile-commands`."""

from __future__ import annotations

import json
import os
import posixpath
from dataclasses import dataclass, replace
from typing import Any

from pants.base.build_root import BuildRoot
from pants.core.util_rules.distdir import DistDir
from pants.engine.console import Console
from pants.engine.fs import CreateDigest, Digest, FileContent, FileEntry, MergeDigests, Workspace
from pants.engine.goal import Goal, GoalSubsystem
from pants.engine.target import Targets
from pants.option.option_types import StrOption
from pants.util.frozendict import FrozenDict
from pants.util.strutil import softwrap

from pants_cuda.compile.rules import SourcesRequest, prepare_sources
from pants_cuda.compile.source import SourceRequest
from pants_cuda.engine.checkout.path_rules import Overlay, list_overlay
from pants_cuda.engine.compat.api import (
    collect_rules,
    concurrently,
    create_digest,
    digest_to_snapshot,
    goal_rule,
    implicitly,
    merge_digests,
    rule,
)
from pants_cuda.errors import CudaError, blaming
from pants_cuda.facts.languages import CUDA, language_of
from pants_cuda.facts.platforms import DEFAULT_PLATFORM
from pants_cuda.facts.pythons import parse_python
from pants_cuda.goals import clang
from pants_cuda.matrix.plans import WheelPlans
from pants_cuda.matrix.project_rules import compiled_binaries
from pants_cuda.matrix.rules import WheelPlansRequest, plan_wheels
from pants_cuda.matrix.selection import pythons_of, wheel_for, wheel_targets
from pants_cuda.model.binary import Binary
from pants_cuda.model.nodes import DEVICE_CODE
from pants_cuda.sandbox.layout import GCC, HEADERS, LAUNCHER, MOUNTS, NVCC
from pants_cuda.toolchain.part_rules import fetch_part

_FOLDER = "cuda-toolchains"
_WHOLE = ".complete"


class CudaCompileCommandsSubsystem(GoalSubsystem):
    name = "cuda-compile-commands"
    help = softwrap(
        f"""
        Write `compile_commands.json` for clangd, covering the sources of each given `cuda_wheel`,
        and copy the toolchain that it names to `dist/{_FOLDER}`. Nothing is compiled, but
        for the programs that a project's own build runs.
        """
    )

    output = StrOption(
        default="compile_commands.json",
        help="The file to write, from the repository's root. clangd looks in the root and `build`.",
    )
    cuda = StrOption(
        default=None,
        help="Which of a wheel's toolkits to describe, such as `12.4`. The default is its newest.",
    )
    torch = StrOption(
        default=None,
        help="Which PyTorch's headers to use, such as `2.11`. The default is the wheel's newest.",
    )
    python = StrOption(
        default=None,
        help="Which Python's headers to use, such as `3.12`. The default is the wheel's oldest.",
    )


class CudaCompileCommands(Goal):
    subsystem_cls = CudaCompileCommandsSubsystem
    environment_behavior = Goal.EnvironmentBehavior.LOCAL_ONLY


@dataclass(frozen=True)
class EditorViewRequest:
    sources: SourcesRequest


@dataclass(frozen=True)
class EditorView:
    sources: tuple[SourceRequest, ...]
    mounts: FrozenDict[str, Digest]
    library_dirs: tuple[str, ...]
    generated: tuple[FileEntry, ...]


@rule
async def editor_view(request: EditorViewRequest) -> EditorView:
    wanted: SourcesRequest = request.sources
    binary = wanted.binary
    prepared = await prepare_sources(wanted, **implicitly())
    mounts = {mount: d for source in prepared.requests for mount, d in source.mounts.items()}
    del mounts[LAUNCHER]
    if binary.toolchain and NVCC in mounts:
        # clang and other tools know a toolkit as one folder, with `bin`, `include` and `lib`.
        runtime = await fetch_part(binary.toolchain.part(f"runtime/{binary.platform.tag}"))
        parts = MergeDigests((mounts[HEADERS], mounts.pop(NVCC), runtime))
        mounts[HEADERS] = await merge_digests(parts)
    gcc = await digest_to_snapshot(mounts[GCC])
    generated = wanted.graph.generated_by(wanted.compilation.visible)
    if isinstance(tree := wanted.compilation.tree, Overlay):
        # The first layer is the project's sources, which the editor has.
        added = replace(tree, layers=tree.layers[1:])
        others = (await list_overlay(added, **implicitly())).files
        read = {file.path for source in prepared.requests for file in source.files}
        generated += tuple(file for path, file in others.items() if path in read)
    return EditorView(
        tuple(s for s in prepared.requests if not s.unit.source.startswith(f"{MOUNTS}/")),
        FrozenDict(mounts),
        clang.library_dirs(gcc.files),
        generated,
    )


async def _binaries(
    plans: WheelPlans, cuda: str | None, python: str | None, torch: str | None
) -> list[Binary]:
    """The binaries of one variant, since an editor shows each file in one way."""
    tags = [wheel.platform.tag for wheel in plans.wheels]
    tag = DEFAULT_PLATFORM if DEFAULT_PLATFORM in tags else tags[0]
    with blaming("--python"):
        wanted = parse_python(python) if python else pythons_of(plans)[0]
    releases = dict.fromkeys(w.variant.torch.label for w in plans.wheels if w.variant.torch)
    if torch and torch not in releases:
        raise CudaError(
            f"{plans.target.address}, field `torch`: nothing is built with PyTorch {torch}. Leave"
            f" `--torch` out, or choose from [{', '.join(releases)}]."
        )
    wheel = wheel_for([wheel for wheel in plans.wheels if wheel.platform.tag == tag], wanted, torch)
    if wheel is None:
        raise CudaError(
            f"{plans.target.address}, field `pythons`: it lacks {python}. Choose `--python` from"
            f" {', '.join(p.name for p in pythons_of(plans))}."
        )
    binaries = [b for b in await compiled_binaries(plans, wheel) if b.kind != DEVICE_CODE]
    toolkits = {b.toolchain.toolkit.label: b.toolchain.toolkit for b in binaries if b.toolchain}
    if cuda and cuda not in toolkits:
        raise CudaError(
            f"{plans.target.address}, field `toolchains`: nothing is built with CUDA {cuda}. Leave"
            f" `--cuda` out, or choose from [{', '.join(toolkits)}]."
        )
    label = cuda or max(toolkits, key=lambda name: toolkits[name].version, default=None)
    return [b for b in binaries if not b.toolchain or b.toolchain.toolkit.label == label]


def _files_of(source: SourceRequest, view: EditorView) -> list[str]:
    """The files that get this source's command.

    clangd guesses flags for most headers, but not that a `.cuh` is CUDA.
    """
    cuda = source.unit.language == CUDA
    headers = (file.path for file in source.files if cuda and file.path.endswith(".cuh"))
    generated = {file.path for file in view.generated}
    # One of CMake's unity files stands for the sources that it includes.
    unity = source.unit.source in generated
    members = (file.path for file in source.files if unity and language_of(file.path))
    return [path for path in (source.unit.source, *headers, *members) if path not in generated]


@goal_rule
async def cuda_compile_commands(
    targets: Targets,
    options: CudaCompileCommandsSubsystem,
    root: BuildRoot,
    dist: DistDir,
    workspace: Workspace,
    console: Console,
) -> CudaCompileCommands:
    output = os.path.relpath(os.path.join(root.path, options.output), root.path)
    if output.split("/")[0] == ".." or os.path.isdir(os.path.join(root.path, output)):
        raise CudaError(f"--output: {options.output} must name a file inside the repository.")
    wanted = [WheelPlansRequest(target) for target in wheel_targets(targets, options.name)]
    planned = await concurrently(plan_wheels(r, **implicitly()) for r in wanted)
    chosen = await concurrently(
        _binaries(p, options.cuda, options.python, options.torch) for p in planned
    )
    requests = [
        EditorViewRequest(SourcesRequest(binary, compilation, plans.graph))
        for plans, binaries in zip(planned, chosen)
        for binary in binaries
        for compilation in binary.compilations
    ]
    views = await concurrently(editor_view(r, **implicitly()) for r in requests)
    shims = await create_digest(CreateDigest(FileContent(name, b"") for name in clang.SHIMS))
    stamp = await create_digest(CreateDigest([FileContent(_WHOLE, b"")]))

    def lasting(mount: str, digest: Digest) -> str:
        """Named after its content, so that it is written once and never goes stale."""
        name = "cuda" if mount == HEADERS else posixpath.basename(mount)
        folder = f"{dist.relpath}/{_FOLDER}/{name}-{digest.fingerprint[:12]}"
        if not os.path.exists(os.path.join(root.path, folder, _WHOLE)):
            workspace.write_digest(digest, path_prefix=folder, clear_paths=[folder])
            workspace.write_digest(stamp, path_prefix=folder)
        return str(os.path.join(root.path, folder))

    entries: dict[str, dict[str, Any]] = {}
    for view in views:
        generated = await create_digest(CreateDigest(view.generated))
        places = clang.EditorPaths(
            {mount: lasting(mount, digest) for mount, digest in view.mounts.items()},
            view.library_dirs,
            lasting("shims", shims),
            lasting("generated", generated) if view.generated else None,
        )
        for source in view.sources:
            for file in _files_of(source, view):
                argv = clang.arguments(source.unit, file, places)
                entries.setdefault(file, {"directory": root.path, "file": file, "arguments": argv})
    text = json.dumps([entries[file] for file in sorted(entries)], indent=1) + "\n"
    workspace.write_digest(await create_digest(CreateDigest([FileContent(output, text.encode())])))
    console.print_stdout(f"Wrote {output}, for {len(entries)} files")
    return CudaCompileCommands(exit_code=0)


def rules() -> Any:
    return collect_rules()
