"""Small projects with builds of their own, and ways to use their wheels."""

import subprocess
import textwrap
import venv

from support import packages
from support.system import program

LINUX, ARM, WINDOWS = "manylinux_2_28_x86_64", "manylinux_2_28_aarch64", "win_amd64"
CUDA = 'toolchains=["toolchains:cu131"], archs="90-real"'
SCIKIT_BUILD = "scikit-build-core==1.2.1"
SETUPTOOLS = "setuptools==80.9.0"


def build_system(backend, *requires):
    return f'[build-system]\nrequires = {list(requires)}\nbuild-backend = "{backend}"\n'


def own_build(folder, files, *, target="cuda_project", fields="", wheel='pythons=["3.12"]'):
    build = (
        f'{target}(name="native", {fields})\n'
        f'cuda_wheel(name="wheel", dependencies=[":native"], {wheel})\n'
    )
    return {f"{folder}/{name}": text for name, text in {"BUILD": build, **files}.items()}


def cmake_project(folder, cmake, files=(), *, fields="", wheel="", pyproject=""):
    """Its `:wheel` has no toolchain, unless `wheel` gives one."""
    own = {
        "pyproject.toml": f'[project]\nname = "{folder}"\nversion = "1.2"\n{pyproject}',
        "CMakeLists.txt": f"cmake_minimum_required(VERSION 3.27)\n{textwrap.dedent(cmake)}",
        **dict(files),
    }
    return own_build(folder, own, target="cuda_cmake_project", fields=fields, wheel=wheel)


def module_source(name, value, declarations=""):
    """A module in C whose `value` is an expression."""
    return f"""\
#include <Python.h>
{declarations}
static PyModuleDef module = {{PyModuleDef_HEAD_INIT, "{name}"}};
PyMODINIT_FUNC PyInit_{name}(void) {{
    PyObject *made = PyModule_Create(&module);
    PyModule_AddIntConstant(made, "value", {value});
    return made;
}}
"""


def wheel_with(run, *words):
    (wheel,) = (wheel for wheel in run.wheels if all(word in wheel.name for word in words))
    return wheel


def shipped(wheel):
    return {name for name in packages.members(wheel) if ".dist-info/" not in name}


def environment_with(wheel, folder):
    """A real virtual environment, for scripts and data. Returns its Python."""
    venv.create(folder)
    python = folder / "bin/python"
    packages.tool("pip", "--python", python, "install", "--quiet", "--no-index", "--no-deps", wheel)
    return python


def printed_by(python, code):
    done = subprocess.run([python, "-I", "-c", code], env={}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def arm_python():
    """The command that starts a real CPython for aarch64."""
    specs = ("python=3.12", "sysroot_linux-aarch64=2.28")
    prefix = packages.conda_env("python3.12-aarch64", *specs, platform="linux-aarch64")
    sysroot = f"{prefix}/aarch64-conda-linux-gnu/sysroot"
    return (program("qemu-aarch64"), "-L", sysroot, f"{prefix}/bin/python3.12")
