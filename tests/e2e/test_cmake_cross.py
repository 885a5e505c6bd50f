"""What a CMake project runs, makes and copies is right for the wheel's platform, or refused."""

import pytest

from support.packages import library_in, members
from support.projects import (
    ARM,
    CUDA,
    LINUX,
    WINDOWS,
    cmake_project,
    module_source,
)

STUBS = """
    project(stubs C)
    find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
    Python_add_library(five MODULE WITH_SOABI five.c)
    add_custom_command(OUTPUT five.pyi DEPENDS five VERBATIM
      COMMAND ${Python_EXECUTABLE} -c "print('value =', __import__('five').value)" > five.pyi)
    add_custom_target(stub ALL DEPENDS five.pyi)
    install(TARGETS five DESTINATION stubs)
    install(FILES ${CMAKE_BINARY_DIR}/five.pyi DESTINATION stubs)
"""


def test_a_stub_that_is_made_by_importing_the_module_ships_on_every_platform(project):
    wheel = f'pythons=["3.12"], platforms={[LINUX, ARM, WINDOWS]}'
    project.write(cmake_project("stubs", STUBS, {"five.c": module_source("five", 5)}, wheel=wheel))
    stubs = [members(wheel)["stubs/five.pyi"] for wheel in project.package("stubs:wheel").wheels]
    assert stubs == [b"value = 5\n"] * 3


MEASURES = """
    project(measures C)
    add_executable(ruler ruler.c)
    add_custom_target(measure ALL COMMAND ruler > sizes.txt)
    add_library(k SHARED k.c)
    install(TARGETS k DESTINATION measures)
    install(FILES ${CMAKE_BINARY_DIR}/sizes.txt DESTINATION measures)
"""
RULER = {
    "ruler.c": '#include <stdio.h>\nint main() { printf("%d %d", (int)sizeof(long), (char)-1); }\n',
    "k.c": "int k;\n",
}


def test_a_program_that_the_build_runs_answers_for_the_wheels_platform_or_is_refused(project):
    project.write(cmake_project("measures", MEASURES, RULER, wheel=f"platforms={[ARM]}"))
    assert members(project.package("measures:wheel").wheel)["measures/sizes.txt"] == b"8 255"
    project.write(cmake_project("measures", MEASURES, RULER, wheel=f"platforms={[WINDOWS]}"))
    stderr = project.refused("package", "measures:wheel").stderr
    assert "measures/ruler.c has `long`" in stderr and 'portable=["ruler"]' in stderr


def test_windows_gets_its_own_ptx_and_libraries_in_microsofts_spelling(project):
    cmake = """
        project(native C CUDA)
        add_library(k SHARED k.c)
        target_link_libraries(k PRIVATE Ws2_32)
        add_library(kernels OBJECT store.cu)
        set_target_properties(kernels PROPERTIES CUDA_PTX_COMPILATION ON)
        install(TARGETS k RUNTIME DESTINATION native)
        install(FILES $<TARGET_OBJECTS:kernels> DESTINATION native)
    """
    files = {
        "k.c": "int WSAGetLastError(void);\nint f(void) { return WSAGetLastError(); }\n",
        "store.cu": 'extern "C" __global__ void store(long value, long *to) { *to = value; }\n',
    }
    project.write(cmake_project("native", cmake, files, wheel=f"{CUDA}, platforms={[WINDOWS]}"))
    wheel = project.package("native:wheel").wheel
    assert "WS2_32.dll" in library_in(wheel, "native/libk.dll").needed
    assert b".param .u32 store_param_0" in members(wheel)["native/store.ptx"]


@pytest.mark.parametrize(("name", "platform"), [("nvrtc", LINUX), ("cudadevrt", WINDOWS)])
def test_a_library_that_is_copied_from_the_toolkit_is_refused(project, name, platform):
    cmake = f"""
        project(copies C)
        find_package(CUDAToolkit REQUIRED)
        find_library(FILE {name} HINTS ${{CUDAToolkit_LIBRARY_DIR}} REQUIRED)
        file(REAL_PATH ${{FILE}} real)
        install(FILES ${{real}} DESTINATION copies)
    """
    project.write(cmake_project("copies", cmake, wheel=f"{CUDA}, platforms={[platform]}"))
    stderr = project.refused("package", "copies:wheel").stderr
    assert f"copies/lib{name}" in stderr and "is copied from the toolchain" in stderr
