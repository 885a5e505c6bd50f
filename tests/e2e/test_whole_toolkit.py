"""What a project's build looks for in NVIDIA's toolkit, or beside gcc, is there."""

import ctypes

import pytest

from support import packages
from support.packages import library_in, members, metadata
from support.projects import CUDA, cmake_project, wheel_with

LOOKS = """
project(looks C CXX CUDA)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
find_package(CUDAToolkit REQUIRED)

find_package(CCCL CONFIG REQUIRED HINTS ${CUDAToolkit_LIBRARY_DIR}/cmake)
add_library(cccl SHARED cccl.cpp)
target_link_libraries(cccl PRIVATE CCCL::CCCL)
target_compile_definitions(cccl PRIVATE FOUND_MINOR=${CCCL_VERSION_MINOR})

find_path(NCCL_HEADERS nccl.h REQUIRED)
find_library(NCCL nccl REQUIRED)
find_library(NCCL_STATIC nccl_static REQUIRED)
foreach(name NCCL NCCL_STATIC)
  add_library(${name} SHARED nccl.c)
  target_include_directories(${name} PRIVATE ${NCCL_HEADERS})
  target_link_libraries(${name} PRIVATE ${${name}} CUDA::cudart)
endforeach()

add_library(device OBJECT kernel.cu)
set_target_properties(device PROPERTIES CUDA_PTX_COMPILATION ON)
get_filename_component(tools ${CMAKE_CUDA_COMPILER} DIRECTORY)
find_program(BIN2C bin2c PATHS ${tools} REQUIRED)
add_custom_command(OUTPUT embedded.c DEPENDS device $<TARGET_OBJECTS:device>
  COMMAND ${BIN2C} --name ptx --padd 0 --const $<TARGET_OBJECTS:device> > embedded.c)
add_library(embeds SHARED embedded.c)

install(TARGETS cccl NCCL NCCL_STATIC embeds DESTINATION looks)
"""
SOURCES = {
    "cccl.cpp": """
        #include <cuda/std/array>
        #include <cuda/version>
        extern "C" int f() { return cuda::std::array<int, 2>{FOUND_MINOR, CCCL_MINOR_VERSION}[0] == CCCL_MINOR_VERSION; }
    """,  # noqa: E501
    "nccl.c": "#include <nccl.h>\nint f(void) { int v = 0; ncclGetVersion(&v); return v; }\n",
    "kernel.cu": 'extern "C" __global__ void bump(int *x) { *x += 1; }\n',
}
STATIC = """
project(jit C CXX)
find_package(CUDAToolkit REQUIRED)
add_library(jit SHARED jit.c)
target_link_libraries(jit PRIVATE CUDA::{}_static)
install(TARGETS jit DESTINATION jit)
"""
COMPILES = """
#include <nvrtc.h>
int ptx_size(void) {
  nvrtcProgram program;
  size_t size = 0;
  nvrtcCreateProgram(&program, "__global__ void k() {}", "k.cu", 0, 0, 0);
  return nvrtcCompileProgram(program, 0, 0) || nvrtcGetPTXSize(program, &size) ? 0 : size;
}
"""


def opened(wheel, folder, path):
    return ctypes.CDLL(packages.unpack(wheel, folder) / path)


@pytest.fixture(scope="module")
def looks(project):
    project.write(cmake_project("looks", LOOKS, SOURCES, fields='cuda_libs=["nccl"]', wheel=CUDA))
    return project.package("looks:wheel")


def test_cccls_package_is_that_of_the_toolkits_headers(looks, tmp_path):
    assert opened(looks.wheel, tmp_path, "looks/libcccl.so").f() == 1


def test_bin2c_embeds_ptx(looks, tmp_path):
    first = ctypes.c_char.in_dll(opened(looks.wheel, tmp_path, "looks/libembeds.so"), "ptx")
    ptx = ctypes.string_at(ctypes.addressof(first))
    assert b".target sm_90" in ptx and b".entry bump" in ptx


@pytest.mark.parametrize("name", ["NCCL", "NCCL_STATIC"])
def test_a_plain_search_finds_cuda_libs_and_the_shared_one_serves_for_an_archive(looks, name):
    assert "libnccl.so.2" in library_in(looks.wheel, f"looks/lib{name}.so").needed
    assert "Requires-Dist: nvidia-nccl-cu13" in metadata(looks.wheel)
    assert "links nccl statically" in looks.stderr


def test_static_nvrtc_is_linked_in_where_the_lock_has_it(project, tmp_path):
    wheel = 'toolchains=["toolchains:cu128"]'
    project.write(cmake_project("jit", STATIC.format("nvrtc"), {"jit.c": COMPILES}, wheel=wheel))
    wheel = project.package("jit:wheel").wheel
    library = opened(wheel, tmp_path, "jit/libjit.so")
    assert library.ptx_size() > 100 and not hasattr(library, "nvrtcVersion")
    assert "Requires-Dist" not in metadata(wheel)
    assert any(name.endswith("licenses/nvrtc/LICENSE") for name in members(wheel))


def test_elsewhere_it_is_the_shared_one(project):
    project.write(cmake_project("jit", STATIC.format("nvrtc"), {"jit.c": COMPILES}, wheel=CUDA))
    wheel = project.package("jit:wheel").wheel
    assert "libnvrtc.so.13" in library_in(wheel, "jit/libjit.so").needed
    assert "Requires-Dist: nvidia-cuda-nvrtc" in metadata(wheel)


def test_a_function_that_only_an_archive_has_is_refused(project):
    source = "#include <cufftXt.h>\nint f(void) { return cufftXtSetCallback(0, 0, 0, 0); }\n"
    project.write(cmake_project("jit", STATIC.format("cufft"), {"jit.c": source}, wheel=CUDA))
    assert "calls cufftXtSetCallback" in project.refused("package", "jit:wheel").stderr


def test_libatomic_is_found_and_linked_in(project, tmp_path):
    cmake = """
        project(wide C)
        add_library(wide SHARED wide.c)
        find_library(ATOMIC NAMES atomic libatomic.so.1 REQUIRED)
        target_link_libraries(wide PRIVATE ${ATOMIC})
        install(TARGETS wide LIBRARY DESTINATION wide RUNTIME DESTINATION wide)
    """
    source = "_Atomic __int128 counter;\nint bump(void) { return (int)++counter; }\n"
    platforms = 'platforms=["manylinux_2_28_x86_64", "manylinux_2_28_aarch64", "win_amd64"]'
    project.write(cmake_project("wide", cmake, {"wide.c": source}, wheel=platforms))
    run = project.package("wide:wheel")
    assert opened(wheel_with(run, "x86_64"), tmp_path, "wide/libwide.so").bump() == 1
    for word, file in (("x86_64", "so"), ("aarch64", "so"), ("win", "dll")):
        assert "atomic" not in str(library_in(wheel_with(run, word), f"wide/libwide.{file}").needed)
