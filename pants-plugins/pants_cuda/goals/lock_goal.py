"""`pants cuda-lock`."""

from __future__ import annotations

from typing import Any

from pants.engine.console import Console
from pants.engine.fs import CreateDigest, FileContent, Workspace
from pants.engine.goal import Goal, GoalSubsystem
from pants.engine.target import Targets
from pants.util.logging import LogLevel

from pants_cuda.engine.compat.api import collect_rules, create_digest, goal_rule, implicitly
from pants_cuda.engine.download_rules import NetworkRequest, network_settings
from pants_cuda.engine.local_rules import run_here
from pants_cuda.errors import CudaError, blaming
from pants_cuda.facts.lock import CONDA
from pants_cuda.facts.sources import dump_source_lock
from pants_cuda.fetch.library_lock_tool import WRITE_LIBRARY_LOCK, LibraryLockJob
from pants_cuda.fetch.lock_tool import WRITE_LOCK, LockJob
from pants_cuda.fetch.source_tool import PIN_SOURCE, SourceLockJob
from pants_cuda.fetch.torch_lock_tool import WRITE_TORCH_LOCK
from pants_cuda.graph.locked import pins_of
from pants_cuda.targets.locked import LibraryLockField
from pants_cuda.targets.source import CudaSource, PatchesField, SourceSha256Field
from pants_cuda.targets.toolchain import LibrariesField, LockField, ToolkitVersionField
from pants_cuda.targets.torch import TorchLockField, TorchVersionField


class CudaLockSubsystem(GoalSubsystem):
    name = "cuda-lock"
    help = (
        "Write the lock of each given `cuda_toolchain`, `cuda_torch`, `cuda_locked_library` or"
        " `cuda_source`: its files, with their hashes."
    )


class CudaLock(Goal):
    subsystem_cls = CudaLockSubsystem
    environment_behavior = Goal.EnvironmentBehavior.LOCAL_ONLY


@goal_rule
async def cuda_lock(targets: Targets, workspace: Workspace, console: Console) -> CudaLock:
    kinds = (
        (ToolkitVersionField, LockField, WRITE_LOCK, "CUDA"),
        (TorchVersionField, TorchLockField, WRITE_TORCH_LOCK, "PyTorch"),
    )
    wanted = [(t, k) for t in targets for k in kinds if t.has_field(k[0]) and t[k[0]].value]
    libraries = [target for target in targets if target.has_field(LibraryLockField)]
    sources = [target for target in targets if isinstance(target, CudaSource)]
    if not wanted and not libraries and not sources:
        raise CudaError(
            "No cuda_toolchain or cuda_torch with a `version` was given, and no"
            " cuda_locked_library or cuda_source. Name one, as in"
            " `pants cuda-lock toolchains:cu125`."
        )
    network = await network_settings(NetworkRequest(), **implicitly())
    locks = []
    for target, (version_field, lock_field, tool, name) in wanted:
        version = target[version_field].value
        job = LockJob(version, network.settings, target.get(LibrariesField).value or ())
        description = f"Resolve {name} {version}"
        reply = await run_here(tool, job, description, env=network.env, level=LogLevel.INFO)
        with blaming(target.address, "version"):
            locks.append(FileContent(target[lock_field].path, reply.answer.encode()))
    for target in libraries:
        source, pins = pins_of(target)
        library = LibraryLockJob(source, pins, network.settings)
        description = f"Resolve {', '.join(pins)}"
        reply = await run_here(WRITE_LIBRARY_LOCK, library, description, env=network.env)
        with blaming(target.address, "conda" if source == CONDA else "pypi"):
            locks.append(FileContent(target[LibraryLockField].path, reply.answer.encode()))
    for target in (target for target in sources if not target[SourceSha256Field].value):
        source_job = SourceLockJob(target.source, network.settings)
        description = f"Pin {target.address}"
        pinned = await run_here(
            PIN_SOURCE, source_job, description, env=network.env, level=LogLevel.INFO
        )
        with blaming(target.address, target.source.kind):
            text = dump_source_lock(target.source, pinned.answer)
        locks.append(FileContent(target[PatchesField].lock_path, text.encode()))
    workspace.write_digest(await create_digest(CreateDigest(locks)))
    for lock in locks:
        console.print_stdout(f"Wrote {lock.path}")
    return CudaLock(exit_code=0)


def rules() -> Any:
    return collect_rules()
