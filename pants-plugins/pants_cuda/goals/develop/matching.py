"""Finds the checkout's file for each file of a wheel.

Source roots say where those of `python_sources` and `resources` are. A project's backend says
nothing, so its files are known by their content, and among equal ones by their neighbours.
"""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from pants_cuda.goals.develop.mirror import module_stem

_EMPTY = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"  # The sha256 of b"".
# Where an earlier build or install leaves copies of a package.
_LEFTOVER = re.compile(r"(^|/)(build/(lib|bdist)[^/]*|_skbuild|site-packages)/")


@dataclass(frozen=True)
class CheckoutFiles:
    """What the build read, with the sha256 that each file then had, by its path from the root."""

    own: Mapping[str, str]  # The source of each wheel's path that a source root gives.
    of_targets: Mapping[str, str]  # Those sources, and the Python files beside them.
    of_projects: Mapping[str, str]


@dataclass
class Matches:
    files: dict[str, str] = field(default_factory=dict)  # The sources that ship unchanged.
    changed: dict[str, str] = field(default_factory=dict)  # Those of which the build made another.
    folders: dict[str, list[str]] = field(default_factory=dict)  # Where new files are looked for.
    # Files that may be the true source of one whose source had to be guessed.
    rivals: set[str] = field(default_factory=set)


class _Move(NamedTuple):
    """What is left of two paths without their common tail, as `("", "src")` for a src layout."""

    shipped: str
    source: str


def _move_of(path: str, source: str) -> _Move:
    ours, theirs = path.split("/"), source.split("/")
    while ours and theirs and ours[-1] == theirs[-1]:
        del ours[-1], theirs[-1]
    return _Move("/".join(ours), "/".join(theirs))


def _tail_length(path: str, source: str) -> int:
    shipped = _move_of(path, source).shipped
    return len(path.split("/")) - (len(shipped.split("/")) if shipped else 0)


def _match_by_content(
    shipped: Mapping[str, Collection[str]], sources: Mapping[str, str], matches: Matches
) -> None:
    alike: dict[tuple[str, str], list[str]] = {}
    for source, sha256 in sorted(sources.items()):
        alike.setdefault((sha256, posixpath.splitext(source)[1]), []).append(source)
    candidates = {
        path: [s for sha256 in hashes for s in alike.get((sha256, posixpath.splitext(path)[1]), ())]
        for path, hashes in shipped.items()
    }
    empty = {path for path, hashes in shipped.items() if _EMPTY in hashes}
    votes = Counter(
        _move_of(path, source)
        for path, found in candidates.items()
        if path not in empty
        for source in found
    )
    for path, found in candidates.items():
        ranks = {s: (votes[_move_of(path, s)], _tail_length(path, s), -len(s)) for s in found}
        best = max(found, key=ranks.__getitem__, default=None)
        if best is None:
            continue
        # An empty file is like all others. It needs its neighbours' word, or its folder's name.
        if ranks[best][0] or ranks[best][1] > 1:
            matches.files[path] = best
        matches.rivals.update(
            s for s in found if path not in empty or ranks[s][0] == ranks[best][0]
        )


def _inputs_for(path: str) -> list[str]:
    """The names of the files that a build is likely to have made this one from."""
    stem = module_stem(path)
    return [f"{stem}.py"] if stem and path.endswith(".so") else [path, f"{path}.in"]


def _match_by_place(paths: Collection[str], sources: Collection[str], matches: Matches) -> None:
    """For files that no source equals: one is where the others' are, or has the whole path."""
    moves = {_move_of(path, source) for path, source in matches.files.items()}
    named: dict[str, list[str]] = {}
    for source in sorted(sources, key=lambda source: (len(source), source)):
        named.setdefault(posixpath.basename(source), []).append(source)
    for path in paths:
        found = {
            source: _move_of(name, source)
            for name in _inputs_for(path)
            for source in named.get(posixpath.basename(name), ())
        }
        likely = [source for source, move in found.items() if move in moves]
        likely = likely or [source for source, move in found.items() if not move.shipped]
        if likely:
            matches.changed[path] = likely[0]
            matches.rivals.update(likely)


def _folder_pairs(path: str, source: str) -> Iterator[tuple[str, str]]:
    """The folders above a file that are the same folder in the wheel and in the checkout."""
    is_package = posixpath.basename(path) == posixpath.basename(source) == "__init__.py"
    while path := posixpath.dirname(path):
        source = posixpath.dirname(source)
        if not is_package and posixpath.basename(path) != posixpath.basename(source):
            return
        is_package = False
        yield path, source


def match_files(shipped: Mapping[str, Collection[str]], checkout: CheckoutFiles) -> Matches:
    """`shipped` has the sha256s that each path's source may have. A native file has none."""
    matches = Matches()
    for path, source in checkout.own.items():
        if shipped.get(path):
            unchanged = checkout.of_targets[source] in shipped[path]
            (matches.files if unchanged else matches.changed)[path] = source
    sources = {s: sha256 for s, sha256 in checkout.of_projects.items() if not _LEFTOVER.search(s)}
    others = {path: hashes for path, hashes in shipped.items() if path not in checkout.own}
    _match_by_content(others, sources, matches)
    unmatched = [path for path in others if path not in matches.files]
    _match_by_place(unmatched, {*sources, *checkout.of_targets}, matches)
    placed = {**matches.changed, **matches.files}
    matches.rivals.difference_update(placed.values())
    # A package's `__init__.py` says best where its folder is.
    for path in sorted(placed, key=lambda path: (not path.endswith("/__init__.py"), path)):
        for folder, source in _folder_pairs(path, placed[path]):
            followed = matches.folders.setdefault(folder, [])
            followed += [source] * (source not in followed)
    return matches
