"""Versions from git, against what setuptools-scm and hatch-vcs give in the same checkout."""

import sys
from pathlib import Path

import pytest

from pants_cuda.errors import CudaError
from pants_cuda.metadata.job import ProjectJob
from pants_cuda.metadata.version_tool import VersionJob, find_version
from support.git import commit, git
from support.packages import tool

HEAD = '[project]\nname = "pk"\ndynamic = ["version"]\n'
SCM = "[tool.setuptools_scm]\n"
HATCH = '[tool.hatch.version]\nsource = "vcs"\n'
PKG_INFO = {"PKG-INFO": "Metadata-Version: 2.1\nName: pk\nVersion: 0.5\n"}


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")


def write(table, files=None, tags=()):
    for name, text in {"pyproject.toml": HEAD + table, **(files or {})}.items():
        Path(name).write_text(text)
    if tags:
        git(".", "init")
    for tag in tags:
        commit(".", tag)


def found(pyproject="pyproject.toml", root=".", **fields):
    return find_version(VersionJob(str(Path(root).absolute()), ProjectJob(pyproject, **fields)))


@pytest.mark.parametrize(
    ("settings", "files", "tags", "start"),
    [
        ("", {}, ["v1.2.3"], "1.2.3"),
        ("", {}, [None, None], "0.1.dev2+g"),
        ("", PKG_INFO, ["v1.2.3", None], "1.2.4.dev1+g"),
        ("", PKG_INFO, [], "0.5"),
        ('fallback_version = "7"', {}, [], "7"),
        ("", {".git_archival.txt": "node: abc\ndescribe-name: v3.1\n"}, [], "3.1"),
        (
            'git_describe_command = "git describe --dirty --tags --long --match pk-v*"',
            *({}, ["pk-v1.2.3", "docs-v9.0.0"], "1.2.4.dev1+g"),
        ),
        ('tag.prefix = "pk-"', {}, ["pk-1.2.3", "docs-9.0"], "1.2.4.dev1+g"),
        ("tag.strict = true", {}, ["1.2", "build5"], "1.3.dev1+g"),
        ('version_scheme = "post-release"\nlocal_scheme = "dirty-tag"', {}, ["1.0", None], "1.0.p"),
    ],
)
def test_the_version_is_that_of_setuptools_scm(settings, files, tags, start):
    write(SCM + settings, files, tags)
    assert found().version == tool("setuptools_scm").strip()
    assert found().version.startswith(start)


def test_an_edited_checkout_and_its_version_file():
    write(SCM + 'version_file = "_version.py"', {"a": ""}, ["v1.0", None])
    Path("a").write_text("edited")
    ours = found()
    assert not Path("_version.py").exists() and ours.version.endswith(".d20231114")
    tool("setuptools_scm", "--force-write-version-files")
    assert dict(ours.files) == {"_version.py": Path("_version.py").read_text()}
    ((_, text),) = found(version="4", local_version="cu131").files
    assert "version = '4+cu131'" in text


def test_the_version_and_its_file_are_those_of_hatch_vcs():
    settings = """
        tag-pattern = "^r(?P<version>.*)"
        raw-options = {local_scheme = "no-local-version"}
        [tool.hatch.build.hooks.vcs]
        version-file = "_version.py"
    """
    write(HATCH + settings, {"pk.py": ""}, ["r2.0", None])
    ours = found()
    assert ours.version == tool("hatchling", "version").strip() == "2.1.dev1"
    tool("hatchling", "build", "--hooks-only", "--target=wheel")
    assert dict(ours.files) == {"_version.py": Path("_version.py").read_text()}


def test_a_project_in_a_folder_finds_the_repository_above_it():
    Path("below").mkdir()
    write("", {"below/pyproject.toml": HEAD + SCM}, ["v3"])
    assert found("below/pyproject.toml").version == "3"


def test_a_checkout_that_hides_its_tags_is_refused(tmp_path, monkeypatch):
    write(SCM)
    with pytest.raises(CudaError, match="git finds none"):
        found()
    write(SCM, PKG_INFO, ["v1", None])
    git(".", "clone", "--depth=1", tmp_path.as_uri(), "shallow")
    with pytest.raises(CudaError, match="--unshallow"):
        found(root="shallow")
    monkeypatch.setenv("PATH", "/nowhere")
    with pytest.raises(CudaError, match="git isn't on PATH"):
        found(root=tmp_path)
    monkeypatch.setenv("SETUPTOOLS_SCM_PRETEND_VERSION_FOR_PK", "8")
    assert found().version == "8"


def test_bad_settings_are_explained():
    write(SCM + 'version_scheme = "absent"', tags=["v1", None])
    with pytest.raises(CudaError, match="Correct its settings"):
        found()
