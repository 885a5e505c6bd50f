"""cicc in two halves, and the text that its front end reads."""

import random

import pytest

from pants_cuda.compile.nvcc.cicc_split import halves_of, may_share_ptx, reports_error
from pants_cuda.compile.nvcc.nvcc_plan import CiccStep
from pants_cuda.compile.nvcc.positionless import without_positions


def device(arch="90", *flags):
    argv = ("cicc", "-arch", f"compute_{arch}", "-m64", *flags, "a.ii", "-o", "a.ptx")
    return CiccStep(argv, f"compute_{arch}", "a.ii", "a.ptx", "a.stub.c")


def test_each_flag_goes_to_the_half_that_reads_it():
    front, back = halves_of(device("90a", "--c++17", "-ftz=1", "-fmad=0", "-fast-math"))
    assert {"--c++17", "--m64", "compute_90a", "a.ii"} <= set(front) - set(back)
    assert {"-arch=compute_90a", "-ftz=1", "-fma=0", "-fast-math"} <= set(back) - set(front)


@pytest.mark.parametrize("flag", ["-g", "-O0", "-maxreg=32", "-olto", "-ftz=yes"])
def test_an_unknown_flag_keeps_cicc_whole(flag):
    assert halves_of(device("90", flag)) is None


@pytest.mark.parametrize(
    ("older", "newer", "shares"),
    [("80", "86", True), ("86", "80", False), ("61", "70", False), ("90", "90a", False)],
)
def test_which_architectures_may_share(older, newer, shares):
    assert may_share_ptx(device(older), device(newer)) == shares


def test_an_error_is_told_from_a_warning():
    assert reports_error("a.cu(1): error: no") and reports_error("a.cu(1): error #20-D: no")
    assert not reports_error('a.cu(1): warning #177-D: variable "error" was declared')


def test_every_line_is_kept_and_is_line_one():
    rng = random.Random(3)
    code = (b"int a;", b"", b"#pragma unroll", b'auto s = R"x(one line)x";', b'f("# 7");')
    markers = (b'# 40 "src/a.cu" 2', b'# 9 ".cuda/gcc/bin/../include/new" 1 3')
    for _ in range(200):
        lines = rng.choices((*code, *markers), k=20)
        written = without_positions(b"\n".join((b'# 0 "src/a.cu"', *lines))).split(b"\n")
        assert set(written[1::2]) == {b"# 1"}
        renamed = dict(zip(markers, (b'# 1 "src/a.cu" 2', b'# 1 "new" 1 3')))
        assert written[2::2] == [renamed.get(line, line) for line in lines]


@pytest.mark.parametrize(
    "text", [b'R"(a\nb)"', b'u8R"x(a)" \nb)x"', b"__builtin_LINE()", b"__builtin_source_location()"]
)
def test_text_whose_meaning_would_change_keeps_its_positions(text):
    assert without_positions(text) is None
