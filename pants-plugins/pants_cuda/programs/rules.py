"""Builds native programs, for `pants package` and `pants run`."""

from __future__ import annotations

import platform as host
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pants.core.goals.package import (
    BuiltPackage,
    BuiltPackageArtifact,
    OutputPathField,
    PackageFieldSet,
)
from pants.core.goals.run import RunFieldSet, RunInSandboxBehavior, RunRequest
from pants.engine.addresses import Address, Addresses
from pants.engine.fs import CreateDigest, Digest, FileEntry
from pants.engine.unions import UnionRule

from pants_cuda.engine.compat.api import (
    EnvironmentField,
    collect_rules,
    create_digest,
    implicitly,
    rule,
    targets_at,
)
from pants_cuda.engine.dist import DistClaim, claim_paths, path_in_dist
from pants_cuda.engine.files import files_in, moved
from pants_cuda.engine.remote.remote_rules import LocalCopyRequest, ensure_local_copy
from pants_cuda.engine.tool_rules import Sandbox, run_tool
from pants_cuda.errors import CudaError, blaming
from pants_cuda.facts.cuda_libs import LIBS
from pants_cuda.facts.platforms import PLATFORMS
from pants_cuda.graph.rules import GraphRequest, native_graph
from pants_cuda.link.rules import NativeFilesRequest, build_natives
from pants_cuda.link.supply_rules import SuppliedDependency
from pants_cuda.model.nodes import Node
from pants_cuda.model.variant import Variant
from pants_cuda.plan.archs import with_archs
from pants_cuda.plan.planner import plan_variant
from pants_cuda.programs.soname_tool import READ_SONAMES
from pants_cuda.targets import wheel_fields
from pants_cuda.targets.programs import ProgramPlatformField
from pants_cuda.toolchain.rules import ToolchainsRequest, resolve_toolchains


def path_of(output_path: OutputPathField) -> str:
    return path_in_dist(output_path, output_path.value_or_default(file_ending=None))


def libraries_folder(program: str) -> str:
    """The folder of a program's libraries.

    It is its own, since two programs in one folder may build a sidecar for different SMs.
    """
    return f"{posixpath.basename(program).replace('.', '_')}_libs"


def check_runs_here(field: ProgramPlatformField, address: Address) -> None:
    if PLATFORMS[field.value].machine != host.machine():
        raise CudaError(
            f"{address}, field `platform`: a program for {field.value} can't run on this"
            f" {host.machine()} machine. Use `pants package`, and run it elsewhere."
        )


def _with_program_paths(node: Node, address: Address, path: str) -> Node:
    if node.address == str(address):
        return replace(node, name=posixpath.basename(path))
    return replace(node, package=libraries_folder(path)) if node.package else node


async def _shipped_libraries(supplies: Sequence[SuppliedDependency]) -> list[FileEntry]:
    """The libraries that go with a program.

    A prebuilt `libx.so.2.5` is needed as `libx.so.2`, so it takes that name if none has it.
    """
    files = {file.path: file for supply in supplies for file in supply.ship}
    prebuilt = {f.path: f for s in supplies if s.dependency.package is not None for f in s.ship}
    if prebuilt:
        sandbox = Sandbox(tuple(prebuilt.values()))
        reply = await run_tool(READ_SONAMES, tuple(prebuilt), "Read prebuilt libraries", sandbox)
        for path, soname in reply.answer.items():
            needed = posixpath.join(posixpath.dirname(path), posixpath.basename(soname or path))
            if needed not in files:
                files[needed] = moved(files.pop(path), needed)
    return list(files.values())


@dataclass(frozen=True)
class ProgramRequest:
    address: Address


@dataclass(frozen=True)
class Program:
    path: str
    digest: Digest  # With all that it needs, as under dist/.


@rule
async def build_program(request: ProgramRequest) -> Program:
    address = request.address
    (target,) = await targets_at(Addresses([address]))
    resolved = await resolve_toolchains(
        ToolchainsRequest(target[wheel_fields.ToolchainsField]), **implicitly()
    )
    if len(resolved.toolchains) > 1:
        raise CudaError(
            f"{address}, field `toolchains`: a program is built with one, and there are"
            f" {len(resolved.toolchains)}. Use `parametrize` to get a program for each."
        )
    platform = PLATFORMS[target[ProgramPlatformField].value]
    with blaming(address, "archs"):
        builds = with_archs(resolved.toolchains, target[wheel_fields.ArchsField].value, platform)
    runtime = target[wheel_fields.CudaRuntimeField].value
    # No pip installs NVIDIA's libraries for a program, so it takes them along.
    variant = Variant(
        platform, builds, runtime, bundle_libs=() if runtime == "system" else tuple(LIBS)
    )
    path = path_of(target[OutputPathField])
    graph = await native_graph(GraphRequest(address), **implicitly())
    with blaming(address):
        plan = plan_variant(
            (_with_program_paths(n, address, path) for n in graph.nodes), [str(address)], variant
        )
    for project in plan.projects:
        raise CudaError(
            f"{address}, field `dependencies`: only a cuda_wheel builds {project.binary.address}."
            " Remove it, or put the program in a wheel."
        )
    for code in plan.device_code:
        raise CudaError(
            f"{address}, field `dependencies`: only a cuda_wheel ships the files of"
            f" {code.binary.address}. Remove it, or put the program in a wheel."
        )
    natives = await build_natives(NativeFilesRequest(plan, platform, graph), **implicitly())
    licenses = f"{libraries_folder(path)}/licenses"
    files = (
        *(FileEntry(b.file.path, b.file.file_digest, is_executable=True) for b in natives.linked),
        *await _shipped_libraries(natives.supplies),
        *(moved(f, f"{licenses}/{f.path}") for supply in natives.supplies for f in supply.licenses),
    )
    folder = posixpath.dirname(path)
    placed = {file.path: moved(file, posixpath.join(folder, file.path)) for file in files}
    digest = await create_digest(CreateDigest(placed.values()))
    await ensure_local_copy(LocalCopyRequest(digest, str(address)), **implicitly())
    return Program(path, digest)


@dataclass(frozen=True)
class ProgramPackageFieldSet(PackageFieldSet):
    required_fields = (ProgramPlatformField,)

    environment: EnvironmentField


@rule
async def package_program(field_set: ProgramPackageFieldSet) -> BuiltPackage:
    program = await build_program(ProgramRequest(field_set.address), **implicitly())
    files = tuple((await files_in(program.digest)).values())
    await claim_paths(DistClaim(str(field_set.address), files), **implicitly())
    return BuiltPackage(program.digest, (BuiltPackageArtifact(program.path),))


@dataclass(frozen=True)
class ProgramRunFieldSet(RunFieldSet):
    required_fields = (ProgramPlatformField,)
    run_in_sandbox_behavior = RunInSandboxBehavior.RUN_REQUEST_HERMETIC

    platform: ProgramPlatformField


@rule
async def run_program(field_set: ProgramRunFieldSet) -> RunRequest:
    check_runs_here(field_set.platform, field_set.address)
    program = await build_program(ProgramRequest(field_set.address), **implicitly())
    return RunRequest(digest=program.digest, args=(f"{{chroot}}/{program.path}",))


def rules() -> Any:
    return (
        *collect_rules(),
        UnionRule(PackageFieldSet, ProgramPackageFieldSet),
        *ProgramRunFieldSet.rules(),
    )
