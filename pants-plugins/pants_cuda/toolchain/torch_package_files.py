"""Keeps the files of a PyTorch wheel that a project's own build runs or asks about.

The folder stands for the installed `torch`. It has the real `cpp_extension.py` with its helpers,
and the real CMake package with an empty archive for each library. `backend/data/torch_standin.py`
reads the rest: `METADATA`, `pybind11.json`, and all of PyTorch's Python in `sources.zip`.
"""

from __future__ import annotations

import json
import re
import zipfile
from collections.abc import Iterable
from pathlib import Path

from pants_cuda.binaries.static_library import EMPTY_ARCHIVE
from pants_cuda.facts.dist_info import is_metadata

_REAL = re.compile(
    r"torch/((version|torch_version|_appdirs|_vendor/packaging/\w+|utils/hipify/\w+"
    r"|utils/(cpp_extension|file_baton|_filelock|_cpp_extension_versioner))\.py|share/cmake/.*[^/])"
)
_LIBRARY = re.compile(r"torch/(lib/lib(c10|torch|kineto)\w*\.(so|a))")
_PYBIND11_ABI = re.compile(rb"__pybind11_internals_v\d+\w*?(_gcc)(_libstdcpp)(_cxxabi\d+)")
_PYBIND11_MACROS = ("PYBIND11_COMPILER_TYPE", "PYBIND11_STDLIB", "PYBIND11_BUILD_ABI")


def _pybind11_abi(wheel: zipfile.ZipFile) -> dict[str, str]:
    """The macros that name PyTorch's compiler to pybind11, where it needs them.

    Before 2.9, modules share types only if they name the compiler that built PyTorch.
    """
    if b'f"_PYBIND11_{name}"' not in wheel.read("torch/utils/cpp_extension.py"):
        return {}
    found = _PYBIND11_ABI.search(wheel.read("torch/lib/libtorch_python.so"))
    return dict(zip(_PYBIND11_MACROS, map(bytes.decode, found.groups() if found else ())))


def keep_package_files(
    wheel: zipfile.ZipFile, names: Iterable[str], folder: Path
) -> dict[str, str]:
    """Copies the files out, and returns the macros that `cpp_extension` defines for pybind11."""

    def write(path: str, content: bytes) -> None:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)

    macros = _pybind11_abi(wheel)
    write("pybind11.json", json.dumps(macros).encode())
    with zipfile.ZipFile(folder / "sources.zip", "w") as sources:
        for name in sorted(name for name in names if ".." not in name):
            if re.fullmatch(r"torch/.*\.pyi?", name):
                sources.writestr(zipfile.ZipInfo(name), wheel.read(name))
            if real := _REAL.fullmatch(name):
                write(real[1], wheel.read(name))
            elif library := _LIBRARY.fullmatch(name):
                write(library[1], EMPTY_ARCHIVE)
            elif is_metadata(name):
                write("METADATA", wheel.read(name))
    return macros
