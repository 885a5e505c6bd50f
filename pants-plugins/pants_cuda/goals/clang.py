"""A compile in clang's words, for clangd, which refuses nvcc's flags and some of gcc's."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from pants_cuda.backend.paths import BUILD
from pants_cuda.compile.command import Unit, forced_includes, include_dirs, macro_name
from pants_cuda.facts.flags import Option, as_gcc_sees, gcc_options, nvcc_options, values, without
from pants_cuda.sandbox.layout import GCC, HEADERS

# clang's CUDA wrapper includes these whatever the source needs. The first belongs to cuRAND, and
# CUDA 13 dropped the second.
SHIMS = ("curand_mtgp32_kernel.h", "texture_fetch_functions.h")

# Flags that change what code means, and that gcc and clang spell alike.
_SHARED_FLAG = re.compile(
    r"-O[0-3s]|-pthread|-W(?![alp],|error)[\w+-]+|-march=[\w.+-]+"
    r"|-m(no-)?(s?sse[\d.]*|avx[\w.]*|amx-\w+|fma|f16c|bmi2?|popcnt|lzcnt|aes|pclmul|ms-bitfields)"
    r"|-f(no-)?(exceptions|rtti|(un)?signed-char|fast-math|short-wchar|char8_t|openmp|ms-extensions)"
)
_NVCC_MACROS = {
    "expt-relaxed-constexpr": "__CUDACC_RELAXED_CONSTEXPR__",
    "expt-extended-lambda": "__CUDACC_EXTENDED_LAMBDA__",
    "extended-lambda": "__CUDACC_EXTENDED_LAMBDA__",
}


@dataclass(frozen=True)
class EditorPaths:
    """The absolute paths of the lasting copies that an editor reads."""

    mounts: Mapping[str, str]  # By their places in a sandbox.
    library_dirs: tuple[str, ...]  # Of the C and C++ libraries, within gcc's mount.
    shims: str
    generated: str | None

    def of(self, path: str) -> str:
        for mount, folder in self.mounts.items():
            if f"{path}/".startswith(f"{mount}/"):
                return folder + path[len(mount) :]
        return path


def library_dirs(gcc_files: Iterable[str]) -> tuple[str, ...]:
    """Where gcc finds the standard headers, in its order. Its releases differ in their layout."""
    marks = ("/bits/stl_vector.h", "/bits/c++config.h", "/backward_warning.h", "/sys/types.h")
    files = [file for file in gcc_files if file.endswith(marks)]
    return tuple(f[: -len(mark)] for mark in marks for f in files if f.endswith(mark))


def arguments(unit: Unit, file: str, paths: EditorPaths) -> list[str]:
    """clang's command for `file`, which is the unit's source or a header that it includes."""
    language = unit.language
    cxx = language in ("cuda", "c++")
    nvcc = unit.settings.nvcc_flags if language == "cuda" else ()
    options = [*gcc_options(unit.settings.host_flags), *as_gcc_sees(nvcc)]
    nvcc_own, flags = without(nvcc_options(nvcc), "-Xcompiler"), without(options)
    standards = [
        standard
        for standard in ("gnu17", "c++17", *values([*options, *nvcc_options(nvcc)], "-std"))
        if ("++" in standard) == cxx
    ]
    return [
        "clang++" if cxx else "clang",
        *("-x", language, f"-std={standards[-1]}", f"--target={unit.platform.triple}"),
        *(_cuda_flags(unit, nvcc_own, paths) if language == "cuda" else ()),
        *("-O3", "-Wno-unknown-warning-option", *filter(_SHARED_FLAG.fullmatch, flags)),
        *_macros(unit, options, paths),
        *_search_path(unit, paths),
        *("-c", f"./{file}" if file.startswith(("-", "@")) else file),
    ]


def _cuda_flags(unit: Unit, nvcc: Sequence[str], paths: EditorPaths) -> Iterator[str]:
    yield from (f"--cuda-path={paths.of(HEADERS)}", "--cuda-host-only", "-nocudalib")
    # The oldest SM is the one that an older clang is likeliest to know.
    yield f"--cuda-gpu-arch=sm_{unit.archs.numbers[0]}"
    yield from ("--no-cuda-version-check", "-Wno-unknown-cuda-version")
    yield from ("-idirafter", paths.shims)
    if unit.rdc:
        yield "-fgpu-rdc"
    names = (flag.lstrip("-") for flag in nvcc)
    yield from (f"-D{_NVCC_MACROS[name]}" for name in names if name in _NVCC_MACROS)


def _macros(unit: Unit, options: Sequence[Option], paths: EditorPaths) -> Iterator[str]:
    defines = (*unit.settings.defines, *values(options, "-D"))
    # The last definition of a macro wins, as it does in the build.
    yield from {macro_name(define): f"-D{define}" for define in defines}.values()
    yield from (f"-U{name}" for name in values(options, "-U"))
    for path in forced_includes(unit.settings):
        generated = paths.generated and path.startswith(f"{BUILD}/")
        yield from ("-include", f"{paths.generated}/{path}" if generated else path)


def _search_path(unit: Unit, paths: EditorPaths) -> Iterator[str]:
    own = include_dirs(unit.settings)
    yield from (f"-I{folder or '.'}" for folder in own)
    if paths.generated:
        yield from ("-iquote", posixpath.join(paths.generated, posixpath.dirname(unit.source)))
        yield from (f"-I{posixpath.join(paths.generated, folder)}" for folder in own)
    for folder in unit.system_dirs:
        yield from ("-isystem", paths.of(folder))
    # clang's own headers wrap the standard ones, so those come last, and never from this machine.
    yield "-nostdlibinc"
    for folder in paths.library_dirs:
        if "/c++" not in folder:
            yield from ("-idirafter", paths.of(f"{GCC}/{folder}"))
        elif unit.language in ("cuda", "c++"):
            yield f"-stdlib++-isystem{paths.of(f'{GCC}/{folder}')}"
