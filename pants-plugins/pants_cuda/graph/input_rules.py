"""Checks the files and folders that targets name against the disk."""

from __future__ import annotations

import logging
import posixpath
from dataclasses import dataclass
from typing import Any

from pants.engine.addresses import Address
from pants.engine.target import (
    MultipleSourcesField,
    SingleSourceField,
    SourcesField,
    SourcesPathsRequest,
    TransitiveTargetsRequest,
)

from pants_cuda.engine.checkout.fresh_rules import Fresh, WatchRequest, watch_targets
from pants_cuda.engine.checkout.ledger import with_folders
from pants_cuda.engine.checkout.path_rules import CheckoutPathsRequest, find_in_checkout
from pants_cuda.engine.compat.api import (
    collect_rules,
    concurrently,
    implicitly,
    resolve_source_paths,
    rule,
    transitive_targets,
)
from pants_cuda.errors import CudaError
from pants_cuda.facts import flags
from pants_cuda.model.nodes import Node
from pants_cuda.targets.toolchain import LockField

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TargetInputsRequest:
    address: Address


@rule
async def watch_inputs(request: TargetInputsRequest) -> Fresh:
    """Keeps fresh the BUILD files, preludes and sources of a target and its dependencies."""
    targets = await transitive_targets(TransitiveTargetsRequest([request.address]), **implicitly())
    fields = [target[SourcesField] for target in targets.closure if target.has_field(SourcesField)]
    paths = {f.file_path for f in fields if isinstance(f, SingleSourceField) and f.value}
    globbed = [SourcesPathsRequest(f) for f in fields if isinstance(f, MultipleSourcesField)]
    for found in await concurrently(resolve_source_paths(r, **implicitly()) for r in globbed):
        paths.update(found.files)
    paths.update(field.path for field in fields if isinstance(field, LockField))
    folders = {target.address.spec_path for target in targets.closure}
    wanted = WatchRequest(tuple(sorted(folders)), tuple(sorted(paths)))
    return await watch_targets(wanted, **implicitly())


@dataclass(frozen=True)
class FoldersRequest:
    node: Node
    generated: tuple[str, ...]


@rule
async def check_folders(request: FoldersRequest) -> Fresh:
    """Checks the folders that a target's fields name.

    A compiler passes over a folder that isn't there, and takes its headers from a later one.
    """
    node, named = request.node, {}
    every = sum((conditional.settings for conditional in node.conditional), node.settings)
    for field, folders in (
        ("link_flags", flags.values(flags.gcc_options(every.link_flags), "-L")),
        ("nvcc_flags", flags.values(flags.as_gcc_sees(every.nvcc_flags), *flags.INCLUDE_FOLDER)),
        ("host_flags", flags.values(flags.gcc_options(every.host_flags), *flags.INCLUDE_FOLDER)),
        ("include_dirs", every.include_dirs),
    ):
        named.update(dict.fromkeys(folders, field))
    generated = with_folders(request.generated)
    wanted = tuple(folder for folder in named if posixpath.normpath(folder) not in generated)
    places = await find_in_checkout(CheckoutPathsRequest(wanted), **implicitly())
    for folder in wanted:
        place = places.found.get(folder)
        base = "the BUILD file" if named[folder] == "include_dirs" else "the repository's root"
        missing = (
            f"which is not a folder. Correct or remove it. This field's paths start at {base}."
        )
        if fault := place.fault if place and place.is_folder else missing:
            text = f"{node.address}, field `{named[folder]}`: it names {folder}, {fault}"
            if place and place.outside:
                raise CudaError(text)
            # A missing folder is missing for any compiler, and to read an ignored one is refused.
            logger.warning(text)
    return Fresh()


def rules() -> Any:
    return collect_rules()
