from __future__ import annotations

import ast
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pants_cuda.errors import CudaError
from pants_cuda.loader.naming import load_name, parse_prebuilt
from pants_cuda.loader.render import render_loader

BUILDS = [
    {"name": "k", "file": "libk131.so", "backend": "cuda", "version": [13, 1], "ptx": ["80"]},
    {"name": "k", "file": "k128.dll", "backend": "cuda", "version": [12, 8], "runtime": "system"},
    {"name": "k", "file": "libk102.so", "backend": "cuda", "version": [10, 2]},
    {"name": "maths", "file": "lib/libmaths.so", "backend": "cpu", "cpu": "baseline"},
]


@pytest.fixture
def python(tmp_path):
    """Run Python beside a package whose one real library is a copy of this machine's libm."""
    folder = tmp_path / "pkg"
    (folder / "lib").mkdir(parents=True)
    (folder / "__init__.py").write_text("from pkg import _cuda_loader\n")
    (folder / "_cuda_loader.py").write_text(render_loader("pkg", BUILDS, [], {}))
    mapped = Path("/proc/self/maps").read_text().split()
    libm = next(path for path in mapped if Path(path).name.startswith(("libm.so", "libm-")))
    shutil.copy(libm, folder / "lib/libmaths.so")

    def run(*arguments, status=0):
        command = [sys.executable, "-E", "-S", "-W", "error", *arguments]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (status, "")
        return result.stdout

    return run


def test_the_rendered_loader_loads_a_real_library(python):
    script = """
import ctypes
from pkg._cuda_loader import load
assert load("maths") is load("maths")
print(load("maths").ilogb(ctypes.c_double(1024)))
"""
    assert python("-c", script) == "10\n"


def test_importing_it_touches_neither_cuda_nor_pytorch(python):
    script = """
import ctypes, sys
events = []
sys.addaudithook(lambda event, arguments: events.append((event, arguments)))
import pkg
pkg._cuda_loader.add_dll_directories()
print([a[0] for e, a in events if e == "ctypes.dlopen" or e == "import" and "torch" in a[0]])
"""
    assert python("-c", script) == "[]\n"


def test_run_as_a_module_it_prints_the_report_with_no_warning(python):
    output = python("-m", "pkg._cuda_loader")
    assert "pkg can't load 'k'." in output
    assert "pkg loaded 'maths' from lib/libmaths.so." in output


def test_the_self_check_fails_unless_everything_loads(python, tmp_path):
    assert python("-m", "pkg._cuda_loader", "--check", status=1).endswith("check failed: k.\n")
    loader = tmp_path / "pkg/_cuda_loader.py"
    loader.write_text(render_loader("pkg", BUILDS[3:], [], {}, modules=["math"]))
    assert python("-B", "-m", "pkg._cuda_loader", "--check").endswith("The check passed.\n")
    loader.write_text(render_loader("pkg", BUILDS[3:], [], {}, modules=["pkg._absent"]))
    assert "pkg._absent can't be imported" in python("-m", "pkg._cuda_loader", "--check", status=1)


def test_a_package_imported_from_a_zip_loads_its_library(python, tmp_path):
    shutil.make_archive(tmp_path / "site", "zip", tmp_path, "pkg")
    shutil.rmtree(tmp_path / "pkg")
    script = """
import ctypes, sys
sys.path.insert(0, "site.zip")
from pkg._cuda_loader import load
print(load("maths").ilogb(ctypes.c_double(1024)), load("maths")._name)
"""
    answer, path = python("-c", script).split()
    assert answer == "10" and not Path(path).exists()


def test_a_child_forked_during_a_load_can_load_too(python):
    script = """
import os, signal, threading, time, warnings
from pkg._cuda_loader import System, load
warnings.simplefilter("ignore", DeprecationWarning)
opening, real_open = threading.Event(), System.open
System.open = lambda *arguments: (opening.set(), time.sleep(0.3), real_open(*arguments))[-1]
threading.Thread(target=load, args=("maths",)).start()
opening.wait()
if not os.fork():
    signal.alarm(20)
    load("maths")
    os._exit(0)
print(os.wait()[1])
"""
    assert python("-c", script) == "0\n"


def test_each_build_carries_the_drivers_of_its_platform():
    source = render_loader("pkg", BUILDS, [], {})
    assert "cubin_driver='580.65.06', ptx_driver='590.44.01'" in source
    assert "cubin_driver='528.33', ptx_driver='570.65'" in source
    assert "system_majors=[12]" in source
    assert source == render_loader("pkg", BUILDS[::-1], [], {})


def test_the_joined_modules_share_no_name_and_parse_as_python_39():
    source = render_loader("pkg", BUILDS, [], {})
    names = []
    for node in ast.parse(source, feature_version=(3, 9)).body:
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            names.append(node.name)
        elif isinstance(node, ast.Assign):
            names += [target.id for target in node.targets]
    assert sorted(names) == sorted(set(names))
    assert "pants_cuda" not in source
    assert source.isascii()


def test_a_bad_package_name_is_refused():
    with pytest.raises(CudaError, match="'my-pkg' is not a package name"):
        render_loader("my-pkg", [], [], {})


@pytest.mark.parametrize(
    ("template", "name"),
    [
        ("rowops_cuda{cuda}", "rowops_cuda"),
        ("ggml_{cpu}", "ggml"),
        ("x_cuda{cuda}_{cpu}", "x_cuda"),
        ("ggml-{cpu}-cuda{cuda}", "ggml-cuda"),
        ("{cpu}_x", "x"),
        ("_core", "_core"),
    ],
)
def test_load_name(template, name):
    assert load_name(template) == name


def test_a_template_of_placeholders_alone_is_refused():
    with pytest.raises(CudaError, match="leaves no name"):
        load_name("{cuda}_{cpu}")


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("librowops_cuda118.so", ("rowops_cuda", "cuda", (11, 8))),
        ("libx_rocm713.so", ("x_rocm", "rocm", (7, 13))),
        ("libx_rocm72.so.1.2", ("x_rocm", "rocm", (7, 2))),
        ("x_cuda131.dll", ("x_cuda", "cuda", (13, 1))),
        ("vendor/libx_cuda1210_lite.so", ("x_cuda_lite", "cuda", (12, 10))),
        ("libbarracuda12.so", ("barracuda12", "cpu", None)),
        ("library.DLL", ("library", "cpu", None)),
        ("libvulkan.so.1", ("vulkan", "cpu", None)),
    ],
)
def test_a_prebuilt_file_name_gives_its_backend_and_version(file, expected):
    assert parse_prebuilt(file) == expected
