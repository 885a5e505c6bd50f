"""Windows wheels, built by Pants and then used by real Windows CPythons under Wine."""

import ast
import re
import struct

import pytest

from pants_cuda.binaries import fatbin
from pants_cuda.binaries.elf import Elf
from pants_cuda.binaries.image import Image
from pants_cuda.binaries.pe import Pe
from support import windows_sources, wine
from support.packages import KERNEL, members, metadata, sidecar_package, tool, unpack
from support.project import TOOLCHAINS

WINDOWS = {"platforms": ["win_amd64"]}
HOST_ONLY = {**WINDOWS, "toolchains": None, "archs": None}
STRICT = {"nvcc_flags": ["-Werror", "all-warnings"]}
# With no driver, the Windows runtimes of CUDA 13.0 and 13.1 give the first, and others the second.
NOT_SUPPORTED, INSUFFICIENT_DRIVER = 801, 35
LAYOUTS = "layouts/layouts_cuda131.dll"


def dll_in(wheel, path):
    return Pe(Image.of(members(wheel)[path], path))


def parameters_in_cubins(dll):
    """Each kernel's argument sizes, from the records that the driver reads."""
    image, sizes = Image.of(dll, "the DLL"), {}
    for entry in fatbin.entries(image):
        cubin = fatbin.payload(image, entry)
        sections = {section.name: section for section in Elf(Image.of(cubin, "a cubin")).sections}
        for name in fatbin.kernel_names(image, entry):
            info = sections[f".nv.info.{name}"]
            records = re.findall(b"(?s)\4\x17\x0c\0(.{12})", cubin[info.offset :][: info.size])
            rows = sorted(struct.unpack("<4xH2xI", record) for record in records)
            sizes[name] = [flags >> 18 for _, flags in rows]
    return sizes


@pytest.fixture(scope="module")
def layouts(project):
    project.copy("examples/windows_abi")
    run = project.package("examples/windows_abi:wheel")
    assert "[WARN]" not in run.stderr
    return run.wheel


def test_it_installs_loads_the_real_runtime_and_reports_the_missing_driver(layouts, tmp_path):
    assert layouts.name == "layouts-1.0+cu131-py3-none-win_amd64.whl"
    code = """
        import ctypes
        from layouts._cuda_loader import LoadError, load
        library = load("layouts_cuda")
        library.smile.restype = ctypes.c_wchar_p
        print(library.launch_all(None), ascii(library.smile()))
        try:
            load("layouts_cuda", require_gpu=True)
        except LoadError as error:
            print(error)
    """
    printed = wine.python(wine.install(tmp_path, layouts), code)
    assert printed.startswith(f"{NOT_SUPPORTED} '\\U0001f600'\n")
    assert "no NVIDIA driver is installed" in printed and "nvcuda.dll" in printed


def test_the_wheel_is_complete_and_holds_nothing_else(layouts):
    shown = tool("delvewheel", "show", layouts)
    assert re.search(r"will be copied into the wheel\.\s+None", shown), shown
    assert "Error" not in shown and "not found" not in shown.lower()
    runtime, *others = sorted(n for n in members(layouts) if n.startswith("layouts/c"))
    assert runtime == "layouts/cudart64_13_1_80.dll" and not others
    assert not [name for name in members(layouts) if name.endswith((".h", ".hpp", ".lib"))]
    exports = dll_in(layouts, LAYOUTS).exports
    assert {"launch_all", "launch_total", "smile"} <= set(exports)
    assert not [name for name in exports if re.match("__cuda|cuda|__fatbin|_ZN?S|__cxa", name)]


def test_kernel_names_and_argument_bytes_match_the_cubins(project, layouts, tmp_path):
    sidecar = {"exports": ["on_*", "__cuda*", "cuda*"]}
    sources = {"standin.c": windows_sources.STANDIN_RUNTIME}
    project.write(sidecar_package("standin", sources, sidecar=sidecar, wheel=HOST_ONLY))
    standin = members(project.package("src/standin:wheel").wheel)["standin/standin.dll"]
    (runtime,) = unpack(layouts, tmp_path).glob("layouts/cudart*.dll")
    runtime.write_bytes(standin)
    sizes = parameters_in_cubins(members(layouts)[LAYOUTS])
    paths = {
        "runtime": wine.windows_path(runtime),
        "library": wine.windows_path(tmp_path / LAYOUTS),
    }
    printed = wine.python(tmp_path, windows_sources.RECORD_LAUNCHES.format(sizes=sizes, **paths))
    registered, launches, fatbins = ast.literal_eval(printed)

    assert registered == sorted(sizes) == sorted(launches)
    assert fatbins == [(0, b"\x50\xed\x55\xba")] * 2
    by_name = {re.match(r"_Z\d([a-z]+)", name)[1]: values for name, values in launches.items()}
    memory = struct.pack("<Q", 1 << 40)
    record, *scalars = by_name.pop("unpack")
    *whole, low, high, last = struct.unpack("<c3xiHH4xQB3xic7x", record)
    assert whole == [b"t", -70000, 0x20AC, ord("x"), 0x123456789ABCDEF]
    assert (low & 7, high & 31, last) == (5, -9 & 31, b"z")
    assert scalars == [struct.pack("<i", -2), struct.pack("<H", 0xFFEE), memory]
    assert by_name == {
        "add": [memory, struct.pack("<i", -3)],
        "fill": [memory, struct.pack("<H", 0x20AC)],
        "total": [struct.pack("<Q", value) for value in (8, 1 << 33, 16)],
    }


def test_with_no_plain_nvcc_to_fall_back_on_staging_stays_on(project, layouts):
    staged = layouts.read_bytes()
    run = project.run("--no-cuda-staged", "package", "examples/windows_abi:wheel")
    assert run.compilers == [] and run.wheel.read_bytes() == staged


def test_bit_fields_char16_t_va_list_and_atomics_are_right(project, tmp_path):
    sources = {
        "all.h": windows_sources.random_bit_fields(200),
        "device.cu": '#include "all.h"\n__device__ All device_all = VALUES;\n'
        "__global__ void address(void **out) { *out = &device_all; }\n",
        "host.cpp": '#include "all.h"\nAll host_all = VALUES; int host_size = sizeof(All);\n',
        "habits.cu": windows_sources.HOST_HABITS,
    }
    project.write(sidecar_package("bits", sources, wheel=WINDOWS))
    wheel = project.package("src/bits:wheel").wheel
    code = """
        from ctypes import *
        from bits._cuda_loader import load
        bits = load("bits")
        bits.habits.restype = c_char_p
        print(bits.habits(c_size_t(1 << 40)).decode())
        size = c_int.in_dll(bits, "host_size").value
        print(bytes((c_char * size).in_dll(bits, "host_all")).hex())
    """
    habits, on_host = wine.python(unpack(wheel, tmp_path), code).splitlines()
    assert habits == "10000000000 20000000000 10000 1.5 de00"
    image = Image.of(members(wheel)["bits/bits.dll"], "the DLL")
    cubins = [Image.of(fatbin.payload(image, entry), "a cubin") for entry in fatbin.entries(image)]
    data = [
        cubin.read(section.offset, section.size).hex()
        for cubin in cubins
        for section in Elf(cubin).sections
        if section.name == ".nv.global.init"
    ]
    assert on_host in data


def test_pybind11(project, tmp_path):
    build = """
        cuda_extension(name="ext", module="bound._bound", sources=["*.cpp"], host_flags=["-O0"],
                       build_requirements=["pybind11==3.0.1"])
        cuda_wheel(name="wheel", dependencies=[":ext"], platforms=["win_amd64"], pythons=["3.12"])
    """
    pyproject = '[project]\nname = "bound"\nversion = "1.0"\n'
    files = {"BUILD": build, "pyproject.toml": pyproject, "a.cpp": windows_sources.PYBIND11}
    project.write({f"src/bound/{name}": text for name, text in files.items()})
    code = """
        from bound._bound import twice
        try:
            twice(-1)
        except ValueError as error:
            print(twice(1 << 40), error)
    """
    site = unpack(project.package("src/bound:wheel").wheel, tmp_path)
    assert wine.python(site, code) == f"{1 << 41} negative"


def test_every_shipped_toolkit_for_windows_builds_and_loads(project, tmp_path):
    tags = [name.removeprefix("cu") for name in TOOLCHAINS if name != "cu121"]
    wheel = {**WINDOWS, "toolchains": [f"toolchains:cu{tag}" for tag in tags]}
    source = """
        #if CUDART_VERSION == 12080
        #include <nvtx3/nvToolsExt.h>  // As cub/cub.cuh does. It spells Windows.h with a capital.
        #elif CUDART_VERSION == 13000
        #include <cuda/std/cstdlib>  // It names aligned_alloc, which Windows lacks.
        #endif
        struct Pair { wchar_t letter; long count; };
        static_assert(sizeof(Pair) == 8 && sizeof(size_t) == 8, "");
        __global__ void copy(Pair pair, long *out) { *out = pair.count + pair.letter; }
        template <int N> struct Tile { enum { THREADS = N }; };
        template <class T> __global__ void __launch_bounds__(T::THREADS) bounded() {}
        __attribute__((format(gnu_printf, 1, 2))) void say(const char *, ...) {}
        extern "C" int version() { return CUDART_VERSION; }
        extern "C" int launch() {
            bounded<Tile<64>><<<1, 64>>>();
            copy<<<1, 1>>>(Pair(), nullptr);
            return cudaGetLastError();
        }
    """
    fields = {"library": STRICT, "sidecar": {"library_name": "kits_cuda{cuda}"}, "wheel": wheel}
    project.write(sidecar_package("kits", {"a.cu": source}, **fields))
    site = unpack(project.package("src/kits:wheel").wheel, tmp_path)
    code = f"""
        import ctypes, kits
        dlls = [ctypes.CDLL(f"{{kits.__path__[0]}}/kits_cuda{{tag}}.dll") for tag in {tags}]
        print({{dll.version(): dll.launch() for dll in dlls}})
    """
    expected = {int(tag[:2]) * 1000 + int(tag[2:]) * 10: INSUFFICIENT_DRIVER for tag in tags}
    expected.update({13000: NOT_SUPPORTED, 13010: NOT_SUPPORTED})
    assert ast.literal_eval(wine.python(site, code)) == expected


def test_cub_thrust_groups_tensor_cores_and_small_floats_build_with_no_warning(project, tmp_path):
    sources = {"a.cu": windows_sources.REAL_KERNELS}
    project.write(sidecar_package("real", sources, library=STRICT, wheel=WINDOWS))
    wheel = project.package("src/real:wheel").wheel
    sizes = parameters_in_cubins(members(wheel)["real/real.dll"])
    by_name = {re.match(r"_Z\d([a-z]*)", name)[1]: each for name, each in sizes.items()}
    assert by_name == {"sums": [8], "square": [8, 8], "small": [4, 2, 1, 8]}
    code = "from real._cuda_loader import load; print(load('real').rounded(-301))"
    assert wine.python(unpack(wheel, tmp_path), code) == str(-301 - 300 - 288)


CALL_EXTENSION = "from mixed.deep import _ext; print(*_ext.run(1 << 40))"
NO_DRIVER = f"{1 << 41} {NOT_SUPPORTED}"


@pytest.fixture(scope="module")
def mixed(project):
    """The wheels, by what their names hold between the version and the platform."""
    project.write({f"src/mixed/{name}": text for name, text in windows_sources.NATIVE.items()})
    wheels = project.package("src/mixed:").wheels
    return {re.search(r"\+(.*)-win_amd64", wheel.name)[1]: wheel for wheel in wheels}


@pytest.mark.parametrize("version", ["3.10", "3.14t"])
def test_the_oldest_and_newest_python_install_and_import_their_extension(mixed, version, tmp_path):
    tag = f"cp{version.replace('.', '')}"
    site = wine.install(tmp_path, mixed[f"cu131-{tag.rstrip('t')}-{tag}"], version=version)
    assert (site / f"mixed/deep/_ext.{tag}-win_amd64.pyd").is_file()
    assert wine.python(site, CALL_EXTENSION, version=version) == NO_DRIVER


def test_an_abi3_module_serves_an_old_and_a_new_python(mixed, tmp_path):
    wheel = mixed["cu131-cp310-abi3"]
    assert "python3.dll" in dll_in(wheel, "mixed/deep/_ext.pyd").needed
    for version in ("3.10", "3.12"):
        assert wine.python(unpack(wheel, tmp_path), CALL_EXTENSION, version=version) == NO_DRIVER


def test_dlls_load_with_an_empty_path_and_a_stale_cuda_path(mixed, layouts, tmp_path):
    site = unpack(layouts, unpack(mixed["cu131-cp312-cp312"], tmp_path / "site"))
    stale = tmp_path / "v11.0"
    (stale / "bin").mkdir(parents=True)
    for name in ("cudart64_13.dll", "core.dll", next(site.glob("layouts/cudart*")).name):
        (stale / "bin" / name).write_text("not a DLL")
    code = f"""
        import os
        os.environ["PATH"] = ""
        {CALL_EXTENSION}
        from layouts._cuda_loader import load
        print(load("layouts_cuda").launch_all(None))
    """
    printed = wine.python(site, code, env={"CUDA_PATH": wine.windows_path(stale)})
    assert printed == f"{NO_DRIVER}\n{NOT_SUPPORTED}"


@pytest.mark.parametrize(
    ("mode", "folder"), [("pip", "site/nvidia/cu13/bin/x86_64"), ("system", "toolkit/bin/x64")]
)
def test_a_runtime_that_is_not_bundled_is_found(mixed, layouts, mode, folder, tmp_path):
    wheel = mixed[f"{mode}-cp312-cp312"]
    assert not [name for name in members(wheel) if "cudart" in name]
    assert ("Requires-Dist: nvidia-cuda-runtime" in metadata(wheel)) == (mode == "pip")
    (tmp_path / folder).mkdir(parents=True)
    runtime = next(data for name, data in members(layouts).items() if "/cudart64_13" in name)
    (tmp_path / folder / "cudart64_13.dll").write_bytes(runtime)
    env = {"CUDA_PATH": wine.windows_path(tmp_path / "toolkit")}
    assert wine.python(unpack(wheel, tmp_path / "site"), CALL_EXTENSION, env=env) == NO_DRIVER


def test_exceptions_openmp_and_cpu_variants_work_across_dlls(mixed, tmp_path):
    wheel = mixed["cu131-py3-none"]
    assert sorted(dll_in(wheel, "mixed/lib/core.dll").exports) == ["_ZN4core4failEv", "core_twice"]
    assert sorted(dll_in(wheel, "mixed/top_avx2.dll").exports) == ["caught", "spill", "team"]
    assert not [name for name in members(wheel) if name.endswith("-1.dll")]
    code = """
        import ctypes
        from mixed._cuda_loader import load
        top = load("top")
        top.caught.restype = ctypes.c_char_p
        print(top.caught().decode(), top.team(), *map(top.spill, range(4)))
    """
    assert wine.python(unpack(wheel, tmp_path), code) == "thrown in core 3 9 9 9 9"


def test_prebuilt_dlls_the_driver_and_cublas_are_linked_by_name(project, mixed):
    source = """
        #include <cublas.h>
        #include <cuda.h>
        long long core_twice(long long);
        int start(void) { return cuInit(0) + cublasInit() + core_twice(1); }
    """
    files = {"a.c": source, "core.dll": members(mixed["cu131-py3-none"])["mixed/lib/core.dll"]}
    library = {"cuda_libs": ["cuda", "cublas"], "dependencies": [":vendor"]}
    more = 'cuda_prebuilt_library(name="vendor", sources=["*.dll"], package="user.vendor")'
    project.write(sidecar_package("user", files, library=library, wheel=WINDOWS, more=more))
    wheel = project.package("src/user:wheel").wheel
    imports = dll_in(wheel, "user/user.dll").imports
    assert [imports[name] for name in ("nvcuda.dll", "cublas64_13.dll", "core.dll")] == [
        ["cuInit"],
        ["cublasInit"],
        ["core_twice"],
    ]
    assert members(wheel)["user/vendor/core.dll"] == files["core.dll"]
    assert not [name for name in members(wheel) if "nvcuda" in name or "cublas64" in name]
    assert "Requires-Dist: nvidia-cublas" in metadata(wheel)
    loader = members(wheel)["user/_cuda_loader.py"].decode()
    assert "nvidia/cu13/bin/x86_64" in loader and "need_driver={'user': [" in loader


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"wheel": {**WINDOWS, "cuda_runtime": "static"}}, '`cuda_runtime` is "static"'),
        ({"library": {"host_flags": ["-mno-ms-bitfields"]}}, "-mno-ms-bitfields in its field"),
    ],
)
def test_what_cannot_be_right_is_refused_before_any_compile(project, fields, expected):
    project.write(sidecar_package("early", {"a.cu": KERNEL}, **{"wheel": WINDOWS, **fields}))
    run = project.refused("package", "src/early:wheel")
    assert expected in run.stderr and "src/early:wheel" in run.stderr
    assert run.compilers == []


HAZARDS = {
    "both_wide": ("struct S { wchar_t a;\nchar16_t b; };", "a.cu:2: error: this CUDA source uses"),
    "argument": (
        "struct S { char a;\n#ifndef __CUDA_ARCH__\nint b;\n#endif\n}; __global__ void k(S s) {}",
        "Argument 1 of the kernel _Z1k1S has 1 bytes on the device",
    ),
    "kernel": (
        "template <int N> __global__ void k() {}\n#ifdef __CUDA_ARCH__\n#define N 1\n#else\n"
        "#define N 2\n#endif\nvoid launch() { k<N><<<1, 1>>>(); }",
        "the host launches a kernel that the device code lacks",
    ),
}


@pytest.mark.parametrize("name", HAZARDS)
def test_a_quarrel_between_host_and_device_stops_the_build(project, name):
    source, expected = HAZARDS[name]
    project.write(sidecar_package(name, {"a.cu": source}, wheel=WINDOWS))
    assert expected in project.refused("package", f"src/{name}:wheel").stderr


def test_a_plan_that_cannot_be_followed_is_refused(project):
    library = {"nvcc_flags": ["--source-in-ptx", "-lineinfo"]}
    project.write(sidecar_package("plan", {"a.cu": KERNEL}, library=library, wheel=WINDOWS))
    assert "there is no plain nvcc" in project.refused("package", "src/plan:wheel").stderr
