"""How Python finds and loads the libraries of native targets that use PyTorch."""

import pytest

from support import pytorch
from support.packages import python, unpack
from support.projects import environment_with, module_source, printed_by, shipped, wheel_with

OPERATOR = """
    #include <torch/csrc/stable/library.h>
    static int64_t answer(int64_t half) { return 2 * half; }
    #define DEFINE(name) \\
        STABLE_TORCH_LIBRARY(name, m) { m.def("answer(int half) -> int"); } \\
        STABLE_TORCH_LIBRARY_IMPL(name, CompositeExplicitAutograd, m) { \\
            m.impl("answer", TORCH_BOX(&answer)); \\
        }
    DEFINE(TORCH_EXTENSION_NAME)
"""
WRAPS = "static int overflows(int n) { return n + 255 < n; }\nvolatile int most = 2147483647;"
FILES = {
    "BUILD": """
        cuda_torch(name="torch", version="2.11.0")
        python_sources(name="python", sources=["shim/*.py"])
        resources(name="types", sources=["shim/*.pyi"])
        cuda_extension(name="ext", module="shim._C", sources=["module.cpp"], torch_api="full")
        cuda_extension(name="top", module="top", sources=["top.cpp"], torch_api="full")
        OPS = dict(sources=["ops.cpp"], torch_api="stable", host_flags=["-O0"])
        cuda_extension(name="plain", module="shim._plain", **OPS)
        cuda_shared_library(name="sidecar", package="shim", library_name="_side", **OPS)
        cuda_extension(name="empty", module="shim._empty", sources=["empty.c"], torch_api="full")

        WHEEL = dict(torch=[":torch"], pythons=["3.12"])
        cuda_wheel(name="wheel", dependencies=[":python", ":types", ":ext", ":plain", ":sidecar"],
                   **WHEEL)
        cuda_wheel(name="bare", dependencies=[":top"], local_version="bare", **WHEEL)
        cuda_wheel(name="useless", dependencies=[":empty"], **WHEEL)
    """,
    "pyproject.toml": '[project]\nname = "shim"\nversion = "1.0"\n',
    "shim/__init__.py": '"""Its docstring."""\n',
    "shim/_C.pyi": "value: int\n",
    "module.cpp": module_source("_C", "overflows(most)", WRAPS),
    "top.cpp": module_source("top", "7"),
    "ops.cpp": OPERATOR,
    "empty.c": "int nothing;\n",
}


@pytest.fixture(scope="module")
def built(project):
    project.write({f"examples/shim/{path}": text for path, text in FILES.items()})
    return project.package("examples/shim:wheel", "examples/shim:bare")


@pytest.fixture
def site(built, tmp_path):
    return unpack(wheel_with(built, "+torch2.11"), tmp_path)


def add_other_torch(site):
    """A stand-in for another release. The real ones are a gigabyte each."""
    (site / "torch").mkdir()
    (site / "torch/version.py").write_text("__version__, cuda = '2.10.0', None\n")
    (site / "torch/__init__.py").write_text("from torch.version import __version__\n")


def test_a_module_is_a_plain_file_that_is_found_without_importing_pytorch(built, site):
    names = shipped(wheel_with(built, "+torch2.11"))
    assert {name for name in names if "/_C" in name} == {
        "shim/_C.cpython-312-x86_64-linux-gnu.so",
        "shim/_C.pyi",
    }
    code = """
        import importlib.util, shim, sys
        spec = importlib.util.find_spec("shim._C")
        print(spec.origin.endswith(".so"), spec.parent, "torch" in sys.modules, shim.__doc__)
    """
    assert pytorch.run_beside(site, code) == "True shim False Its docstring."


def test_threads_import_it_while_pytorch_loads_and_its_integers_wrap_as_pythons_do(site):
    code = """
        import time
        from concurrent.futures import ThreadPoolExecutor

        def use(delay):
            time.sleep(delay)
            from shim._C import value
            return value

        print(*ThreadPoolExecutor(3).map(use, (0, 0.05, 0.3)))
    """
    assert pytorch.run_beside(site, code) == "1 1 1"


def test_a_library_of_operators_is_found_by_the_name_of_a_module_and_knows_that_name(site):
    code = """
        import shim, torch
        from importlib.machinery import PathFinder
        for name in ("_plain", "_side"):
            torch.ops.load_library(PathFinder.find_spec(name, shim.__path__).origin)
        print(torch.ops._plain.answer(21), torch.ops._side.answer(21))
    """
    assert pytorch.run_beside(site, code) == "42 42"


def test_another_release_is_named_by_an_import_and_by_load_library(site):
    add_other_torch(site)
    code = """
        import ctypes, glob, shim
        for load in (lambda: __import__("shim._C"), lambda: ctypes.CDLL(*glob.glob("*/_plain*"))):
            try:
                load()
            except ImportError as error:
                print(error)
    """
    first, second = python(site, code).splitlines()
    assert first.startswith("shim._C was built for PyTorch 2.11, but this is PyTorch 2.10.0")
    assert "was built for PyTorch 2.11 or newer, but this is PyTorch 2.10.0" in second


def test_a_module_outside_any_package_is_guarded_once_it_is_installed(built, tmp_path):
    interpreter = environment_with(wheel_with(built, "+bare"), tmp_path)
    code = f"import sys; sys.path.append({str(pytorch.site_packages())!r}); import top"
    assert printed_by(interpreter, f"{code}; print(top.value, 'torch' in sys.modules)") == "7 True"
    add_other_torch(tmp_path / "lib/python3.12/site-packages")
    code = "try:\n import top\nexcept ImportError as error:\n print(error)"
    assert "top was built for PyTorch 2.11, but this is" in printed_by(interpreter, code)


def test_one_with_neither_a_module_nor_an_operator_is_refused(project, built):
    refusal = project.refused("package", "examples/shim:useless").stderr
    assert "Python will call PyInit__empty" in refusal
