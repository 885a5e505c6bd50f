"""Which files a project gets from the folders whose names start with a dot."""

import os

import pytest

from pants_cuda.backend.dot_folder_tool import COPIES, DotFoldersJob, copy_dot_folders
from support.git import git

FILES = (
    *(".ci/tracked", ".ci/new", "pk/.data/run", "pk/.data/.in/a", "pk/.data/a.log"),
    *("pk/.data/.git/config", "pk/.data/__pycache__/a.pyc"),
    *("pk/.venv/pyvenv.cfg", "pk/.venv/lib/a.py", "pk/.cache/CACHEDIR.TAG"),
)
ALWAYS = {"pk/.data/run", "pk/.data/.in/a", "pk/.data/link"}


@pytest.mark.parametrize(
    ("in_git", "follows_gitignore", "more"),
    [
        (False, True, {"pk/.data/a.log"}),
        (True, True, {".ci/tracked"}),
        (True, False, {".ci/tracked", "pk/.data/a.log"}),
    ],
)
def test_only_the_projects_own_are_copied(tmp_path, monkeypatch, in_git, follows_gitignore, more):
    root = tmp_path / "root"
    for name in FILES:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    (root / ".gitignore").write_text("*.log\n")
    (root / "pk/.data/run").chmod(0o755)
    (tmp_path / "outside").touch()
    for name, target in (("link", "run"), ("broken", "none"), ("out", tmp_path / "outside")):
        (root / "pk/.data" / name).symlink_to(target)
    if in_git:
        git(root, "init")
        git(root, "add", ".ci/tracked")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    folders = (".ci", "pk/.data", "pk/.venv", "pk/.cache")
    copy_dot_folders(DotFoldersJob(str(root), "", folders, follows_gitignore))
    copies = tmp_path / COPIES
    assert {str(p.relative_to(copies)) for p in copies.rglob("*") if p.is_file()} == ALWAYS | more
    assert (copies / "pk/.data/link").read_text() == "pk/.data/run"
    assert os.access(copies / "pk/.data/run", os.X_OK)
