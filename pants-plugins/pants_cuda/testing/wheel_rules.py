"""Gets the wheels that a test's Python can import, and unpacks them with their requirements."""

from __future__ import annotations

import logging
import posixpath
from dataclasses import dataclass
from typing import Any

from packaging.utils import canonicalize_name
from pants.core.goals.package import OutputPathField
from pants.engine.fs import AddPrefix, CreateDigest, Digest, FileEntry, MergeDigests
from pants.engine.target import Target
from pants.util.frozendict import FrozenDict

from pants_cuda.dependents import variants
from pants_cuda.dependents.wheel_names import project_of, versions_in
from pants_cuda.engine.compat.api import (
    add_prefix,
    collect_rules,
    concurrently,
    create_digest,
    get_digest_entries,
    implicitly,
    merge_digests,
    parse_requirement,
    rule,
)
from pants_cuda.engine.files import moved
from pants_cuda.engine.subsystem import CudaSubsystem
from pants_cuda.errors import CudaError, blaming
from pants_cuda.facts.pythons import Python
from pants_cuda.matrix.plans import WheelPlan, WheelPlans
from pants_cuda.matrix.project_rules import WheelRequest
from pants_cuda.metadata.rules import (
    VersionRequest,
    version_from_git,
    version_in_checkout,
)
from pants_cuda.plan.tags import serves
from pants_cuda.testing import choosing
from pants_cuda.testing.files_rules import (
    OPTION,
    FolderListingRequest,
    TakeFilesRequest,
    list_folder,
    make_files,
    take_files,
)
from pants_cuda.testing.files_tool import INSTALL_WHEEL_FILE
from pants_cuda.testing.python_rules import (
    MissingRequest,
    PytestInterpreterRequest,
    ResolvedPackagesRequest,
    fetch_missing,
    interpreter_of,
    resolved_packages,
)
from pants_cuda.testing.runner.layout import WHEELS
from pants_cuda.wheel.rules import build_wheel

logger = logging.getLogger(__name__)

_PYTHON_FIELD = "interpreter_constraints"


async def _name_and_version(plans: WheelPlans, wheel: WheelPlan) -> tuple[str | None, str | None]:
    """Works out the wheel's name and version with no build, which would need x86-64.

    Each is None if only a project's build knows it.
    """
    project, declared = plans.metadata_of(wheel), plans.declared
    version = project.version or declared.version
    if plans.metadata_from:
        found = None if version else await version_from_git(project)
        # Beside setuptools-scm, a setup.py may have a version of its own.
        return declared.name, found.version if found and declared.name else version
    if not declared.name:
        raise CudaError(
            f"{project.address}, field `pyproject`: {project.path} gives no name and version."
            " `pants package` on that target says what is wrong."
        )
    if version is None:
        version = (await version_in_checkout(VersionRequest(project), **implicitly())).version
    return declared.name, version


async def _from_folder(request: WheelRequest, python: Python, option: str) -> FileEntry:
    plans, wheel = request.plans, request.wheel
    wanted = choosing.WantedWheel(
        *await _name_and_version(plans, wheel),
        wheel.local_version,
        python if wheel.plan.projects else wheel.tags,
        wheel.platform.tag,
        plans.target[OutputPathField].value or "",
    )
    folder = await list_folder(FolderListingRequest(option), **implicitly())
    with blaming(plans.target.address):
        wheels = (file for file in folder.files if file.endswith(".whl"))
        file = choosing.choose_file(wheels, wanted, f"{option} (`{OPTION}`)")
    logger.info(f"Testing {posixpath.join(option, file)} as {plans.target.address}")
    taken = await take_files(TakeFilesRequest(folder.path, (file,)), **implicitly())
    (entry,) = await get_digest_entries(taken.digest)
    return moved(entry, posixpath.basename(file))


@dataclass(frozen=True)
class UnpackRequest:
    wheel: WheelRequest
    python: Python


@dataclass(frozen=True)
class UnpackedWheel:
    file: str
    digest: Digest
    metadata: bytes


@rule
async def unpack_wheel(request: UnpackRequest, cuda: CudaSubsystem) -> UnpackedWheel:
    if cuda.test_from:
        file = await _from_folder(request.wheel, request.python, cuda.test_from)
    else:
        built = await build_wheel(request.wheel, **implicitly())
        if not serves(built.tags, request.python):
            raise variants.no_wheel_for(request.wheel.plans, request.python, _PYTHON_FIELD)
        file = built.file
    wheel = await create_digest(CreateDigest([file]))
    with blaming(request.wheel.plans.target.address):
        metadata, digest = await make_files(
            INSTALL_WHEEL_FILE, file.path, f"Unpack {file.path}", wheel
        )
    return UnpackedWheel(file.path, digest, metadata.encode())


@dataclass(frozen=True)
class InstallRequest:
    test: Target
    packages: variants.LocalPackages
    field: str  # The test's, that names the wheels.


@dataclass(frozen=True)
class InstalledWheels:
    # Each project's prefix. It has `requirements` too, if the test's resolve lacks any.
    folders: FrozenDict[str, str]
    digest: Digest


@rule
async def install_wheels(request: InstallRequest) -> InstalledWheels:
    address, field = request.test.address, request.field
    interpreter = await interpreter_of(PytestInterpreterRequest(request.test), **implicitly())
    python = interpreter.destination.python
    planned = await variants.plan_for(
        request.packages.wheels, interpreter.destination, address, field
    )
    resolved = await resolved_packages(
        ResolvedPackagesRequest(request.test, interpreter.constraints), **implicitly()
    )
    torch = resolved.versions.get("torch")
    with blaming(address, field):
        chosen = [variants.choose_variant(p, python, torch, _PYTHON_FIELD) for p in planned]
    wheels = await concurrently(
        unpack_wheel(UnpackRequest(wheel, python), **implicitly()) for wheel in chosen
    )
    versions = {**resolved.versions, **versions_in(wheel.file for wheel in wheels)}
    folders, digests = {}, []
    for wheel in wheels:
        folder = folders[project_of(wheel.file)] = f"{WHEELS}/{wheel.digest.fingerprint[:12]}"
        digests.append(await add_prefix(AddPrefix(wheel.digest, folder)))
        with blaming(address, field):
            needed = choosing.requirements_of(
                wheel.metadata, interpreter.markers, parse_requirement
            )
            built = request.packages.distributions
            others = (each for each in needed if canonicalize_name(each.name) not in built)
            missing = choosing.not_supplied(others, versions)
        if missing:
            wanted = MissingRequest(tuple(sorted(missing)), interpreter.constraints)
            fetched = await fetch_missing(wanted, **implicitly())
            # The tests of one batch may each lack different ones.
            place = f"{folder}/requirements/{fetched.digest.fingerprint[:12]}"
            digests.append(await add_prefix(AddPrefix(fetched.digest, place)))
    return InstalledWheels(FrozenDict(folders), await merge_digests(MergeDigests(digests)))


def rules() -> Any:
    return collect_rules()
