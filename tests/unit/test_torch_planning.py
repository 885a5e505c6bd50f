from dataclasses import replace

import pytest
from packaging.requirements import Requirement

from pants_cuda.errors import CudaError
from pants_cuda.facts import toolkits
from pants_cuda.facts.platforms import LINUX_X86_64, PLATFORMS
from pants_cuda.loader.torch_check import TorchNeed
from pants_cuda.model.nodes import (
    EXTENSION,
    LIBRARY,
    PROGRAM,
    SIDECAR,
    Conditional,
    Settings,
)
from pants_cuda.model.torch import Torch
from pants_cuda.plan.tags import local_version
from pants_cuda.plan.torch import toolchain_for
from support.torch_plans import ARM, FULL, RELEASES, STABLE, node, plan, toolchain


def settings(binary):
    return {source.path: c.settings for c in binary.compilations for source in c.sources}


def linked(binary):
    return [link.name or link.path for d in binary.dependencies for link in d.link]


@pytest.mark.parametrize(("torch", "standard"), [("2.11.0", "c++17"), ("2.12.0", "c++20")])
def test_the_full_api_compiles_with_the_flags_of_cpp_extension(torch, standard):
    host, device = settings(plan(FULL, torch=torch)).values()
    assert host.defines == ("TORCH_EXTENSION_NAME=ext", "TORCH_API_INCLUDE_EXTENSION_H")
    assert host.host_flags == (f"-std={standard}", "-fno-strict-overflow", "-DNDEBUG")
    assert (device.defines, device.host_flags) == (host.defines, (f"-std={standard}",))
    assert len(device.nvcc_flags) == 5 and "--expt-relaxed-constexpr" in device.nvcc_flags


def test_a_project_can_undo_the_macros_for_half_types():
    undone = Settings(nvcc_flags=("-U__CUDA_NO_HALF_OPERATORS__",))
    flags = settings(plan(replace(FULL, settings=undone)))["k.cu"].nvcc_flags
    assert "-D__CUDA_NO_HALF_OPERATORS__" not in flags and "-D__CUDA_NO_HALF2_OPERATORS__" in flags


def test_the_full_api_takes_cuda_and_openmp_from_pytorch_and_leaves_the_pins_to_it():
    binary = plan(replace(FULL, openmp=True, settings=Settings(cuda_libs=("cublas",))))
    assert {"lib/libcudart.so.13", "libgomp.so.1", "libtorch_python.so"} <= set(linked(binary))
    assert not any(d.requires or d.licenses for d in binary.dependencies)
    assert [line for d in binary.dependencies for line in d.always_requires] == ["torch==2.11.*"]


@pytest.mark.parametrize("change", [{"abi3": True}, {"kind": SIDECAR}])
def test_what_serves_every_python_leaves_out_libtorch_python(change):
    binary = plan(replace(FULL, **change))
    assert "libtorch_cpu.so" in linked(binary) and "libtorch_python.so" not in linked(binary)


def test_dependents_inherit_the_api_and_dependencies_do_not():
    binary = plan(
        node(EXTENSION, "ext", "a.cpp", on=["ops"]),
        node(LIBRARY, "ops", "ops.cpp", on=["plain"], torch_api="full"),
        node(LIBRARY, "plain", "plain.cpp"),
    )
    with_torch = [c.address for c in binary.compilations if "torch/full" in repr(c.headers)]
    assert (binary.torch_api, with_torch) == ("full", ["ext", "ops"])


def test_a_condition_can_read_the_release():
    newer = (Conditional("torch>=2.12", Settings(defines=("NEW",)), ()),)
    for torch, expected in (("2.11.0", False), ("2.14.1", True)):
        defines = settings(plan(replace(FULL, conditional=newer), torch=torch))["a.cpp"].defines
        assert ("NEW" in defines) == expected


@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_stable_api_keeps_its_own_runtime_whatever_cuda_pytorch_has(platform):
    binary = plan(STABLE, torch="2.10.0", platform=platform)
    assert binary.runtime == "bundle"
    assert binary.dependencies[-1].always_requires == ("torch>=2.10",)
    assert (
        binary.dependencies[-1].link[0].origin
        == plan(STABLE, torch="2.10.0").dependencies[-1].link[0].origin
    )


@pytest.mark.parametrize(
    ("nodes", "choices", "cure"),
    [
        ([FULL], {"cuda": "12.8.1"}, r"built for CUDA 13\.0.*2\.11\.0\+cu128"),
        ([FULL], {"torch": "2.10.0", "cuda": "12.8.1", "platform": ARM}, "has none on .*aarch64"),
        ([FULL], {"platform": "win_amd64"}, 'Remove win_amd64.*"stable"'),
        ([FULL], {"runtime": "static"}, "`cuda_runtime`.*Remove"),
        ([FULL], {"bundle_libs": ("cublas",)}, "`bundle_libs`.*Remove"),
        ([STABLE], {"torch": "2.8.0"}, "stable API, which PyTorch 2.8.0.*Remove that release"),
        ([FULL], {"torch": None}, "ext has a `torch_api`.*field `torch`"),
        ([replace(FULL, build_requirements=("pybind11==3.0.1",))], {}, "Remove pybind11"),
        (
            [replace(STABLE, dependencies=("ext",)), replace(FULL, kind=LIBRARY, files=())],
            {},
            'ops, field `torch_api`: it is "stable"',
        ),
        ([node(PROGRAM, "tool", "a.cpp", on=["ops"]), STABLE], {}, "tool is a program"),
    ],
)
def test_a_build_that_could_not_work_is_refused_with_its_cure(nodes, choices, cure):
    with pytest.raises(CudaError, match=cure):
        plan(*nodes, **choices)


def test_a_platform_that_the_release_lacks_is_refused(monkeypatch):
    lock = RELEASES["2.11.0"].lock
    monkeypatch.setitem(RELEASES, "2.11.0", Torch("//:t", replace(lock, builds=lock.builds[:1])))
    with pytest.raises(CudaError, match=r"win_amd64, for which there is no PyTorch 2\.11\.0"):
        plan(STABLE, platform="win_amd64")


@pytest.mark.parametrize(
    ("field", "tied", "expected"),
    [
        (None, True, "cu130torch2.11"),
        (None, False, "cu130"),
        ("cu{cuda_major}torch{torch}cxx11abiTRUE", True, "cu13torch2.11cxx11abiTRUE"),
    ],
)
def test_labels(field, tied, expected):
    toolkit = toolkits.toolkit("13.0")
    assert local_version(field, [toolkit], None, "2.11", tied_to_torch=tied) == expected


@pytest.mark.parametrize("built", RELEASES)
def test_a_wheel_takes_only_the_releases_that_are_known_to_share_its_abi(built):
    torch = RELEASES[built]
    wanted, need = Requirement(torch.requirement("full")), TorchNeed(torch.release("full"), True)
    taken = {version for version in RELEASES if f"{version}+cu130" in wanted.specifier}
    alike = [{"2.12.0", "2.12.1"}, {"2.14.0", "2.14.1"}]
    assert taken == next((group for group in alike if built in group), {built})
    assert taken == {version for version in RELEASES if need.allows(f"{version}+cu130")}
    assert "2.16.1" not in wanted.specifier and not need.allows("2.16.1")


@pytest.mark.parametrize(
    ("torch", "offered", "taken"),
    [
        ("2.10.0", "13.0.2 12.8.1 12.9.1", "12.8.1"),
        ("2.10.0", "12.9.1 12.4.1 12.6.3 13.0.2", "12.6.3"),
        ("2.7.1", "13.0.2 12.9.1 12.8.1", "12.8.1"),
        ("2.16.0", "12.8.1 13.0.2 13.5.1", "13.0.2"),
    ],
)
def test_a_release_takes_its_own_cuda_or_the_nearest_of_its_major(torch, offered, taken):
    toolchains = [toolchain(version) for version in offered.split()]
    assert toolchain_for(RELEASES[torch], LINUX_X86_64, toolchains) == toolchain(taken)
