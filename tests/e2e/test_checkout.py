"""What a wheel takes from the checkout beside its sources: preludes, and files to ship."""

import shutil

import pytest

from support.git import commit, git
from support.packages import call, members, one_library, sidecar_package
from support.projects import SETUPTOOLS, cmake_project, module_source, own_build, shipped

PLAIN = {"toolchains": []}


@pytest.fixture(scope="module")
def project(project):
    git(project.root, "init")
    project.write({".git/info/exclude": ".p*/\n.pants*\ndist/\n"})
    return project


def test_files_that_the_project_names_must_ship(project):
    pyproject = """
        [project]
        name = "named"
        version = "1.0"
        scripts = {named = "named_cli:main"}
        [tool.setuptools]
        packages = ["named"]
        package-data = {named = ["tuning/*.json", "py.typed", "*.pyi"]}
    """
    data = ("named/tuning/h100.json", "named/py.typed", "named/_C.pyi", "named_cli.py")
    build = """
        python_sources(name="python", sources=%r)
        resources(name="data", sources=%r)
        cuda_shared_library(name="k", sources=["k.c"], package="named")
        cuda_wheel(name="wheel", dependencies=[":python", ":data", ":k"])
    """
    files = {**dict.fromkeys((*data, "named/__init__.py", "named/a.txt"), ""), "k.c": "int f;"}
    files.update({"pyproject.toml": pyproject, "BUILD": build % (["named/*.py"], ["named/a.txt"])})
    project.write({f"examples/named/{name}": text for name, text in files.items()})
    run = project.refused("package", "examples/named:wheel")
    assert all(f"examples/named/{name}, for " in run.stderr for name in data) and not run.compilers

    project.write({"examples/named/BUILD": build % (["**/*.py*"], ["**/*.json", "**/py.typed"])})
    assert set(data) <= set(members(project.package("examples/named:wheel").wheel))


def test_an_entry_point_may_be_in_a_prebuilt_module(project):
    project.write(sidecar_package("given", {"k.c": "void PyInit_m(void) {}"}, wheel=PLAIN))
    module = members(project.package("src/given:wheel").wheel)["given/libgiven.so"]
    pyproject = '[project]\nname = "given"\nversion = "1"\nscripts = {m = "given.m:main"}'
    more = 'cuda_prebuilt_library(name="m", sources=["m.abi3.so"], package="given")'
    files = {"m.abi3.so": module, "pyproject.toml": pyproject}
    wheel = {**PLAIN, "dependencies": [":python", ":m"]}
    project.write(sidecar_package("given", files, wheel=wheel, more=more))
    assert "given/m.abi3.so" in members(project.package("src/given:wheel").wheel)


def test_a_file_that_git_tracks_and_pants_ignores_is_named(project):
    more = 'resources(name="data", sources=["*.bin"])'
    wheel = {**PLAIN, "dependencies": [":python", ":sidecar", ":data"]}
    sources = {"k.c": "int f;", "table.bin": "", "build/__init__.py": "", "notes.log": ""}
    project.write(sidecar_package("hidden", sources, wheel=wheel, more=more))
    commit(project.root)
    project.write({".gitignore": "*.bin\n*.log\nbuild/\n"})
    refusal = project.refused("--no-pantsd", "package", "src/hidden:wheel").stderr
    assert "would lack src/hidden/build/__init__.py, src/hidden/table.bin, which git" in refusal
    project.write({".gitignore": "*.log\n"})
    wheel = project.run("--no-pantsd", "package", "src/hidden:wheel").wheel
    assert "hidden/table.bin" in members(wheel)
    (project.root / ".gitignore").unlink()


DOTTED_SETUP = """
    from setuptools import Extension, setup
    setup(name="dotted", version=open(".ci/version").read(), packages=["pk"],
          package_data={"pk": [".data/*", "only/.deep/*"]},
          ext_modules=[Extension("pk.m", ["m.c"])])
"""


def test_a_project_gets_its_files_in_folders_that_start_with_a_dot(project):
    data = {"pk/__init__.py", "pk/.data/a", "pk/only/.deep/b"}
    files = {
        **dict.fromkeys((*data, "pk/.data/unlisted", "pk/.data/ignored"), ""),
        "pk/.data/.gitignore": "ignored\n",
        ".ci/version": "3.4",
        "setup.py": DOTTED_SETUP,
        "m.c": module_source("m", 1),
    }
    fields = f'build_requirements=["{SETUPTOOLS}"], sources=["**/*", "!**/unlisted"]'
    project.write(own_build("dotted", files, fields=fields))
    git(project.root, "add", "dotted/.ci")
    wheel = project.package("dotted:wheel").wheel
    assert wheel.name.startswith("dotted-3.4-")
    assert shipped(wheel) == {*data, "pk/m.cpython-312-x86_64-linux-gnu.so"}
    assert project.package("dotted:wheel").ran("Run the build") == []

    project.write({"dotted/pk/.data/a": "edited", "dotted/pk/.data/new": "new"})
    run = project.package("dotted:wheel")
    assert [members(run.wheel)[f"pk/.data/{name}"] for name in ("a", "new")] == [b"edited", b"new"]
    assert run.compilers == []


def test_so_do_the_packages_of_a_cmake_project(project):
    cmake = "project(k C)\nadd_library(k SHARED k.c)\ninstall(TARGETS k DESTINATION dots)"
    files = {"k.c": "int f;", "dots/__init__.py": "", "dots/.data/a": ""}
    fields = 'sources=["CMakeLists.txt", "k.c"]'
    table = '[tool.scikit-build]\nwheel.packages = ["dots"]'
    project.write(cmake_project("dots", cmake, files, fields=fields, pyproject=table))
    assert "dots/.data/a" in shipped(project.package("dots:wheel").wheel)


def swap(project, folder, files):
    """As a code generator or a sync does: no file is written where pantsd watches."""
    new = project.root.parent / "swapped"
    shutil.copytree(project.root / folder, new)
    for name, text in files.items():
        (new / name).write_text(text)
    shutil.move(project.root / folder, project.root.parent / f"old-{folder}")
    shutil.move(new, project.root / folder)


def test_a_prelude_and_a_toolchain_that_are_swapped_are_read_again(project, tmp_path):
    build = 'cuda_shared_library(KS, sources=["k.c"], defines=our_defines())'
    files = {"k.c": "int f(void) { return V; }"}
    project.write(one_library("swap", files, build, 'toolchains=["tools:cuda"]'))
    project.write({"macros/m.py": 'def our_defines(): return ["V=1"]'})
    project.write({"tools/BUILD": 'cuda_toolchain(name="cuda", version="13.1")'})

    def package():
        return project.run("--build-file-prelude-globs=macros/*.py", "package", "src/swap:wheel")

    assert call(package().wheel, tmp_path / "1", "f") == {"f": "1"}
    swap(project, "macros", {"m.py": 'def our_defines(): return ["V=2"]'})
    assert call(package().wheel, tmp_path / "2", "f") == {"f": "2"}
    swap(project, "tools", {"BUILD": 'cuda_toolchain(name="cuda", version="12.4")'})
    assert "+cu124" in package().wheel.name
    shutil.rmtree(project.root / "src/swap")
