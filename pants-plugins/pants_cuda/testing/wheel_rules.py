"""Gets the one wheel that a test's Python can import, and unpacks it with its requirements."""

from __future__ import annotations

import logging
import posixpath
import re
from dataclasses import dataclass
from typing import Any

import webencodings
from pants.core.goals.package import OutputPathField
from pants.engine.fs import AddPrefix, CreateDigest, Digest, FileEntry, MergeDigests, PathGlobs
from pants.engine.target import Target

from pants_cuda.engine.compat import (
    add_prefix,
    collect_rules,
    create_digest,
    get_digest_contents,
    get_digest_entries,
    implicitly,
    merge_digests,
    parse_requirement,
    parse_toml,
    path_globs_to_digest,
    rule,
)
from pants_cuda.engine.files import moved
from pants_cuda.engine.globs import escape_glob
from pants_cuda.engine.subsystem import CudaSubsystem
from pants_cuda.errors import CudaError, blaming
from pants_cuda.matrix.plans import WheelPlan, WheelPlans
from pants_cuda.matrix.releases import best_first
from pants_cuda.matrix.rules import WheelPlansRequest, plan_wheels
from pants_cuda.metadata.rules import ProjectRequest, VersionRequest, version_in_checkout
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
from pants_cuda.wheel.rules import WheelRequest, build_wheel

logger = logging.getLogger(__name__)


def _wheel_for(plans: WheelPlans, interpreter: Interpreter, torch: str | None) -> WheelPlan:
    system, machine = interpreter.runs_on
    here = [w for w in plans.wheels if (w.platform.os, w.platform.machine) == (system, machine)]
    if not here:
        raise CudaError(
            f"{plans.target.address} has no wheel for {system} on {machine}. Add that to its"
            " `platforms`, or run these tests elsewhere."
        )
    for wheel in best_first(here, torch):
        if serves(wheel.tags, interpreter.python):
            return wheel
    raise CudaError(
        f"{plans.target.address} has no wheel for Python {interpreter.python.name}. Add that to its"
        " `pythons`, or change the test's `interpreter_constraints`."
    )


def _name_and_version(content: bytes, project: ProjectRequest) -> tuple[str, str | None]:
    """The version is None if it is dynamic. The tool that validates all this needs x86-64."""
    try:
        text, _ = webencodings.decode(content, "utf-8")
        table = parse_toml(re.sub(r"\r\n?", "\n", text))["project"]
        if not project.version and "version" in table.get("dynamic", ()):
            return str(table["name"]), None
        return str(table["name"]), str(project.version or table["version"])
    except (AttributeError, LookupError, TypeError, ValueError):
        raise CudaError(
            f"{project.pyproject.address}, field `pyproject`: {project.path} gives no name and"
            " version. `pants package` on that target says what is wrong."
        ) from None


async def _from_folder(request: WheelRequest, option: str) -> FileEntry:
    plans, wheel = request.plans, request.wheel
    project = plans.metadata_of(wheel)
    pyproject = await path_globs_to_digest(PathGlobs([escape_glob(project.path)]))
    contents = await get_digest_contents(pyproject)
    name, version = _name_and_version(b"".join(file.content for file in contents), project)
    if version is None:
        found = await version_in_checkout(VersionRequest(project), **implicitly())
        version = found.version
    wanted = choosing.WantedWheel(
        name,
        version,
        wheel.local_version,
        wheel.tags,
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


@dataclass(frozen=True)
class UnpackedWheel:
    digest: Digest
    metadata: bytes


@rule
async def unpack_wheel(request: UnpackRequest, cuda: CudaSubsystem) -> UnpackedWheel:
    if cuda.test_from:
        file = await _from_folder(request.wheel, cuda.test_from)
    else:
        built = await build_wheel(request.wheel, **implicitly())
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
    wheel = await unpack_wheel(UnpackRequest(WheelRequest(plans, chosen)), **implicitly())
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
