"""Staged and plain nvcc must agree, for every toolkit that the plugin ships."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from pants_cuda.binaries import fatbin
from pants_cuda.binaries.elf import Elf
from pants_cuda.binaries.image import Image
from pants_cuda.engine.tool_code import plugin_files
from pants_cuda.sandbox.steps import C_MACROS, ENVIRONMENT
from support.packages import KERNEL, members, sidecar_package
from support.project import TOOLCHAINS
from support.tools import plain_gcc, plain_toolkit

LIST = "__CUDA_ARCH_LIST__"
SOURCES = {
    "plain.cu": f"""
        #include <cassert>
        constexpr int archs[] = {{{LIST}}};
        namespace {{
        template <int N> __global__ void count(int *out) {{ assert(out); *out = N; }}
        }}
        extern "C" void run(int *out) {{ count<sizeof archs><<<1, 1>>>(out); }}
    """,
    "caller.cu": """
        __device__ int twice(int);
        __global__ void call(int *out) { *out = twice(*out); }
    """,
    "math.cu": """
        __global__ void curve(float *v) { *v = tanhf(*v) / sqrtf(v[1]) + __builtin_LINE(); }
    """,
    "callee.cu": "__device__ int twice(int x) { return 2 * x; }\n",
    "__init__.py": "",
    "pyproject.toml": '[project]\nname = "agree"\nversion = "1"\n',
    "BUILD": f"""
        cuda_shared_library(
            name="shared_ptx", package="agree", library_name="shared_ptx{{cuda}}",
            sources=["plain.cu"], only_archs=["<90"],
        )
        cuda_shared_library(
            name="lines", package="agree", library_name="lines{{cuda}}",
            sources=["plain.cu"], only_archs=["90a"], nvcc_flags=["-lineinfo"],
        )
        cuda_shared_library(
            name="rdc", package="agree", library_name="rdc{{cuda}}",
            sources=["caller.cu", "callee.cu"], only_archs=["90a"], rdc=True,
        )
        cuda_shared_library(
            name="fast", package="agree", library_name="fast{{cuda}}",
            sources=["math.cu"], only_archs=["75"], nvcc_flags=["--use_fast_math"],
        )
        cuda_shared_library(
            name="debug", package="agree", library_name="debug{{cuda}}",
            sources=["callee.cu"], only_archs=["75"], nvcc_flags=["-G"],
        )
        cuda_wheel(
            name="wheel",
            dependencies=[":shared_ptx", ":rdc", ":lines", ":fast", ":debug"],
            toolchains={[f"toolchains:{name}" for name in TOOLCHAINS]},
            archs="75-virtual;arch=compute_80,code=[sm_80,sm_86];90a-real",
        )
    """,
}


@pytest.fixture(scope="module")
def builds(project):
    project.write({f"src/agree/{name}": text for name, text in SOURCES.items()})
    staged = project.package("src/agree:wheel")
    assert "plain nvcc" not in staged.stderr
    return members(staged.wheel), members(
        project.run("--no-cuda-staged", "package", "src/agree:wheel").wheel
    )


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
@pytest.mark.parametrize(
    ("library", "expected"),
    [
        ("shared_ptx", {("ptx", "75"), ("cubin", "80"), ("cubin", "86")}),
        ("rdc", {("cubin", "90a")}),
        ("fast", {("ptx", "75")}),
    ],
)
def test_staged_and_plain_builds_are_the_same_bytes(builds, toolchain, library, expected):
    """Equal libraries have equal machine code, PTX and registered kernels."""
    path = f"agree/lib{library}{toolchain[2:]}.so"
    staged, plain = (build[path] for build in builds)
    assert {(e.kind, e.arch) for e in fatbin.entries(Image.of(staged, path))} == expected
    assert staged == plain


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_with_device_debugging_the_ptx_is_the_same(builds, toolchain):
    def ptx(build):
        image = Image.of(build[f"agree/libdebug{toolchain[2:]}.so"], "debug")
        text = fatbin.payload(image, *fatbin.entries(image))
        # Plain nvcc records each file's time and size.
        return re.sub(rb'(\.file\s+\d+ "[^"]*").*', rb"\1", text)

    assert b".debug_info" in ptx(builds[0]) and ptx(builds[0]) == ptx(builds[1])


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_with_line_info_only_the_time_stamps_of_plain_nvcc_differ(builds, toolchain):
    def contents(build):
        image = Image.of(build[f"agree/liblines{toolchain[2:]}.so"], "lines")
        (entry,) = fatbin.entries(image)
        cubin = Image.of(fatbin.payload(image, entry), "cubin")
        sections = {s.name: s for s in Elf(cubin).sections}
        assert sections.pop(".debug_line").size
        code = {n: cubin.read(s.offset, s.size) for n, s in sections.items() if ".text." in n}
        (kernel,) = fatbin.kernel_names(image, entry)
        assert code and kernel.encode() in image.read(0, entry.offset)
        return list(sections), code

    assert contents(builds[0]) == contents(builds[1])


HOST_FLAGS = {
    "arm": ({}, {"platforms": ["manylinux_2_28_aarch64"]}),
    "debug": ({"host_flags": ["-g"]}, {}),
    "hidden_debug": ({"nvcc_flags": ["-Xcompiler=-g"]}, {}),
    "assembler": ({"host_flags": ["-Wa,--noexecstack", "-ffunction-sections", "-Werror"]}, {}),
    "macros": ({"host_flags": ["-imacros", "src/macros/seven.h"]}, {}),
    "lto": ({"host_flags": ["-flto", "-ffat-lto-objects"], "link_flags": ["-fno-lto"]}, {}),
}


def test_host_code_is_the_same_bytes_whatever_its_flags(project):
    sources = {"a.cu": KERNEL, "seven.h": "#define SEVEN 7\n"}
    for name, (library, wheel) in HOST_FLAGS.items():
        project.write(sidecar_package(name, sources, library=library, wheel=wheel))

    def wheels(*options):
        run = project.run(*options, "package", *(f"src/{name}:wheel" for name in HOST_FLAGS))
        return {wheel.name.split("-")[0]: wheel.read_bytes() for wheel in run.wheels}

    staged, plain = wheels(), wheels("--no-cuda-staged")
    assert [name for name in HOST_FLAGS if staged[name] != plain[name]] == []


def test_a_plan_that_is_not_recognised_goes_to_plain_nvcc(project):
    files = {
        "a.cu": "__global__ void k(int *out) { *out = 1; }\n",
        "pyproject.toml": SOURCES["pyproject.toml"],
        "BUILD": """
            cuda_shared_library(
                name="a", package="unknown", sources=["a.cu"],
                nvcc_flags=["--source-in-ptx", "-lineinfo"],
            )
            cuda_wheel(
                name="wheel", dependencies=[":a"], toolchains=["toolchains:cu131"],
                archs="90-virtual",
            )
        """,
    }
    project.write({f"src/unknown/{name}": text for name, text in files.items()})
    run = project.package("src/unknown:wheel")
    assert "src/unknown/a.cu goes to plain nvcc" in run.stderr
    image = Image.of(members(run.wheel)["unknown/liba.so"], "liba.so")
    assert fatbin.kernel_names(image, *fatbin.entries(image)) == ["_Z1kPi"]


def test_the_allocator_of_cicc_does_not_watch_the_clock():
    """jemalloc prints its settings when asked. With a time to decay, PTX varies with the load."""
    asking = {"MALLOC_CONF": f"{ENVIRONMENT['MALLOC_CONF']},stats_print:true"}
    cicc = (plain_toolkit() / "nvvm/bin/cicc", "--version")
    settings = subprocess.run(cicc, env=asking, capture_output=True, text=True).stderr
    assert re.findall(r"opt\.(\w+)_decay_ms: (\S+)", settings) == [("dirty", "-1"), ("muzzy", "0")]


def heap_of_cicc(folder, env):
    """The large pieces of memory that cicc has when it opens its input, which is a pipe."""
    cicc = (plain_toolkit() / "nvvm/bin/cicc", "-libnvvm", "-arch=compute_80", "pipe.bc", "-o", "x")
    with subprocess.Popen(cicc, cwd=folder, env=env) as process, open(folder / "pipe.bc", "wb"):
        maps = Path(f"/proc/{process.pid}/maps").read_text()
        process.kill()
    pieces = re.findall(r"^(\w+)-(\w+) rw-p \S+ \S+ 0 *$", maps, re.MULTILINE)
    return {start for start, end in pieces if int(end, 16) - int(start, 16) >= 2 << 20}


def test_the_heap_of_cicc_lies_at_the_same_addresses_in_every_run(tmp_path):
    """At random addresses, a large kernel has its loads grouped in one of several ways."""
    (source,) = plugin_files("sandbox/lookups.c").values()
    build = (plain_gcc(), *C_MACROS, "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "lookups.so")
    subprocess.run(build, input=source, check=True)
    os.mkfifo(tmp_path / "pipe.bc")
    env = {**ENVIRONMENT, "LD_PRELOAD": str(tmp_path / "lookups.so")}
    first, second = heap_of_cicc(tmp_path, env), heap_of_cicc(tmp_path, env)
    assert first == second
    assert first - heap_of_cicc(tmp_path, ENVIRONMENT)
