"""What a CMake project does for itself is done, since its own backend builds it."""

import pytest

from support import packages
from support.habits import HABITS
from support.packages import members
from support.projects import (
    SCIKIT_BUILD,
    build_system,
    cmake_project,
    environment_with,
    printed_by,
    shipped,
)

TOP = """\
project(pk C)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
install(FILES vendor/MORE.txt DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
"""
SETTINGS = """
[project]
name = "pk"
version = "2.0"
homepage = "example.org"
dynamic = ["readme"]

[tool.scikit-build]
cmake.define = { FLAVOUR = "second", WITH_GPU = { env = "NOT_SET" } }
wheel.license-files = ["vendor/TERMS.txt"]
metadata.readme.provider = "scikit_build_core.metadata.fancy_pypi_readme"

[tool.hatch.metadata.hooks.fancy-pypi-readme]
content-type = "text/markdown"
fragments = [{ path = "README.md" }, { text = "And more." }]
"""
REQUIRES = (SCIKIT_BUILD, "hatch-fancy-pypi-readme==25.1.0")
FIELDS = 'env={"SWITCH": "5"}, build_requirements=["cython==3.1.4", "cython-cmake==0.2.2"]'
PRELUDE = """
import pathlib, subprocess, sys, pk
from ctypes import CDLL, RTLD_GLOBAL
from hashlib import sha256
here = pathlib.Path(pk.__file__).parent
def lib(name, *mode): return CDLL(str(here / name), *mode)
"""


@pytest.fixture(scope="module")
def wheel(project):
    files = {
        "second.toml": build_system("scikit_build_core.build", *REQUIRES) + SETTINGS,
        "README.md": "Read this. ",
        ".gitignore": ".env\nlocal.py\n",
        **dict.fromkeys(("vendor/MORE.txt", "vendor/TERMS.txt"), "Terms."),
        **dict.fromkeys(("pk/__init__.py", "pk/.env", "pk/local.py"), ""),
    }
    for number, habit in enumerate(HABITS.values()):
        own = {"CMakeLists.txt": habit.cmake, **habit.files}
        files.update({f"part{number}/{name}": text for name, text in own.items()})
    cmake = TOP + "".join(f"add_subdirectory(part{number})\n" for number in range(len(HABITS)))
    options = 'pythons=["3.12"], pyproject="second.toml"'
    project.write(cmake_project("habits", cmake, files, fields=FIELDS, wheel=options))
    return project.package("habits:wheel").wheel


@pytest.fixture(scope="module")
def python(wheel, tmp_path_factory):
    return environment_with(wheel, tmp_path_factory.mktemp("habits"))


@pytest.mark.parametrize("habit", HABITS.values(), ids=HABITS)
def test_that(habit, python):
    assert printed_by(python, f"{PRELUDE}print(repr({habit.question}))") == repr(habit.answer)


def test_what_the_projects_gitignore_names_does_not_ship(wheel):
    assert shipped(wheel) & {"pk/__init__.py", "pk/.env", "pk/local.py"} == {"pk/__init__.py"}


def test_licences_ship_from_the_settings_and_from_install_rules(wheel):
    licences = {name.partition("/licenses/")[2] for name in members(wheel)}
    assert {"MORE.txt", "vendor/TERMS.txt"} <= licences


def test_the_metadata_is_the_backends_with_its_plugins_and_without_stray_keys(wheel):
    assert packages.metadata(wheel).endswith("\n\nRead this. And more.")
