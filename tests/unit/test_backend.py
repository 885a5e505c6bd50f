"""How a project's compile lines, settings and output are read."""

import shlex

import pytest

from pants_cuda.backend import cmake_pyproject
from pants_cuda.backend.compile_line import read_compile_line
from pants_cuda.backend.inside import ninja, output
from pants_cuda.backend.job import CompileCall
from pants_cuda.backend.paths import CMAKE_BUILD, REPOSITORY, TOOLKIT
from pants_cuda.backend.portability import platform_dependence
from pants_cuda.backend.sm_choice import own_archs
from pants_cuda.errors import CudaError
from pants_cuda.facts.platforms import PLATFORMS, WINDOWS
from pants_cuda.facts.toolkits import toolkit

TOOLS = {"cu": "nvcc", "cpp": "g++", "c": "gcc"}


def compiled(suffix, flags):
    source, words = f"{REPOSITORY}/a.{suffix}", tuple(shlex.split(flags))
    call = CompileCall("", TOOLS[suffix], CMAKE_BUILD, source, words, 0)
    return read_compile_line(call)


def sms_of(line):
    return own_archs(line.sm_entries, toolkit("13.1")).archs.spelling


@pytest.mark.parametrize(
    ("flags", "spelling"),
    [
        ("--generate-code=arch=compute_90a,code=[sm_90a]", "90a-real"),
        ("--generate-code=arch=compute_80,code=[compute_80,sm_80]", "80"),
        (
            "-gencode arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=compute_90",
            "80-real;90-virtual",
        ),
        ("-arch sm_86", "86"),
        ("-arch=sm_90a", "90-virtual;90a"),
        ("-arch=compute_80 -code=sm_80", "80-real"),
        ("-arch=native", ""),
    ],
)
def test_sms_are_read_in_each_of_nvccs_spellings(flags, spelling):
    line = compiled("cu", flags)
    assert sms_of(line) == spelling
    assert not any("arch" in flag or "code" in flag for flag in line.nvcc_flags)


def test_a_cuda_line_is_split_between_the_two_compilers():
    line = compiled(
        "cu",
        f"-DA=1 -I{REPOSITORY}/inc -isystem {TOOLKIT}/include -O3 -use_fast_math -rdc=true"
        " -Xcompiler '-Wall -Wno-pedantic' -Xcompiler=-mavx2,-flto -Xptxas -O1",
    )
    assert (line.settings.defines, line.folders, line.rdc) == (("A=1",), ["inc"], True)
    assert line.host_flags == ["-I", "inc", "-Wall", "-Wno-pedantic", "-mavx2"]
    assert line.nvcc_flags == ["-O3", "-use_fast_math", "-Xptxas", "-O1"]


def test_code_for_link_time_optimisation_is_relocatable():
    line = compiled("cu", "--generate-code=arch=compute_90,code=[lto_90]")
    assert (sms_of(line), line.rdc, "-dlto" in line.nvcc_flags) == ("90-real", True, True)


def test_the_compilers_defaults_hold_where_the_build_gives_no_flag():
    assert compiled("cpp", "").host_flags == ["-O0", "-std=gnu++17"]
    assert compiled("cu", "-DA -UA -DB=1 -DB=2").settings.defines == ("B=2",)


@pytest.mark.parametrize(
    ("suffix", "flags"), [("c", "-march=native"), ("cu", "-Xcompiler=-mtune=native")]
)
def test_a_flag_that_depends_on_the_machine_is_refused(suffix, flags):
    with pytest.raises(CudaError, match="depend on the machine"):
        compiled(suffix, flags)


@pytest.mark.parametrize(
    ("source", "on_windows", "on_arm"),
    [
        ("long long a; // long", None, None),
        ('puts("a long way");', None, None),
        ("unsigned long a;", "long", None),
        ("int a = 1UL << 40;", "1UL", None),
        ("#ifdef __x86_64__", None, "__x86_64__"),
        ("long double a;", "long double", "long double"),
    ],
)
def test_what_a_twin_could_get_wrong_is_found(source, on_windows, on_arm):
    platforms = (WINDOWS, PLATFORMS["manylinux_2_28_aarch64"])
    assert [platform_dependence(source.encode(), p) for p in platforms] == [on_windows, on_arm]


def test_a_stray_key_is_dropped_and_a_slip_is_left_to_the_backend():
    slips = ["dependancies", "install_requires", "entry_points", "licence", "name"]
    document = {"project": dict.fromkeys(["homepage", *slips, "repository"])}
    cmake_pyproject.drop_stray_keys(document)
    assert list(document["project"]) == slips


def test_cmake_arguments_follow_the_projects_own_in_its_overrides_too():
    override = {"cmake": {"args": ["-DB=1"]}}
    document = {"tool": {"scikit-build": {"cmake": {"args": ["-DA=1"]}, "overrides": [override]}}}
    settings = cmake_pyproject.with_arguments(document, ["-DC=1"])["tool"]["scikit-build"]
    assert settings["cmake"]["args"] == ["-DA=1", "-DC=1"]
    assert settings["overrides"][0]["cmake"]["args"] == ["-DB=1", "-DC=1"]


def test_only_the_custom_command_that_matches_is_skipped():
    edge = "build {0} | ${{cmake_ninja_workdir}}{0}: CUSTOM_COMMAND\n  COMMAND = make {0}\n"
    text = ninja.without_commands(edge.format("a$ b.pyi") + edge.format("c.h"), ["a b.*"])
    assert "make a$ b.pyi" not in text and "make c.h" in text


def test_a_failure_starts_at_its_first_error_and_has_the_projects_paths():
    printed = f"-- Looking\n[1/2] cc\nFAILED: a.o\n{REPOSITORY}/p/a.c:1: error: no\n[2/2] cc\n"
    assert output.failure_in(printed) == "FAILED: a.o\np/a.c:1: error: no"
