"""Copies a project for Pants to work in, so that the user's folder stays as it was."""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path

from pants_cuda.errors import CudaError
from pants_cuda.fetch.git_source import outside_any_repository

_OF_PANTS = (".pants.d", ".pids")


def _git(folder: Path, *arguments: str | Path) -> str | None:
    """What git prints, or None if it fails, as it does outside a repository."""
    env = outside_any_repository()
    done = subprocess.run(["git", *arguments], cwd=folder, env=env, capture_output=True)
    return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")


class _Copier:
    def __init__(self, top: Path, output: Path, into: Path) -> None:
        self._top, self._output, self._into = top, output, into

    def _is_unwanted(self, path: Path) -> bool:
        built = path.suffix == ".whl" and path.parent == self._output
        return built or path.name in _OF_PANTS or path == self._into or _is_environment(path)

    def entry(self, path: Path, copy: Path, above: tuple[Path, ...] = ()) -> None:
        """Copies a file, link or folder.

        Pants follows only links that stay inside, so any other becomes what it leads to.
        """
        if self._is_unwanted(path):
            return
        copy.parent.mkdir(parents=True, exist_ok=True)
        if path.is_symlink() and not above and self._stays_inside(path):
            copy.symlink_to(os.readlink(path))
        elif os.path.isfile(path):
            shutil.copy(path, copy)
            copy.chmod(copy.stat().st_mode | 0o200)
        elif os.path.isdir(path):
            real = path.resolve()
            if path.is_symlink() and any(p.is_relative_to(real) for p in (path.parent, *above)):
                return
            copy.mkdir(exist_ok=True)
            links = (*above, path.parent.resolve()) if path.is_symlink() else above
            for child in path.iterdir():
                self.entry(child, copy / child.name, links)

    def _stays_inside(self, link: Path) -> bool:
        target = os.readlink(link)
        inside = os.path.normpath(link.parent.relative_to(self._top) / target).split("/")[0]
        return not os.path.isabs(target) and inside != ".."

    def checkout(self, folder: Path, copy: Path) -> None:
        """Copies what git doesn't ignore, into a repository that borrows the history.

        The project's version may come from that.
        """
        listed = _git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        index = _git(folder, "rev-parse", "--git-path", "index")
        copy.mkdir(parents=True, exist_ok=True)
        shared = ("--quiet", "--shared", "--no-checkout", "--template=", "-csubmodule.active=.")
        if listed is None or not index or _git(copy, "clone", *shared, folder, ".") is None:
            raise CudaError(f"git can't read {folder}. `git status` there shows why.")
        for file in (folder / index, *(folder / index).parent.glob("sharedindex.*")):
            if file.exists():
                shutil.copy(file, copy / ".git")
        environments = {
            p.rpartition("/")[0] for p in listed.split("\0") if p.endswith("/pyvenv.cfg")
        }
        for name in dict.fromkeys(filter(None, listed.split("\0"))):
            if (folder / name / ".git").exists() and not (folder / name).is_symlink():
                self.checkout(folder / name, copy / name)
            elif not any(name.startswith(f"{place}/") for place in environments):
                self.entry(folder / name, copy / name)


def _is_environment(folder: Path) -> bool:
    return os.path.exists(folder / "pyvenv.cfg") or os.path.exists(folder / "conda-meta")


def copy_project(folder: Path, root: Path, output: Path) -> str:
    """Copies a project, and returns its path in the copy.

    One that git tracks gets its whole repository around it.
    """
    tracked = shutil.which("git") and _git(folder, "ls-files", "pyproject.toml", "setup.py")
    top = Path((tracked and _git(folder, "rev-parse", "--show-toplevel")) or folder).resolve()
    copier = _Copier(top, output, root.parent)
    if tracked:
        copier.checkout(top, root)
    else:
        for path in folder.iterdir():
            copier.entry(path, root / path.name)
    return str(folder.relative_to(top))
