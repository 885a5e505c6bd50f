"""Single values of BUILD files and options."""

import pytest

from pants_cuda.engine.compat.releases import check_release
from pants_cuda.errors import CudaError
from pants_cuda.facts.cuda_libs import parse_cuda_libs
from pants_cuda.facts.sizes import parse_size
from pants_cuda.targets import field_checks, flag_checks


@pytest.mark.parametrize(
    ("check", "value", "cure"),
    [
        (field_checks.defines, ["A=1\n#include <x>"], "one line"),
        (field_checks.defines, ["-DA"], "NAME=value"),
        (field_checks.defines, ["A=x\\"], "one line"),
        (flag_checks.host_flags, ["-mtune=native"], "cpu_variants"),
        (flag_checks.nvcc_flags, ["-Xcompiler=-O2,-march=native"], "cpu_variants"),
        (flag_checks.nvcc_flags, ["-arch=native"], "archs"),
        (flag_checks.nvcc_flags, ["-gencode", "arch=compute_80,code=sm_80"], "only_archs"),
        (flag_checks.nvcc_flags, ["-rdc=true"], "rdc=True"),
        (flag_checks.nvcc_flags, ["-DX=$(id)"], "defines"),
        (flag_checks.nvcc_flags, ["--relocatable-device-code", "true"], "rdc=True"),
        (flag_checks.nvcc_flags, ["--fatbin"], "cuda_device_code"),
        (flag_checks.nvcc_flags, ["-Xcompiler", "-O2,-E"], "object file"),
        (flag_checks.nvcc_flags, ["-ccbin=clang"], "`gcc`"),
        (flag_checks.nvcc_flags, ["-x", "fortran"], "assembler"),
        (flag_checks.host_flags, ["-fsyntax-only"], "object file"),
        (flag_checks.host_flags, ["-oa.o"], "Remove"),
        (flag_checks.host_flags, ["-xcuda"], "`languages`"),
        (flag_checks.link_flags, ["-Wl,-z,now,--build-id=uuid"], "sha1"),
        (field_checks.languages, {"*.f": "fortran"}, "assembler"),
        (field_checks.dotted_name, "a/b", "mypkg.native"),
        (field_checks.library_name, "../x", "letters"),
        (field_checks.library_name, "x{rocm}", "{cuda}"),
        (field_checks.exports, ["a; };"], "mylib_"),
        (field_checks.cpu_variants, ["sse9"], "avx2"),
        (field_checks.cpu_variants, {"avx2": "/x"}, "letters"),
        (field_checks.requirements, ["--index-url=x"], "pybind11=="),
        (parse_cuda_libs, ["cudss"], "cublas"),
        (parse_size, "lots", "100MB"),
        (parse_size, 0, "100MB"),
    ],
)
def test_a_bad_value_is_refused_with_its_cure(check, value, cure):
    with pytest.raises(CudaError) as refusal:
        check(value)
    assert cure in str(refusal.value)


def test_include_folders_become_paths_from_the_root():
    assert field_checks.include_dirs([".", "../..", "//x/"], "a/b") == ("a/b", ".", "x")
    with pytest.raises(CudaError, match="outside the repository"):
        field_checks.include_dirs(["../../.."], "a/b")


def test_cuda_libs_ignore_case_order_and_repeats():
    assert parse_cuda_libs(["NVRTC", "cublasLt", "cuBLAS"]) == ("cublas", "nvrtc")


@pytest.mark.parametrize(("text", "size"), [(5, 5), ("100MB", 10**8), ("1.5 gib", 3 << 29)])
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("release", [(2, 17, 0), (2, 18, 1), (2, 24, 3)])
def test_an_unsupported_pants_is_told_which_ones_work(release):
    for supported in ((2, 17, 1), (2, 25, 0), (2, 33, 4)):
        check_release(supported)
    with pytest.raises(CudaError, match=r"2\.17\.1 and on 2\.25 to 2\.34, not on"):
        check_release(release)


@pytest.mark.parametrize("release", [(2, 35, 0), (3, 0, 0)])
def test_a_newer_pants_gets_a_warning(release, caplog):
    check_release((2, 34, 4))
    assert not caplog.records
    check_release(release)
    assert "If it fails, upgrade pants-cuda" in caplog.text
