"""Extensions for PyTorch, built by Pants and run on the CPU of the real PyTorch.

The sources include as little of ATen as they can, because all of it costs a minute a file.
"""

import json

import pytest

from support import pytorch
from support.packages import elf_in, library_in, members, metadata, python, unpack
from support.project import SHOW_PLAN

BUILD = """
    cuda_torch(name="old", version="2.11")
    cuda_torch(name="new", version="2.15.0")
    CUDA = dict(toolchains=["toolchains:cu131"], archs="90-real")

    cuda_extension(name="ext", module="tiny_full", sources=["full.*"], torch_api="full",
                   host_flags=["-O0"])
    cuda_wheel(name="full", dependencies=[":ext"], torch=[":old"], pythons=["3.12"], **CUDA)

    cuda_shared_library(name="ops", package="tiny", sources=["stable.cpp"], torch_api="stable",
                        defines=["USE_CUDA"], host_flags=["-O0"])
    cuda_wheel(name="stable", dependencies=[":ops"], torch=[":new", ":old"],
               platforms=["manylinux_2_28_x86_64", "win_amd64"])

    cuda_cmake_project(name="project", sources=["CMakeLists.txt", "version.*"], torch_api="full")
    cuda_wheel(name="cmake", dependencies=[":project"], torch=[":old"], pythons=["3.12"], **CUDA)

    cuda_shared_library(name="cheat", package="tiny", sources=["cheat.cpp"], torch_api="stable")
    cuda_wheel(name="unstable", dependencies=[":cheat"], torch=[":old"])
    cuda_wheel(name="clash", dependencies=[":ext"], torch=[":old", ":new"], local_version="",
               **CUDA)
    cuda_wheel(name="pinned", dependencies=[":ext"], torch=[":old"], pyproject="pinned.toml",
               **CUDA)
    cuda_torch(name="older", version="2.10.0")
    cuda_wheel(name="majors", dependencies=[":ext"], torch=[":older", ":old"], pythons=["3.12"],
               toolchains=[f"toolchains:cu{n}" for n in (126, 128, 130)], archs="90-real")
    cuda_wheel(name="idle", torch=[":old"])
    cuda_wheel(name="late", dependencies=[":ext"], torch=[":new"], pythons=["3.10"], **CUDA)
"""
FILES = {
    "BUILD": BUILD,
    "pyproject.toml": '[project]\nname = "tiny"\nversion = "1.0"\n',
    "pinned.toml": '[project]\nname = "tiny"\nversion = "1.0"\ndependencies = ["torch<2.10"]\n',
    "full.cpp": """
        #include <torch/csrc/utils/pybind.h>
        void launch();
        PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
            m.def("axpb", [](const at::Tensor& x, double a, double b) {
                TORCH_CHECK(x.is_contiguous(), "x has strides ", x.strides());
                return x.mul(a).add(b);
            });
            m.def("launch", launch);
        }
    """,
    "full.cu": """
        #include <c10/cuda/CUDAException.h>
        __global__ void nothing() {}
        void launch() { nothing<<<1, 1>>>(); C10_CUDA_KERNEL_LAUNCH_CHECK(); }
    """,
    "stable.cpp": """
        #include <torch/csrc/stable/library.h>
        #include <torch/csrc/stable/tensor.h>
        using torch::stable::Tensor;
        static int64_t share(Tensor x, int64_t parts) {
            STD_TORCH_CHECK(parts > 0, "parts is ", parts);
            void* stream;
            if (x.is_cuda()) aoti_torch_get_current_cuda_stream(0, &stream);
            return x.numel() / parts;
        }
        STABLE_TORCH_LIBRARY(tiny, m) { m.def("share(Tensor x, int parts) -> int"); }
        STABLE_TORCH_LIBRARY_IMPL(tiny, CPU, m) { m.impl("share", TORCH_BOX(&share)); }
    """,
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.26)
        project(tiny CXX)
        find_package(Python REQUIRED COMPONENTS Interpreter)
        execute_process(
          COMMAND ${Python_EXECUTABLE} -c "import torch; print(torch.utils.cmake_prefix_path)"
          OUTPUT_VARIABLE prefix OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
        set(TORCH_CUDA_ARCH_LIST 9.0a)
        find_package(Torch 2.11.0 EXACT REQUIRED PATHS ${prefix} NO_DEFAULT_PATH)
        add_library(version SHARED version.cpp)
        if(CUDA_FOUND)
          target_sources(version PRIVATE version.cu)
        endif()
        target_link_libraries(version PRIVATE ${TORCH_LIBRARIES} torch::cudart)
        install(TARGETS version DESTINATION made)
    """,
    "version.cpp": """
        #include <c10/core/DeviceType.h>
        #include <torch/version.h>
        #ifdef USE_C10D_NCCL
        extern "C" int minor() { return c10::isValidDeviceType(c10::kCPU) * TORCH_VERSION_MINOR; }
        #endif
    """,
    "version.cu": "__global__ void nothing() {}",
    "cheat.cpp": "namespace at { int get_num_threads(); }\nint n = at::get_num_threads();",
}


@pytest.fixture(scope="module")
def project(project):
    project.write({f"src/tiny/{path}": text for path, text in FILES.items()})
    return project


@pytest.fixture(scope="module")
def built(project):
    return project.package("src/tiny:full", "src/tiny:stable", "src/tiny:cmake")


def wheel(run, ending):
    (found,) = (wheel for wheel in run.wheels if wheel.name.endswith(f"{ending}.whl"))
    return found


def test_a_full_wheel_names_its_release_and_brings_no_runtime(built):
    full = wheel(built, "-1.0+cu131torch2.11-cp312-cp312-manylinux_2_28_x86_64")
    requirements = [line for line in metadata(full).splitlines() if "Requires-Dist" in line]
    assert requirements == ["Requires-Dist: torch==2.11.*"]
    (module,) = (name for name in members(full) if ".so" in name)
    assert {"libcudart.so.13", "libtorch_python.so"} <= set(library_in(full, module).needed)
    assert "will run on the CUDA 13.0 runtime of PyTorch 2.11.0" in built.stderr


def test_cmake_gets_pytorchs_own_package_with_its_cuda_and_its_way_to_choose_sms(built):
    made = library_in(
        wheel(built, "torch2.11-py3-none-manylinux_2_28_x86_64"), "made/libversion.so"
    )
    assert list(made.cubins) == ["90a"]
    assert "NOT find" not in built.stderr and "not found" not in built.stderr


def test_one_stable_wheel_serves_every_release_through_c_functions(built):
    linux, windows = wheel(built, "1.0-py3-none-manylinux_2_28_x86_64"), wheel(built, "win_amd64")
    assert len(built.wheels) == 4 and "Requires-Dist: torch>=2.11" in metadata(windows)
    assert "libtorch_cuda.so" not in library_in(linux, "tiny/libops.so").needed
    assert not [name for name in elf_in(linux, "tiny/libops.so").exports if "aoti_" in name]
    assert "torch_cpu.dll" in library_in(windows, "tiny/ops.dll").needed


def test_operators_run_and_raise_without_torch_being_imported_first(built, tmp_path):
    unpack(wheel(built, "cp312-manylinux_2_28_x86_64"), tmp_path)
    unpack(wheel(built, "1.0-py3-none-manylinux_2_28_x86_64"), tmp_path)
    unpack(wheel(built, "torch2.11-py3-none-manylinux_2_28_x86_64"), tmp_path)
    code = """
        import site
        site.addsitedir(".")
        import tiny_full, made._cuda_loader, torch
        from tiny._cuda_loader import load
        load("ops")
        x = torch.arange(6.0)
        print(tiny_full.axpb(x[:3], 2, 1).tolist(), torch.ops.tiny.share(x, 2))
        assert made._cuda_loader.load("version").minor() == 11
        for call in (lambda: tiny_full.axpb(x[::2], 2, 1), lambda: torch.ops.tiny.share(x, 0)):
            try:
                call()
            except RuntimeError as error:
                print(error)
    """
    values, first, second = pytorch.run_beside(tmp_path, code).splitlines()
    assert values == "[1.0, 3.0, 5.0] 3"
    assert first == "x has strides [2]" and second.endswith("parts is 0")


def test_another_release_is_refused_in_words(built, tmp_path):
    unpack(wheel(built, "cp312-manylinux_2_28_x86_64"), tmp_path)
    unpack(wheel(built, "1.0-py3-none-manylinux_2_28_x86_64"), tmp_path)
    # A stand-in: the real ones are a gigabyte each.
    (tmp_path / "torch.py").write_text("__version__ = '2.10.0'\nclass version: cuda = '13.0'\n")
    code = """
        import site
        site.addsitedir(".")
        from tiny._cuda_loader import load
        for call in (lambda: __import__("tiny_full"), lambda: load("ops")):
            try:
                call()
            except (ImportError, OSError) as error:
                print(error)
    """
    printed = python(tmp_path, code)
    assert "built for PyTorch 2.11 for CUDA 13, but this is PyTorch 2.10.0" in printed
    assert "built for PyTorch 2.11 or newer, but this is PyTorch 2.10.0" in printed


def test_the_link_proves_that_only_the_stable_interface_is_used(project, built):
    assert "at::get_num_threads" in project.refused("package", "src/tiny:unstable").stderr


@pytest.mark.parametrize(
    ("target", "cure"),
    [
        ("clash", "Put {torch} in it"),
        ("pinned", "it requires torch<2.10"),
        ("idle", "nothing in the wheel uses PyTorch"),
        ("late", "has no Python 3.10. List one of 3.11"),
    ],
)
def test_a_wheel_that_cannot_be_right_is_refused_before_any_compile(project, target, cure):
    run = project.refused("package", f"src/tiny:{target}")
    assert cure in run.stderr and not run.compilers and not run.ran("Fetch PyTorch")


def test_each_release_takes_the_toolchain_of_its_own_cuda(project):
    run = project.run(*SHOW_PLAN, "src/tiny:majors")
    assert json.loads(run.stdout)["labels"] == ["cu128torch2.10", "cu130torch2.11"]
    assert "no release in the field `torch` takes toolchains:cu126" in run.stderr


def test_inspecting_shows_the_release(project, built):
    path = wheel(built, "win_amd64").relative_to(project.root)
    (report,) = json.loads(project.run("cuda-inspect", "--json", f"--file={path}").stdout)
    assert report["torch"] == ">=2.11"
