"""The languages that a source can be compiled as, under the names that gcc's `-x` has for them."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence

from pants_cuda.errors import CudaError
from pants_cuda.facts import flags

CUDA, CXX, C = "cuda", "c++", "c"
ASSEMBLY, PREPROCESSED_ASSEMBLY = "assembler", "assembler-with-cpp"
LANGUAGES = (CUDA, CXX, C, ASSEMBLY, PREPROCESSED_ASSEMBLY)

# It is translated to C or C++ first, so a target can't choose it for another suffix.
CYTHON = "cython"

_BY_SUFFIX = {".cu": CUDA, ".cc": CXX, ".cpp": CXX, ".cxx": CXX, ".c++": CXX, ".c": C}
# To gcc, a capital letter means another language in these.
_BY_EXACT_SUFFIX = {".C": CXX, ".s": ASSEMBLY, ".S": PREPROCESSED_ASSEMBLY}
_BY_EXACT_SUFFIX |= {".sx": PREPROCESSED_ASSEMBLY, ".pyx": CYTHON}
SOURCE_SUFFIXES = tuple(_BY_SUFFIX)
HEADER_SUFFIXES = (".cuh", ".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".ipp", ".tpp", ".def")


def language_of(path: str) -> str | None:
    """A file's language, by its name. None for a file that is only included."""
    if path.lower().endswith((".cu.cc", ".cu.cpp")):
        return CUDA
    suffix = posixpath.splitext(path)[1]
    return _BY_EXACT_SUFFIX.get(suffix) or _BY_SUFFIX.get(suffix.lower())


def is_cython(requirement: str) -> bool:
    return bool(re.match(r"cython(?![\w.-])", requirement, re.IGNORECASE))


def language_named(name: str) -> str:
    language = {"cu": CUDA, "cxx": CXX, "cpp": CXX}.get(name.lower(), name.lower())
    if language not in LANGUAGES:
        raise CudaError(f"{name!r} is not a language here. Choose from {', '.join(LANGUAGES)}.")
    return language


def language_by_flags(
    path: str, nvcc_flags: Sequence[str], host_flags: Sequence[str]
) -> str | None:
    """A source's language, by its name or by any `-x`.

    nvcc's `-x` is for all sources but assembly, and gcc's for those that gcc compiles.
    """
    language = language_of(path)
    if language in (CUDA, CXX, C) and (asked := flags.values(flags.nvcc_options(nvcc_flags), "-x")):
        language = language_named(asked[-1])
    if language not in (CUDA, None) and (
        asked := flags.values(flags.gcc_options(host_flags), "-x")
    ):
        language = language if asked[-1] == "none" else language_named(asked[-1])
    return language
