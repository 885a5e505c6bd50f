"""How CMake's flags, link lines, install results and pyproject table are read."""

import random
import shlex

import pytest
import tomllib
from pants_cuda.cmake import commands
from pants_cuda.cmake.arguments import cmake_arguments, first_entries
from pants_cuda.cmake.compile_line import read_compile_line
from pants_cuda.cmake.exclude_tool import ExcludeJob, find_excluded
from pants_cuda.cmake.install_tool import InstalledFile
from pants_cuda.cmake.layout import LayoutRules, lay_out_wheel
from pants_cuda.cmake.link_line import read_link_line
from pants_cuda.cmake.ninja import parse_ninja
from pants_cuda.cmake.paths import BUILD, REQUIREMENTS, ROOT, TOOLKIT, WHEEL
from pants_cuda.cmake.project import (
    SHARED,
    STATIC,
    CMakeProject,
    CMakeTarget,
    CustomCommand,
    SourceGroup,
)
from pants_cuda.cmake.scikit_build import ScikitBuild, read_scikit_build

from pants_cuda.errors import CudaError
from pants_cuda.facts.archs import parse_archs
from pants_cuda.facts.platforms import LINUX_X86_64, WINDOWS
from pants_cuda.facts.pythons import parse_python
from pants_cuda.facts.toolkits import toolkit

CUDA = toolkit("13.1")
PYTHON = parse_python("3.12")


def compiled(language, flags):
    return read_compile_line(SourceGroup(language, tuple(shlex.split(flags)), ()), CUDA)


def target(name, kind=SHARED, link=""):
    file = f"{BUILD}/lib{name}.{'a' if kind == STATIC else 'so.1'}"
    aliases = () if kind == STATIC else (file[:-2],)
    return CMakeTarget(name, kind, "L:1", file, aliases, (), tuple(shlex.split(link)), (), True)


def project_of(*targets, custom=()):
    return CMakeProject(targets, tuple(custom), (), (), ())


def linked(link, files=(), others=()):
    top = target("top", link=link)
    return read_link_line(project_of(top, *others), top, LINUX_X86_64, files)


def table(text, platform=LINUX_X86_64):
    return read_scikit_build(tomllib.loads(f"[tool.scikit-build]\n{text}"), platform, PYTHON)


def test_any_path_survives_ninjas_escapes():
    rng = random.Random(14)
    for _ in range(200):
        paths = ["".join(rng.choices("ab $:/.", k=rng.randint(1, 8))) for _ in range(4)]
        a, b, c, d = (p.replace("$", "$$").replace(" ", "$ ").replace(":", "$:") for p in paths)
        text = f"rule r\n  command = run $in\nbuild {a}: r {b} | {c} $\n  || {d}\n"
        build = parse_ninja({"build.ninja": text}.get)
        (edge,) = build.edges
        assert [*edge.outputs, *edge.inputs, *edge.implicit, *edge.order_only] == paths
        assert shlex.split(build.expand(edge, "command")) == ["run", paths[1]]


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
    line = compiled("CUDA", flags)
    assert line.archs.spelling == spelling
    assert not any("arch" in flag or "code" in flag for flag in line.nvcc_flags)


def test_a_cuda_line_is_split_between_the_two_compilers():
    line = compiled(
        "CUDA",
        f"-DA=1 -I{ROOT}/inc -isystem {ROOT}/{TOOLKIT}/include -O3 -use_fast_math -rdc=true"
        " -Xcompiler '-Wall -Wno-pedantic' -Xcompiler=-fPIC,-mavx2 -Xptxas -O1",
    )
    settings = line.settings
    assert (settings.defines, settings.include_dirs, line.rdc) == (("A=1",), ("inc",), True)
    assert settings.host_flags == ("-Wall", "-Wno-pedantic", "-mavx2")
    assert settings.nvcc_flags[1:] == ("-O3", "-use_fast_math", "-Xptxas", "-O1")


def test_code_for_link_time_optimisation_is_relocatable():
    line = compiled("CUDA", "--generate-code=arch=compute_90,code=[lto_90]")
    assert (line.archs.spelling, line.rdc, "-dlto" in line.nvcc_flags) == ("90-real", True, True)


def test_the_compilers_defaults_hold_where_cmake_gives_no_flag():
    assert compiled("CXX", "").host_flags == ["-O0", "-std=gnu++17"]
    assert compiled("C", "-O2 -DA -UA -DB=1 -DB=2").settings.defines == ("B=2",)


@pytest.mark.parametrize(
    ("language", "flags", "said"),
    [
        ("C", "-march=native", "depend on the machine"),
        ("CUDA", "-Xcompiler=-march=native", "depend on the machine"),
        ("CXX", "-I/usr/include/eigen3", "a folder of this machine"),
    ],
)
def test_flags_that_cant_be_honoured_are_refused(language, flags, said):
    with pytest.raises(CudaError, match=said):
        compiled(language, flags)


def test_a_link_line_is_sorted_by_kind():
    others = (target("shared"), target("some", STATIC), target("all", STATIC))
    line = linked(
        r"-shared -Wl,-rpath,/build:\$ORIGIN/../x libshared.so.1 libsome.a"
        f" -Wl,--whole-archive,{ROOT}/{BUILD}/liball.a,--no-whole-archive -lcudart_static -ldl"
        f" {ROOT}/{TOOLKIT}/lib/libcublasLt.so {ROOT}/{TOOLKIT}/lib/stubs/libcuda.so -fopenmp"
        f" -Xlinker --version-script -Xlinker {ROOT}/a.map -L{ROOT}/{REQUIREMENTS}/p -lp -lutil",
        files={"a.map", f"{REQUIREMENTS}/p/libp.so"},
        others=others,
    )
    assert line.shared == [others[0]]
    assert line.static == {others[1]: False, others[2]: True}
    assert (line.cuda_libs, line.openmp, line.rpath) == (
        {"cudart", "cublas", "cuda"},
        True,
        ["../x"],
    )
    assert line.flags[-4:] == [
        *("-Wl,--version-script", "-Wl,a.map", f"{BUILD}/requirements/p/libp.so", "-lutil")
    ]


def test_a_library_of_the_machine_is_refused():
    with pytest.raises(CudaError, match=r"/usr/lib/libssl\.so, a file of this machine"):
        linked("/usr/lib/libssl.so")


@pytest.mark.parametrize(
    ("patterns", "path", "left_out"),
    [
        (["include/**"], "include/a/b.h", True),
        (["include/**"], "pkg/include/b.h", False),
        (["*.pc"], "lib/pkgconfig/x.pc", True),
        (["/lib/"], "pkg/lib/libx.so", False),
        (["lib"], "pkg/lib/libx.so", True),
        (["*.py[co]"], "a.py", False),
        (["p/**.h"], "p/a/b.h", False),
        (["a\\#b", "#c"], "a#b", True),
        (["*.h", "!api.h"], "pkg/api.h", False),
    ],
)
def test_exclude_reads_like_gitignore(patterns, path, left_out):
    assert find_excluded(ExcludeJob(patterns, (path,))) == [path] * left_out


def test_a_library_ships_once_in_its_package_and_takes_along_what_it_links():
    core, base = target("core", link="libbase.so.1"), target("base")
    installed = [
        InstalledFile(f"{WHEEL}/platlib/{folder}/{path.rpartition('/')[2]}", core.file)
        for folder in ("lib", "pkg/lib")
        for path in (core.file, *core.aliases)
    ]
    rules = LayoutRules("pkg-1", "programs", (("pkg", "src/pkg"),), ())
    more = [InstalledFile("/etc/pkg.conf", None), InstalledFile(f"{WHEEL}/data/share/x", None)]
    layout = lay_out_wheel(project_of(core, base), [*installed, *more], rules)
    assert layout.targets == {"core": "pkg/lib/libcore.so", "base": "pkg/lib/libbase.so"}
    assert list(layout.files) == ["pkg-1.data/data/share/x"]
    assert "/etc/pkg.conf is installed outside the wheel" in layout.warnings[0]


def test_an_import_library_that_two_rules_install_is_named_once():
    core = target("core")
    twice = [InstalledFile(f"{WHEEL}/platlib/pkg/libcore.dll.a", core.file)] * 2
    layout = lay_out_wheel(project_of(core), twice, LayoutRules("pkg-1", "programs", (), ()))
    assert "\n".join(layout.notes).count("pkg/libcore.dll.a") == 1


def test_an_install_glob_that_matches_nothing_lists_the_targets():
    rules = LayoutRules("pkg-1", "programs", (), (("cor", "pkg"),))
    with pytest.raises(CudaError, match="CMake has these: core"):
        lay_out_wheel(project_of(target("core")), [], rules)


def test_a_command_that_reads_a_library_is_refused_unless_it_is_skipped():
    stubs = CustomCommand("x.pyi", "L:9", "stubgen", ("x.pyi",), (), ("core",))
    project = project_of(target("core"), custom=[stubs])
    with pytest.raises(CudaError, match=r"x\.pyi \(L:9\) reads the library core"):
        commands.commands_for(project, ["x.pyi"], [])
    assert commands.commands_for(project, ["x.pyi"], ["*.pyi"]) == []


def test_the_scikit_build_table_and_its_overrides_are_read():
    text = """
        cmake.args = ["-DA=1"]
        cmake.define = { ON = true, LIST = ["a", "b"], ENV = { env = "X", default = "d" } }
        cmake.build-type = "RelWithDebInfo"
        wheel.packages = ["python/pkg"]
        sdist.include = ["x"]
        [[tool.scikit-build.overrides]]
        if.platform-system = "win32"
        if.python-version = ">=3.11"
        inherit.cmake.args = "append"
        cmake.args = ["-DB=2"]
    """
    linux = table(text)
    assert linux.arguments == ("-DON=TRUE", "-DLIST=a;b", "-DENV=d", "-DA=1")
    assert (linux.build_type, linux.packages) == ("RelWithDebInfo", (("pkg", ("python/pkg",)),))
    assert linux.passed_over == ("sdist.include",)
    assert table(text, WINDOWS).arguments[-2:] == ("-DA=1", "-DB=2")


@pytest.mark.parametrize(
    "text", ['cmake.toolchain-file = "t.cmake"', 'cmake.args = "-DA"', "wheel.packages = 3"]
)
def test_a_key_that_cant_be_honoured_is_named(text):
    with pytest.raises(CudaError, match=text.split()[0]):
        table(text)


def test_arguments_learn_the_wheels_sms_and_cant_change_the_compiler():
    archs = parse_archs("80-real;120", CUDA)
    given = ["-D", "A={sms}", "-DB={archs}_{cuda}", "-GNinja", "-DC={source}/x"]
    assert list(cmake_arguments(given, "p", CUDA, archs)) == [
        *("-DA=80;120", "-DB=80-real;120_131", f"-DC={ROOT}/p/x")
    ]
    with pytest.raises(CudaError, match="CMAKE_CUDA_COMPILER"):
        list(cmake_arguments(["-DCMAKE_CUDA_COMPILER=/usr/bin/nvcc"], "", CUDA, archs))
    entries = first_entries(ScikitBuild(install_dir="pkg"), "p", "1.2.dev3+cu131", archs, PYTHON)
    assert entries["SKBUILD_PROJECT_VERSION"] == "1.2"
    assert entries["CMAKE_INSTALL_PREFIX"].endswith("/platlib/pkg")
