"""Builds wheels, for `pants package` and for the other goals that need one."""

from __future__ import annotations

import logging
import posixpath
from dataclasses import dataclass, replace
from typing import Any

from pants.backend.python.util_rules.python_sources import PythonSourceFilesRequest
from pants.core.goals.package import (
    BuiltPackage,
    BuiltPackageArtifact,
    OutputPathField,
    PackageFieldSet,
)
from pants.engine.addresses import Addresses
from pants.engine.fs import CreateDigest, FileEntry
from pants.engine.target import TransitiveTargetsRequest
from pants.engine.unions import UnionRule
from pants.util.logging import LogLevel

from pants_cuda.compile.device_files import device_files
from pants_cuda.engine.compat.api import (
    EnvironmentField,
    collect_rules,
    concurrently,
    create_digest,
    implicitly,
    rule,
    stripped_python_sources,
    targets_at,
    transitive_targets,
)
from pants_cuda.engine.dist import DistClaim, claim_paths, path_in_dist
from pants_cuda.engine.files import files_in, moved
from pants_cuda.engine.remote.remote_rules import LocalCopyRequest, ensure_local_copy
from pants_cuda.engine.tool_rules import Sandbox, run_tool
from pants_cuda.errors import blaming
from pants_cuda.link.rules import NativeFilesRequest, build_natives
from pants_cuda.matrix.check_rules import ChecksRequest, check_targets
from pants_cuda.matrix.completeness import check_named_files_ship
from pants_cuda.matrix.plans import torch_need_of
from pants_cuda.matrix.project_rules import WheelRequest, complete_wheel, wheels_to_build
from pants_cuda.matrix.rules import WheelPlansRequest, plan_wheels
from pants_cuda.metadata.rules import read_project
from pants_cuda.model.binary import Binary, folder_of
from pants_cuda.model.nodes import PREBUILT
from pants_cuda.model.variant import Variant
from pants_cuda.plan.tags import Tags
from pants_cuda.sandbox.layout import WORK
from pants_cuda.targets import wheel_fields
from pants_cuda.wheel.components import components_of
from pants_cuda.wheel.job import NvidiaWheel, PlacedBinary, PlacedFile, WheelJob, WrittenWheel
from pants_cuda.wheel.notices import compiled_in
from pants_cuda.wheel.write_tool import WRITE_WHEEL

logger = logging.getLogger(__name__)

_OUTPUT = f"{WORK}/wheel"


@dataclass(frozen=True)
class BuiltWheel:
    file: FileEntry  # Under its bare name.
    summary: str
    tags: Tags


def _placed_binary(
    binary: Binary, variant: Variant, source: str, aliases: tuple[str, ...]
) -> PlacedBinary:
    whole, linked = binary.archs(rdc=False), binary.archs(rdc=True)
    return PlacedBinary(
        source,
        binary.path,
        binary.kind,
        binary.address,
        binary.package,
        binary.load_name,
        cuda=binary.toolchain.toolkit.version if binary.toolchain else None,
        cubins=tuple(sorted({*whole.sms, *linked.sms})),
        ptx=whole.ptx,
        runtime=binary.runtime if binary.toolchain else None,
        cpu=binary.cpu,
        torch=torch_need_of([binary], variant),
        aliases=aliases,
    )


def _summary(written: WrittenWheel) -> str:
    facts = [f"{written.size / 1e6:.1f} MB"]
    if written.cubins:
        facts.append(f"SMs {', '.join(written.cubins)}")
    if written.ptx:
        facts.append(f"PTX {', '.join(written.ptx)}")
    if written.oldest_driver:
        facts.append(f"oldest driver {written.oldest_driver}")
    return "; ".join(facts)


@rule
async def build_wheel(request: WheelRequest) -> BuiltWheel:
    plans, complete = request.plans, await complete_wheel(request, **implicitly())
    target, wheel, project = plans.target, complete.wheel, complete.project
    targets = await transitive_targets(TransitiveTargetsRequest([target.address]), **implicitly())
    # What is checked of a [project] table is the same for all its wheels.
    first = (
        project
        if project.job.built
        else await read_project(plans.metadata_of(plans.wheels[0]), **implicitly())
    )
    built = tuple(linked.binary for linked in complete.binaries)
    await check_targets(ChecksRequest(plans, first, built), **implicitly())
    python = await stripped_python_sources(PythonSourceFilesRequest(targets.dependencies))
    sources = await files_in(python.stripped_source_files.snapshot.digest)
    planned = [*sources, *(item.path for item in (*complete.files, *built, *wheel.plan.binaries))]
    planned += (
        posixpath.join(folder_of(prebuilt.package), posixpath.basename(library.path))
        for prebuilt in wheel.plan.prebuilt
        for library in prebuilt.link
    )
    await check_named_files_ship(target, project, planned)
    natives = await build_natives(
        NativeFilesRequest(wheel.plan, wheel.platform, plans.graph, complete.binaries),
        **implicitly(),
    )
    graph = plans.graph
    for_driver = await concurrently(device_files(code, graph) for code in wheel.plan.device_code)
    data = (
        *sources.values(),
        *complete.files,
        *(file for code in for_driver for file in code.files),
    )
    with_cccl = [made.binary for made in natives.linked if made.has_cccl]
    with_cccl += (made.binary for made in for_driver if made.has_cccl)
    supplies = [
        *natives.supplies,
        *await compiled_in(
            wheel.variant, (*built, *wheel.plan.binaries), with_cccl, complete.compiled_in
        ),
    ]
    dependencies = [supply.dependency for supply in supplies]

    files: list[FileEntry] = []

    def source_of(file: FileEntry) -> str:
        # Numbered, so that a clash of two files gets the tool's explanation, not Pants's error.
        files.append(moved(file, f"{WORK}/inputs/{len(files)}"))
        return str(files[-1].path)

    binaries = [
        _placed_binary(
            linked.binary,
            wheel.variant,
            source_of(linked.file),
            complete.aliases.get(linked.file.path, ()),
        )
        for linked in natives.linked
    ]
    shipped = {file: supply.dependency for supply in supplies for file in supply.ship}
    for file, dependency in shipped.items():
        kind = "runtime" if dependency.package is None else PREBUILT
        binaries.append(
            PlacedBinary(source_of(file), file.path, kind, dependency.name, dependency.package)
        )
    licenses = {file.path: file for supply in supplies for file in supply.licenses}
    licenses.update((file.path, file) for file in complete.licenses)
    requires = (
        *(target[wheel_fields.RequiresField].value or ()),
        *(line for dependency in dependencies for line in dependency.always_requires),
    )
    job = WheelJob(
        replace(project.job, requires=requires),
        wheel.platform,
        *complete.tags,
        output=_OUTPUT,
        files=tuple(PlacedFile(source_of(f), f.path, f.is_executable) for f in data),
        binaries=tuple(binaries),
        licenses=tuple(PlacedFile(source_of(file), path) for path, file in licenses.items()),
        external=(
            *(target[wheel_fields.ExternalLibrariesField].value or ()),
            *(name for dependency in dependencies for name in dependency.from_system),
        ),
        nvidia_libs={name: d.folders for d in dependencies for name in d.from_wheels},
        nvidia_wheels=tuple(
            dict.fromkeys(NvidiaWheel(r, d.from_wheels) for d in dependencies for r in d.requires)
        ),
        components=components_of((*built, *wheel.plan.compiled), supplies),
        max_size=target[wheel_fields.MaxSizeField].value,
    )
    name = "-".join((project.name, project.version, *complete.tags, wheel.platform.tag))
    sandbox = Sandbox(tuple(files), outputs=(f"{_OUTPUT}/",), digest=project.digest)
    description = f"Audit and write {name}.whl"
    reply = await run_tool(WRITE_WHEEL, job, description, sandbox, level=LogLevel.INFO)
    with blaming(target.address):
        written = reply.answer
    for warning in written.warnings:
        logger.warning(f"{target.address}: {warning}")
    file = reply.output(f"{_OUTPUT}/{written.file}")
    return BuiltWheel(moved(file, written.file), _summary(written), complete.tags)


@dataclass(frozen=True)
class CudaWheelFieldSet(PackageFieldSet):
    required_fields = (wheel_fields.PyprojectField,)

    output_path: OutputPathField
    environment: EnvironmentField


@rule
async def package_wheels(field_set: CudaWheelFieldSet) -> BuiltPackage:
    (target,) = await targets_at(Addresses([field_set.address]))
    plans = await plan_wheels(WheelPlansRequest(target), **implicitly())
    folder = path_in_dist(field_set.output_path, field_set.output_path.value or "")
    requests = await wheels_to_build(plans)
    wheels = await concurrently(build_wheel(request, **implicitly()) for request in requests)
    files = [moved(wheel.file, posixpath.join(folder, wheel.file.path)) for wheel in wheels]
    await claim_paths(DistClaim(str(target.address), tuple(files)), **implicitly())
    digest = await create_digest(CreateDigest(files))
    await ensure_local_copy(LocalCopyRequest(digest, str(target.address)), **implicitly())
    return BuiltPackage(
        digest,
        tuple(
            BuiltPackageArtifact(file.path, (f"  {wheel.summary}",))
            for file, wheel in zip(files, wheels)
        ),
    )


def rules() -> Any:
    return (*collect_rules(), UnionRule(PackageFieldSet, CudaWheelFieldSet))
