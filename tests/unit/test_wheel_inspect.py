from __future__ import annotations

import zipfile
from pathlib import Path

import pytest

from pants_cuda.errors import CudaError
from pants_cuda.goals.inspect import inspect_tool
from pants_cuda.goals.inspect.inspect_tool import Inspection
from support.native import make_cubin, make_dll, make_elf, make_entry, make_fatbin, mutations

NAME = "Other.Pkg-2.0-cp311.cp312-abi3-linux_x86_64.whl"


def inspect(folder: Path, members: dict[str, bytes]) -> Inspection:
    with zipfile.ZipFile(folder / NAME, "w", zipfile.ZIP_DEFLATED) as wheel:
        for path, data in members.items():
            wheel.writestr(zipfile.ZipInfo(path), data, zipfile.ZIP_DEFLATED)
    return inspect_tool.inspect(str(folder / NAME))


def library(*cubins: str, ptx: tuple[str, ...] = (), release: tuple[int, int] = (13, 1)) -> bytes:
    entries = [make_entry("cubin", arch, make_cubin(release=release)) for arch in cubins]
    return make_elf(needed=["libm.so.6"], rpath="$ORIGIN", fatbin=make_fatbin(*entries, ptx=ptx))


def gpus(answer: Inspection) -> dict[str, str]:
    return {gpu["capability"]: gpu["by"] for gpu in answer.report["gpus"]}


def test_report_and_table(tmp_path: Path) -> None:
    answer = inspect(tmp_path, {"a/x.py": b"MZ = 1", "a/libk.so": library("80", ptx=("120",))})
    report = answer.report
    assert report["tags"] == ["cp311-abi3-linux_x86_64", "cp312-abi3-linux_x86_64"]
    assert (report["cubins"], report["ptx"]) == ({"80": len(make_cubin())}, {"120": 40})
    assert report["oldest_driver"] == "580.65.06"
    (only,) = report["libraries"]
    assert (only["path"], only["needed"], only["cuda"]) == ("a/libk.so", ["libm.so.6"], [13, 1])
    assert gpus(answer)["8.9"] == "cubin" and "9.0" not in gpus(answer)
    rows = [" ".join(line.split()) for line in answer.table.splitlines()]
    assert {"needs libm.so.6", "compute_120 40 B of PTX", "12.0 RTX 50 (by PTX)"} <= set(rows)


@pytest.mark.parametrize(("arch", "covered"), [("100a", False), ("100f", True), ("100", True)])
def test_only_family_code_or_ptx_covers_a_10_3_gpu(
    tmp_path: Path, arch: str, covered: bool
) -> None:
    assert ("10.3" in gpus(inspect(tmp_path, {"libk.so": library(arch)}))) == covered


def test_builds_are_alternatives_and_other_libraries_are_not(tmp_path: Path) -> None:
    builds = {"libk124.so": library("70", release=(12, 4)), "libk131.so": library("90")}
    either = inspect(tmp_path, builds)
    assert (list(gpus(either)), either.report["oldest_driver"][:3]) == (
        ["7.0", "7.5", "9.0"],
        "525",
    )
    both = inspect(tmp_path, {**builds, "libother.so": library("90")})
    assert (list(gpus(both)), both.report["oldest_driver"][:3]) == (["9.0"], "580")


@pytest.mark.parametrize(
    ("data", "driver"),
    [
        (library(ptx=("90",)), "590.44.01"),
        (make_elf(needed=["libcudart-1a2b3c4d.so.12"]), "525.60.13"),
        (make_elf(needed=["libprivate_cudart-1a2b3c4d.so.12"]), "525.60.13"),
        (make_dll(imports=["cudart64_12.dll"]), "528.33"),
        (make_elf(), None),
    ],
    ids=["ptx", "renamed runtime", "private runtime", "windows", "cpu"],
)
def test_the_driver_without_cubins(tmp_path: Path, data: bytes, driver: str | None) -> None:
    assert inspect(tmp_path, {"k": data}).report["oldest_driver"] == driver


def test_a_damaged_library_is_a_warning(tmp_path: Path) -> None:
    table = inspect(tmp_path, {"bad\x1b.so": library("80")[:300]}).table
    assert "Warning: bad?.so is damaged" in table and "No device code." in table


@pytest.mark.parametrize(("name", "message"), [("a.zip", "isn't named"), (NAME, "can't be read")])
def test_what_is_no_wheel(tmp_path: Path, name: str, message: str) -> None:
    with pytest.raises(CudaError, match=message):
        inspect_tool.inspect(str(tmp_path / name))


def test_fuzzed_wheels_are_read_or_refused(tmp_path: Path) -> None:
    inspect(tmp_path, {"a.py": b"", "libk.so": library("80")})
    path = tmp_path / NAME
    for mutant in mutations(path.read_bytes(), 400):
        path.write_bytes(mutant)
        try:
            assert inspect_tool.inspect(str(path)).table.startswith(NAME)
        except CudaError as error:
            assert NAME in str(error)
