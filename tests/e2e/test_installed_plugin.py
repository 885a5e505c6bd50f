"""The plugin as users get it: a wheel, named in `plugins`, in a repository of their own.

That repository is the one in the README and the start page, so their examples are built as written.
"""

import os
import re
import shutil
import subprocess

import pytest

from support import packages
from support.git import repository
from support.packages import library_in, members
from support.project import PLUGIN_FOLDER, REPOSITORY, new_project
from support.projects import SETUPTOOLS, build_system, environment_with, module_source, printed_by

BLOCK = re.compile(r"^```\w*\n(.*?)^```", re.DOTALL | re.MULTILINE)
TARGET = re.compile(r"^(cuda_\w+|python_tests)\(", re.MULTILINE)


def files_in(page):
    """The code blocks that start with a file's name in a comment."""
    blocks = BLOCK.findall((REPOSITORY / page).read_text())
    named = (re.match(r"(?:#|//) (\S+)\n", block) for block in blocks)
    return {match[1]: match.string for match in named if match}


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    packages.tool("pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, REPOSITORY)
    (wheel,) = folder.iterdir()
    return wheel


@pytest.fixture(scope="module")
def project(plugin, tmp_path_factory):
    root = tmp_path_factory.mktemp("user")
    (root / "3rdparty").mkdir()
    shutil.copy(plugin, root / "3rdparty")
    line = re.search(r"^plugins = .*", files_in("docs/start.md")["pants.toml"], re.MULTILINE)[0]
    with new_project(root, plugin=line, config='pip_version = "latest"\n') as project:
        yield project


def test_the_plugins_wheel_is_pure_and_leaves_pants_unpinned(plugin):
    assert plugin.name.endswith("-py3-none-any.whl")
    required = re.findall(r"(?m)^Requires-Dist: (.*)", packages.metadata(plugin))
    assert required == (PLUGIN_FOLDER / "pants_cuda/requirements.txt").read_text().splitlines()[1:]
    assert "pants_cuda/facts/locks/13.1.1.json" in members(plugin)


@pytest.mark.parametrize("page", ["docs/start.md", "README.md"])
def test_the_first_example_builds_a_wheel(project, page, tmp_path):
    files = {**files_in("docs/start.md"), **files_in(page)}
    del files["pants.toml"]
    project.write(files)
    wheel = project.package("src/saxpy:wheel").wheel
    assert list(library_in(wheel, "saxpy/libsaxpy_cuda131.so").cubins) == ["80", "90"]
    report = "import saxpy, saxpy._cuda_loader as loader; print(loader.report())"
    assert "libsaxpy_cuda131.so" in packages.python(packages.install(wheel, tmp_path), report)


def test_every_build_example_in_the_docs_is_valid(project):
    pages = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
    blocks = [
        (f"pages/{page.stem}/{index}-{part}/BUILD", text)
        for page in pages
        for index, block in enumerate(BLOCK.findall(page.read_text()))
        for part, text in enumerate(re.split(r"^# \S*BUILD\n", block, flags=re.MULTILINE))
        if TARGET.search(text)
    ]
    project.write(dict(blocks))
    # The examples' source files aren't there.
    listed = project.run("--unmatched-build-file-globs=ignore", "list", "pages::").stdout
    with_ours = {path.rpartition("/")[0] for path, text in blocks if "\ncuda_" in f"\n{text}"}
    assert len(with_ours) > 5
    assert with_ours <= {address.partition(":")[0] for address in listed.split()}


def test_the_command_builds_a_folder_as_it_is_and_init_writes_the_same_build(plugin, tmp_path):
    command = environment_with(plugin, tmp_path / "tools").with_name("pants-cuda")
    system = build_system("setuptools.build_meta", SETUPTOOLS, "setuptools-scm==9.2.2")
    files = {
        "pyproject.toml": f'{system}[project]\nname = "pk"\ndynamic = ["version"]\n'
        'readme = "BUILD.md"\n[tool.setuptools_scm]\n',
        "setup.py": """\
import os, setuptools
module = setuptools.Extension("m", ["m.c"], define_macros=[("VALUE", os.environ["VALUE"])])
setuptools.setup(py_modules=[], ext_modules=[module])
""",
        "m.c": module_source("m", "VALUE"),
        "dist/older-1-py3-none-any.whl": "",
        "BUILD.md": "# How to build it",
        **dict.fromkeys(("vendor/a/BUILD.bazel", "vendor/BUILD"), 'load("@x//:y.bzl", "z")'),
    }
    repository(folder := tmp_path / "pk", files, "v3.1")
    env = {k: v for k, v in os.environ.items() if not k.startswith(("PEX_", "PYTEST_", "PYTHON"))}

    def run(*arguments):
        done = subprocess.run([command, *arguments], cwd=folder, env=env, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    def state():
        return {path: path.lstat().st_mtime_ns for path in (folder, *folder.rglob("*"))}

    flags, before = ("--cuda=13.1", "--archs=", "--env=VALUE=6 * 7"), state()
    run("build", *flags, "-o", tmp_path / "out")
    assert state() == before
    (wheel,) = (tmp_path / "out").iterdir()
    assert wheel.name.startswith("pk-3.1") and "How to build it" in packages.metadata(wheel)
    assert (
        printed_by(environment_with(wheel, tmp_path / "user"), "import m; print(m.value)") == "42"
    )
    lost = subprocess.run([command, "pants", "list"], cwd=folder, env=env, capture_output=True)
    assert lost.returncode and b"there is no pants.toml in this folder" in lost.stderr
    run("init", *flags)
    assert plugin.name in (folder / "pants.toml").read_text()
    run("pants", "--no-pantsd", "package", "::")
    assert (folder / "dist" / wheel.name).read_bytes() == wheel.read_bytes()
    # The repository's own Pythons stay, before the one that comes with Pants.
    env.pop("PANTS_PYTHON_BOOTSTRAP_SEARCH_PATH", None)
    with (folder / "pants.toml").open("a") as config:
        config.write('[python-bootstrap]\nsearch_path = ["/mine"]\n')
    shown = run("pants", "--no-pantsd", "help-advanced", "python-bootstrap")
    assert re.search(r'current value: \[\s*"/mine",\s*"[^"]*/python3.12/bin"', shown), shown
