"""The goals' pure logic: which SMs may share PTX, and a compile in clang's words."""

import json

import pytest

from pants_cuda.compile.command import Unit
from pants_cuda.facts.archs import Archs, parse_archs
from pants_cuda.facts.languages import language_of
from pants_cuda.facts.platforms import DEFAULT_PLATFORM, PLATFORMS
from pants_cuda.facts.toolkits import toolkits_with
from pants_cuda.goals import clang
from pants_cuda.goals.share_ptx import ptx_tool, sharing
from pants_cuda.goals.share_ptx.ptx_tool import PtxJob
from pants_cuda.model.nodes import Settings
from pants_cuda.sandbox.layout import GCC, HEADERS

TOOLKIT = next(toolkit for toolkit in toolkits_with("60") if toolkit.label == "12.9")


def seen(source, texts, **more):
    """`texts` is like `80=a 86=a`: equal letters stand for equal PTX."""
    prints = dict(pair.split("=") for pair in texts.split())
    return sharing.PtxEvidence(source, tuple(prints), prints, dict.fromkeys(prints, 2000), **more)


def advise(archs, *evidence, cuda="12.9", platform=DEFAULT_PLATFORM):
    return sharing.advise(cuda, platform, parse_archs(archs, TOOLKIT), evidence)


@pytest.mark.parametrize(
    ("before", "sources", "after"),
    [
        ("8.0;8.6", ["80=a 86=a"], "arch=compute_80,code=[sm_80,sm_86]"),
        ("8.0;8.6", ["80=a 86=a", "80=b 86=c"], "8.0;8.6"),
        ("8.0;8.6;8.9", ["80=a 86=b 89=a"], "arch=compute_80,code=[sm_80,sm_89];8.6"),
        ("80;8.6", ["80=a 86=a"], "arch=compute_80,code=[sm_80,sm_86,compute_80]"),
        ("8.0;86", ["80=a 86=a"], "8.0;86"),
        ("9.0;9.0a", ["90=a 90a=a"], "9.0;9.0a"),
        ("10.0f;12.0", ["100f=a 120=a"], "10.0f;12.0"),
        ("6.1;7.0;7.5", ["61=a 70=a 75=a"], "6.1;arch=compute_70,code=[sm_70,sm_75]"),
        ("8.0;8.6", ["80=a 86=a", "86=b"], "8.0;8.6"),
        ("8.0;8.6", ["80=a 86=a", "80=b"], "arch=compute_80,code=[sm_80,sm_86]"),
        (
            "8.0;arch=compute_86,code=[sm_86,sm_89]",
            ["80=a 86=a"],
            "arch=compute_80,code=[sm_80,sm_86,sm_89]",
        ),
    ],
)
def test_only_what_every_source_allows_is_shared(before, sources, after):
    advice = advise(before, *(seen(f"{n}.cu", texts) for n, texts in enumerate(sources)))
    assert advice.after == parse_archs(after, TOOLKIT)
    assert parse_archs(json.loads(sharing.archs_value([advice])), TOOLKIT) == advice.after


def test_a_source_with_no_ptx_to_compare_stops_sharing():
    plain = sharing.PtxEvidence("lto.cu", ("80", "86"), {}, {})
    report = sharing.report("//:w", [advise("8.0;8.6", seen("a.cu", "80=a 86=a"), plain)])
    assert "no PTX to compare for lto.cu" in report and "archs=" not in report


def test_the_report_has_the_saving_and_only_the_cautions_that_apply():
    def report(**more):
        return sharing.report("//:w", [advise("8.0;8.6", seen("a.cu", "80=a 86=a", **more))])

    assert "saves 2.0 s of the 4.0 s" in report()
    assert "__CUDA_ARCH_LIST__" not in report()
    assert "symbol names of a.cu" in report(list_in_symbols=True)
    assert "their use in pick.h" in report(list_readers=("pick.h",))


def test_legs_that_differ_get_conditions():
    same, other = seen("a.cu", "80=a 86=a"), seen("a.cu", "80=a 86=b")
    legs = [advise("8.0;8.6", same), advise("8.0;8.6", other, cuda="12.4")]
    assert list(json.loads(sharing.archs_value(legs))) == ["cuda==12.9", "cuda==12.4"]
    legs = [advise("8.0;8.6", same), advise("8.0;8.6", other, platform="win_amd64")]
    value = json.loads(sharing.archs_value(legs))
    assert value["cuda==12.9 and platform==win_amd64"] == "80-real;86-real"


def test_a_fingerprint_ignores_the_target_and_nothing_else(tmp_path):
    texts = {
        "80": ".target sm_80\nret;",
        "86": ".target sm_86\nret;",
        "87": ".target sm_87, debug\nret;",
        "89": ".target sm_89\n.entry _ZN3cub24CUB_200802_SM_800_860;",
    }
    for virtual, text in texts.items():
        (tmp_path / virtual).write_text(text)
    answer = ptx_tool.compare_ptx(PtxJob({v: str(tmp_path / v) for v in texts}, ()))
    prints = answer.fingerprints
    assert prints["80"] == prints["86"] and len(set(prints.values())) == 3
    assert answer.list_in_symbols


def arguments(source, generated=None, **settings):
    archs = parse_archs("8.6;9.0a", TOOLKIT) if source.endswith(".cu") else Archs()
    folders = (f"{HEADERS}/include",)
    platform = PLATFORMS[DEFAULT_PLATFORM]
    unit = Unit(source, language_of(source), Settings(**settings), folders, archs, False, platform)
    mounts = {HEADERS: "/d/cuda", GCC: "/d/gcc"}
    places = clang.EditorPaths(mounts, ("include/c++", "usr/include"), "/d/shims", generated)
    return clang.arguments(unit, source, places)


def test_flags_keep_their_meaning_or_are_left_out():
    argv = arguments(
        "a.cu",
        defines=("N=1", "N=2"),
        nvcc_flags=("-std=c++20", "-Xcompiler", "-mavx2,-fno-tree-pre", "-Xptxas=-v", "-D", "M"),
        host_flags=("-Wall", "-Werror", "-Wl,-z,now", "-include", "pre.h"),
    )
    kept = {"-std=c++20", "-mavx2", "-DM", "-DN=2", "-Wall", "pre.h", "--cuda-gpu-arch=sm_86"}
    assert kept | {"/d/cuda/include", "-stdlib++-isystem/d/gcc/include/c++"} <= set(argv)
    assert not {"-DN=1", "-fno-tree-pre", "-Xptxas=-v", "-Werror", "-Wl,-z,now"} & set(argv)


def test_c_gets_nothing_that_is_meant_for_another_language():
    argv = arguments("a.c", nvcc_flags=("-DM",), host_flags=("-std=c++20",))
    assert "-std=gnu17" in argv and not [word for word in argv if "++" in word or word == "-DM"]


def test_generated_headers_are_found_where_their_sources_would_be():
    argv = arguments("src/a.cpp", generated="/d/generated", include_dirs=("inc",))
    assert {"/d/generated/src", "-Iinc", "-I/d/generated/inc"} <= set(argv)
