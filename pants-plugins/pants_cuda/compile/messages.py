"""Tidies what compilers print, and adds the cure where there is a usual one."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable

from pants_cuda.facts.cuda_libs import LIBS, lib_providing

# Projects have a `cuda_utils.h` or a `cuda/kernels.h` of their own.
_RUNTIME_HEADER = re.compile(
    r"cuda(_(runtime(_api)?|fp\d+|bf16|profiler_api|occupancy))?\.h|(thrust|cub|cuda/std|nvtx3)/.*"
)
# The oldest shipped toolkit whose nvcc reads each kind of gcc's SIMD headers.
_READS_SIMD = {"intrin": "12.8", "arm_neon": "13.1"}
_WINDING_PATH = re.compile(r"(?<![\w./-])[\w.+-]*(?:/[\w.+-]+)+(?=[:(])")


def tidy(outputs: Iterable[str]) -> str:
    """Each message once, though every SM's pass repeats it, with the repository's own paths."""
    blocks = (block.strip("\n") for output in outputs for block in output.split("\n\n"))
    text = "\n\n".join(dict.fromkeys(filter(str.strip, blocks)))
    return _WINDING_PATH.sub(lambda path: posixpath.normpath(path[0]), text)


def first_error(output: str) -> str:
    lines = output.strip().splitlines() or ["no message"]
    return next((line for line in lines if "error" in line.lower()), lines[-1]).strip()


def advice(output: str) -> str:
    if "Unresolved extern function" in output:
        return "To call device code in another file, set `rdc=True` on the targets of both."
    if found := re.search(r"/\w*?(intrin|arm_neon)\.h\(\d+\): error", output):
        return (
            "This nvcc is older than gcc's SIMD headers, and can't read them. Include them only in"
            f" C or C++ files, or use CUDA {_READS_SIMD[found[1]]} or newer with gcc 14."
        )
    missing = re.search(r"fatal error: (.+): No such file or directory", output)
    if not missing:
        return ""
    name = missing[1]
    if name.startswith(("torch/", "ATen/", "c10/")):
        return (
            "PyTorch's headers need the field `torch_api`, on this target or one that it depends"
            ' on. "stable" gives those in torch/csrc/stable and torch/headeronly, and "full" all.'
        )
    lib = lib_providing(posixpath.basename(name))
    lib = "cutlass" if name.startswith(("cutlass/", "cute/")) else lib
    if lib == "nvml":
        return 'Add "nvml" to the field `cuda_libs`. If it is there, run `pants cuda-lock` again.'
    if lib in LIBS or _RUNTIME_HEADER.fullmatch(name):
        return f'Add "{lib if lib in LIBS else "cudart"}" to the field `cuda_libs`.'
    if name == "Python.h":
        return "Python's headers are there for a cuda_extension and the libraries that it holds."
    if name.startswith(("pybind11/", "nanobind/", "numpy/")):
        return f'Add "{name.partition("/")[0]}" to the `build_requirements` of the cuda_extension.'
    return (
        f"Add the folder that holds {name} to `include_dirs`, or its target to `dependencies`."
        " Builds see only the repository, and no header that is installed on this machine."
    )
