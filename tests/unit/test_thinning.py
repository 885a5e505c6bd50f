"""The thinner, on stand-ins for PyTorch's headers. gcc on the whole text says what is right."""

import random
import re
import runpy
import subprocess
from pathlib import Path

import pytest

import pants_cuda
from pants_cuda.compile.thin import thinner
from pants_cuda.compile.thin.cudafe_tool import with_refusing_stubs
from pants_cuda.errors import CudaError
from pants_cuda.sandbox.layout import CPYTHON_MOUNT, GCC, THINNER, TORCH_MOUNT
from support.project import REPOSITORY
from support.thinning_traps import TOOLCHAIN, TRAPS, UNUSED
from support.tools import plain_gcc

SAME_CODE = runpy.run_path(str(REPOSITORY / "build-support/same_code.py"))
FLAGS, differences = SAME_CODE["FLAGS"], SAME_CODE["differences"]
HEADERS = {"toolchain.h": GCC, "torch.h": TORCH_MOUNT, "Python.h": CPYTHON_MOUNT}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("thinning")
    for path in (THINNER, *HEADERS.values()):
        (folder / path).mkdir(parents=True)
    sources = Path(pants_cuda.__file__).parent.glob("compile/thin/data/*.c")
    checks = ("-Wall", "-Wextra", "-Werror", "-fsanitize=undefined", "-fsanitize-trap=all")
    output = folder / THINNER / thinner.PROGRAM
    subprocess.run([plain_gcc(), *checks, *sources, "-o", output], check=True)
    return folder


def gcc(folder, *arguments):
    done = subprocess.run(
        [plain_gcc(), "-std=c++20", "-w", *arguments], cwd=folder, capture_output=True, text=True
    )
    assert not done.returncode, done.stderr
    return done.stdout


def run_thinner(folder, purpose):
    argv = thinner.thin_command(purpose, "whole.ii", "thin.ii")
    return subprocess.run(argv, cwd=folder, capture_output=True, text=True, timeout=20)


def preprocess(folder, torch, source, python=""):
    for (name, mount), text in zip(HEADERS.items(), (TOOLCHAIN, torch, python)):
        (folder / mount / name).write_text(text)
    includes = "".join(f'#include "{mount}/{name}"\n' for name, mount in HEADERS.items())
    (folder / "source.cpp").write_text(includes + source)
    gcc(folder, "-E", "-I.", "source.cpp", "-o", "whole.ii")


def thinned(folder, torch, source, *, python="", purpose=thinner.FOR_HOST):
    preprocess(folder, torch, source, python)
    done = run_thinner(folder, purpose)
    assert not done.returncode, done.stdout
    return (folder / "thin.ii").read_text()


def faults(folder):
    whole, thin = (gcc(folder, *FLAGS, "-S", name, "-o", "-") for name in ("whole.ii", "thin.ii"))
    return list(differences(whole, thin))


def program(names, used):
    """The library has all these traps, and the source springs those that are `used`."""
    numbered = [(str(n), *TRAPS[name], name) for n, name in enumerate(names)]
    library = "".join(f"{text}\n{UNUSED}".replace("@", n) for n, text, _, _ in numbered)
    uses = (
        f"int use@() {{ {use} }}\n".replace("@", n) for n, _, use, name in numbered if name in used
    )
    return library, "".join(uses)


@pytest.mark.parametrize("name", TRAPS)
def test_the_thinned_text_means_the_same(folder, name):
    text = thinned(folder, *program([name], [name]))
    assert faults(folder) == []
    assert not re.search("(?i)idle", text)


@pytest.mark.parametrize("seed", range(12))
def test_so_it_does_with_any_uses_among_other_declarations(folder, seed):
    rng = random.Random(seed)
    names = rng.choices(list(TRAPS), k=25)
    text = thinned(folder, *program(names, rng.sample(names, 6)))
    assert faults(folder) == []
    assert not re.search("(?i)idle", text)


@pytest.mark.parametrize(
    ("trap", "lost"),
    [
        ("a member hides another", "int m0() { return 2; }"),
        ("virtual functions that nothing names", "int v0() { return 2; }"),
        ("things that run at the start", "inline int w0{note(4)};"),
        ("defined after its use", "inline int A0::m0() { return 1; }"),
    ],
)
def test_the_comparison_sees_a_lost_declaration(folder, trap, lost):
    text = thinned(folder, *program([trap], [trap]))
    assert lost in text
    (folder / "thin.ii").write_text(text.replace(lost, ""))
    assert faults(folder)


PYBIND = """
    struct _object; typedef _object PyObject; struct Tensor { PyObject *self; };
    extern PyObject *first_error, *second_error;
    namespace pybind11 { void f(); static void *table[] = {reinterpret_cast<void *>(f)}; }
"""


def python_header(minor):
    return f"""
        #pragma GCC diagnostic push
        extern "C" {{ struct _object {{ char c[{minor}]; }}; typedef _object PyObject; }}
        #pragma GCC diagnostic pop
        {'extern "C" { PyObject *PyNew(void); }' * minor}
    """


@pytest.mark.parametrize(
    ("purpose", "source", "shared"),
    [
        (thinner.FOR_HOST, "Tensor x;", True),
        (thinner.FOR_HOST, "int n = sizeof(PyObject);", False),
        (thinner.FOR_HOST, "void *bind() { return PyNew(); }", False),
        (thinner.FOR_DEVICE, "void *bind() { return PyNew(); }", True),
        (thinner.FOR_DEVICE, "template <int> void f(); void bind() { f<1>(); PyNew(); }", False),
        (
            thinner.FOR_DEVICE,
            "__attribute__((device)) int m, n; void f() { PyNew(); n = 1; }",
            False,
        ),
        (
            thinner.FOR_DEVICE,
            "const int n = sizeof(PyObject); __attribute__((global)) void k() { note(n); }",
            False,
        ),
    ],
)
def test_pythons_give_the_same_text_unless_the_source_reaches_their_headers(
    folder, purpose, source, shared
):
    texts = {
        thinned(folder, PYBIND, source, python=python_header(n), purpose=purpose) for n in (1, 2)
    }
    assert len(texts) == (1 if shared else 2)


@pytest.mark.parametrize(("source", "shared"), [("", True), ("int n = sizeof(zone);", False)])
def test_so_they_do_though_each_includes_other_parts_of_the_c_library(folder, source, shared):
    (folder / GCC / "sysroot").mkdir(exist_ok=True)
    texts = set()
    for number in (1, 2):
        libc = f"struct zone {{ int x[{number}]; }}; extern int unused{number}(int);"
        (folder / GCC / "sysroot/time.h").write_text(libc)
        python = f'#include "{GCC}/sysroot/time.h"'
        texts.add(thinned(folder, PYBIND, source, python=python))
    assert len(texts) == (1 if shared else 2)


def test_for_the_device_only_plain_host_functions_are_emptied(folder):
    library = """
        template <class T> __attribute__((global)) void kernel() {}
        inline int plain() { return note(1); }
        struct A { A() : x(note(2)) {} virtual int v() { return note(3); } int x; };
        constexpr int constant() { return true ? 0 : note(4); }
        inline auto deduced() { return note(5); }
        template <class T> struct B { int member() { return note(6); } };
        inline __attribute__((device)) int on_device() { return note(7); }
        inline void launches() { note(8); kernel<int>(); }
    """
    calls = "plain() + A().v() + constant() + deduced() + B<int>().member() + on_device()"
    source = f"int f() {{ launches(); return {calls}; }}"
    text = thinned(folder, library, source, purpose=thinner.FOR_DEVICE)
    assert re.findall(r"note\((\d)\)", text) == list("45678")
    gcc(folder, "-fsyntax-only", "thin.ii")


@pytest.mark.parametrize(
    ("purpose", "source", "reason"),
    [
        (thinner.FOR_HOST, "template struct Box<int>;", "a whole class"),
        (thinner.FOR_DEVICE, "template <class T> __attribute__((device)) T v;", "device variable"),
        (thinner.FOR_HOST, "int f() <% return 1; %>", "digraphs"),
        (thinner.FOR_HOST, "int f() { (}", "brackets"),
    ],
)
def test_it_gives_up_where_it_could_be_wrong(folder, purpose, source, reason):
    preprocess(folder, "template <class T> struct Box { int unnamed() { return 1; } };", source)
    done = run_thinner(folder, purpose)
    assert done.returncode == 1 and reason in done.stdout


def test_no_text_makes_it_crash(folder):
    preprocess(folder, *program(list(TRAPS), TRAPS))
    pieces, rng = re.split(r"(\s+|\b)", (folder / "whole.ii").read_text()), random.Random(1)
    words = [
        n for n, piece in enumerate(pieces) if piece.strip() and not set(piece) & set("()[]{}\"'#")
    ]
    statuses = set()
    for _ in range(150):
        changed = list(pieces)
        for n in rng.sample(words[60:], 150):
            changed[n] = rng.choice(("", pieces[rng.choice(words)]))
        (folder / "whole.ii").write_text("".join(changed))
        statuses.add(
            run_thinner(folder, rng.choice((thinner.FOR_HOST, thinner.FOR_DEVICE))).returncode
        )
    assert 0 in statuses and statuses <= {0, 1}


def test_a_stub_of_an_unknown_form_is_refused():
    declared = b"template <class T> static void __wrapper__device_stub_k(T &); "
    assert with_refusing_stubs(declared) == declared
    for stub in (
        b"void __wrapper__device_stub_k(T &x) { ::other(); }",
        b"void k() { ::cudaLaunchKernel(0, 0, 0, 0, 0, 0);}",
    ):
        with pytest.raises(CudaError, match="unknown"):
            with_refusing_stubs(stub)
