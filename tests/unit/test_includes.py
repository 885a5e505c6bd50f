import random
from posixpath import normpath

import pytest

from pants_cuda.errors import CudaError
from pants_cuda.graph import includes
from pants_cuda.graph.include_graph import IncludeGraph
from pants_cuda.graph.includes import Include, scan


def names(text):
    return [include.name for include in scan(text.encode(), "f").includes]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('#include "a.h"\n#include <b/c.h>', ["a.h", "b/c.h"]),
        ('  #  include"a.h" // "b.h"', ["a.h"]),
        ('/* x */ # /* y */ include /* z */ "a.h"', ["a.h"]),
        ('#inc\\\nlude \\  \n"a.h"', ["a.h"]),
        ('\ufeff#include "a.h"\r\n#include "b.h"\r#include "c.h"', ["a.h", "b.h", "c.h"]),
        ('// #include "a.h"\n/*\n#include "b.h"\n*/', []),
        ('auto s = "/*";\n#include "a.h"\nauto t = "*/";', ["a.h"]),
        ('char c = \'"\'; /* " */\n#include "a.h"', ["a.h"]),
        ('auto s = R"x(\n#include "a.h"\n/* )x";\n#include "b.h"', ["b.h"]),
        ("int n = 1'000;\n#error don't\n#include \"a.h\"", ["a.h"]),
        ('#if __has_include("a.h") || __has_include( <b.h> )\n#endif', ["a.h", "b.h"]),
        ('#include_next <a.h>\n#embed "b.bin" limit(1)\n%:include "c.h"', ["a.h", "b.bin", "c.h"]),
        ('asm(".incbin \\"a.bin\\"");', ["a.bin"]),
    ],
)
def test_includes_are_found(text, expected):
    assert names(text) == expected


def test_only_a_real_condition_makes_an_include_conditional():
    text = """
        #if !defined(GUARD)
        #define GUARD
        #include "always.h"
        #ifdef X
        #ifndef INNER
        #define INNER
        #include <nested.h>
        #endif
        #endif
        #include "again.h"
        #else
        #include "else.h"
        #endif
    """
    assert scan(text.encode(), "f").includes == (
        Include("always.h", True, False),
        Include("nested.h", False, True),
        Include("again.h", True, False),
        Include("else.h", True, True),
    )


def test_a_source_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(includes, "MAX_BYTES", 10)
    with pytest.raises(CudaError, match=r"big\.cu is over the limit"):
        scan(b" " * 11, "big.cu")


@pytest.mark.parametrize("seed", range(30))
def test_an_include_after_any_whole_code_is_found(seed):
    pieces = ["x", " ", "\n", '"a\\"/*"', "'\\''", "/* \" ' */", '// " /*\n', 'R"(\n")"', "#", "é"]
    rng = random.Random(seed)
    noise = " ".join(rng.choices(pieces, k=200))
    assert "wanted.h" in names(f'{noise}\n#include "wanted.h"\n{noise}')


@pytest.mark.parametrize("seed", range(30))
def test_any_bytes_are_scanned_without_an_error(seed):
    pieces = [b"#", b"include", b"if", b"else", b"endif", b"define", b'"', b"<", b">", b"\\", b"\n"]
    pieces += [b"/*", b'R"(', b"\xff", b"\0", b" ", b"__has_include(", b"!defined(", b"../"]
    content = b"".join(random.Random(seed).choices(pieces, k=2000))
    assert closure({"a.cu": content}, "a.cu", ["."]).paths == ("a.cu",)


def closure(files, source, include_dirs=(), **options):
    graph = IncludeGraph([source], include_dirs, **options)
    while wanted := graph.wanted():
        real = {path: normpath(path) for path in wanted if normpath(path) in files}
        texts = {path: files[path] for path in real.values()}
        graph.add(real, {p: t if isinstance(t, bytes) else t.encode() for p, t in texts.items()})
    return graph.closure(source)


def test_includes_are_followed_as_the_compiler_would():
    files = {
        "src/a.cu": '#include "../b[1].h"\n#include <near.h>\n#include <c.h>\n#include "../../o.h"',
        "b[1].h": '#include "src/a.cu"',
        "src/near.h": "",
        "inc/c.h": "#include_next <c.h>",
        "more/c.h": "",
        "inc/unused.h": "",
    }
    found = closure(files, "src/a.cu", ["inc", "more"])
    assert set(map(normpath, found.paths)) == {"b[1].h", "inc/c.h", "more/c.h", "src/a.cu"}
    assert found.external == {"near.h", "../../o.h"}


def test_what_pytorch_includes_of_pythons_headers_is_guessed():
    files = {
        "binding.cpp": "#include <torch/extension.h>",
        "ops.cpp": "#include <torch/library.h>",
        "py/Python.h": '#include "object.h"',
        **dict.fromkeys(("py/object.h", "py/frameobject.h", "py/datetime.h"), ""),
    }
    _, *guessed = closure(files, "binding.cpp", ["py"]).paths
    assert guessed == ["py/Python.h", "py/frameobject.h", "py/object.h"]
    assert "Python.h" in closure(files, "binding.cpp").external
    assert closure(files, "ops.cpp", ["py"]).paths == ("ops.cpp",)


def test_forced_includes_are_inputs():
    assert closure({"a.c": "", "x/f.h": ""}, "a.c", forced=["x/f.h"]).paths == ("a.c", "x/f.h")


def test_an_include_by_macro_is_guessed_from_the_names_in_macros():
    files = {"a.cu": '#define TABLE "t.txt"\n#include NAME', "t.txt": "", "d.h": "", "other.h": ""}
    assert closure(files, "a.cu", hints=["d.h"]).paths == ("a.cu", "d.h", "t.txt")


def test_a_macro_that_ends_in_r_starts_no_raw_string():
    assert "a.h" in names('f("%" PRIxPTR"(hex)");\n#include "a.h"')
