"""Laying packages out by a recipe, as a tree that has the same bytes on every machine."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pants_cuda.errors import CudaError
from pants_cuda.facts.lock import Package
from pants_cuda.fetch.archives import ExtractConda, open_archive
from pants_cuda.fetch.store import exclusive


@contextmanager
def atomic_tree(destination: Path) -> Iterator[Path]:
    """A tree to fill, with scratch room beside it, that becomes `destination` only if whole."""
    # The name is fixed so that the next run clears what a killed one left.
    draft = destination.with_name(f".{destination.name}.partial")
    with exclusive(draft):
        shutil.rmtree(draft, ignore_errors=True)
        try:
            tree = draft / "tree"
            tree.mkdir(parents=True)
            yield tree.resolve()
            # Another run may have made the same tree while this one waited.
            if not destination.exists():
                tree.rename(destination)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _path_chooser(package: Package, recipe: dict[str, Any]) -> Callable[[str], str]:
    """Gives a member's path in the part, or nothing if it is left out."""
    names = (package.name, f"{package.name}-{package.version}")
    drop = re.compile("|".join(f"(?:{pattern})" for pattern in recipe["drop"]))
    keep = [
        (re.compile(pattern), template.replace("{package}", package.name))
        for owner, pattern, template in recipe["keep"]
        if any(re.fullmatch(owner, name) for name in names)
    ]

    def place(member: str) -> str:
        if not drop.fullmatch(member):
            for pattern, template in keep:
                if match := pattern.fullmatch(member):
                    return str(match.expand(template))
        return ""

    return place


def _move(source: Path, tree: Path, path: str, recipe: dict[str, Any]) -> None:
    target = tree / path
    target.parent.mkdir(parents=True, exist_ok=True)
    # Wheels often lose their programs' modes.
    executable = path.startswith(("bin/", "nvvm/bin/")) or source.stat().st_mode & 0o100
    source.replace(target)
    target.chmod(0o755 if executable else 0o644)
    for where, text in recipe["edits"]:
        if re.fullmatch(where, path):
            target.write_bytes(re.sub(text.encode(), b"", target.read_bytes()))


def _is_sound_link(link: Path, tree: Path) -> bool:
    end = Path(os.path.realpath(link))
    return os.path.exists(link) and tree in end.parents and end not in link.parents


def _add_links(links: dict[str, str], tree: Path) -> None:
    """Makes the links that lead to something in the tree.

    They come last, so that no file is written through one.
    """
    made = []
    for path, target in sorted(links.items()):
        link = tree / path
        leaves = os.path.normpath(os.path.join(os.path.dirname(path), target)).split("/")[0]
        under_link = Path(os.path.realpath(link.parent)) != link.parent
        if leaves not in ("", "..") and not under_link and not os.path.lexists(link):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(target)
            made.append(link)
    while unsound := [link for link in made if not _is_sound_link(link, tree)]:
        for link in unsound:
            made.remove(link)
            link.unlink()
            # A digest needn't keep an empty folder, so nothing may lean on one.
            folder = link.parent
            while folder != tree and not any(folder.iterdir()):
                folder.rmdir()
                folder = folder.parent


def lay_out(
    archives: Sequence[tuple[Package, Path]],
    recipe: dict[str, Any],
    tree: Path,
    extract_conda: ExtractConda,
) -> None:
    """Fill an `atomic_tree`. Where two members want one path, the later wins."""
    links: dict[str, str] = {}
    scratch = tree.with_name("scratch")
    for package, archive in archives:
        place = _path_chooser(package, recipe)
        try:
            contents = open_archive(archive, scratch, place, extract_conda)
        except CudaError as error:
            raise CudaError(f"Could not unpack {package.file}: {error}") from None
        for member, source in sorted(contents.files.items()):
            if path := place(member):
                _move(source, tree, path, recipe)
        for member, target in sorted(contents.links.items()):
            if path := place(member):
                links[path] = target
        shutil.rmtree(scratch)
    _add_links({**links, **dict(recipe["links"])}, tree)


def compile_bytecode(python: Path, tree: Path, *, strict: bool = True) -> None:
    """Compiles a tree's modules.

    Digests lose mtimes and inputs are read-only, so only unchecked .pyc files are of use.
    """
    options = ["-q", "-f", "--invalidation-mode=unchecked-hash", "-s", str(tree), str(tree)]
    result = subprocess.run(
        [str(python), "-S", "-B", "-m", "compileall", *options],
        env={"PYTHONHASHSEED": "0", "PYTHONUTF8": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if result.returncode and strict:
        raise CudaError(
            "The Python that pants-cuda fetched could not compile its modules. It needs x86-64 "
            f"Linux with glibc 2.17 or newer.\n{result.stdout}"
        )
