"""Whatever a BUILD file asks of a compile or a link is done, or gets a message."""

import pytest

from support.packages import (
    call,
    elf_in,
    library_in,
    members,
    one_library,
    python,
    sidecar_package,
    unpack,
)

CUDA = 'toolchains=["toolchains:cu131"], archs="90-real"'
WHICH = """
    #ifdef __CUDACC__
    static __global__ void bump(int *v) { ++*v; }
    extern "C" int NAME(int *v) { if (v == (int *)1) bump<<<1, 1>>>(v); return WIDTH; }
    #else
    extern "C" int NAME(int *v) { return 0; }
    #endif
"""


def which(name, width=1):
    return WHICH.replace("NAME", name).replace("WIDTH", str(width))


@pytest.fixture(scope="module")
def built(project, tmp_path_factory):
    files = {
        "by_flag.cpp": which("by_flag"),
        "op.cu.cc": which("by_suffix"),
        "sub/by_field.txt": which("by_field"),
        "cxx.c": "namespace n { int one() { return 1; } }\n"
        'extern "C" int c_as_cxx() { return n::one(); }',
        "a.S": '#include "value.h"\n.globl assembled\nassembled: mov $(VALUE), %eax\nret\n',
        "value.h": "#define VALUE 9\n",
        "twice.cu": f"#include <config.h>\n{WHICH}",
        "narrow/config.h": "#define NAME narrow\n#define WIDTH 16\n",
        "wide/config.h": "#define NAME wide\n#define WIDTH 64\n",
        "only.c": "int shallow(void) { return 1; }",
        "sub/only.c": "int deep(void) { return 1; }",
        "boot.asm": "",
    }
    build = """
        cuda_library(name="flag", sources=["by_flag.cpp"], nvcc_flags=["-x", "cu"])
        cuda_library(name="cxx", sources=["cxx.c"], host_flags=["-x", "c++", "-lm"],
            nvcc_flags=["-G"])
        cuda_library(name="narrow", sources=["twice.cu"], include_dirs=["narrow"])
        cuda_library(name="wide", sources=["twice.cu"], include_dirs=["wide"])
        cuda_shared_library(KS, dependencies=[":flag", ":cxx", ":narrow", ":wide"],
            sources=["op.cu.cc", "sub/*", "*.S", "only.c", "boot.*"],
            languages={"**/*.txt": "cuda"},
            conditional={"os==windows": {"sources": ["*.c"]}})
    """
    project.write(one_library("asked", files, build, CUDA))
    return project.package("src/asked:wheel"), tmp_path_factory.mktemp("site")


def test_each_source_is_compiled_as_the_language_that_was_asked_for(built):
    run, site = built
    wanted = dict.fromkeys(("by_flag", "by_suffix", "by_field", "c_as_cxx"), "1") | {
        "assembled": "9"
    }
    assert call(run.wheel, site, *wanted) == wanted
    assert list(library_in(run.wheel, "asked/libk.so").cubins) == ["90"]


def test_one_source_can_be_compiled_in_two_ways(built):
    assert call(built[0].wheel, built[1], "narrow", "wide") == {"narrow": "16", "wide": "64"}


def test_a_star_in_a_conditional_stays_within_its_folder(built):
    assert call(built[0].wheel, built[1], "deep") == {"deep": "1"}
    with pytest.raises(AssertionError, match="undefined symbol: shallow"):
        call(built[0].wheel, built[1], "shallow")


@pytest.mark.parametrize(
    "warning",
    [
        "src/asked:cxx, field `host_flags`: `-lm` is for a link",
        "src/asked:cxx, field `nvcc_flags`: it applies to none",
        "src/asked:k, field `sources`: src/asked/boot.asm is neither compiled nor shipped",
    ],
)
def test_what_can_have_no_effect_gets_a_warning(built, warning):
    assert warning in built[0].stderr


@pytest.mark.parametrize(
    ("fields", "wheel", "said"),
    [
        ('sources=["k.c", "*.asm"]', "", "`sources`: src/lost/boot.asm is neither compiled"),
        ('sources=["k.c"], host_flags=["-Wl,-z,now"]', "", "`host_flags`: `-Wl,-z,now` is for a"),
        ('sources=["k.c"], host_flags=["-I.."]', "", "it names .., which is outside the repo"),
        ('sources=["k.cu"], nvcc_flags=["-cudart=static"]', "", "`cuda_runtime` decides"),
        ('sources=[], dependencies=[":l"], nvcc_flags=["-ftz=true"]', "", "Set it on src/lost:l "),
        ('sources=["k.c"], exports=["f", "g"]', "", "libk.so has no symbol that matches 'g'"),
        (
            'sources=["k.c"], exports=["f", "g"]',
            'platforms=["win_amd64"]',
            "k.dll has no symbol that matches 'g'",
        ),
        ('sources=["k.cu"]', 'bundle_libs=["curand"]', "curand is in no target's `cuda_libs`"),
        ('sources=["k.c"], link_flags=["-L.", "-lcufft"]', "", 'add cuda_libs=["cufft"]'),
    ],
)
def test_what_would_be_lost_is_refused(project, fields, wheel, said):
    files = {"k.c": "int f(void) { return 1; }", "k.cu": "", "boot.asm": ""}
    build = f'cuda_library(name="l", sources=["k.cu"])\ncuda_shared_library(KS, {fields})'
    project.write(one_library("lost", files, build, f"{CUDA}, {wheel}"))
    assert said in project.refused("package", "src/lost:wheel").stderr


@pytest.mark.parametrize(
    ("dependency", "said"),
    [
        ('python_requirement(name="d", requirements=["absent"])', "adds no requirement"),
        ('archive(name="d", format="zip")', "what it builds wouldn't go into this wheel"),
        (
            'python_source(name="d", source="m.py", dependencies=[":f"])\n'
            'file(name="f", source="k.c")',
            "it would lack src/other/k.c",
        ),
    ],
)
def test_a_dependency_that_would_not_go_in_is_refused(project, dependency, said):
    wheel = {"toolchains": [], "dependencies": [":sidecar", ":d"]}
    project.write(sidecar_package("other", {"k.c": "", "m.py": ""}, wheel=wheel, more=dependency))
    assert said in project.refused("package", "src/other:wheel").stderr


@pytest.mark.parametrize("external", [[], ["libgomp.so.1"]])
def test_link_flags_as_a_setup_py_has_them(project, tmp_path, external):
    files = {
        "k.c": """
            int threads(void) {
              int count = 0;
            #pragma omp parallel num_threads(3) reduction(+ : count)
              count += 1;
              return count;
            }
        """,
        "driver.c": "#include <cuda.h>\nint start(void) { return cuInit(0); }",
    }
    build = """
        cuda_shared_library(name="k", sources=["k.c"], package="pasted", host_flags=["-fopenmp"],
            link_flags=["-fopenmp", "-s"])
        cuda_shared_library(name="d", sources=["driver.c"], package="pasted", link_flags=["-lcuda"])
    """
    wheel = {"dependencies": [":k", ":d"], "external_libraries": external}
    project.write(sidecar_package("pasted", files, wheel=wheel, more=build))
    wheel = project.package("src/pasted:wheel").wheel
    assert "libcuda.so.1" in library_in(wheel, "pasted/libd.so").needed
    assert not elf_in(wheel, "pasted/libk.so").symbols(dynamic=False)
    if external:
        assert "libgomp.so.1" in library_in(wheel, "pasted/libk.so").needed
        assert not [name for name in members(wheel) if "gomp" in name]
    else:
        assert call(wheel, tmp_path, "threads") == {"threads": "3"}


def test_the_distutils_comments_of_cython_are_followed_or_refused(project, tmp_path):
    module = """
        # distutils: define_macros=V=2
        # distutils: extra_compile_args = -DX=40
        cimport ours
        def f(): return ours.V + ours.W + ours.X
    """
    declarations = '# distutils: include_dirs = inc\ncdef extern from "v.h":\n    int V, W, X\n'
    files = {"m.pyx": module, "ours.pxd": declarations, "inc/v.h": "#define W 300\n"}
    build = """cuda_extension(name="k", module="told.m", sources=["m.pyx"], host_flags=["-O0"],
        include_dirs=["."], build_requirements=["cython==3.1.4"])"""
    project.write(one_library("told", files, build, 'pythons=["3.12"]'))
    site = unpack(project.package("src/told:wheel").wheel, tmp_path)
    assert python(site, "import told.m; print(told.m.f())") == "342"

    project.write({"src/told/m.pyx": "# distutils: extra_link_args = -Wl,-z,now\n"})
    refusal = project.refused("package", "src/told:wheel").stderr
    assert "`# distutils: extra_link_args = -Wl,-z,now`" in refusal and "`link_flags`" in refusal

    files = {"m.pyx": "# distutils: extra_link_args = -lcuda -lgomp\n"}
    build = build.replace("include_dirs", 'link_flags=["-lcuda", "-lgomp"], include_dirs')
    project.write(one_library("told", files, build, f'{CUDA}, pythons=["3.12"]'))
    assert any(
        "told/m.cpython" in name for name in members(project.package("src/told:wheel").wheel)
    )


def test_cython_outside_an_extension_is_refused(project):
    build = 'cuda_shared_library(KS, sources=["*.c", "*.pyx"])'
    project.write(one_library("cy", {"m.c": "", "x.pyx": ""}, build))
    stderr = project.refused("package", "src/cy:wheel").stderr
    assert "field `sources`: Cython makes a whole module of src/cy/x.pyx" in stderr


def test_a_failed_link_shows_a_few_symbols_and_no_advice_that_misses(project):
    calls = "".join(
        f"void cuda_own{n}(void); void f{n}(void) {{ cuda_own{n}(); cuda_own0(); }}\n"
        for n in range(300)
    )
    project.write(one_library("many", {"m.c": calls}, 'cuda_shared_library(KS, sources=["*.c"])'))
    refused = project.refused("package", "src/many:wheel").stderr
    assert refused.count("undefined reference") == 5
    assert "295 more undefined symbols" in refused
    assert "cudart" not in refused and "`dependencies`" in refused
    assert project.refused("package", "src/many:wheel").ran("Link") == ["Link libk.so"]


def test_a_kernel_template_from_another_file_gets_nvccs_flag_as_advice(project):
    files = {
        "launch.cu": """
            template <class T> __global__ void zero(T *v);
            extern "C" void run(float *v) { zero<float><<<1, 1>>>(v); }
        """,
        "define.cu": """
            template <class T> __global__ void zero(T *v) { *v = 0; }
            template __global__ void zero<float>(float *);
        """,
    }
    project.write(one_library("stub", files, 'cuda_shared_library(KS, sources=["*.cu"])', CUDA))
    refused = project.refused("package", "src/stub:wheel").stderr
    assert "add `-static-global-template-stub=false`" in refused.partition("Linking")[2]


def test_a_pattern_that_exports_nothing_gets_a_warning(project):
    build = 'cuda_shared_library(KS, sources=["*.c"], exports=["f", "tpyo_*"])'
    project.write(one_library("typo", {"m.c": "int f(void) { return 1; }"}, build))
    stderr = project.package("src/typo:wheel").stderr
    assert "field `exports`: libk.so has no symbol that matches 'tpyo_*'" in stderr
    assert "'f'" not in stderr
