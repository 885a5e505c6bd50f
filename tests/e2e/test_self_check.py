"""What `--check` excuses on a machine with no driver."""

import ctypes.util
import subprocess
import sys

import pytest

from support.packages import unpack

pytestmark = pytest.mark.skipif(
    bool(ctypes.util.find_library("cuda")), reason="this machine has a GPU's driver"
)
BUILD = """
    cuda_shared_library(name="base", sources=["base.c"], package="drv", library_name="base")
    cuda_shared_library(name="k", sources=["k.c"], package="drv", cuda_libs=["cuda"],
                        dependencies=[":base"], link_flags=["-Wl,-z,undefs"])
    cuda_wheel(name="wheel", dependencies=[":k"], toolchains=["toolchains:cu131"])
"""


def site_with(project, folder, value):
    source = f"#include <cuda.h>\nextern int {value};\nint f(void) {{ return cuInit({value}); }}"
    files = {"BUILD": BUILD, "k.c": source, "base.c": "int base;"}
    files["pyproject.toml"] = '[project]\nname = "drv"\nversion = "1"'
    project.write({f"src/drv/{name}": text for name, text in files.items()})
    return unpack(project.package("src/drv:wheel").wheel, folder)


def check(site, option="--check", driver=""):
    code = (
        "import drv._cuda_loader as loader\n"
        f"{driver and f'loader.probe_driver = lambda *_: loader.{driver}'}\n"
        "raise SystemExit(loader.run_self_check(loader._loader))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, option], cwd=site, capture_output=True, text=True
    )
    assert done.stdout.endswith("The check passed.\n") == (done.returncode == 0), done.stderr
    return done.stdout


def test_only_the_want_of_a_driver_is_excused(project, tmp_path):
    site = site_with(project, tmp_path, "base")
    assert check(site).endswith("for want of an NVIDIA driver: k.\n\nThe check passed.\n")
    assert check(site, "--require-gpu").endswith("The check failed: k.\n")
    assert check(site, driver="Driver((13, 0), problem='no GPU')").endswith("failed: k.\n")

    (site / "drv/libbase.so").rename(site / "elsewhere")
    assert check(site).endswith("The check failed: base, k.\n")
    (site / "elsewhere").rename(site / "drv/libbase.so")
    (site / "drv/libk.so").write_text("text " * 100)
    assert check(site).endswith("The check failed: k.\n")
    (site / "drv/libk.so").unlink()
    assert check(site).endswith("The check failed: k.\n")


def test_a_symbol_that_no_driver_would_define_fails(project, tmp_path):
    printed = check(site_with(project, tmp_path, "absent"))
    assert "uses absent, which nothing defines" in printed and printed.endswith("failed: k.\n")
