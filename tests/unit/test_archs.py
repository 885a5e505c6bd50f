from __future__ import annotations

import random
import re

import pytest

from pants_cuda.errors import CudaError
from pants_cuda.facts.archs import MAX_CHARACTERS, Archs, CubinTarget, parse_archs, parse_only_archs
from pants_cuda.facts.sm import covers
from pants_cuda.facts.toolkits import toolkit

CU131 = toolkit("13.1")


def test_a_plain_and_a_specific_cubin_are_both_built():
    assert parse_archs("10.0;10.0a", CU131) == Archs(
        (CubinTarget("100", "100"), CubinTarget("100a", "100a"))
    )
    assert not covers("100a", (10, 3), ptx=False)
    assert covers("100f", (10, 3), ptx=False)
    assert covers("100", (10, 3), ptx=False)


@pytest.mark.parametrize(
    "value",
    [
        "8.0+PTX;9.0a",
        "8.0+PTX 9.0a",
        " 9.0A, 8.0+ptx;\r\n",
        "SM_80;compute_80;sm_90a;",
        "80;90a-real;80-real",
        "[80, 9.0a]",
        "['80', '9.0a']",
        [80, "9.0a"],
        [8.0, "80-virtual", "sm_90a"],
        "-gencode arch=compute_80,code=[sm_80,compute_80] -gencode=arch=compute_90a,code=sm_90a",
        ["--generate-code", 'arch=compute_80,code="sm_80,compute_80"', "9.0a"],
        "arch=compute_80,code=sm_80,compute_80,9.0a",
        r"arch=compute_80,code=\"sm_80,compute_80\";9.0a",
    ],
)
def test_every_spelling_reads_alike(value):
    assert parse_archs(value, CU131).gencode_flags() == (
        "-gencode=arch=compute_80,code=sm_80",
        "-gencode=arch=compute_90a,code=sm_90a",
        "-gencode=arch=compute_80,code=compute_80",
    )


@pytest.mark.parametrize(
    "entry", ["8.0a", "hopperr", "8", "080", "80-rael", "8.0-real", "-gencode"]
)
def test_a_bad_entry_is_refused_by_name(entry):
    with pytest.raises(CudaError, match=re.escape(f"`{entry}`")):
        parse_archs(f"80;{entry}", CU131)


@pytest.mark.parametrize(
    ("entry", "version", "advice"),
    [
        ("101", "13.0", "calls that GPU `110`"),
        ("11.0a", "12.9", "calls that GPU `101a`"),
        ("70", "13.1", "last release to have it is CUDA 12.9"),
        ("120", "12.4", "needs CUDA 12.8"),
        ("100f", "12.4", "needs CUDA 12.9"),
        ("blackwell", "12.4", "needs CUDA 12.8"),
    ],
)
def test_an_sm_that_the_toolkit_lacks_is_refused(entry, version, advice):
    with pytest.raises(CudaError, match=advice) as caught:
        parse_archs(entry, toolkit(version))
    assert f"`{entry}`" in str(caught.value)
    assert ", ".join(toolkit(version).targets) in str(caught.value)


def test_virtual_is_ptx_and_no_cubin():
    archs = parse_archs("90-virtual", CU131)
    assert (archs.cubins, archs.ptx, archs.virtuals) == ((), ("90",), ("90",))


@pytest.mark.parametrize("entry", ["native", "80;Native", "Auto"])
def test_native_is_refused(entry):
    with pytest.raises(CudaError, match="build machine"):
        parse_archs(entry, CU131)


@pytest.mark.parametrize(
    ("value", "version", "spelling"),
    [
        ([80, 9.0], "13.1", "80;90-real"),
        ("all-major", "13.1", "75-real;80-real;90-real;100-real;110-real;120"),
        ("all-major", "12.4", "50-real;60-real;70-real;80-real;90"),
        ("Ampere;Hopper", "13.1", "80-real;86;90"),
        ("Blackwell", "12.8", "100-real;120"),
        ("arch=compute_100f,code=sm_100", "13.1", "100f-real"),
        ("arch=compute_100f,code=sm_103", "13.1", "arch=compute_100f,code=[sm_103f]"),
    ],
)
def test_spelling(value, version, spelling):
    assert parse_archs(value, toolkit(version)).spelling == spelling


def test_all_is_every_plain_sm_and_the_last_majors_ptx():
    archs = parse_archs("all", CU131)
    assert archs.numbers == (75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121)
    assert archs.ptx == ("120",)


def test_one_virtual_architecture_serves_several_sms():
    archs = parse_archs("100-real;arch=compute_80,code=[sm_89, sm_86];7.5", CU131)
    assert archs.virtuals == ("75", "80", "100")
    assert archs.sms == ("75", "86", "89", "100")
    assert archs.numbers == (75, 80, 86, 89, 100)
    assert "-gencode=arch=compute_80,code=sm_89" in archs.gencode_flags()


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("arch=compute_86,code=sm_80", "can't be compiled for sm_80"),
        ("arch=compute_90a,code=sm_90", "can't be compiled for sm_90"),
        ("arch=compute_100a,code=sm_103a", "can't be compiled for sm_103a"),
        ("arch=compute_100f,code=sm_120", "can't be compiled for sm_120"),
        ("arch=compute_80,code=compute_90", "`compute_90` can't be made"),
        ("arch=compute_80,code=lto_80", "`lto_80` is not code for a GPU.*-dlto"),
        ("arch=sm_80,code=sm_80", "Can't read"),
        ("arch=compute_80,code=[]", "Can't read"),
        ("86;arch=compute_80,code=sm_86", "two cubins"),
        ("100;100f", "two cubins"),
        (" ; ", "names no architecture"),
        ([], "names no architecture"),
        ([True], "`true` is not"),
        pytest.param("80;" * MAX_CHARACTERS, "the limit is", id="too long"),
    ],
)
def test_refusals(value, message):
    with pytest.raises(CudaError, match=message):
        parse_archs(value, CU131)


@pytest.mark.parametrize(
    ("arch", "capability", "as_cubin", "as_ptx"),
    [
        ("80", (8, 9), True, True),
        ("86", (8, 0), False, False),
        ("80", (9, 0), False, True),
        ("87", (8, 9), False, True),
        ("90a", (9, 0), True, True),
        ("90a", (10, 0), False, False),
        ("100f", (10, 1), False, False),
        ("100f", (12, 0), False, False),
        ("120f", (12, 1), True, True),
    ],
)
def test_covers(arch, capability, as_cubin, as_ptx):
    assert covers(arch, capability, ptx=False) == as_cubin
    assert covers(arch, capability, ptx=True) == as_ptx


@pytest.mark.parametrize(
    ("only", "kept"),
    [
        ([], "75 80 86 90 90a 100"),
        ([">=80", "< 100"], "80 86 90 90a"),
        (["90a", "8.6"], "86 90a"),
        (["sm_90"], "90 90a"),
        (["75", "86", ">7.5"], "86"),
        (["!=90"], "75 80 86 100"),
        (["120"], ""),
    ],
)
def test_only_archs_narrows_cubins_and_ptx(only, kept):
    archs = parse_archs("75 80 86 90 90a 100", CU131).narrow(parse_only_archs(only))
    assert archs.sms == archs.ptx == tuple(kept.split())
    assert bool(archs) == bool(kept)


def test_narrowing_goes_by_the_real_sm():
    archs = parse_archs("arch=compute_80,code=[sm_80,sm_89,compute_80]", CU131)
    assert archs.narrow(parse_only_archs([">=89"])) == Archs((CubinTarget("80", "89"),))


@pytest.mark.parametrize("entry", ["=>80", ">=90a", "80a", "hopper", ">="])
def test_bad_only_archs_are_refused_by_name(entry):
    with pytest.raises(CudaError, match=re.escape(f"`{entry}`")):
        parse_only_archs([entry])


def test_order_and_repeats_change_nothing_and_the_spelling_parses_back():
    rng = random.Random(1)
    pool = ["75", "8.0+PTX", "sm_90a", "compute_90", "100f", "103a-real", "12.0", "121-virtual"]
    pool += ["arch=compute_80,code=[sm_86,sm_89]", "arch=compute_110,code=sm_110a"]
    for _ in range(200):
        entries = rng.sample(pool, rng.randint(1, len(pool)))
        archs = parse_archs(entries, CU131)
        shuffled = rng.sample(entries * 2, len(entries) * 2)
        assert {archs} == {parse_archs(rng.choice(" ;,").join(shuffled), CU131)}
        assert parse_archs(archs.spelling, CU131) == archs


def test_fuzzed_lists_are_read_or_refused():
    rng = random.Random(2)
    pieces = [*"8019af.;, []\"'\\<>=\0²٨", "80", "90", "sm_", "compute_", "arch=", ",code=", "+PTX"]
    accepted = 0
    for _ in range(4000):
        text = "".join(rng.choices(pieces, k=rng.randint(1, 7)))
        try:
            archs = parse_archs(text, CU131)
            accepted += 1
            assert {*archs.virtuals, *archs.sms} <= set(CU131.targets)
        except CudaError:
            pass
        try:
            assert parse_only_archs([text])("90a") in (True, False)
        except CudaError:
            continue
    assert accepted > 20
