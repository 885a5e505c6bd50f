"""Turns the flags that CMake would give a compiler into our own settings."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from pants_cuda.cmake import paths
from pants_cuda.cmake.project import SourceGroup
from pants_cuda.errors import CudaError
from pants_cuda.facts import flags, languages
from pants_cuda.facts.archs import Archs, parse_archs
from pants_cuda.facts.flags import Option
from pants_cuda.facts.toolkits import Toolkit
from pants_cuda.model.nodes import Settings
from pants_cuda.sandbox.layout import GCC, HEADERS, LOCKED_MOUNTS

_FOLDERS = ("-I", "-isystem", "-iquote", "-idirafter")
_FILES = ("-include", "-imacros")
_LTO = re.compile(r"-flto.*|-f(no-)?fat-lto-objects|-fuse-linker-plugin")
_NATIVE = re.compile(r"-m(arch|cpu|tune)=native")
_ARCH, _CODE = ("-arch", "--gpu-architecture"), ("-code", "--gpu-code")
_GENCODE = ("-gencode", "--generate-code")
# What our own command lines settle. The wheel's `cuda_runtime` chooses the runtime.
_NVCC_OURS = ("-c", "--compile", "-ccbin", "-cudart", "-m64", "-x", "-t", "-dw", "-MD", "-MF")


@dataclass
class CompileLine:
    include_dirs: list[str] = field(default_factory=list)
    defines: dict[str, str] = field(default_factory=dict)
    host_flags: list[str] = field(default_factory=list)
    nvcc_flags: list[str] = field(default_factory=list)
    archs: Archs = field(default_factory=Archs)
    rdc: bool = False
    language: str | None = None  # If a flag overrules CMake's.
    sees_cuda: bool = False
    sees_python: bool = False
    requirement_dirs: list[str] = field(default_factory=list)  # Below their mount.
    locked_dirs: list[str] = field(default_factory=list)  # From the root.
    dropped_lto: bool = False

    @property
    def settings(self) -> Settings:
        return Settings(
            include_dirs=tuple(dict.fromkeys(self.include_dirs)),
            defines=tuple(self.defines.values()),
            nvcc_flags=tuple(self.nvcc_flags),
            host_flags=tuple(self.host_flags),
        )


def language_in(group: SourceGroup, source: str) -> str:
    if group.language == "ASM":
        plain = source.endswith((".s", ".asm"))
        return languages.ASSEMBLY if plain else languages.PREPROCESSED_ASSEMBLY
    return {"C": languages.C, "CXX": languages.CXX, "CUDA": languages.CUDA}[group.language]


def read_compile_line(group: SourceGroup, toolkit: Toolkit | None) -> CompileLine:
    """Where CMake gives no level or standard, the compiler's default replaces ours."""
    line = CompileLine()
    if group.language != "CUDA":
        options = flags.gcc_options(group.flags)
        line.host_flags += [] if flags.values(options, "-O") else ["-O0"]
        if group.language == "CXX" and not flags.values(options, "-std"):
            line.host_flags.append("-std=gnu++17")
        _add_host(line, options)
        return line
    assert toolkit
    line.sees_cuda = True
    options = _with_values(flags.nvcc_options(group.flags))
    line.archs = _archs(options, toolkit)
    line.nvcc_flags.append("-forward-unknown-to-host-compiler")
    for option in options:
        if option.name == "-Xcompiler":
            items = flags.nvcc_lists([option], option.name)
            _add_host(line, flags.gcc_options(word for i in items for word in shlex.split(i)))
        elif option.name in ("-D", "-U"):
            _add_host(line, flags.gcc_options((option.name, option.value)))
        elif option.name in (*_FOLDERS, *_FILES):
            items = flags.nvcc_lists([option], option.name)
            _add_host(line, flags.gcc_options(w for item in items for w in (option.name, item)))
        elif option.name in ("-dc", "-rdc"):
            line.rdc = option.value != "false"
        elif option.name.startswith("-fopenmp") or _NATIVE.match(option.words[0]):
            _add_host(line, [option])
        elif option.name not in (*_NVCC_OURS, *_ARCH, *_CODE, *_GENCODE):
            line.nvcc_flags += (word.replace(f"{paths.ROOT}/", "") for word in option.words)
    if any("lto_" in value for value in flags.values(options, *_GENCODE)):
        line.nvcc_flags.append("-dlto")
    line.rdc = line.rdc or flags.wants_device_lto(line.nvcc_flags)
    if not flags.values([*options, *flags.gcc_options(line.host_flags)], "-O"):
        line.nvcc_flags.append("-O0")
    return line


def _with_values(options: Iterable[Option]) -> list[Option]:
    """Joins each option that chooses SMs with its value, if that is the next word."""
    joined, remaining = [], iter(options)
    for option in remaining:
        if option.name in (*_ARCH, *_CODE, *_GENCODE) and not option.value:
            words = next(remaining, option).words
            option = Option(option.name, words[0], (*option.words, *words))
        joined.append(option)
    return joined


def _archs(options: list[Option], toolkit: Toolkit) -> Archs:
    entries = [value.strip("\"'") for value in flags.values(options, *_GENCODE)]
    entries = [entry.replace("lto_", "sm_") for entry in entries]
    codes = flags.nvcc_lists(options, *_CODE)
    for arch in flags.values(options, *_ARCH)[-1:]:
        if codes:
            entries.append(f"arch={arch.replace('sm_', 'compute_')},code=[{','.join(codes)}]")
        elif arch != "native":  # That one is left to the wheel's `archs`.
            entries.append(arch.removeprefix("sm_"))
            # For `sm_90a` or `sm_100f`, nvcc embeds the PTX of the plain architecture too.
            entries += (f"compute_{sm}" for sm in re.findall(r"^sm_(\d+)[af]$", arch))
    return parse_archs(entries, toolkit) if entries else Archs()


def _add_host(line: CompileLine, options: Iterable[Option]) -> None:
    for option in options:
        name, value, word = option.name, option.value, option.words[0]
        if name == "-D":
            line.defines[re.split(r"[(=]", value)[0]] = value
        elif name == "-U":
            line.defines.pop(value, None)
            line.host_flags.append(f"-U{value}")
        elif name in _FOLDERS:
            _add_folder(line, name, paths.from_root(value))
        elif name in _FILES:
            # A bare name is looked for in the include folders.
            line.host_flags += (name, paths.from_root(value) if value.startswith("/") else value)
        elif name == "-x":
            line.language = languages.language_named(value)
        elif _NATIVE.match(word):
            raise CudaError(
                f"it is compiled with {word}, which would make the wheel depend on the machine that"
                " builds it. Turn that off in `cmake_args`, as -DGGML_NATIVE=OFF does for ggml."
            )
        elif _LTO.fullmatch(word):
            line.dropped_lto = True
        elif word not in ("-fPIC", "-fPIE", "-Winvalid-pch"):
            line.host_flags += (w.replace(f"{paths.ROOT}/", "") for w in option.words)


def _add_folder(line: CompileLine, option: str, folder: str) -> None:
    if paths.inside(folder, paths.TOOLKIT) or paths.inside(folder, paths.TOOLKIT_PARTS):
        line.sees_cuda = True
        inner = folder.partition("/include/")[2]
        if inner not in ("", "cccl"):
            line.host_flags += ("-isystem", f"{HEADERS}/include/{inner}")
    elif paths.inside(folder, paths.CPYTHON):
        line.sees_python = True
    elif (rest := paths.below(folder, paths.REQUIREMENTS)) is not None:
        line.requirement_dirs.append(rest)
    elif folder.startswith(LOCKED_MOUNTS):
        line.locked_dirs.append(folder)
    elif folder.startswith("/"):
        raise CudaError(
            f"it searches {folder} for headers, a folder of this machine. Add them to the"
            " repository or to `build_requirements`, or turn that part off in `cmake_args`."
        )
    elif option == "-I" and not paths.inside(folder, GCC):
        line.include_dirs.append(folder)
    else:
        line.host_flags += (option, folder)


def instruction_sets(settings: Settings) -> Iterator[str]:
    words = (*settings.host_flags, *settings.nvcc_flags)
    chosen = (re.fullmatch(r"-m(?:arch=|cpu=)?([a-z0-9][\w.+-]*)", word) for word in words)
    return (match[1] for match in chosen if match and not match[1].startswith(("no-", "64")))
