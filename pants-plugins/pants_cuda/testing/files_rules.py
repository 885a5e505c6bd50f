"""Takes files from `[cuda].test_from`, and unpacks wheels, with no download.

That folder is usually ignored, and so hidden from Pants's globs. It is hashed in every run instead.
"""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

from pants.base.build_root import BuildRoot
from pants.engine.fs import EMPTY_DIGEST, Digest, RemovePrefix
from pants.engine.process import ProcessCacheScope

from pants_cuda.engine.compat.api import (
    collect_rules,
    remove_prefix,
    rule,
)
from pants_cuda.engine.local_rules import run_here
from pants_cuda.errors import blaming
from pants_cuda.sandbox.tool import Answer, Request, Tool
from pants_cuda.testing.files_tool import COPY_FILES, HASH_FILES, LIST_FILES, OUTPUT, FolderFiles

OPTION = "[cuda].test_from"


async def make_files(
    tool: Tool[Request, Answer], request: Request, description: str, digest: Digest = EMPTY_DIGEST
) -> tuple[Answer, Digest]:
    """Runs one of the tools that fill `OUTPUT`, and returns its answer and those files."""
    # Doing it again is cheaper than sending the result to a remote cache.
    scope = ProcessCacheScope.PER_RESTART_SUCCESSFUL
    reply = await run_here(
        tool, request, description, digest=digest, outputs=[f"{OUTPUT}/"], scope=scope
    )
    return reply.answer, await remove_prefix(RemovePrefix(reply.run.digest, OUTPUT))


@dataclass(frozen=True)
class FolderListingRequest:
    option: str


@dataclass(frozen=True)
class FolderListing:
    path: str
    files: tuple[str, ...]


@rule
async def list_folder(request: FolderListingRequest, build_root: BuildRoot) -> FolderListing:
    path = os.path.join(build_root.path, os.path.expanduser(request.option))
    result = await run_here(LIST_FILES, path, f"List {path}")
    with blaming(OPTION):
        return FolderListing(path, tuple(result.answer))


@dataclass(frozen=True)
class TakeFilesRequest:
    folder: str
    files: tuple[str, ...]


@dataclass(frozen=True)
class TakenFiles:
    digest: Digest


@rule
async def take_files(request: TakeFilesRequest) -> TakenFiles:
    what = f"{request.files[0]} from {request.folder}"
    hashed = await run_here(HASH_FILES, FolderFiles(request.folder, request.files), f"Hash {what}")
    with blaming(OPTION):
        _, digest = await make_files(COPY_FILES, hashed.answer, f"Take {what}")
    return TakenFiles(digest)


def rules() -> Any:
    return collect_rules()
