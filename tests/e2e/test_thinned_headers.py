"""Sources that try to make thinning change a kernel. Plain nvcc says what is right.

They include the real PyTorch's lighter headers. `build-support/check_thinning.py` takes the rest.
"""

import random

import pytest

from pants_cuda.binaries import fatbin
from pants_cuda.binaries.image import Image
from support.packages import members
from support.project import nonce

SEED = 25
TYPES = ("c10::Half", "c10::BFloat16", "c10::Float8_e5m2", "float", "double", "int", "long")
BUILD = """
    cuda_torch(name="torch", version="2.11.0")
    cuda_library(name="lines", sources=["lines.cu"], nvcc_flags=["-lineinfo"], torch_api="full")
    cuda_extension(name="ext", module="thin", sources=["*.c*", "!lines.cu"], torch_api="full",
                   dependencies=[":lines"])
    cuda_wheel(name="wheel", dependencies=[":ext"], toolchains=["toolchains:cu130"],
               torch=[":torch"], pythons=["3.11", "3.12"], archs="90")
"""
NUMBERS = """
#include <c10/util/BFloat16.h>
#include <c10/util/Float8_e5m2.h>
#include <c10/util/Half.h>
"""
KERNEL = "template <class T> __global__ void {}(T *x) {{ *x = T(float(*x) * {}); }}\n"


def overloads(rng, name):
    """Which of PyTorch's operators is taken decides each result's type, and so the code."""
    pairs = [
        (rng.choice(TYPES[:3]), rng.choice(TYPES[3:]))[:: rng.choice((1, -1))] for _ in range(12)
    ]
    sums = (
        f"__global__ void {name}{n}({a} a, {b} b, double *out)"
        f" {{ *out = a {rng.choice('+-*/')} b; out[1] = sizeof(a + b); }}\n"
        for n, (a, b) in enumerate(pairs)
    )
    return NUMBERS + "".join(sums)


def sources(rng):
    first, second, third = (rng.choice(TYPES) for _ in range(3))
    return {
        "overloads.cu": f"""#include <Python.h>
            {overloads(rng, "sum")}
            static PyObject *unused_on_the_device(PyObject *, PyObject *) {{ return 0; }}
            static int helper() {{ return 1; }}
            extern "C" PyObject *PyInit_thin() {{
                return helper() ? unused_on_the_device(0, 0) : PyLong_FromLong(1);
            }}
        """,
        "lines.cu": overloads(rng, "with_lines"),
        # `toString` is a plain function of PyTorch's, which is emptied for cicc.
        "emptied.cu": f"""{NUMBERS}
            #include <c10/util/Exception.h>
            {KERNEL.format("only_from_pytorch", 2)}
            template <class T> void launch() {{ only_from_pytorch<T><<<1, 1>>>(nullptr); }}
            #undef TORCH_CHECK
            #define TORCH_CHECK(...) launch<{first}>(); throw 1
            #include <c10/core/QScheme.h>
            std::string name_of(c10::QScheme scheme) {{ return toString(scheme); }}
        """,
        # No name leads from the binding to the kernel.
        "bound.cu": f"""#include <Python.h>
            {NUMBERS}
            {KERNEL.format("only_from_a_binding", 3)}
            template <class T>
            void operator<<(std::ios &, T *x) {{ only_from_a_binding<<<1, 1>>>(x); }}
            PyObject *bound(std::ios &to, {second} *x) {{ to << x; return Py_None; }}
        """,
        "version.cu": f"""#include <Python.h>
            {NUMBERS}
            {KERNEL.format("by_macro", "PY_MINOR_VERSION")}
            template __global__ void by_macro({third} *);
            const int size = sizeof(PyTypeObject);
            __global__ void by_layout(int *out) {{ *out = size; }}
        """,
        "host.cpp": """#include <Python.h>
            #include <c10/util/Half.h>
            float twice(c10::Half x) { return x * 2; }
        """,
    }


def ptx_of(wheel):
    (library,) = (data for name, data in members(wheel).items() if name.endswith("gnu.so"))
    image = Image.of(library, "the module")
    return [fatbin.payload(image, e).decode() for e in fatbin.entries(image) if e.kind == "ptx"]


@pytest.fixture(scope="module")
def built(project):
    salt, files = nonce(), sources(random.Random(SEED))
    project.write(
        {
            "src/thin/BUILD": BUILD,
            "src/thin/pyproject.toml": '[project]\nname = "thin"\nversion = "1.0"\n',
            **{
                f"src/thin/{n}": f"{t}\nint salt_{n.partition('.')[0]} = {salt};\n"
                for n, t in files.items()
            },
        }
    )
    run = project.package("src/thin:wheel")
    return run, [ptx_of(wheel) for wheel in sorted(run.wheels)]


def test_the_ptx_is_plain_nvccs_for_each_python(project, built):
    plain = project.run("--no-cuda-staged", "package", "src/thin:wheel")
    _, texts = built
    assert texts == [ptx_of(wheel) for wheel in sorted(plain.wheels)]
    assert [len(of_python) for of_python in texts] == [5, 5]
    assert sum(one != other for one, other in zip(*texts)) == 1
    for kernel in ("only_from_pytorch", "only_from_a_binding"):
        assert kernel in "".join(texts[0])


def test_a_kernel_that_cicc_missed_costs_a_compile_with_the_whole_headers(built):
    lines = [line for line in built[0].stderr.splitlines() if "whole headers" in line]
    assert {line.split()[2] for line in lines} == {"src/thin/emptied.cu", "src/thin/bound.cu"}
    assert all("a kernel has no device code" in line for line in lines)


@pytest.mark.parametrize(
    ("step", "times"),
    [
        ("Parse src/thin/overloads.cu for compute_90", 1),
        ("Parse src/thin/overloads.cu for the host", 2),
        ("Parse src/thin/version.cu for compute_90", 2),
        ("Preprocess src/thin/host.cpp", 2),
        ("Compile src/thin/host.cpp", 1),
    ],
)
def test_what_pythons_headers_dont_reach_is_done_once(built, step, times):
    assert len(built[0].ran(step)) == times


def test_no_function_seems_unused_for_lack_of_the_bindings(built):
    assert "never referenced" not in built[0].stderr


def test_an_error_is_the_compilers_own_on_the_whole_text(project, built):
    project.write({"src/thin/host.cpp": "#include <c10/util/Half.h>\nc10::Haf wrong;\n"})
    printed = project.refused("package", "src/thin:wheel").stderr
    assert "did you mean 'Half'?" in printed
