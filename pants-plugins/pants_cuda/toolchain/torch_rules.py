"""From `cuda_torch` targets to plain data, and from that to PyTorch's files."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pants.engine.fs import Digest, DigestSubset, PathGlobs, RemovePrefix
from pants.engine.target import Target

from pants_cuda.engine.checkout.fresh_rules import WatchRequest, watch_targets
from pants_cuda.engine.compat.api import (
    collect_rules,
    concurrently,
    digest_subset_to_digest,
    get_digest_contents,
    implicitly,
    path_globs_to_digest,
    remove_prefix,
    resolve_addresses,
    rule,
    targets_at,
)
from pants_cuda.engine.download_rules import download_folder
from pants_cuda.errors import CudaError, blaming
from pants_cuda.facts.lock import Part
from pants_cuda.facts.torch_lock import TorchLock, parse_torch_lock, shipped_torch_locks
from pants_cuda.model.toolchain import LocatedPart
from pants_cuda.model.torch import Torch
from pants_cuda.targets.torch import TorchField, TorchLockField, TorchVersionField
from pants_cuda.toolchain.torch_tool import FETCH_TORCH


async def _lock_of(target: Target) -> TorchLock:
    version, path = target[TorchVersionField].value, target[TorchLockField].path
    await watch_targets(WatchRequest((target.address.spec_path,), (path,)), **implicitly())
    spellings, cure = (version, f"{version}.0"), f"Run `pants cuda-lock {target.address}`."
    for file in await get_digest_contents(await path_globs_to_digest(PathGlobs([path]))):
        with blaming(target.address, "lock"):
            lock = parse_torch_lock(file.content, path)
            if lock.version not in spellings:
                raise CudaError(f"{path} is for PyTorch {lock.version}, not {version}. {cure}")
        return lock
    if target[TorchLockField].value:
        raise CudaError(f"{target.address}, field `lock`: {path} doesn't exist. {cure}")
    for lock in shipped_torch_locks():
        if lock.version in spellings:
            return lock
    raise CudaError(
        f"{target.address}, field `version`: PyTorch {version} has no lock yet. {cure} These, as"
        f" PyPI has them, need none: {', '.join(k.version for k in shipped_torch_locks())}."
    )


@dataclass(frozen=True)
class TorchesRequest:
    field: TorchField


@dataclass(frozen=True)
class Torches:
    releases: tuple[Torch, ...]  # Oldest first.


@rule
async def resolve_torches(request: TorchesRequest) -> Torches:
    addresses = await resolve_addresses(request.field.to_unparsed_address_inputs(), **implicitly())
    targets = await targets_at(addresses)
    where = f"{request.field.address}, field `torch`"
    for target in targets:
        if not target.has_field(TorchVersionField):
            raise CudaError(f"{where}: {target.address} is a {target.alias}. Name a cuda_torch.")
    locks = await concurrently(_lock_of(target) for target in targets)
    by_series: dict[tuple[int, int], Torch] = {}
    for torch in (Torch(str(target.address), lock) for target, lock in zip(targets, locks)):
        first = by_series.setdefault(torch.series, torch)
        if first != torch:
            raise CudaError(
                f"{where}: {first.address} and {torch.address} are both PyTorch {torch.label}."
                " Keep one, or give each a cuda_wheel of its own."
            )
    return Torches(tuple(by_series[series] for series in sorted(by_series)))


@dataclass(frozen=True)
class TorchPartRequest:
    part: LocatedPart


@dataclass(frozen=True)
class TorchPart:
    digest: Digest


@rule
async def fetch_torch_part(request: TorchPartRequest) -> TorchPart:
    part, folder = request.part, request.part.name.partition("/")[2]
    assert isinstance(part.source, Part)
    (package,) = part.source.packages
    description = f"Fetch PyTorch{part.label} ({package.size / 1e6:.1f} MB)"
    whole = await download_folder(FETCH_TORCH, package, description)
    subset = await digest_subset_to_digest(DigestSubset(whole, PathGlobs([f"{folder}/**"])))
    return TorchPart(await remove_prefix(RemovePrefix(subset, folder)))


def rules() -> Any:
    return collect_rules()
