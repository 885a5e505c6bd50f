"""`cuda_cmake_project`: its fields, CUDA and Python modules."""

import json
import os
import subprocess

import pytest

from support import packages, wine
from support.packages import elf_in, library_in, members
from support.project import nonce
from support.projects import (
    ARM,
    CUDA,
    LINUX,
    WINDOWS,
    cmake_project,
    module_source,
    shipped,
    wheel_with,
)


@pytest.fixture(scope="module")
def traps(project):
    project.copy("examples/cmake_traps")
    return project.package("examples/cmake_traps:wheel")


def test_generated_files_and_a_version_script_make_one_working_library(traps, tmp_path):
    wheel = wheel_with(traps, LINUX)
    copies = [
        name for name in shipped(wheel) if "libcore" in name and library_in(wheel, name).cubins
    ]
    assert copies == ["traps/libcore.so"]
    site = packages.install(wheel, tmp_path)
    code = f"""
        import ctypes
        core = ctypes.CDLL("{site}/traps/libcore.so")
        print(core.answer(), hasattr(core, "table"))
    """
    assert packages.python(site, code) == "42 False"


def test_a_target_keeps_its_own_sms_and_its_install_rpath(traps):
    library = library_in(wheel_with(traps, LINUX), "traps/libcore.so")
    assert list(library.cubins) == ["90a"]
    assert "$ORIGIN/../other" in library.rpaths


def test_a_static_library_gives_only_the_members_that_are_needed(traps):
    assert "nowhere" not in elf_in(wheel_with(traps, LINUX), "traps/libcore.so").imports


def test_install_code_runs(traps):
    assert members(wheel_with(traps, LINUX))["traps/note.txt"] == b"hello"


def test_a_cross_build_runs_the_projects_generator_on_this_machine(traps, tmp_path):
    site = packages.unpack(wheel_with(traps, WINDOWS), tmp_path)
    path = wine.windows_path(site / "traps/libcore.dll")
    assert wine.python(site, f"import ctypes; print(ctypes.CDLL({path!r}).answer())") == "42"


def test_a_comment_takes_one_pass_and_compiles_nothing(project, traps):
    before = wheel_with(traps, LINUX).read_bytes()
    folder = project.root / "examples/cmake_traps"
    build = (folder / "BUILD").read_text().replace(', "win_amd64"', "")
    lists = f"{(folder / 'CMakeLists.txt').read_text()}# {nonce()}\n"
    project.write({folder / "CMakeLists.txt": lists, folder / "BUILD": build})
    again = project.package("examples/cmake_traps:wheel")
    assert len(again.ran("Run the build")) == 1
    assert again.compilers == []
    # This pass ran in another sandbox, whose path would show in the library.
    assert again.wheel.read_bytes() == before


def test_a_large_source_that_configure_rewrites_is_fresh_each_time(project, tmp_path):
    """Pants links a file of more than 512 KiB into a sandbox, straight from its store."""
    cmake = """project(patched C)
file(READ large.h text)
string(REPLACE "VALUE 1" "VALUE 1 + 1" text "${text}")
file(WRITE large.h "${text}")
add_library(patched SHARED a.c)
install(TARGETS patched DESTINATION patched)
"""
    files = {
        "large.h": f"#define VALUE 1\n// {nonce()} {'.' * 600_000}\n",
        "a.c": '#include "large.h"\nint value(void) { return VALUE; }\n',
    }
    for n in range(2):
        project.write(cmake_project("patched", f"{cmake}# {n}\n", files, fields='sources=["*.*"]'))
        site = packages.unpack(project.package("patched:wheel").wheel, tmp_path / str(n))
        code = f"import ctypes; print(ctypes.CDLL('{site}/patched/libpatched.so').value())"
        assert packages.python(site, code) == "2"


MIXED = """\
project(mixed C)
include(GNUInstallDirs)
find_package(Perl)
find_package(OpenSSL QUIET)
find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
string(TIMESTAMP YEAR "%Y" UTC)

add_custom_command(OUTPUT one.h COMMAND Python3::Interpreter ${PROJECT_SOURCE_DIR}/one.py one.h)
add_custom_command(OUTPUT two.h COMMAND sh ${PROJECT_SOURCE_DIR}/two.sh DEPENDS one.h)
add_custom_target(data ALL COMMAND ${CMAKE_COMMAND} -E make_directory made
  COMMAND ${CMAKE_COMMAND} -E touch made/table.bin)
add_custom_command(OUTPUT core.pyi COMMAND false DEPENDS core)
add_custom_target(stubs ALL DEPENDS core.pyi)

add_library(whole STATIC whole.c)
add_library(base SHARED base.c)
add_library(core SHARED core.c two.h)
add_library(plugin MODULE base.c)
add_library(unshipped SHARED broken.c)
add_executable(greet greet.c)
target_include_directories(core PRIVATE ${PROJECT_BINARY_DIR})
target_compile_definitions(core PRIVATE GIVEN=${GIVEN} YEAR=${YEAR} "TEXT=\\"a b,c\\"")
set_source_files_properties(whole.c PROPERTIES COMPILE_DEFINITIONS OWN=7)
target_link_libraries(core PRIVATE base $<LINK_LIBRARY:WHOLE_ARCHIVE,whole>
  Threads::Threads OpenMP::OpenMP_C)
target_link_libraries(greet PRIVATE base)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_compile_options(plugin PRIVATE -mavx2)
endif()
if(SKBUILD_SABI_VERSION)
  set(stable USE_SABI ${SKBUILD_SABI_VERSION})
endif()
Python3_add_library(_fast MODULE WITH_SOABI ${stable} module.c)

install(TARGETS core whole)
install(TARGETS core _fast DESTINATION mixed)
install(TARGETS greet DESTINATION ${SKBUILD_SCRIPTS_DIR})
install(FILES core.c DESTINATION include)
install(FILES ${PROJECT_BINARY_DIR}/core.pyi DESTINATION mixed)
install(DIRECTORY ${PROJECT_BINARY_DIR}/made DESTINATION mixed)
"""
MIXED_FILES = {
    "one.py": "import sys\nopen(sys.argv[1], 'w').write('#define ONE 1\\n')\n",
    "two.sh": "sed 's/ONE 1/TWO 2/' one.h > two.h\n",
    "whole.c": "int own(void) { return OWN; }\n",
    "base.c": "int base(void) { return 30; }\n",
    "broken.c": "#error never built\n",
    "greet.c": "int base(void);\nint main(void) { return base(); }\n",
    "core.c": """
        #include "two.h"
        int base(void);
        const char *text(void) { return TEXT; }
        int year(void) { return YEAR; }
        int total(void) {
            int sum = base() + GIVEN;
            #pragma omp parallel num_threads(3) reduction(+ : sum)
            sum += TWO;
            return sum;
        }
    """,
    "module.c": """
        #include <Python.h>
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_fast"};
        PyMODINIT_FUNC PyInit__fast(void) { return PyModule_Create(&module); }
    """,
    "python/mixed/__init__.py": "",
    "python/mixed/notes.md": "",
}


@pytest.fixture(scope="module")
def mixed(project):
    table = """
[tool.scikit-build]
cmake.define.GIVEN = "1"
wheel.py-api = "cp312"
wheel.exclude = ["*.md"]
"""
    fields = """
        cmake_args=["-DGIVEN=6"], install={"plug*": "mixed/plugins"}, exclude=["include/**"],
        skip_commands=["*.pyi"],
    """
    wheel = 'pythons=["3.11", "3.12", "3.13"]'
    project.write(
        cmake_project("mixed", MIXED, MIXED_FILES, fields=fields, wheel=wheel, pyproject=table)
    )
    return project.package("mixed:wheel")


def test_install_rules_give_the_layout_with_one_copy_of_each_library(mixed):
    names = {
        n for n in shipped(wheel_with(mixed, "abi3")) if n.startswith(("mixed/", "lib", "inc"))
    }
    assert {n for n in names if "gomp" not in n and "_cuda_loader" not in n} == {
        *("mixed/__init__.py", "mixed/made/table.bin", "mixed/_fast.abi3.so"),
        *("mixed/libcore.so", "mixed/libbase.so", "mixed/plugins/libplugin.so"),
        "lib/libcore.so",
    }
    assert elf_in(wheel_with(mixed, "abi3"), "lib/libcore.so").exports == []


def test_flags_scripts_and_libraries_mean_what_they_mean_to_cmake(mixed, tmp_path):
    site = packages.install(wheel_with(mixed, "abi3"), tmp_path)
    code = f"""
        import ctypes, mixed._fast
        core = ctypes.CDLL("{site}/mixed/libcore.so")
        core.text.restype = ctypes.c_char_p
        print(core.total(), core.own(), core.year(), core.text())
    """
    assert packages.python(site, code) == "42 7 1980 b'a b,c'"
    env = {**os.environ, "PYTHONPATH": str(site)}
    assert subprocess.run([site / "bin/greet"], env=env).returncode == 30


def test_py_api_gives_one_wheel_from_its_python_on(mixed):
    assert sorted(w.name.split("-", 2)[2].rpartition("-")[0] for w in mixed.wheels) == [
        "cp311-cp311",
        "cp312-abi3",
    ]


def test_what_is_not_found_or_left_out_is_shown_with_the_instruction_sets(mixed):
    for text in (
        "Could NOT find Perl",
        "Could NOT find OpenSSL",
        "mixed/plugins/libplugin.so: 1 source, CPU: avx2",
        "mixed/libbase.so: 1 source, CPU: baseline",
        "serve only to link against: lib/libwhole.a.",
    ):
        assert text in mixed.stderr


def test_pybind11_serves_every_python_and_kernels_compile_once(project, tmp_path):
    project.copy("examples/cmake")
    scale = project.root / "examples/cmake/csrc/scale.cu"
    project.write({scale: f"{scale.read_text()}__device__ int salt = {nonce()};\n"})
    run = project.package("examples/cmake:wheel")
    steps = [step for step in run.compilers if "scale.cu" in step]
    assert steps and not any("Python" in step for step in steps)
    assert len(steps) == len(set(steps))
    assert "doubler/_core.cpython-313-x86_64-linux-gnu.so" in shipped(wheel_with(run, "cp313"))
    site = packages.install(wheel_with(run, "cp312"), tmp_path)
    assert packages.python(site, "import doubler as d; print(d.on_cpu(21), d.version)") == "42 1.0"


def test_a_free_threaded_python_gets_no_stable_module_and_numpy_may_be_pinned(project):
    cmake = """
        project(free C)
        find_package(Python REQUIRED COMPONENTS
          Interpreter Development.Module NumPy ${SKBUILD_SABI_COMPONENT})
        if(TARGET Python::SABIModule)
          set(stable USE_SABI 3.10)
        endif()
        Python_add_library(m MODULE WITH_SOABI ${stable} m.c)
        target_link_libraries(m PRIVATE Python::NumPy)
        install(TARGETS m DESTINATION free)
    """
    files = {"m.c": module_source("m", "NPY_SIZEOF_LONG", "#include <numpy/numpyconfig.h>")}
    pins = ["numpy==2.2.6; python_version < '3.11'", "numpy==2.3.5; python_version >= '3.11'"]
    table = '[tool.scikit-build]\nwheel.py-api = "cp310"\n'
    fields, wheel = f"build_requirements={pins}", 'pythons=["3.10", "3.14t"]'
    project.write(cmake_project("free", cmake, files, fields=fields, wheel=wheel, pyproject=table))
    run = project.package("free:wheel")
    assert shipped(wheel_with(run, "cp310-abi3")) == {"free/m.abi3.so"}
    assert shipped(wheel_with(run, "cp314t")) == {"free/m.cpython-314t-x86_64-linux-gnu.so"}


def test_native_targets_link_the_projects_library_and_share_its_runtime_and_data(project, tmp_path):
    cmake = """
        project(beside CUDA)
        add_library(one SHARED one.cu)
        set_target_properties(one PROPERTIES CUDA_ARCHITECTURES OFF)
        target_compile_options(one PRIVATE -arch=sm_90a)
        install(TARGETS one DESTINATION beside)
        install(FILES one.cu DESTINATION ${SKBUILD_DATA_DIR}/share)
    """
    files = {
        "one.cu": '__global__ void k() {}\nextern "C" int one() { return 1; }\n',
        "wrap.c": module_source("wrap", "one()", "int one(void);"),
        "two.cu": packages.KERNEL,
        "BUILD": f"""
            cuda_cmake_project(name="native", sources=["CMakeLists.txt", "one.cu"])
            cuda_extension(name="wrap", module="beside.wrap", sources=["wrap.c", "two.cu"],
                           dependencies=[":native"])
            cuda_wheel(name="wheel", dependencies=[":wrap"], pythons=["3.12"], {CUDA})
        """,
    }
    project.write(cmake_project("beside", cmake, files))
    wheel = project.package("beside:wheel").wheel
    assert len([name for name in shipped(wheel) if "cudart" in name]) == 1
    assert "beside-1.2+cu131.data/data/share/one.cu" in shipped(wheel)
    # As from plain nvcc.
    assert sorted(library_in(wheel, "beside/libone.so").ptx) == ["90", "90a"]
    code = "from beside import wrap; print(wrap.value)"
    assert packages.python(packages.install(wheel, tmp_path), code) == "1"


def test_a_package_that_is_swapped_by_a_move_ships_as_it_now_is(project):
    table = '[tool.scikit-build]\nwheel.packages = ["pk"]'
    files = {"pk/__init__.py": "V = 1\n", "next/__init__.py": "V = 2\n"}
    fields = 'sources=["CMakeLists.txt"]'
    project.write(cmake_project("moved", "project(m NONE)", files, fields=fields, pyproject=table))
    project.package("moved:wheel")
    (project.root / "moved/pk").rename(project.root / "moved/old")
    (project.root / "moved/next").rename(project.root / "moved/pk")
    assert members(project.package("moved:wheel").wheel)["pk/__init__.py"] == b"V = 2\n"


def test_the_device_link_takes_its_own_options(project):
    cmake = """
        project(linked CUDA)
        add_library(k SHARED k.cu)
        set_target_properties(k PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
        target_link_options(k PRIVATE $<DEVICE_LINK:--compress-mode=size> LINKER:-z,now)
        install(TARGETS k DESTINATION linked)
    """
    files = {"k.cu": "__global__ void step(int *v) { ++*v; }\n", "linked/__init__.py": ""}
    project.write(cmake_project("linked", cmake, files, wheel=CUDA))
    assert library_in(project.package("linked:wheel").wheel, "linked/libk.so").zstd


def test_the_old_findcuda_builds_for_aarch64_into_the_package(project):
    cmake = """
        cmake_policy(VERSION 3.10)
        project(old CXX)
        find_package(CUDA REQUIRED)
        list(APPEND CUDA_NVCC_FLAGS -gencode arch=compute_80,code=sm_80 -DGIVEN=1)
        cuda_add_library(old SHARED k.cu)
        target_link_libraries(old ${CUDA_CUBLAS_LIBRARIES})
        set_target_properties(old PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/old)
    """
    source = """
        #include <cublas_v2.h>
        __global__ void k(int *p) { *p = GIVEN; }
        extern "C" int start(cublasHandle_t *handle) { return cublasCreate(handle); }
    """
    files = {"k.cu": source, "old/__init__.py": ""}
    wheel = f'toolchains=["toolchains:cu131"], archs="90", platforms=["{ARM}"]'
    table = '[tool.scikit-build]\nwheel.packages = ["old"]'
    project.write(cmake_project("old", cmake, files, wheel=wheel, pyproject=table))
    run = project.package("old:wheel")
    library = library_in(run.wheel, "old/libold.so")
    assert (library.machine, list(library.cubins)) == ("aarch64", ["80"])
    assert "libcublas.so.13" in library.needed
    assert "has no code for 90" in run.stderr


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ('message(FATAL_ERROR "no such luck")', ["CMakeLists.txt:3 (message)", "no such luck"]),
        ("add_custom_target(docs ALL COMMAND perl --version)", ["perl: command not found"]),
        ("configure_file(/etc/passwd copy)", ["/etc/passwd", "none of this machine's files"]),
    ],
)
def test_what_cant_be_honoured_is_refused_with_its_line(project, lines, said):
    project.write(cmake_project("refused", f"project(refused NONE)\n{lines}\n"))
    stderr = project.refused("package", "refused:wheel").stderr
    for text in said:
        assert text in stderr


def test_tailor_writes_targets_that_an_editor_can_use(project):
    cmake = """
        project(fresh C)
        configure_file(version.h.in version.h)
        add_library(fresh SHARED src/fresh.c)
        target_include_directories(fresh PRIVATE ${PROJECT_BINARY_DIR})
        target_compile_definitions(fresh PRIVATE FROM_CMAKE=1)
        install(TARGETS fresh DESTINATION fresh)
    """
    vendored = {"vendor/CMakeLists.txt": "", "vendor/pyproject.toml": "", "vendor/v.c": ""}
    sources = {"src/fresh.c": '#include "version.h"\n', "version.h.in": ""}
    files = cmake_project("fresh", cmake, {**sources, **vendored})
    del files["fresh/BUILD"]
    project.write(files)
    project.run("tailor", "fresh::")
    assert [path.parent.name for path in (project.root / "fresh").rglob("BUILD")] == ["fresh"]
    project.run("cuda-compile-commands", "fresh:wheel")
    (entry,) = json.loads((project.root / "compile_commands.json").read_text())
    assert entry["file"] == "fresh/src/fresh.c"
    assert "-DFROM_CMAKE=1" in entry["arguments"]
    folders = (word[2:] for word in entry["arguments"] if word.startswith("-I"))
    assert any((project.root / folder / "version.h").exists() for folder in folders)
