"""The text edits and checks that make the device agree with a Windows host."""

import re

import pytest

from pants_cuda.binaries.image import Image
from pants_cuda.binaries.pe import Pe
from pants_cuda.compile.mingw import edits, launches, wide
from pants_cuda.compile.mingw.preprocessed import user_tokens
from pants_cuda.compile.mingw.records import with_windows_layout
from pants_cuda.errors import CudaError
from pants_cuda.facts.cuda_libs import CUDART, USUAL_LIBS
from pants_cuda.facts.platforms import PLATFORMS
from pants_cuda.link.rename_tool import renamed
from support.native import make_dll, make_fatbin

WINDOWS = PLATFORMS["win_amd64"]


def preprocessed(source, system=""):
    return f'\n# 1 ".cuda/gcc/include/x.h" 1 3\n{system}\n# 1 "src/a.cu"\n{source}\n'


def laid_out(source):
    text = preprocessed(source)
    return with_windows_layout(text, list(user_tokens(text))).split('"src/a.cu"\n')[1].strip()


def must_swap(source, system="", host_only=False):
    uses, text = wide.WideTypeUses(char16_is_host_only=host_only), preprocessed(source, system)
    uses.add(text, user_tokens(text))
    return uses.must_swap()


@pytest.mark.parametrize(
    ("text", "swapped"),
    [
        ("wchar_t a; char16_t b;", "char16_t a; wchar_t b;"),
        ("""L"a" u"b" L'c' u'd' LR"(e)" """, """u"a" L"b" u'c' L'd' uR"(e)" """),
        ("1'000 + sizeof(wchar_t) + 'a'", "1'000 + sizeof(char16_t) + 'a'"),
        ("""'"' wchar_t '"' u8'"' L'"'""", """'"' char16_t '"' u8'"' u'"'"""),
        ('my_wchar_t wchar_t2 1L NULL"" u8"wchar_t" U"\\" wchar_t" R"x(\n)" wchar_t\n)x"', None),
    ],
)
def test_wide_types_trade_names_outside_literals(text, swapped):
    assert wide.swap_wide_types(text) == (swapped or text)
    assert wide.swap_wide_types(wide.swap_wide_types(text)) == text


def test_the_type_that_a_source_uses_gets_two_bytes():
    assert must_swap("int a;", system="wchar_t b; char16_t c;")
    assert must_swap('wchar_t a; auto b = "char16_t";')
    assert not must_swap("char16_t a;", system="wchar_t b;")
    assert must_swap("wchar_t a; char16_t b;", host_only=True)


@pytest.mark.parametrize("wide_use", ["wchar_t a;", "WCHAR a;", "auto a = L'a';"])
@pytest.mark.parametrize(("use", "host_only"), [("char16_t b;", False), ('auto b = u"b";', True)])
def test_both_types_in_one_source_are_refused(wide_use, use, host_only):
    with pytest.raises(CudaError, match=r"src/a\.cu:3: error: .* wchar_t at src/a\.cu:1\."):
        must_swap(f"{wide_use}\n\n{use}", host_only=host_only)


@pytest.mark.parametrize(
    "source",
    [
        "struct A : B { public: int a = b ? c : d; enum E : char { X }; enum F : int; };",
        "struct A { A() : a(1) {} };",
        "template <class T> struct A *f(T t) { again: for (int i : t) switch (i) { case 1: ; } }",
        "union U { int a : 3; char b : 2; }; enum class E : int { X };",
        "struct A { va_list *a; void f(va_list b); }; void g() { va_list c; }",
    ],
)
def test_other_colons_and_uses_of_va_list_are_left_alone(source):
    assert laid_out(source) == source


@pytest.mark.parametrize(
    "before",
    [
        "",
        "S() : x{1}, y{2} {} private:",
        "void f(T t = {}) const { if (t) {} }",
        "bool operator<(S s) const { return x < s.x; }",
        "struct Inner { int y; }; Box<void(int)> box{};",
    ],
)
def test_a_run_of_bit_fields_is_fenced_wherever_it_is(before):
    fenced = laid_out(f"namespace n {{ template <class T> class S {{ {before} int a : 3; }}; }}")
    assert f"{before} int : 0; int a : 3; int : 0; }}" in fenced


def test_types_of_unknown_size_must_be_of_one_size():
    assert "static_assert(sizeof(Kind) == sizeof(int)" in laid_out(
        "struct S { Kind a:1; int b:1; };"
    )


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("struct __attribute__((packed)) S { int a : 3; };", "packed"),
        ("struct S { int a : 3; } __attribute__((packed));", "packed"),
        ("#pragma pack(push, 1)\nstruct S { int a : 3; };", "packed"),
        ("struct S { char a; int : 0; };", "zero-width"),
        ("struct S { char a; int : 4; };", "unnamed"),
        ("struct S { int a : 3, b; };", "whole members"),
        ("struct S { std::va_list list; };", "va_list"),
        ("char a[sizeof(std::va_list)];", "va_list"),
    ],
)
def test_layouts_that_cannot_agree_are_refused(source, reason):
    with pytest.raises(CudaError, match=rf"src/a\.cu:\d: error: .*{reason}"):
        laid_out(source)


def test_packing_ends_with_its_pragma():
    assert "int : 0" in laid_out("#pragma pack(push,1)\n#pragma pack(pop)\nstruct S { int a:3; };")


def test_an_edit_that_no_longer_applies_is_an_error():
    text = "#include <features.h>\n#if defined(_WIN32) || defined(_MSC_VER) && defined(_WIN64)"
    names = ("crt/host_config.h", "crt/host_runtime.h", "crt/math_functions.h")
    names += ("crt/math_functions.hpp", "cuda_bf16.hpp", "cuda_fp16.hpp", "new.hpp")
    headers = dict.fromkeys((*names, "sm_20_intrinsics.hpp", "sm_32_intrinsics.hpp"), text)
    edited = edits.edit_headers(headers)
    assert edited["new.hpp"] == "#include <features.h>\n#if defined(_WIN32) || defined(_WIN64)"
    assert not re.search("_WIN32|features", edited["crt/host_config.h"])
    with pytest.raises(CudaError, match=r"cuda_fp16\.hpp has no"):
        edits.edit_headers({**headers, "cuda_fp16.hpp": "rewritten"})


def test_argument_sizes_come_from_the_ptx():
    ptx = """.visible .entry plain() {}
        .entry _Z1k(.param .align 8 .b8 _Z1k_param_0[24], .param .u16 _Z1k_param_1,
                    .param .u64 .ptr .align 1 _Z1k_param_2) {}"""
    assert launches.parameter_sizes(ptx) == {"plain": [], "_Z1k": [24, 2, 8]}
    stub = "void __device_stub__Z1k(S&, short, int *);\n"
    stub += "void __device_stub__Z1k(S &__par0, short __par1, void (*__par2)(int)) { launch; }"
    asserted = launches.with_sizes_asserted(stub, ptx)
    assert re.findall(r"sizeof\(__par\d\) == (\d+)", asserted) == ["24", "2", "8"]


def test_a_registered_kernel_must_be_in_the_fatbin():
    stub = "__cudaRegisterEntry(__T0, ((void ( *)(int, int))k<1, 2> ), add, (-1)); "
    stub += "__cudaRegisterEntry(__T0, ((void ( *)(void))e), _Z4lostv, (-1));"
    image = Image.of(make_fatbin(cubins=["90"]), "the fatbin")
    assert launches.registered_kernels(stub) == ["add", "_Z4lostv"]
    launches.check_kernels(["add"], image)
    with pytest.raises(CudaError, match="the fatbin lacks: _Z4lostv"):
        launches.check_kernels(launches.registered_kernels(stub), image)
    with pytest.raises(CudaError, match="can't check"):
        launches.registered_kernels("__cudaRegisterEntry(some new form)")


@pytest.mark.parametrize("bound", ["(-1)", "64", "(Tile<64, 2> ::THREADS)", "((int)(f(1, ')')))"])
@pytest.mark.parametrize("kernel", ["k", "k<(char)44, (Mode)','> ", "k<void (*)(int, int), '('> "])
def test_a_registration_is_read_whatever_its_expressions_are(kernel, bound):
    stub = f"__cudaRegisterEntry(__T0, ((void ( *)(int *, long)){kernel}), _Z1k, {bound}); " * 2
    assert launches.registered_kernels(stub) == ["_Z1k", "_Z1k"]


def test_the_arguments_of_a_kernel_that_is_not_named_as_its_stub_are_checked():
    stub = """
        void __device_stub__Z5plainl(long __par0){__cudaLaunch(((char *)((void ( *)(long))plain)));}
        __cudaRegisterEntry(__T0, ((void ( *)(long))plain), plain, (-1));
    """
    asserted = launches.with_sizes_asserted(stub, ".entry plain(.param .u32 plain_param_0) {}")
    assert 'sizeof(__par0) == 4, "Argument 1 of the kernel plain ' in asserted


def test_imports_are_renamed_in_place():
    dll = make_dll(imports={"libgcc_s_seh-1.dll": ["f"], "KERNEL32.dll": ["g"]})
    edited = renamed(dll, {"libgcc_s_seh-1.dll": "gcc_s-01234567.dll"})
    assert Pe(Image.of(edited, "x")).imports == {"gcc_s-01234567.dll": ["f"], "KERNEL32.dll": ["g"]}


@pytest.mark.parametrize(
    ("major", "names"),
    [
        (12, "cudart64_12 nvJitLink_120_0 nvrtc64_120_0 cublasLt64_12 cublas64_12 curand64_10"
             " cufft64_11 cusparse64_12 cusolver64_11"),
        (13, "cudart64_13 nvJitLink_130_0 nvrtc64_130_0 cublasLt64_13 cublas64_13 curand64_10"
             " cufft64_12 cusparse64_12 cusolver64_12"),
    ],
)  # fmt: skip
def test_dlls_have_the_names_that_nvidias_wheels_give_them(major, names):
    files = [(lib, file) for lib in (CUDART, *USUAL_LIBS) for file in lib.files]
    ours = [lib.file_name(file, major, WINDOWS) for lib, file in files]
    assert ours == [f"{name}.dll" for name in names.split()]
    assert all(re.fullmatch(lib.shipped, name) for (lib, _), name in zip(files, ours))
