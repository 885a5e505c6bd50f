"""The files that a project names, against the wheel that setuptools builds of it."""

import glob
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from pants_cuda.errors import CudaError
from pants_cuda.metadata.named_files_tool import NamedFilesJob, check_named_files, find_globs

FILES = (
    *("pk/__init__.py", "pk/_C.pyi", "pk/py.typed", "pk/tuning/h100.json", "pk/tuning/old.json"),
    *("pk/sub/__init__.py", "pk/notes.txt", "cli.py", "tests/test_pk.py"),
)
TABLES = {
    "listed": """
        packages = ["pk"]
        py-modules = ["cli"]
        package-data = {pk = ["tuning/*.json"]}
        exclude-package-data = {"*" = ["tuning/old.*"]}
    """,
    "found": 'packages.find = {include = ["pk*"], exclude = ["pk.sub"]}',
    "discovered": 'package-data = {"*" = ["*.txt"]}\npy-modules = []\npackages = ["pk.sub", "pk"]',
    "moved": 'package-dir = {other = "pk/sub"}\npackages = ["other"]',
}


def missing(tmp_path, monkeypatch, table, shipped):
    """Runs both tools in a folder of their own, which has only what a build would put there."""
    project, sandbox = tmp_path / "project", tmp_path / "sandbox"
    for name in FILES:
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).touch()
    sandbox.mkdir(exist_ok=True)
    for folder in (project, sandbox):
        (folder / "pyproject.toml").write_text(f'[project]\nname = "pk"\nversion = "1"\n{table}')
        (folder / "MANIFEST.in").write_text("include pk/notes.txt")
    monkeypatch.chdir(sandbox)
    monkeypatch.setattr(sys, "path", list(sys.path))
    globs = find_globs(NamedFilesJob("pyproject.toml", shipped))
    listed = {f for g in globs for f in glob.glob(g, root_dir=project, recursive=True)}
    files = tuple(name for name in listed if os.path.isfile(project / name))
    try:
        check_named_files(NamedFilesJob("pyproject.toml", shipped, files))
    except CudaError as error:
        return set(re.findall(r"(?m)^  (\S+), for ", str(error))) or str(error)
    return set()


@pytest.mark.parametrize("table", TABLES)
def test_a_wheel_must_have_what_setuptools_would_ship(tmp_path, monkeypatch, table):
    table = f"[tool.setuptools]\n{TABLES[table]}"
    lacking = missing(tmp_path, monkeypatch, table, ())
    build = "from setuptools.build_meta import build_wheel; build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path / "project", check=True)
    with zipfile.ZipFile(next(Path(tmp_path).glob("*.whl"))) as wheel:
        theirs = tuple(name for name in wheel.namelist() if ".dist-info/" not in name)
    assert lacking == {name.replace("other/", "pk/sub/") for name in theirs}
    assert missing(tmp_path, monkeypatch, table, theirs) == set()


def test_a_search_of_the_whole_folder_asks_only_for_the_packages_that_ship(tmp_path, monkeypatch):
    lacking = missing(tmp_path, monkeypatch, "[tool.setuptools.packages.find]", ("pk/__init__.py",))
    assert "pk/sub/__init__.py" in lacking and "tests/test_pk.py" not in lacking


def test_the_module_of_an_entry_point_must_ship_if_it_is_the_projects(tmp_path, monkeypatch):
    scripts = 'scripts = {a = "cli:main", b = "pk.gone:f", c = "pk._C:f", d = "theirs.cli:f"}'
    shipped = ("pk/__init__.py", "pk/_C.cpython-312-x86_64-linux-gnu.so")
    assert missing(tmp_path, monkeypatch, scripts, shipped) == {"cli.py", "pk/gone.py"}


def test_a_table_that_setuptools_refuses_is_explained(tmp_path, monkeypatch):
    assert "setuptools refuses" in missing(
        tmp_path, monkeypatch, "[tool.setuptools]\npackages=1", ()
    )


def test_a_package_that_ships_from_another_folder_is_no_fault(tmp_path, monkeypatch):
    table = '[tool.setuptools]\npackages = ["made"]'
    assert missing(tmp_path, monkeypatch, table, ("made/__init__.py",)) == set()
