"""Turns the linker's complaints into advice."""

from __future__ import annotations

import re
from collections.abc import Collection

from pants_cuda.facts.cuda_libs import lib_linked_as, lib_providing

_UNDEFINED = re.compile(r"undefined references? to `([^'\n]+)'")
_MOST_SYMBOLS, _MOST_LINES = 5, 30
# Only a kernel launch makes the compiler declare a template's instance as hidden.
_HIDDEN_TEMPLATE = re.compile(r"hidden symbol `_Z\w*I\w*E\w*' isn't defined")
_PYTHON_SYMBOL = re.compile(r"_?Py[A-Z_a-z]\w*")


def without_python_symbols(output: str) -> str:
    """Drops the complaints about Python's symbols.

    An extension's link lists all that the interpreter will supply, which is no fault.
    """
    kept: list[str] = []
    for line in output.splitlines():
        undefined = _UNDEFINED.search(line)
        if undefined and _PYTHON_SYMBOL.fullmatch(undefined[1]):
            if kept and ": in function " in kept[-1]:
                kept.pop()
        else:
            kept.append(line)
    return "\n".join(kept)


def undefined_symbols(output: str) -> list[str]:
    return list(dict.fromkeys(_UNDEFINED.findall(output)))


def shortened(output: str) -> str:
    """The first complaint about each of the first few missing symbols, and all other lines."""
    symbols = undefined_symbols(output)
    waiting = set(symbols[:_MOST_SYMBOLS])
    kept: list[str] = []
    context: list[str] = []
    for line in output.splitlines():
        undefined = _UNDEFINED.search(line)
        if ": in function " in line:
            context = [line]
        elif not undefined or undefined[1] in waiting:
            waiting.discard(undefined[1] if undefined else "")
            kept += (*context, line)
            context = []
    if len(kept) > _MOST_LINES:
        kept[_MOST_LINES:] = [f"... and {len(kept) - _MOST_LINES} more lines."]
    if len(symbols) > _MOST_SYMBOLS:
        kept.append(f"... and {len(symbols) - _MOST_SYMBOLS} more undefined symbols.")
    return "\n".join(kept)


def advice(output: str, linked: Collection[str] = ()) -> str:
    """The usual cure for a failed link, if there is one.

    `linked` names the dependencies that the binary has already.
    """
    if re.search(r"relocation truncated to fit|relocation overflow|offset overflow", output):
        return (
            "The library is over the 2 GB that relocations can span. Compress its device code"
            " (`-Xfatbin=-compress-all` in `nvcc_flags`, or `--compress-mode=size` from CUDA 12.8),"
            " build fewer SMs (`archs`, `only_archs`), or split it into several"
            " cuda_shared_library targets."
        )
    if "cannot execute 'lto1'" in output:
        return "This gcc has no link-time optimiser. Remove -flto from `host_flags`."
    for name in re.findall(r"cannot find -l([\w+-]+)", output):
        if lib := lib_linked_as(name.removesuffix("_static")):
            return f'Take -l{name} out of `link_flags`, and add cuda_libs=["{lib}"].'
    symbols = undefined_symbols(output)
    if _HIDDEN_TEMPLATE.search(output) and "cudart" in linked:
        return (
            "From CUDA 13, nvcc lets a file launch only the instances of a kernel template that it"
            " defines itself. If this is one, add `-static-global-template-stub=false` to"
            " `nvcc_flags` of both files' targets."
        )
    # NVIDIA writes `cudaMalloc` and `cublasSgemm`, in C, so `cuda_helper` is the user's own.
    theirs = (symbol for symbol in symbols if not re.match(r"[a-z]+_|.*[(:]", symbol))
    if libs := sorted({lib for s in theirs if (lib := lib_providing(s))} - {*linked}):
        listed = ", ".join(f'"{lib}"' for lib in libs)
        return f"Add cuda_libs=[{listed}] to the target that calls these functions."
    if any(symbol.startswith(("omp_", "GOMP_")) for symbol in symbols):
        return "Set `openmp=True` on the target that uses OpenMP."
    if symbols:
        return (
            "Add the target that defines these symbols to `dependencies`, or its file to `sources`."
        )
    if "nvlink error" in output and "Undefined reference" in output:
        return "Set `rdc=True` on the target that defines this function, and depend on it."
    return ""
