"""Pythons, processors and toolkits from one target, and what the loader makes of the result."""

import re
import shutil
from dataclasses import replace

import pytest

from pants_cuda.facts.lock import dump_lock, shipped_lock
from support.built_driver import build_driver
from support.packages import (
    KERNEL,
    conda_env,
    elf_in,
    library_in,
    members,
    python,
    sidecar_package,
    unpack,
)
from support.project import nonce
from support.projects import arm_python
from support.standin_driver import driver_environment

PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14", "3.13t", "3.14t")
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
USE_SQUARES = """
    import platform, sys
    from squares import _native
    gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    print(platform.machine(), _native.BUILT_FOR_MINOR, gil)
    try:
        _native.total(3)
    except RuntimeError as error:
        print(error)
"""
CUDA_COMPLAINT = "CUDA driver version is insufficient|no CUDA-capable device"


def interpreter(name):
    spec = f"python-freethreading={name[:-1]}" if name.endswith("t") else f"python={name}"
    return (f"{conda_env(f'python{name}', spec)}/bin/python",)


@pytest.fixture(scope="module")
def built(project):
    project.copy("examples/extension", "examples/abi3", "examples/toolkits")
    for name in ("kernels.cu", "module.c"):
        with open(project.root / "examples/extension/squares" / name, "a") as source:
            source.write(f"int salt_{name[0]}(void) {{ return {nonce()}; }}\n")
    run = project.package("examples::")
    assert "[WARN]" not in run.stderr, run.stderr
    return run


@pytest.fixture(scope="module")
def driver(project, tmp_path_factory):
    return build_driver(project, tmp_path_factory.mktemp("driver"))


def wheel_named(run, pattern):
    (wheel,) = (wheel for wheel in run.wheels if wheel.match(pattern))
    return wheel


def test_seven_pythons_compile_the_kernels_once(built):
    steps = [name for name in built.compilers if "aarch64" not in name]
    kernels = [name for name in steps if "squares/kernels.cu" in name]
    assert kernels and len(kernels) == len(set(kernels)), kernels
    assert not [name for name in kernels if "Python" in name]
    modules = [
        re.search(r"Python (\S+)\)", name)[1] for name in steps if "squares/module.c" in name
    ]
    assert sorted(modules) == sorted(PYTHONS)


@pytest.mark.parametrize("name", PYTHONS)
def test_each_wheel_imports_on_its_own_python(built, name, tmp_path):
    digits = name.replace(".", "")
    wheel = wheel_named(built, f"squares-1.0+cu131-cp{digits.rstrip('t')}-cp{digits}-*x86_64.whl")
    output = python(unpack(wheel, tmp_path), USE_SQUARES, interpreter=interpreter(name), env=NO_GPU)
    facts, complaint = output.splitlines()
    assert facts == f"x86_64 {digits[1:3]} {not name.endswith('t')}"
    assert re.match(CUDA_COMPLAINT, complaint)


def test_an_aarch64_wheel_imports_under_qemu(built, tmp_path):
    wheel = wheel_named(built, "squares-*-cp312-cp312-manylinux_2_28_aarch64.whl")
    module = library_in(wheel, "squares/_native.cpython-312-aarch64-linux-gnu.so")
    assert list(module.cubins) == ["90"]
    output = python(unpack(wheel, tmp_path), USE_SQUARES, interpreter=arm_python())
    assert re.match(f"aarch64 12 True\n({CUDA_COMPLAINT})", output), output


@pytest.mark.parametrize("name", ["3.10", "3.14"])
def test_one_abi3_wheel_serves_every_python_and_finds_its_sidecar(built, name, tmp_path):
    wheel = wheel_named(built, "stable-*.whl")
    assert wheel.name == "stable-1.0+cu131-cp310-abi3-manylinux_2_28_x86_64.whl"
    code = "from stable import _native as n; print(hex(n.LIMITED_API), n.error_name(1))"
    output = python(unpack(wheel, tmp_path), code, interpreter=interpreter(name))
    assert output == "0x30a0000 cudaErrorInvalidValue"


def test_sources_flags_and_sms_follow_the_toolkit(built, tmp_path):
    wheel = wheel_named(built, "multi-1.0-py3-none-*.whl")
    old, new = "multi/libmulti_cuda124.so", "multi/libmulti_cuda131.so"
    code = [(list(lib.cubins), list(lib.ptx)) for lib in (library_in(wheel, p) for p in (old, new))]
    assert code == [(["70"], []), (["90"], ["80"])]
    optional = {"clock_rate", "launch_cluster_rank"}
    assert optional.intersection(elf_in(wheel, old).exports) == {"clock_rate"}
    assert optional.intersection(elf_in(wheel, new).exports) == {"launch_cluster_rank"}
    code = f"import ctypes; print([ctypes.CDLL(p).is_compressed() for p in {[old, new]}])"
    assert python(unpack(wheel, tmp_path), code) == "[0, 1]"


def load_multi(built, site, env):
    code = """
        import warnings
        from multi._cuda_loader import LoadError, load
        with warnings.catch_warnings(record=True) as caught:
            try:
                print(load("multi_cuda").toolkit_version(), len(caught))
            except LoadError as error:
                print(error)
    """
    return python(unpack(wheel_named(built, "multi-*.whl"), site), code, env=env)


@pytest.mark.parametrize(
    ("version", "gpu", "override", "expected"),
    [
        ((13, 1), (9, 0), "", "13010 0"),
        ((13, 0), (9, 0), "", "13010 1"),
        ((12, 4), (7, 0), "", "12040 0"),
        ((12, 9), (7, 0), "", "12040 1"),
        ((13, 1), (7, 0), "", "12040 1"),
        ((13, 1), (7, 0), "12.4", "12040 0"),
    ],
)
def test_the_loader_picks_among_real_libraries(
    built, driver, tmp_path, version, gpu, override, expected
):
    env = driver_environment(driver, version=version, gpus=[("A GPU", gpu)])
    assert load_multi(built, tmp_path, {**env, "MULTI_CUDA_VERSION": override}) == expected


def test_ptx_newer_than_the_driver_is_explained_before_any_launch(built, driver, tmp_path):
    env = driver_environment(driver, version=(13, 0), gpus=[("NVIDIA A100", (8, 0))])
    message = load_multi(built, tmp_path, env)
    assert "can't load 'multi_cuda'" in message and "PTX" in message and "590." in message, message


def test_prebuilt_rocm_libraries_are_chosen_by_name(project, driver, tmp_path):
    library = (driver / "libcuda.so.1").read_bytes()
    files = {f"libk_rocm{version}.so": library for version in ("64", "72", "714")}
    more = 'cuda_prebuilt_library(name="amd", sources=["*.so"], package="amd")'
    wheel = {"dependencies": [":python", ":amd"], "toolchains": None}
    project.write(sidecar_package("amd", files, wheel=wheel, more=more))
    site = unpack(project.package("src/amd:wheel").wheel, tmp_path)
    code = "from amd._cuda_loader import load; print(load('k_rocm')._name)"
    assert python(site, code, env={"AMD_ROCM_VERSION": "7.13"}).endswith("/libk_rocm72.so")


def test_a_wheel_with_no_cuda_fetches_no_toolkit(project, tmp_path):
    project.copy("examples/no_cuda")
    # Caches would hide a fetch, so the second wheel names a toolchain that has only gcc to fetch.
    lock = shipped_lock("13.1.1")
    gcc = replace(lock, parts=tuple(part for part in lock.parts if part.name.startswith("gcc")))
    build = """
        cuda_toolchain(name="gcc_only", version="13.1.1")
        cuda_wheel(
            name="wheel",
            pyproject="../no_cuda/pyproject.toml",
            dependencies=["examples/no_cuda:python", "examples/no_cuda:sidecar"],
            toolchains=[":gcc_only"],
        )
    """
    project.write({"examples/unused/BUILD": build, "examples/unused/gcc_only.lock": dump_lock(gcc)})
    run = project.package("examples/no_cuda:wheel", "examples/unused:wheel")
    wheel = wheel_named(run, "plain-1.0-py3-none-manylinux_2_28_x86_64.whl")
    assert [name for name in members(wheel) if ".so" in name] == ["plain/libplain.so"]
    path = "plain/libplain.so"
    assert members(wheel_named(run, "plain-1.0+cu131-*"))[path] == members(wheel)[path]
    code = "from plain._cuda_loader import load; print(load('plain').gcd(12, 18))"
    assert python(unpack(wheel, tmp_path), code) == "6"


@pytest.mark.parametrize(
    ("library", "wheel", "words"),
    [
        pytest.param(
            {"nvcc_flags": ["--compress-mode=size"]},
            {"toolchains": ["toolchains:cu124"]},
            ["src/refused:lib, field `nvcc_flags`", "CUDA 12.4", '"cuda>=12.8"'],
            id="newer_flag",
        ),
        pytest.param(
            {},
            {"archs": "native"},
            ["src/refused:wheel, field `archs`", "native"],
            id="archs",
        ),
        pytest.param(
            {"host_flags": ["-march=native"]},
            {},
            ["src/refused:lib, field `host_flags`", "-march=native", "cpu_variants"],
            id="host",
        ),
    ],
)
def test_refusals_come_before_any_compile(project, library, wheel, words):
    sources = {"a.cu": f"{KERNEL}// {nonce()}\n"}
    project.write(sidecar_package("refused", sources, library=library, wheel=wheel))
    try:
        run = project.refused("package", "src/refused:wheel")
    finally:
        # A BUILD file with a bad value would stop every later command.
        shutil.rmtree(project.root / "src/refused")
    assert run.compilers == []
    assert all(word in run.stderr for word in words), run.stderr
