"""The loader on an imaginary machine, where opening a library gives back its file name."""

from __future__ import annotations

import os
import random
import warnings
from pathlib import Path

import pytest

from pants_cuda.loader.api import Loader, LoadError, LoadWarning
from pants_cuda.loader.builds import Build
from pants_cuda.loader.driver import Driver, Gpu
from pants_cuda.loader.linker import Packaged
from pants_cuda.loader.naming import parse_prebuilt
from pants_cuda.loader.system import System

pytestmark = pytest.mark.filterwarnings("error")

H200 = Gpu("NVIDIA H200", (9, 0), "GPU-1")
V100 = Gpu("Tesla V100", (7, 0), "GPU-2")
R580 = Driver((13, 0), (H200,))
NO_DRIVER = Driver(problem="no NVIDIA driver is installed")
CPU = Build("k_cpu", "cpu")


class FakeSystem(System):
    def __init__(self, driver=R580, *, torch=None, cpu=("baseline",), windows=False, **environ):
        self.windows, self.environ = windows, environ
        self._driver, self._torch, self._cpu = driver, torch, cpu
        self.path, self.opened, self.dll_directories = [], [], []
        self.unloadable, self.resident = set(), set()

    def driver(self, backend):
        return self._driver

    def cpu_variants(self):
        return self._cpu

    def torch_version(self, backend):
        return self._torch

    def import_path(self):
        return self.path

    def open(self, path, mode):
        if os.path.basename(path) in self.unloadable:
            raise OSError("a dependency is missing")
        self.opened.append(Path(path))
        return os.path.basename(path)

    def is_loaded(self, file_name):
        return file_name in self.resident

    def add_dll_directory(self, folder):
        self.dll_directories.append(Path(folder))


def cuda(major, minor, cubins=("90",), runtime="bundle", **fields):
    file = f"cu{major}{minor}{fields.get('cpu', '')}"
    return Build("k", file, "cuda", (major, minor), cubins, runtime=runtime, **fields)


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    return path


@pytest.fixture
def loader(tmp_path):
    def make(system, *builds, dll_folders=(), nvidia_libs=None, system_majors=()):
        folder = tmp_path / "site/pkg/native"
        for build in builds:
            touch(folder / build.file)
        libs = nvidia_libs or {}
        contents = Packaged("pkg.native", str(folder), builds, dll_folders, libs, system_majors)
        return Loader(contents, system)

    return make


def picked(loader, name="k", **options):
    """The file that is loaded, and whether a warning came with it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return loader.load(name, **options), bool(caught)


@pytest.mark.parametrize("source", ["override", "torch", "driver"])
@pytest.mark.parametrize(
    ("minor", "expected"),
    [(8, ("cu128", False)), (7, ("cu121", True)), (9, ("cu128", True)), (0, ("cu121", True))],
)
def test_the_exact_version_comes_first_then_lower_then_higher(loader, source, minor, expected):
    system = {
        "override": FakeSystem(torch=(13, 0), PKG_CUDA_VERSION=f"12.{minor}"),
        "torch": FakeSystem(torch=(12, minor)),
        "driver": FakeSystem(Driver((12, minor), (H200,))),
    }[source]
    assert picked(loader(system, cuda(12, 1), cuda(12, 8))) == expected


@pytest.mark.parametrize("system", [FakeSystem(torch=(13, 0)), FakeSystem(PKG_CUDA_VERSION="130")])
def test_another_major_is_an_error_that_lists_what_is_there(loader, system):
    with pytest.raises(LoadError) as caught:
        loader(system, cuda(12, 1), cuda(12, 8)).load("k")
    for part in ("Wanted: CUDA 13.0", "cu121 (CUDA 12.1", "cu128 (CUDA 12.8", "What to do"):
        assert part in str(caught.value)
    assert str(caught.value).count("passed over: it is for CUDA 12") == 2


def test_rocm_versions_are_chosen_as_cuda_versions_are(loader):
    def prebuilt(file):
        name, backend, version = parse_prebuilt(file)
        return Build(name, file, backend, version)

    system = FakeSystem(Driver(), PKG_ROCM_VERSION="713")
    found = loader(system, *map(prebuilt, ["libx_rocm72.so", "libx_rocm64.so", "libx_rocm714.so"]))
    assert picked(found, "x_rocm") == ("libx_rocm72.so", True)


@pytest.mark.parametrize("system", [FakeSystem(), FakeSystem(torch=(13, 1))])
def test_ptx_newer_than_the_driver_names_the_driver_needed(loader, system):
    build = cuda(13, 1, cubins=("80",), ptx=("80",), ptx_driver="590.44.01")
    with pytest.raises(LoadError, match=r"only PTX for NVIDIA H200.*590\.44\.01") as caught:
        loader(system, build).load("k")
    assert "update the driver" in str(caught.value)
    assert system.opened == []


def test_ptx_serves_when_the_driver_is_as_new_as_the_toolkit(loader):
    assert loader(FakeSystem(), cuda(13, 0, cubins=(), ptx=("80",))).load("k") == "cu130"


def test_an_older_major_must_bring_its_own_runtime(loader):
    builds = cuda(12, 8, runtime="system"), cuda(12, 4, runtime="pip")
    assert picked(loader(FakeSystem(), *builds)) == ("cu124", True)


def test_a_newer_major_names_the_driver_needed(loader):
    system = FakeSystem(Driver((12, 4), (H200,)))
    with pytest.raises(LoadError, match=r"driver for CUDA 13 \(580 or newer\)"):
        loader(system, cuda(13, 1, cubin_driver="580")).load("k")


def test_the_driver_prefers_code_for_every_gpu_while_pytorch_keeps_its_major(loader):
    driver, builds = Driver((13, 0), (H200, V100)), [cuda(13, 0), cuda(12, 4, ("70", "90"))]
    assert picked(loader(FakeSystem(driver), *builds)) == ("cu124", True)
    with pytest.warns(LoadWarning, match="no code for Tesla V100"):
        assert loader(FakeSystem(driver, torch=(13, 0)), *builds).load("k") == "cu130"


def test_an_exact_override_is_obeyed_even_with_no_code_for_the_gpu(loader):
    found = loader(FakeSystem(PKG_CUDA_VERSION="12.4"), cuda(12, 4, ("80",)), cuda(12, 8))
    assert picked(found) == ("cu124", True)
    with pytest.raises(LoadError, match="no code for NVIDIA H200"):
        found.load("k", require_gpu=True)


def test_with_no_driver(loader):
    found = loader(FakeSystem(NO_DRIVER), cuda(12, 4), cuda(13, 1), CPU)
    assert found.load("k") == "cu131"
    assert found.load("k", fallback="k_cpu") == "cpu"
    with pytest.raises(LoadError, match="no NVIDIA driver is installed"):
        found.load("k", fallback="k_cpu", require_gpu=True)


@pytest.mark.parametrize(
    ("driver", "reason"),
    [
        (Driver((13, 0), (V100,)), "no code for Tesla V100"),
        (Driver((13, 0), problem="cuInit gave error 803", broken=True), "error 803"),
    ],
)
def test_falling_back_on_a_gpu_machine_warns(loader, driver, reason):
    with pytest.warns(LoadWarning, match=reason):
        assert loader(FakeSystem(driver), cuda(13, 0), CPU).load("k", fallback="k_cpu") == "cpu"


def test_a_cpu_build_of_the_same_name_is_used_only_as_a_named_fallback(loader):
    found = loader(FakeSystem(NO_DRIVER), Build("k", "cpu"), cuda(13, 0))
    assert (found.load("k"), found.load("k", fallback="k")) == ("cu130", "cpu")


def test_a_build_that_fails_to_open_gives_way_to_the_next(loader):
    system = FakeSystem()
    system.unloadable = {"cu130"}
    with pytest.warns(LoadWarning, match="cu130 failed to load: a dependency is missing"):
        assert loader(system, cuda(13, 0), cuda(13, 1)).load("k") == "cu131"


def test_a_library_is_opened_and_warned_about_once(loader):
    system = FakeSystem()
    found = loader(system, cuda(13, 1), cuda(13, 2))
    assert [picked(found), picked(found)] == [("cu131", True), ("cu131", False)]
    assert len(system.opened) == 1


@pytest.mark.parametrize(
    ("cpu", "override", "expected"),
    [
        (("baseline",), "", ("cu130baseline", False)),
        (("baseline", "avx2"), "", ("cu130avx2", False)),
        (("baseline", "avx2", "avx512"), "", ("cu130avx512", False)),
        (("baseline", "avx2", "avx512"), "AVX2", ("cu130avx2", False)),
        (("baseline",), "avx2", ("cu130avx2", True)),
    ],
)
def test_cpu_variants(loader, cpu, override, expected):
    builds = [cuda(13, 0, cpu=variant) for variant in ("avx2", "baseline", "avx512")]
    assert picked(loader(FakeSystem(cpu=cpu, PKG_CPU_VARIANT=override), *builds)) == expected


@pytest.mark.parametrize(
    ("environ", "name", "options", "message"),
    [
        ({}, "kk", {}, "no library named 'kk'. It has: fast, k."),
        ({}, "k", {"fallback": "cpu"}, "no library named 'cpu'"),
        ({}, "fast", {}, "doesn't support avx2"),
        ({}, "fast", {"require_gpu": True}, "is a CPU library"),
        ({"PKG_CUDA_VERSION": "new"}, "k", {}, "PKG_CUDA_VERSION='new' is not a version"),
        ({"PKG_CPU_VARIANT": "sse"}, "fast", {}, "not one of baseline, avx2, avx512"),
    ],
)
def test_refusals(loader, environ, name, options, message):
    found = loader(FakeSystem(**environ), cuda(13, 0), Build("fast", "fast", cpu="avx2"))
    with pytest.raises(LoadError, match=message):
        found.load(name, **options)


def test_the_report_holds_the_error(loader):
    found = loader(FakeSystem(torch=(11, 8)), cuda(13, 0), CPU)
    with pytest.raises(LoadError) as caught:
        found.load("k")
    assert str(caught.value) in found.report()
    assert "loaded 'k_cpu' from cpu" in found.report()


CUBLAS = {name: ["nvidia/cu13/lib", "nvidia/cublas/lib"] for name in ("lt.so", "blas.so")}


@pytest.mark.parametrize("site", ["site", "elsewhere"])
@pytest.mark.parametrize("layout", CUBLAS["blas.so"])
def test_nvidias_wheels_are_preloaded_in_order(loader, tmp_path, site, layout):
    libraries = [touch(tmp_path / site / layout / name) for name in CUBLAS]
    system = FakeSystem()
    system.path = [str(tmp_path / "empty"), str(tmp_path / "elsewhere")]
    loader(system, cuda(13, 0, nvidia=tuple(CUBLAS)), nvidia_libs=CUBLAS).load("k")
    assert system.opened == [*libraries, tmp_path / "site/pkg/native/cu130"]


@pytest.mark.parametrize(
    ("nvrtc", "builtins"),
    [
        ("libnvrtc.so.13", "libnvrtc-builtins.so.13.0"),
        ("nvrtc64_130_0.dll", "nvrtc-builtins64_130.dll"),
    ],
)
def test_nvrtc_is_preloaded_with_its_builtins(loader, tmp_path, nvrtc, builtins):
    libraries = [touch(tmp_path / "site/nvidia/lib" / name) for name in (builtins, nvrtc)]
    system = FakeSystem()
    loader(system, cuda(13, 0, nvidia=(nvrtc,)), nvidia_libs={nvrtc: ["nvidia/lib"]}).load("k")
    assert system.opened[:2] == libraries


def test_a_loaded_library_is_not_loaded_again_and_an_absent_one_is_named(loader, tmp_path):
    touch(tmp_path / "site/nvidia/cu13/lib/lt.so")
    system = FakeSystem()
    system.resident, system.unloadable = {"lt.so"}, {"cu130"}
    with pytest.raises(LoadError, match=r"install NVIDIA's wheels for blas\.so,"):
        loader(system, cuda(13, 0, nvidia=tuple(CUBLAS)), nvidia_libs=CUBLAS).load("k")
    assert system.opened == []


@pytest.mark.parametrize("windows", [True, False])
def test_dlls_are_found_with_no_path_and_a_stale_cuda_path(loader, tmp_path, windows):
    bundled = touch(tmp_path / "site/pkg.libs/cudart-private.dll")
    cublas = touch(tmp_path / "site/nvidia/cu13/bin/x86_64/cublas64_13.dll")
    system = FakeSystem(windows=windows, PATH="", CUDA_PATH=str(tmp_path / "uninstalled"))
    found = loader(
        system,
        cuda(13, 0),
        dll_folders=["../../pkg.libs", "absent"],
        nvidia_libs={cublas.name: ["nvidia/cu13/bin/x86_64"]},
    )
    assert found.load("k") == "cu130"
    found.add_dll_directories()
    assert system.dll_directories == ([bundled.parent, cublas.parent] if windows else [])


def test_the_system_runtime_comes_from_a_toolkit_of_the_right_major(loader, tmp_path):
    touch(tmp_path / "v12/bin/cudart64_12.dll")
    right = touch(tmp_path / "v13/bin/x64/cudart64_13.dll")
    roots = {"CUDA_PATH": str(tmp_path / "v12"), "CUDA_PATH_V13_1": str(tmp_path / "v13")}
    system = FakeSystem(windows=True, **roots)
    loader(system, system_majors=[13]).add_dll_directories()
    assert system.dll_directories == [right.parent]


def test_a_prebuilt_dll_may_keep_its_lib_prefix(loader):
    assert loader(FakeSystem(windows=True), Build("libx", "libx.dll")).load("x") == "libx.dll"


def test_whatever_is_loaded_for_pytorch_is_of_its_major_and_runs(loader):
    rng = random.Random(5)
    versions = [(11, 8), (12, 1), (12, 4), (12, 8), (13, 0), (13, 1)]
    for _ in range(200):
        torch, driver = rng.choices(versions, k=2)
        builds = [
            cuda(*version, (rng.choice(["80", "90"]),)) for version in rng.sample(versions, 3)
        ]
        found = loader(FakeSystem(Driver(driver, (H200,)), torch=torch), *builds, CPU)
        usable = {
            build.file
            for build in builds
            if build.version[0] == torch[0] <= driver[0] and build.cubins == ("90",)
        }
        assert picked(found, fallback="k_cpu")[0] in (usable or {"cpu"})


@pytest.mark.parametrize(
    ("system", "warned"),
    [
        (FakeSystem(), False),
        (FakeSystem(torch=(13, 0)), False),
        (FakeSystem(PKG_CUDA_VERSION="13.0"), True),
    ],
)
def test_the_only_build_is_loaded_quietly_unless_another_was_asked_for(loader, system, warned):
    assert picked(loader(system, cuda(13, 1))) == ("cu131", warned)


def test_code_compressed_for_size_needs_driver_550(loader):
    build = cuda(12, 8, zstd=True)
    assert loader(FakeSystem(Driver((12, 4), (H200,))), build).load("k") == "cu128"
    with pytest.raises(LoadError, match=r"compressed .*550 or newer"):
        loader(FakeSystem(Driver((12, 2), (H200,))), build).load("k")


def test_on_orin_a_cubin_for_sm_80_is_the_last_resort(loader):
    system = FakeSystem(Driver((13, 0), (Gpu("Orin", (8, 7), "GPU-3"),)))
    with pytest.warns(LoadWarning, match="isn't built for CUDA 13.0"):
        assert loader(system, cuda(13, 0, ("80",)), cuda(12, 8, ("87",))).load("k") == "cu128"
    assert loader(system, cuda(13, 0, ("80",), ptx=("80",))).load("k") == "cu130"
    with pytest.warns(LoadWarning, match="only sm_80, which NVIDIA doesn't promise"):
        assert loader(system, cuda(13, 0, ("80",))).load("k", require_gpu=True) == "cu130"
    with pytest.raises(LoadError, match="sm_87"):
        loader(system, cuda(13, 0, ("86",))).load("k")
