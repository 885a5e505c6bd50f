"""What each part keeps of its packages, and where it puts it.

A recipe is plain data, so that it can go into a cache key. Patterns match whole paths.

- `drop`: patterns of members that are left out, whatever `keep` says.
- `keep`: [package pattern, member pattern, new path]. The first match wins, and an empty path
  leaves the member out. A package matches as `name` or as `name-version`.
- `links`: [path, target] of links to add.
- `edits`: [path pattern, text pattern] of text to delete.
- `bytecode`: the sha256 of the Python that compiles the part's modules, if any does, or `own`.
"""

from __future__ import annotations

import re
from typing import Any

from pants_cuda.errors import CudaError
from pants_cuda.facts.cuda_libs import LIBS
from pants_cuda.facts.lock import Part, builtin_lock, shipped_lock
from pants_cuda.facts.platforms import DEFAULT_PLATFORM, PLATFORMS
from pants_cuda.facts.pythons import Python

TOOL_PYTHON = "python3.14"
# Where the libraries of a wheel that has no stubs lie, until stubs are made of them.
WHOLE = "whole"
NOTICES = "notices"  # A part that keeps only the licences of its package.
INTERPRETER = "interpreter"  # A CPython that runs a project's own build.

_ANY = ".*"
_SAME = r"\g<0>"
_TARGET = "targets/x86_64-linux"
_LIBGCC = ["libgcc", r"lib/libgcc_s\.so\.1", _SAME]
_NVIDIA_LICENCE = [
    _ANY,
    r"([^/]+\.dist-info(/licenses)?|nvidia/\w+)/(?i:license)(\.txt)?",
    "LICENSE",
]
_NVIDIA_SHARED = [_ANY, r"nvidia/.*/(lib[^/]+\.so[.0-9]*|[^/]+\.dll)", r"lib/\1"]
_HEADERS_AND_STUBS = [
    [_ANY, rf"{_TARGET}/(include/.*)", r"\1"],
    [_ANY, rf"{_TARGET}/lib/(stubs/[^/]+\.so)", r"\1"],
    [_ANY, rf"(?:{_TARGET}|nvidia/[^/]+/cccl)/(lib/cmake/.*\.cmake)", r"\1"],
    [_ANY, r".*\.py", ""],
    [_ANY, r"(?:nvidia/[^/]+|cutlass_library/source(?:/tools/util)?)/(include/.*)", r"\1"],
]
# Of a `cuda_locked_library`. For Windows, conda puts under `Library` what Linux has at the top.
_LIBRARY = [
    [_ANY, r"info/licenses/(.*)", r"licenses/{package}/\1"],
    [
        _ANY,
        r"[^/]+\.dist-info/(?:licenses/)?((?i:licen[cs]e|copying|notice).*)",
        r"licenses/{package}/\1",
    ],
    [_ANY, r"(info|bin|man|share/(doc|man)|[^/]+\.(dist-info|data))/.*|.*\.pyc?", ""],
    [_ANY, r"(?:Library/)?(.*)", r"\1"],
]
_WHOLE_WHEEL = [[_ANY, _ANY, _SAME]]

# NVIDIA's wheels have the same layout as its conda packages, two folders down.
_TOP = "(?:nvidia/[^/]+/)?"
_NVCC = [
    [_ANY, rf"{_TOP}(bin/bin2c)", r"\1"],
    [_ANY, rf"{_TOP}(bin/(nvcc|ptxas|cudafe\+\+|nvlink|fatbinary|nvcc\.profile|crt/.*))", r"\1"],
    [_ANY, rf"{_TOP}(nvvm/(bin/cicc|libdevice/.*))", r"\1"],
    ["libstdcxx", r"lib/libstdc\+\+\.so\.6\.0\.\d+", "lib/libstdc++.so.6"],
    _LIBGCC,
]
_RUNTIME = [
    _NVIDIA_SHARED,
    [_ANY, r".*/(libcudart_static\.a|libcudadevrt\.a|cudadevrt\.lib)", r"lib/\1"],
    _NVIDIA_LICENCE,
]
_STATIC = [
    [_ANY, rf"{_TARGET}/(lib/lib(nvrtc|nvrtc-builtins|nvptxcompiler)_static\.a)", r"\1"],
    ["cuda-nvrtc-static", "info/licenses/LICENSE", "LICENSE"],
]
_SANITIZER = [
    [_ANY, r"(?:compute-sanitizer|nvidia/[^/]+/(?:bin|lib|compute-sanitizer))/([^/]+)", r"bin/\1"],
    _LIBGCC,
]
_PYTHON_HEADERS = [
    [_ANY, r"include/(?:python3\.\d+t?/)?(.*)", r"include/\1"],
    [_ANY, r"libs/(python3\d*t?\.lib)", r"lib/\1"],
]
_PYTHON = [
    ["python", r"bin/python3\.\d\d|lib/python3\.\d\dt?/.*", _SAME],
    [_ANY, r"lib/lib[a-z0-9]+\.so\.[.0-9]+", _SAME],
]
_PROGRAMS = [
    ["pkg-config", r"bin/pkg-config\.bin", "bin/pkg-config"],
    ["pkg-config|ncurses|pcre2|libiconv|libglib|libcapstone", "bin/.*", ""],
    [_ANY, r"bin/[^/.]+|lib/lib[\w.-]+\.so\.[.0-9]+", _SAME],
]
# With none of git's transports, since it reaches only repositories that are on the disk.
_GIT = [
    [_ANY, r"bin/(git|openssl|patch)|lib/lib[\w.-]+\.so\.[.0-9]+", _SAME],
    ["git", r"libexec/git-core/git-(submodule|sh-setup|sh-i18n)", _SAME],
]
_PYTHON_UNUSED = [
    r".*/__pycache__/.*",
    r"lib/python[^/]+/((\w+/)?tests?|idlelib|tkinter|turtledemo|ensurepip|pydoc_data|config-[^/]+)/.*",
    # Their libraries aren't in the part, and the worker's own must not stand in.
    r".*/lib-dynload/(_curses|_sqlite3|_tkinter|_uuid|readline).*",
    r".*/lib-dynload/(_test|_ctypes_test|_xx|xx).*",
]
# Microsoft's spellings, which mingw-w64 has only in lower case.
_WINDOWS_HEADERS = (
    *("BaseTsd", "DbgHelp", "Psapi", "ShlObj", "Shlwapi", "TlHelp32", "VersionHelpers"),
    *("WS2tcpip", "WinBase", "WinDef", "WinSock2", "Windows", "Winsock2"),
)
_GCC_UNUSED = [
    r".*/(gconv|locale|plugin|finclude|install-tools|audit)/.*",
    r".*/sysroot/(etc|sbin|usr/(bin|sbin|libexec|share))/.*",
    r".*/sysroot/usr/lib64/lib(c|m|m-[.0-9]+|mvec|pthread)\.a",
    r"libexec/.*/(cc1obj|cc1objplus|lto1|gcc)",
    r"bin/.*(-(gcov.*|gprof|c\+\+|ld\.bfd)|\.cfg)",
    r".*/lib(a|hwa|l|t|ub)san[^/]*",
    r".*/lib(iberty|itm|gomp)\.a",
    r"lib/gcc/.*/lib(gomp|itm|atomic|quadmath)\.so[.0-9]*",
    r".*/lib(stdc\+\+|atomic)(-6\.dll|\.dll\.a)",
    r".*-gdb\.py",
]


def tool_part(name: str) -> Part:
    """A part of the shipped lock of helper programs."""
    tools = shipped_lock("tools")
    part = tools and tools.find(name)
    if not part:
        raise CudaError(f"The shipped tools.json or its `{name}` is missing. Reinstall pants-cuda.")
    return part


def interpreter_part(python: Python) -> Part:
    """The release whose headers are locked, with the libraries of the tools' own Python."""
    headers = builtin_lock("pythons").find(f"python{python.name}/{DEFAULT_PLATFORM}")
    assert headers
    libraries = (package for package in tool_part("python").packages if package.name != "python")
    return Part(INTERPRETER, (*headers.packages, *libraries))


def _gcc(platform: str) -> dict[str, Any]:
    triple = PLATFORMS[platform].triple
    # manylinux_2_28 has the libstdc++ of GCC 8.5. What is newer is linked statically.
    compat = r"(.*/)?lib/libstdc\+\+\.so\.6\.0\.25"
    keep = [
        [_ANY, compat, "compat/libstdc++.so"],
        [r".*-8\.5\.0", _ANY, ""],
        [_ANY, r".*/libstdc\+\+\.so[.0-9]*", ""],
        ["libgomp", r"lib/libgomp\.so\.1\.0\.0", "openmp/libgomp.so.1"],
        ["libgomp", r".*/RUNTIME\.LIBRARY\.EXCEPTION[^/]*", "openmp/LICENSE"],
        ["libwinpthread", r"info/licenses/.*winpthreads/COPYING", "openmp/LICENSE.winpthreads"],
        [_ANY, r"Library/bin/(lib(gomp|gcc_s_seh|winpthread)-1\.dll)", r"openmp/\1"],
        [_ANY, r".*\.dll", ""],
        [_ANY, rf"(bin|lib/gcc|libexec/gcc|{triple})/.*", _SAME],
    ]
    links = [[f"{triple}/lib/libgomp.so", "../../openmp/libgomp.so.1"]]
    if PLATFORMS[platform].windows:
        include = f"{triple}/sysroot/usr/include"
        links += [[f"{include}/{name}.h", f"{name.lower()}.h"] for name in _WINDOWS_HEADERS]
    return {
        "drop": _GCC_UNUSED,
        "keep": keep,
        "links": links,
        # conda's gcc would write its own prefix into every library that it links.
        "edits": [[r"lib/gcc/.*/specs", r"%\{!static:-rpath [^}]*\}"]],
    }


def _compiled(rules: dict[str, Any]) -> dict[str, Any]:
    python = next(package for package in tool_part("python").packages if package.name == "python")
    return {**rules, "bytecode": python.sha256}


def _rules(name: str) -> dict[str, Any] | None:
    kind, *rest = name.split("/")
    for_platform = bool(rest) and rest[-1] in PLATFORMS
    if kind == "lib" and rest:
        if for_platform:
            return {"drop": [r".*\.alt\..*"], "keep": [_NVIDIA_SHARED, _NVIDIA_LICENCE]}
        files = "|".join(LIBS[rest[0]].files) if rest[0] in LIBS else ""
        whole = [_ANY, rf"nvidia/[^/]+/lib/(lib(?:{files})\.so)\.\d+", rf"{WHOLE}/\1"]
        return {"keep": [*_HEADERS_AND_STUBS, whole, _NVIDIA_LICENCE]}
    if for_platform:
        if re.fullmatch(r"gcc\d+", kind):
            return _gcc(rest[-1])
        if re.fullmatch(r"python3\.\d+t?", kind):
            return {"keep": _PYTHON_HEADERS}
        keep = {"runtime": _RUNTIME, "library": _LIBRARY, "static": _STATIC}.get(kind)
        return {"keep": keep} if keep else None
    if name == INTERPRETER:
        return {"drop": _PYTHON_UNUSED, "keep": _PYTHON, "bytecode": "own"}
    if name == "utilities":
        return {"keep": _PROGRAMS, "links": [["bin/sh", "bash"]]}
    if name == "git":
        links = [[f"libexec/git-core/{n}", "../../bin/git"] for n in ("git", "git-upload-pack")]
        return {"keep": _GIT, "links": links}
    if name == "python":
        return _compiled({"drop": _PYTHON_UNUSED, "keep": _PYTHON})
    if name in ("python-packages", "pip", "setuptools"):
        return _compiled({"drop": [r"[^/]+\.data/.*"], "keep": _WHOLE_WHEEL})
    keep = {
        "nvcc": _NVCC,
        "qemu": _PROGRAMS,
        "headers": _HEADERS_AND_STUBS,
        "sanitizer": _SANITIZER,
        "cuobjdump": [[_ANY, rf"{_TOP}(bin/(cuobjdump|nvdisasm))", r"\1"], _LIBGCC],
        "nvvm": [[_ANY, r".*/libnvvm\.so\.4(\.0\.0)?", "lib64/libnvvm.so"]],
        "patchelf": [[_ANY, r"[^/]+\.data/scripts/patchelf", "bin/patchelf"]],
        "cmake": [
            [_ANY, r"cmake/data/(bin/cmake|share/cmake-[^/]+/(Modules|Templates)/.*)", r"\1"]
        ],
        "ninja": [[_ANY, r"[^/]+\.data/scripts/ninja", "bin/ninja"]],
        NOTICES: [[_ANY, r"(?:info/licenses|nvidia/[^/]+/cccl)/(LICENSE|COPYING)", r"\1"]],
        "rattler": _WHOLE_WHEEL,
        "version-packages": _WHOLE_WHEEL,
    }.get(name)
    return {"keep": keep} if keep else None


def recipe(part_name: str) -> dict[str, Any]:
    rules = _rules(part_name)
    if rules is None:
        raise CudaError(
            f"This pants-cuda doesn't know the part `{part_name}`. "
            "Write the lock again with `pants cuda-lock`."
        )
    empty: dict[str, Any] = {"drop": [], "links": [], "edits": [], "bytecode": None}
    return {**empty, **rules}
