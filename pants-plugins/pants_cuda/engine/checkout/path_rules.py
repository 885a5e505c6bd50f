"""Finds what the checkout has at a path, and what a sandbox needs to have the same there."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pants.engine.fs import Digest, Directory, FileEntry, PathGlobs, SymlinkEntry
from pants.engine.internals.session import RunId
from pants.util.frozendict import FrozenDict

from pants_cuda.engine.checkout import routes
from pants_cuda.engine.checkout.fresh_rules import LEDGER, ensure_fresh
from pants_cuda.engine.checkout.globs import escape_glob
from pants_cuda.engine.checkout.ledger import with_folders
from pants_cuda.engine.checkout.routes import FILE, FOLDER, MISSING, OUTSIDE, DiskEntry, Route
from pants_cuda.engine.compat.api import (
    collect_rules,
    concurrently,
    implicitly,
    path_globs_to_digest,
    path_globs_to_paths,
    rule,
)
from pants_cuda.engine.files import Input, files_in


@dataclass(frozen=True)
class CheckoutShapeRequest:
    pass


@dataclass(frozen=True)
class CheckoutShape:
    number: int


@rule
async def shape_of_checkout(request: CheckoutShapeRequest, run: RunId) -> CheckoutShape:
    """A number that changes when a path that was looked for appears or goes.

    Pants doesn't watch the files that it ignores, and a compiler would still find them.
    """
    return CheckoutShape(LEDGER.shape())


@dataclass(frozen=True)
class Overlay:
    """Files that lie over those of the checkout, or take the checkout's place."""

    layers: tuple[Digest, ...] = ()  # A later one lies over an earlier.
    removed: frozenset[str] = frozenset()
    hides_checkout: bool = False

    def with_layer(self, digest: Digest) -> Overlay:
        return replace(self, layers=(*self.layers, digest))


@dataclass(frozen=True, eq=False)
class OverlayListing:
    files: Mapping[str, FileEntry]
    folders: Collection[str]


@rule
async def list_overlay(overlay: Overlay) -> OverlayListing:
    layers = await concurrently(files_in(layer) for layer in overlay.layers)
    files = {p: file for layer in layers for p, file in layer.items() if p not in overlay.removed}
    return OverlayListing(files, with_folders(files))


@dataclass(frozen=True)
class CheckoutPathsRequest:
    paths: tuple[str, ...]  # From the root. They may hold `..` and pass through links.
    overlay: Overlay = Overlay()


@dataclass(frozen=True)
class CheckoutPath:
    real: str
    is_folder: bool
    inputs: tuple[Input, ...] = ()
    file: FileEntry | None = None
    outside: bool = False
    ignored: bool = False

    @property
    def fault(self) -> str | None:
        """Why a build can't read it, and the cure."""
        if self.outside:
            return (
                "which is outside the repository or named by an absolute path. Builds don't read"
                " this machine's files. Copy it into the repository, and name it from the root."
            )
        if self.ignored:
            hidden = next((p for p in sorted(with_folders([self.real])) if "/." in f"/{p}"), None)
            return (
                "which Pants ignores because of `.gitignore` or `[GLOBAL].pants_ignore`. Remove it"
                f' if it is a leftover, or set pants_ignore.add = ["!/{hidden or self.real}"].'
                " An ignored folder above it needs such an entry too."
            )
        return None


@dataclass(frozen=True)
class CheckoutPaths:
    found: FrozenDict[str, CheckoutPath]  # Only the paths at which there is something.


def _inputs_along(route: Route) -> tuple[Input, ...]:
    return (*map(Directory, route.folders), *(SymlinkEntry(*link) for link in route.links))


@rule
async def find_in_checkout(request: CheckoutPathsRequest) -> CheckoutPaths:
    closed = request.overlay.hides_checkout
    listing = await list_overlay(request.overlay, **implicitly())
    if not closed:
        await shape_of_checkout(CheckoutShapeRequest(), **implicitly())

    def entry(path: str) -> DiskEntry:
        if path in listing.folders:
            return DiskEntry(FILE if path in listing.files else FOLDER)
        return DiskEntry(MISSING) if closed else LEDGER.entry(path)

    followed = {path: routes.follow(path, entry) for path in request.paths}
    on_disk = {r.real: r.kind for r in followed.values() if r.real not in listing.folders}
    files = sorted(path for path, kind in on_disk.items() if kind == FILE)
    folders = sorted(path for path, kind in on_disk.items() if kind == FOLDER)
    entries, visible = {}, set()
    if files:
        await ensure_fresh(files)
        digest = await path_globs_to_digest(PathGlobs(map(escape_glob, files)))
        entries.update(await files_in(digest))
    if folders:
        visible.update((await path_globs_to_paths(PathGlobs(map(escape_glob, folders)))).dirs)
    found = {}
    for path, route in followed.items():
        real = route.real
        if route.kind == FILE:
            file = listing.files.get(real) or entries.get(real)
            inputs = (*_inputs_along(route), file) if file else ()
            found[path] = CheckoutPath(real, False, inputs, file, ignored=not file)
        elif route.kind == FOLDER:
            inputs = (*_inputs_along(route), Directory(real)) if real else _inputs_along(route)
            found[path] = CheckoutPath(
                real, True, inputs, ignored=real in on_disk and real not in visible
            )
        elif (
            route.kind == OUTSIDE
            and not closed
            and os.path.exists(whole := os.path.join(LEDGER.root, real))
        ):
            found[path] = CheckoutPath(real, os.path.isdir(whole), outside=True)
    return CheckoutPaths(FrozenDict(found))


def rules() -> Any:
    return collect_rules()
