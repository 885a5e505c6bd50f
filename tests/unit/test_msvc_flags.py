"""Flags that a project means for Microsoft's compiler."""

import pytest

from pants_cuda.backend.inside.msvc import MsvcFlags
from pants_cuda.errors import CudaError
from pants_cuda.facts import flags

MSVC = MsvcFlags({"/src/a.cpp", "own.lib"}.__contains__, strict=True)


@pytest.mark.parametrize(
    ("given", "for_gcc"),
    [
        ("/O2 /EHsc /MD /W3 /wd4819 /permissive- /Zc:__cplusplus /utf-8 /Ob2 /GL", "-O2"),
        ("/std:c++20 -c /src/a.cpp -std=c++17", "-c /src/a.cpp -std=c++17 -std=c++20"),
        ("/DNAME=/x /UOLD /Iinclude /FIpre.h", "-DNAME=/x -UOLD -Iinclude -includepre.h"),
        ("-openmp -bigobj -std:c++17 -Zc:preprocessor", "-fopenmp -Wa,-mbig-obj -std=c++17"),
        ("/arch:AVX /Od", "-mavx -O0"),
        ("/DLL /DEBUG /LIBPATH:lib cublas.lib own.lib", "-Llib -lcublas own.lib"),
        ("-I /O2 -o /O2 -MD -Wall -l:libz.a -O2", "-I /O2 -o /O2 -MD -Wall -l:libz.a -O2"),
    ],
)
def test_the_usual_flags_are_translated_and_gccs_stay(given, for_gcc):
    assert MSVC.for_gcc(given.split()) == for_gcc.split()


def test_nvcc_hands_on_the_translation():
    given = "-Xcompiler /Zc:__cplusplus --use-local-env -Xcompiler=/EHsc,/bigobj,-fPIC -O3"
    options = list(MSVC.for_nvcc(flags.nvcc_options(given.split())))
    assert flags.nvcc_lists(options, "-Xcompiler") == ["-Wa,-mbig-obj -fPIC"]
    assert [option.name for option in options] == ["-Xcompiler", "-O"]


@pytest.mark.parametrize("flag", ["/Zp4", "/Zc:wchar_t-", "/Gz", "/arch:AVX10.1"])
def test_one_with_no_equal_is_refused_but_left_to_fail_in_a_trial(flag):
    with pytest.raises(CudaError, match=f"passes {flag}, a flag of Microsoft's"):
        MSVC.for_gcc([flag])
    assert MsvcFlags(lambda _: False, strict=False).for_gcc([flag]) == [flag]
