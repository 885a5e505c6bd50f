"""Projects whose own `setup.py` imports PyTorch."""

import pytest

from support import pytorch
from support.packages import library_in, members, metadata, unpack
from support.projects import (
    ARM,
    CUDA,
    LINUX,
    WINDOWS,
    build_system,
    cmake_project,
    module_source,
    own_build,
    shipped,
    wheel_with,
)

TORCH = 'torch=["torches:old"], pythons=["3.12"]'
KERNEL = """
    __global__ void bump(int *value) { ++*value; }
    extern "C" const char *archs() {
    #define TEXT(...) #__VA_ARGS__
    #define TEXT_OF(...) TEXT(__VA_ARGS__)
        return TEXT_OF(__CUDA_ARCH_LIST__);
    }
"""
GATED = {
    "setup.py": """
        import torch
        from importlib.metadata import version
        from setuptools import setup
        from torch.utils.cpp_extension import CUDA_HOME, BuildExtension, CUDAExtension

        def with_sms(name, sms, dlink=False):
            flags = [f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in sms]
            given = {"nvcc": [*flags, "-dc"], "nvcc_dlink": flags} if dlink else {"nvcc": flags}
            sources = [f"{name}.cu"]
            return CUDAExtension(f"gated.{name}", sources, extra_compile_args=given, dlink=dlink)

        FIXED = [70, 80, 86, 90, 100]
        modules = [
            CUDAExtension("gated._ops", ["ops.cpp", "asked.cu"]),
            with_sms("fixed", FIXED),
            with_sms("hopper", ["90a", "100a"]),
            with_sms("linked", FIXED, dlink=True),
        ]
        setup(
            name="gated",
            version="0.3",
            description=version("torch"),
            packages=["gated"],
            install_requires=["torch", "einops"],
            ext_modules=modules if torch.cuda.is_available() and CUDA_HOME else [],
            cmdclass={"build_ext": BuildExtension.with_options(no_python_abi_suffix=True)},
        )
    """,
    # One that requires PyTorch, which must not be installed for it either.
    "pyproject.toml": build_system("setuptools.build_meta", "setuptools", "torch", "torchinfo"),
    "gated/__init__.py": """
        from importlib.machinery import PathFinder
        import torch
        torch.ops.load_library(PathFinder.find_spec("_ops", __path__).origin)
    """,
    "ops.cpp": """
        #include <torch/library.h>
        extern "C" const char *archs();
        TORCH_LIBRARY(gated, m) { m.def("built_for", [] { return std::string(archs()); }); }
    """,
    **{f"{name}.cu": KERNEL for name in ("asked", "fixed", "hopper", "linked")},
}
STABLE = {
    "setup.py": """
        import sys
        from setuptools import setup
        from torch.utils.cpp_extension import BuildExtension, CUDAExtension

        flags = {"cxx": ["-O0", "-std=c++20", "-DLEVEL=1", "-fopenmp"], "nvcc": []}
        if sys.platform == "win32":
            flags["cxx"] = ["/Od", "/std:c++20", "/DLEVEL=1", "/openmp", "/EHsc", "/wd4819"]
            flags["nvcc"] = ["-Xcompiler", "/Zc:__cplusplus", "--use-local-env"]
        module = CUDAExtension(
            "firm._C", ["ops.cpp", "k.cu"], extra_compile_args=flags, py_limited_api=True
        )
        setup(
            name="firm",
            version="1",
            packages=["firm"],
            ext_modules=[module],
            cmdclass={"build_ext": BuildExtension},
            options={"bdist_wheel": {"py_limited_api": "cp310"}},
        )
    """,
    "firm/__init__.py": "",
    "ops.cpp": """
        #include <omp.h>
        #include <torch/csrc/stable/library.h>
        static_assert(__cplusplus > 202000 && LEVEL == 1 && _OPENMP);
        extern "C" int threads() { return omp_get_max_threads(); }
        STABLE_TORCH_LIBRARY(firm, m) { m.def("nothing() -> ()"); }
    """,
    "k.cu": KERNEL,
}
NO_INIT = """
    project(bare CXX)
    find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
    find_package(Torch REQUIRED)
    Python_add_library(_C MODULE WITH_SOABI ops.cpp)
    target_link_libraries(_C PRIVATE ${TORCH_LIBRARIES})
    install(TARGETS _C DESTINATION bare)
"""
TWICE = """
    #include <torch/csrc/stable/library.h>
    static int64_t twice(int64_t x) { return 2 * x; }
    STABLE_TORCH_LIBRARY(bare, m) { m.def("twice(int x) -> int"); }
    STABLE_TORCH_LIBRARY_IMPL(bare, CompositeExplicitAutograd, m) {
        m.impl("twice", TORCH_BOX(&twice));
    }
"""


@pytest.fixture(scope="module")
def project(project):
    project.write({"torches/BUILD": 'cuda_torch(name="old", version="2.11.0")'})
    return project


@pytest.fixture(scope="module")
def built(project):
    two = f'{TORCH}, toolchains=["toolchains:cu131"], archs="89-real;90-real"'
    project.write(own_build("gated", GATED, wheel=two))
    cross = f"{TORCH}, {CUDA}, platforms={[ARM, WINDOWS]}"
    project.write(own_build("firm", STABLE, fields='torch_api="stable"', wheel=cross))
    both, stable = f"{TORCH}, platforms={[LINUX, WINDOWS]}", 'torch_api="stable"'
    project.write(cmake_project("bare", NO_INIT, {"ops.cpp": TWICE}, fields=stable, wheel=both))
    return project.package("gated:wheel", "firm:wheel", "bare:wheel")


def test_a_project_that_looks_for_a_gpu_is_built_for_the_wheels_sms(built, tmp_path):
    wheel = wheel_with(built, "gated-0.3+cu131torch2.11-cp312-cp312-")
    code = "import gated, torch; print(torch.ops.gated.built_for())"
    assert pytorch.run_beside(unpack(wheel, tmp_path), code) == "890,900"
    lines = metadata(wheel).splitlines()
    wanted = ["torch", "einops", "torch==2.11.*"]
    assert [line.split()[1] for line in lines if line.startswith("Requires-Dist")] == wanted
    assert "Summary: 2.11.0" in lines
    python = {name for name in shipped(wheel) if not name.endswith(".so")}
    assert python == {f"gated/{name}.py" for name in ("__init__", "_cuda_loader", "_torch_guard")}


@pytest.mark.parametrize(
    ("module", "sms"), [("fixed", ["89", "90"]), ("hopper", ["90a"]), ("linked", ["89", "90"])]
)
def test_a_fixed_list_gives_way_and_a_modules_own_sms_stay(built, module, sms):
    assert list(library_in(wheel_with(built, "gated"), f"gated/{module}.so").cubins) == sms
    assert (
        "names the SMs 70, 80, 86, 90, 100. For the wheel's `archs`, 89-real;90-real"
        in built.stderr
    )


def test_the_stable_api_builds_for_other_platforms_with_the_flags_meant_for_msvc(built):
    arm = library_in(wheel_with(built, "firm-1+cu131-cp310-abi3", ARM), "firm/_C.abi3.so")
    assert (arm.machine, list(arm.cubins)) == ("aarch64", ["90"])
    assert "libtorch_cpu.so" in arm.needed
    wheel = wheel_with(built, "firm-1+cu131-cp310-abi3", WINDOWS)
    windows = library_in(wheel, "firm/_C.pyd")
    assert "torch_cpu.dll" in windows.needed and list(windows.cubins) == ["90"]
    (openmp,) = (name for name in windows.needed if "gomp" in name)
    assert f"firm/{openmp}" in members(wheel)
    assert "Requires-Dist: torch>=2.11" in metadata(wheel)


def test_cmake_ships_a_library_of_operators_under_the_name_of_a_module(built, tmp_path):
    site = unpack(wheel_with(built, "bare-1.2-cp312-cp312-", LINUX), tmp_path)
    code = """
        import importlib.util, torch
        torch.ops.load_library(importlib.util.find_spec("bare._C").origin)
        print(torch.ops.bare.twice(21))
    """
    assert pytorch.run_beside(site, code) == "42"
    windows = library_in(wheel_with(built, "bare", WINDOWS), "bare/_C.cp312-win_amd64.pyd")
    assert "torch_cpu.dll" in windows.needed


def small(before="", flags=(), source="k.cu"):
    script = f"""\
import os, setuptools, torch
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
{before}
flags = {{"nvcc": {list(flags)}}}
module = CUDAExtension("k", ["{source}"], extra_compile_args=flags, optional=True)
command = BuildExtension.with_options(use_ninja=False)
setuptools.setup(name="k", ext_modules=[module], cmdclass={{"build_ext": command}})
"""
    return {"setup.py": script, "k.cu": KERNEL, "k.cpp": ""}


DOWNLOADS = """\
if not os.getenv("K_FORCE_BUILD", "FALSE") == "TRUE":
    import urllib.request
    urllib.request.urlretrieve("https://wheels.invalid/k.whl")"""
CATCHES = "try:\n    torch.zeros(1)\nexcept Exception:\n    pass"
BLACKWELL = [f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in (100, 120)]


@pytest.mark.parametrize(
    ("name", "files", "cure"),
    [
        (
            "cpu",
            small('os.environ.get("WITH_CUDA", "0") == "1"', source="k.cpp"),
            "compiled no CUDA source, so the wheel would be for the CPU alone. Turn CUDA on with"
            " the field `env` or `config_settings`. Its setup.py reads WITH_CUDA=1.",
        ),
        ("downloads", small(DOWNLOADS), "its setup.py reads K_FORCE_BUILD=TRUE."),
        ("catches", small(CATCHES), "its build uses torch.zeros, which needs the real PyTorch"),
        ("newer", small(flags=BLACKWELL), "none of them runs on 90 of the wheel's `archs`"),
    ],
)
def test_a_build_that_would_go_wrong_is_refused_before_any_compile(project, name, files, cure):
    project.write(own_build(name, files, wheel=f"{TORCH}, {CUDA}"))
    run = project.refused("package", f"{name}:wheel")
    assert cure in run.stderr and not run.compilers


def test_a_cuda_source_that_fails_is_not_left_out_in_silence(project):
    files = {**small(), "k.cu": "no CUDA at all"}
    project.write(own_build("optional", files, wheel=f"{TORCH}, {CUDA}"))
    stderr = project.refused("package", "optional:wheel").stderr
    assert "compiled no CUDA source" in stderr and "It went on after this failure" in stderr


def test_a_field_keeps_the_projects_whole_list(project):
    files = small(flags=BLACKWELL)
    project.write(own_build("kept", files, fields="keep_archs=True", wheel=f"{TORCH}, {CUDA}"))
    run = project.package("kept:wheel")
    assert "SMs 100, 120" in run.stderr and "has no code for 90" in run.stderr


@pytest.mark.parametrize("declared", [False, True])
def test_a_wheel_with_no_pytorch_is_told_to_name_one(project, declared):
    files = {**small(), **({"pyproject.toml": GATED["pyproject.toml"]} if declared else {})}
    project.write(own_build(f"blind{declared}", files))
    stderr = project.refused("package", f"blind{declared}:wheel").stderr
    assert "Name a cuda_torch in the wheel's field `torch`." in stderr


@pytest.mark.parametrize("imports", [True, False])
def test_a_project_with_none_of_its_headers_must_at_least_ask_pytorch(project, imports):
    script = 'from setuptools import *\nsetup(name="m", ext_modules=[Extension("m", ["m.c"])])'
    files = {"setup.py": "import torch\n" * imports + script, "m.c": module_source("m", "1")}
    project.write(own_build(f"asks{imports}", files, wheel=TORCH))
    run = project.package(f"asks{imports}:wheel", check=imports)
    assert ("none of its sources is given PyTorch's headers" in run.stderr) != imports
    assert not imports or "Requires-Dist: torch==2.11.*" in metadata(run.wheel)
