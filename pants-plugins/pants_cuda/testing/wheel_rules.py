"""Gets the one wheel that a test's Python can import, and unpacks it with its requirements."""

from __future__ import annotations

import logging
import posixpath
from dataclasses import dataclass
from typing import Any

from pants.core.goals.package import OutputPathField
from pants.engine.fs import AddPrefix, CreateDigest, Digest, FileEntry, MergeDigests
from pants.engine.target import Target

from pants_cuda.engine.compat.api import (
    add_prefix,
    collect_rules,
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
from pants_cuda.matrix.rules import WheelPlansRequest, plan_wheels
from pants_cuda.matrix.selection import wheel_for
from pants_cuda.metadata.rules import (
    VersionRequest,
    version_from_git,
    version_in_checkout,
)
from pants_cuda.plan.tags import serves
from pants_cuda.testing import choosing
from pants_cuda.testing.files_rules import (
    OPTION,
    FolderRequest,
    TakeFilesRequest,
    list_folder,
    make_files,
    take_files,
)
from pants_cuda.testing.files_tool import INSTALL_WHEEL_FILE
from pants_cuda.testing.python_rules import (
    Interpreter,
    InterpreterRequest,
    MissingRequest,
    SuppliedRequest,
    fetch_missing,
    interpreter_of,
    supplied_packages,
)
from pants_cuda.testing.runner.layout import WHEELS
from pants_cuda.wheel.rules import build_wheel

logger = logging.getLogger(__name__)


def _wheel_for(plans: WheelPlans, interpreter: Interpreter, torch: str | None) -> WheelPlan:
    system, machine = interpreter.runs_on
    here = [w for w in plans.wheels if (w.platform.os, w.platform.machine) == (system, machine)]
    if not here:
        raise CudaError(
            f"{plans.target.address} has no wheel for {system} on {machine}. Add that to its"
            " `platforms`, or run these tests elsewhere."
        )
    if wheel := wheel_for(here, interpreter.python, torch):
        return wheel
    raise _no_wheel(plans, interpreter.python)


def _no_wheel(plans: WheelPlans, python: Python) -> CudaError:
    return CudaError(
        f"{plans.target.address} has no wheel for Python {python.name}. Add that to its"
        " `pythons`, or change the test's `interpreter_constraints`."
    )


async def _name_and_version(plans: WheelPlans, wheel: WheelPlan) -> tuple[str | None, str | None]:
    """Each is None if only a project's build knows it. The tool that validates needs x86-64."""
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
    folder = await list_folder(FolderRequest(option), **implicitly())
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
    digest: Digest
    metadata: bytes


@rule
async def unpack_wheel(request: UnpackRequest, cuda: CudaSubsystem) -> UnpackedWheel:
    if cuda.test_from:
        file = await _from_folder(request.wheel, request.python, cuda.test_from)
    else:
        built = await build_wheel(request.wheel, **implicitly())
        if not serves(built.tags, request.python):
            raise _no_wheel(request.wheel.plans, request.python)
        file = built.file
    wheel = await create_digest(CreateDigest([file]))
    with blaming(request.wheel.plans.target.address):
        metadata, digest = await make_files(
            INSTALL_WHEEL_FILE, file.path, f"Unpack {file.path}", wheel
        )
    return UnpackedWheel(digest, metadata.encode())


@dataclass(frozen=True)
class InstallRequest:
    test: Target
    wheel: Target


@dataclass(frozen=True)
class InstalledWheel:
    folder: str  # The wheel's prefix. It has `requirements` too, if the test's resolve lacks any.
    digest: Digest


@rule
async def install_wheel(request: InstallRequest) -> InstalledWheel:
    address = request.test.address
    plans = await plan_wheels(WheelPlansRequest(request.wheel), **implicitly())
    interpreter = await interpreter_of(InterpreterRequest(request.test), **implicitly())
    supplied = await supplied_packages(
        SuppliedRequest(request.test, interpreter.constraints), **implicitly()
    )
    with blaming(address, "cuda_wheel"):
        chosen = _wheel_for(plans, interpreter, supplied.versions.get("torch"))
    wheel = await unpack_wheel(
        UnpackRequest(WheelRequest(plans, chosen), interpreter.python), **implicitly()
    )
    folder = f"{WHEELS}/{wheel.digest.fingerprint[:12]}"
    digests = [await add_prefix(AddPrefix(wheel.digest, folder))]
    with blaming(address, "cuda_wheel"):
        requirements = choosing.requirements_of(
            wheel.metadata, interpreter.markers, parse_requirement
        )
        missing = choosing.not_supplied(requirements, supplied.versions)
    if missing:
        wanted = MissingRequest(tuple(sorted(missing)), interpreter.constraints)
        fetched = await fetch_missing(wanted, **implicitly())
        # The tests of one batch may each lack different ones.
        place = f"{folder}/requirements/{fetched.digest.fingerprint[:12]}"
        digests.append(await add_prefix(AddPrefix(fetched.digest, place)))
    return InstalledWheel(folder, await merge_digests(MergeDigests(digests)))


def rules() -> Any:
    return collect_rules()
