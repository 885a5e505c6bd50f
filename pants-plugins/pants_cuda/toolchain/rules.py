"""From `cuda_toolchain` targets, and the `archs` that go with them, to plain data."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from pants.engine.fs import PathGlobs
from pants.engine.target import Target
from pants.util.frozendict import FrozenDict

from pants_cuda.engine.checkout.fresh_rules import WatchRequest, watch_targets
from pants_cuda.engine.compat.api import (
    collect_rules,
    concurrently,
    get_digest_contents,
    implicitly,
    path_globs_to_digest,
    resolve_addresses,
    rule,
    targets_at,
)
from pants_cuda.engine.local_rules import run_here
from pants_cuda.engine.tool_rules import Sandbox, run_tool
from pants_cuda.errors import CudaError, blaming
from pants_cuda.facts import toolkits
from pants_cuda.facts.lock import Lock, builtin_lock, parse_lock, shipped_versions
from pants_cuda.fetch.installed_tool import IDENTIFY_TOOLKIT
from pants_cuda.model.toolchain import InstalledToolkit, Toolchain
from pants_cuda.sandbox.layout import HEADERS, NVCC
from pants_cuda.targets.toolchain import (
    GccField,
    LibrariesField,
    LockField,
    ToolkitPathField,
    ToolkitVersionField,
)
from pants_cuda.targets.wheel_fields import ToolchainsField
from pants_cuda.toolchain.ask_tool import ASK_TOOLKIT
from pants_cuda.toolchain.part_rules import fetch_part

logger = logging.getLogger(__name__)


def _is_release_of(locked: str, version: str) -> bool:
    return f"{locked}.".startswith(f"{version}.")


async def _lock_of(target: Target) -> Lock:
    version, path = target[ToolkitVersionField].value, target[LockField].path
    await watch_targets(WatchRequest((target.address.spec_path,), (path,)), **implicitly())
    digest = await path_globs_to_digest(PathGlobs([path]))
    cure = f"Run `pants cuda-lock {target.address}`."
    for file in await get_digest_contents(digest):
        with blaming(target.address, "lock"):
            lock = parse_lock(file.content, path)
            if not _is_release_of(lock.version, version):
                raise CudaError(f"{path} is for CUDA {lock.version}, not {version}. {cure}")
        return lock
    if target[LockField].value:
        raise CudaError(f"{target.address}, field `lock`: {path} doesn't exist. {cure}")
    for shipped in shipped_versions():
        if _is_release_of(shipped, version):
            return builtin_lock(shipped)
    raise CudaError(
        f"{target.address}, field `version`: CUDA {version} has no lock yet. {cure} These need"
        f" none: {', '.join(shipped_versions())}."
    )


def _check_libraries(toolchain: Toolchain, wanted: Iterable[tuple[str, str]]) -> None:
    cure = f"Run `pants cuda-lock {toolchain.address}`."
    for name, version in wanted:
        part = toolchain.find(f"lib/{name}")
        locked = part.packages[0].version if part else "none"
        if not _is_release_of(locked, version):
            raise CudaError(
                f"it asks for {name} {version}, but the lock has {locked}."
                f" {'Use `version` in place of `path`.' if toolchain.installed else cure}"
            )


async def _with_facts_from_nvcc(toolchain: Toolchain, newest_known: str) -> Toolchain:
    nvcc, headers = await concurrently(
        fetch_part(toolchain.part(name)) for name in ("nvcc", "headers")
    )
    label = toolchain.toolkit.label
    sandbox = Sandbox(mounts=FrozenDict({NVCC: nvcc, HEADERS: headers}))
    reply = await run_tool(ASK_TOOLKIT, toolchain.toolkit, f"Ask CUDA {label} for its SMs", sandbox)
    with blaming(toolchain.address):
        toolkit = reply.answer
    logger.warning(
        f"{toolchain.address}: CUDA {label} is newer than this pants-cuda. Its nvcc has the SMs"
        f" {toolkit.targets[0]} to {toolkit.targets[-1]}, and accepts gcc {toolkit.max_gcc}. It is"
        f" taken to need the drivers of CUDA {newest_known}."
    )
    return replace(toolchain, toolkit=toolkit)


@dataclass(frozen=True)
class ToolchainRequest:
    target: Target


@rule
async def resolve_toolchain(request: ToolchainRequest) -> Toolchain:
    target = request.target
    address, gcc, path = str(target.address), target[GccField].value, target[ToolkitPathField].value
    if path is None:
        with blaming(address, "version"):
            toolkit = toolkits.toolkit(target[ToolkitVersionField].value)
        toolchain = Toolchain(address, toolkit, await _lock_of(target), gcc)
    else:
        reply = await run_here(IDENTIFY_TOOLKIT, path, f"Identify CUDA in {path}")
        with blaming(address, "path"):
            found = reply.answer
            toolkit = toolkits.toolkit(found.version)
        installed = InstalledToolkit(path, found.identity)
        toolchain = Toolchain(address, toolkit, builtin_lock("host"), gcc, installed)
    with blaming(address, "libraries"):
        _check_libraries(toolchain, target[LibrariesField].value or ())
    known = toolkits.newest_known_release(toolkit)
    return await _with_facts_from_nvcc(toolchain, known) if known else toolchain


@dataclass(frozen=True)
class ToolchainsRequest:
    field: ToolchainsField


@dataclass(frozen=True)
class Toolchains:
    toolchains: tuple[Toolchain, ...]


@rule
async def resolve_toolchains(request: ToolchainsRequest) -> Toolchains:
    addresses = await resolve_addresses(request.field.to_unparsed_address_inputs(), **implicitly())
    targets = await targets_at(addresses)
    where = f"{request.field.address}, field `toolchains`"
    for target in targets:
        if not target.has_field(ToolkitVersionField):
            raise CudaError(
                f"{where}: {target.address} is a {target.alias}. Name a cuda_toolchain."
            )
    toolchains = await concurrently(
        resolve_toolchain(ToolchainRequest(target), **implicitly()) for target in targets
    )
    by_version: dict[tuple[int, int], Toolchain] = {}
    for toolchain in toolchains:
        first = by_version.setdefault(toolchain.toolkit.version, toolchain)
        if first != toolchain:
            raise CudaError(
                f"{where}: {first.address} and {toolchain.address} are both CUDA"
                f" {toolchain.toolkit.label}. Keep one."
            )
    return Toolchains(tuple(by_version[version] for version in sorted(by_version)))


def rules() -> Any:
    return collect_rules()
