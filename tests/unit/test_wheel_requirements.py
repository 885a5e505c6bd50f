"""What a wheel says of the libraries that it needs and holds."""

import hashlib
import json
from dataclasses import replace

import pytest
from packaging.metadata import Metadata

from pants_cuda.model.dependency import NvidiaRequirement
from pants_cuda.wheel.job import Component, NvidiaWheel
from support.native import make_dll, make_elf
from support.wheel_requests import PYPROJECT, WheelRequest

NEW_IN_13_2 = "cublasLtGroupedMatrixLayoutCreate"
NVIDIA, GCC = "LicenseRef-NVIDIA-Proprietary", "GPL-3.0-or-later WITH GCC-exception-3.1"


def metadata_of(wheel):
    return Metadata.from_email(wheel.members()["pkg-1.0.dist-info/METADATA"])


def required(wheel, file, *requirements, given=()):
    wheel.write(
        project=replace(wheel.job.project, requires=given),
        nvidia_libs={file: ["nvidia/lib"]},
        nvidia_wheels=[NvidiaWheel(requirement, (file,)) for requirement in requirements],
    )
    return list(map(str, metadata_of(wheel).requires_dist or ()))


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize(
    ("locked", "function", "floor"),
    [
        ((13, 2, 1), "cublasSgemm_v2", "13.1"),  # PyTorch 2.11 to 2.14 pin 13.1.0 or 13.1.1.
        ((13, 2, 1), NEW_IN_13_2, "13.2.1"),
        ((13, 2, 0), NEW_IN_13_2, "13.2.0"),
        ((13, 0, 2), "cublasSgemm_v2", "13.0"),
        ((13, 99, 1), "cublasSgemm_v2", "13.99"),
        ((), "cublasSgemm_v2", "13"),
    ],
)
def test_the_floor_is_the_oldest_release_with_the_functions(
    tmp_path, windows, locked, function, floor
):
    file = "cublas64_13.dll" if windows else "libcublas.so.13"
    wheel = WheelRequest(tmp_path, "win_amd64" if windows else "manylinux_2_28_x86_64")
    dll, so = make_dll(imports={file: [function]}), make_elf(needed=[file], imports=[function])
    wheel.binary("pkg/k", dll if windows else so)
    cublas = NvidiaRequirement("nvidia-cublas", locked, 13)
    assert required(wheel, file, cublas) == [f"nvidia-cublas<14,>={floor}"]


def test_a_library_that_lends_only_its_headers_is_not_required(tmp_path):
    wheel = WheelRequest(tmp_path).binary("pkg/libk.so", make_elf())
    assert (
        required(wheel, "libcurand.so.10", NvidiaRequirement("nvidia-curand", (10, 4, 1), 10)) == []
    )


def test_builds_for_several_toolkits_need_only_the_oldest(tmp_path):
    file, wheel = "libcublas.so.12", WheelRequest(tmp_path)
    newer = make_elf(needed=[file], imports=["cublasGemmGroupedBatchedEx"])
    offers = [NvidiaRequirement("nvidia-cublas-cu12", v, 12) for v in ((12, 8, 4), (12, 9, 1))]
    wheel.binary("pkg/libk129.so", newer, cuda=(12, 9))
    assert required(wheel, file, *offers) == ["nvidia-cublas-cu12<13,>=12.6.4"]
    wheel.binary("pkg/libk128.so", make_elf(needed=[file]), cuda=(12, 8))
    assert required(wheel, file, *offers) == ["nvidia-cublas-cu12<13,>=12.1"]


def test_a_given_requirement_replaces_the_one_worked_out(tmp_path):
    wheel = WheelRequest(tmp_path).binary("pkg/libk.so", make_elf(needed=["libcublas.so.13"]))
    cublas, given = NvidiaRequirement("nvidia-cublas", (13, 2, 1), 13), ("NVIDIA_cublas>=13.0",)
    assert required(wheel, "libcublas.so.13", cublas, given=given) == list(given)


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ("MIT", f"MIT AND {GCC} AND {NVIDIA}"),
        ("MIT OR Apache-2.0", f"(MIT OR Apache-2.0) AND {GCC} AND MIT AND {NVIDIA}"),
        (None, None),
    ],
)
def test_the_licence_expression_covers_what_is_bundled(tmp_path, own, expected):
    wheel = WheelRequest(tmp_path, pyproject=PYPROJECT + (f'license = "{own}"' if own else ""))
    bundled = [Component("cudart", "13", NVIDIA), Component("libgomp", "14", f"{GCC} AND MIT")]
    wheel.file("pkg/a.py").write(components=bundled)
    found = metadata_of(wheel).license_expression
    assert (found and sorted(found.split(" AND "))) == (
        expected and sorted(expected.split(" AND "))
    )


def test_the_bill_of_materials_names_tools_and_bundled_files(tmp_path):
    wheel = WheelRequest(tmp_path).binary("pkg/librt.so", make_elf(), "runtime")
    runtime = Component("cudart", "13.1.80", NVIDIA, ("pkg/librt.so",))
    wheel.write(components=[Component("cuda-toolkit", "13.1.1"), runtime])
    sbom = json.loads(wheel.members()["pkg-1.0.dist-info/sboms/pants-cuda.cdx.json"])
    tools = sbom["metadata"]["tools"]["components"]
    toolkit = {"type": "application", "name": "cuda-toolkit", "version": "13.1.1"}
    assert {**toolkit, "purl": "pkg:generic/cuda-toolkit@13.1.1"} in tools
    (library,) = sbom["components"]
    assert (library["version"], library["licenses"]) == ("13.1.80", [{"expression": NVIDIA}])
    (file,) = library["components"]
    assert file["hashes"][0]["content"] == hashlib.sha256(make_elf()).hexdigest()


def test_nvrtcs_own_runpath_is_left_alone(tmp_path):
    nvrtc = make_elf(soname="libnvrtc.so.12", rpath="$ORIGIN:")
    wheel = WheelRequest(tmp_path).binary("pkg/libnvrtc.so.12", nvrtc, "runtime")
    wheel.write()
    assert wheel.members()["pkg/libnvrtc.so.12"] == nvrtc
