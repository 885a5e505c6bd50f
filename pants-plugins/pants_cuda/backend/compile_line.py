"""Turns a call of a compiler by a project's build into our own settings."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from pants_cuda.backend import paths
from pants_cuda.backend.job import CompileCall
from pants_cuda.compile.command import macro_name
from pants_cuda.errors import CudaError
from pants_cuda.facts import flags, languages
from pants_cuda.facts.flags import Option
from pants_cuda.model.binary import Source
from pants_cuda.model.nodes import CUBIN, FATBIN, PTX, Settings
from pants_cuda.sandbox.layout import GCC, HEADERS, MOUNTS, from_sandbox_root

_FILES = ("-include", "-imacros")
_LTO = re.compile(r"-flto.*|-f(no-)?fat-lto-objects|-fuse-linker-plugin")
_NATIVE = re.compile(r"-m(arch|cpu|tune)=native")
_PREFIX_MAP = re.compile(r"-f(?:file|macro)-prefix-map=(.*)=(.*)")
_DEVICE_FILES = {f"-{name}": name for name in (PTX, CUBIN, FATBIN)}
# What our own command lines settle.
_NVCC_OURS = ("-m64", "-x", "-t", "-dw", *flags.CHOOSE_SMS, *_DEVICE_FILES)


@dataclass
class CompileLine:
    call: CompileCall
    language: str
    defines: dict[str, str] = field(default_factory=dict)
    host_flags: list[str] = field(default_factory=list)
    nvcc_flags: list[str] = field(default_factory=list)
    sm_entries: tuple[str, ...] = ()  # The SMs that it names, as `parse_archs` reads them.
    rdc: bool = False
    device_file: str | None = None  # What it makes in place of an object.
    sees_cuda: bool = False
    folders: list[str] = field(default_factory=list)  # Those that it searches for headers.
    # How the build spells the folders of its files, which `__FILE__` must give as it would there.
    spellings: dict[str, str] = field(default_factory=dict)
    own_spellings: dict[str, str] = field(default_factory=dict)  # From the project's flags.

    def from_root(self, path: str) -> str:
        return from_sandbox_root(posixpath.normpath(posixpath.join(self.call.folder, path)))

    def searches(self, mount: str) -> bool:
        return any(paths.is_inside(folder, mount) for folder in self.folders)

    def keep_spelling(self, folder: str) -> None:
        if not folder.startswith("/"):
            ours = posixpath.join(self.from_root(folder), "").removeprefix("./")
            self.spellings[ours] = posixpath.join(folder, "")

    @property
    def source(self) -> Source:
        return Source(self.from_root(self.call.source), self.language)

    @property
    def settings(self) -> Settings:
        spellings = {
            "": f"{paths.REPOSITORY}/",
            "/": "/",
            MOUNTS: paths.seen_by_build(MOUNTS),
            **self.spellings,
        }
        # gcc takes the last that fits.
        ordered = (
            *sorted(spellings.items(), key=lambda it: len(it[0])),
            *self.own_spellings.items(),
        )
        maps = (f"-fmacro-prefix-map={old}={new}" for old, new in ordered if "=" not in new)
        return Settings(
            defines=tuple(self.defines.values()),
            nvcc_flags=tuple(self.nvcc_flags),
            host_flags=(*maps, *self.host_flags),
        )


def read_compile_line(call: CompileCall) -> CompileLine:
    """Reads one call of gcc or nvcc.

    Where the build gives no level or standard, the compiler's default replaces ours.
    """
    # A twin is for another processor than its flags are.
    words = [word for word in call.words if not (call.twin_of and word.startswith("-m"))]
    if call.tool == "nvcc":
        line = _read_nvcc(call, flags.nvcc_options(words))
    else:
        language = languages.language_of(call.source)
        cxx = language in (None, languages.CUDA) or (language, call.tool) == (languages.C, "g++")
        line = CompileLine(call, languages.CXX if cxx else str(language))
        options = flags.gcc_options(words)
        for name in set(flags.values(options, "-x")[-1:]) - {"none"}:
            line.language = languages.language_named(name)
        line.host_flags += [] if flags.values(options, "-O") else ["-O0"]
        line.host_flags += ["-std=gnu++17"] * (line.language == languages.CXX)
        _add_host(line, options)
    line.keep_spelling(posixpath.dirname(call.source))
    return line


def _read_nvcc(call: CompileCall, options: list[Option]) -> CompileLine:
    line = CompileLine(call, languages.CUDA, sees_cuda=True, sm_entries=_sm_entries(options))
    line.device_file = next(
        (_DEVICE_FILES[o.name] for o in options if o.name in _DEVICE_FILES), None
    )
    for option in options:
        if option.name == "-Xcompiler":
            items = flags.nvcc_lists([option], option.name)
            _add_host(line, flags.gcc_options(word for i in items for word in shlex.split(i)))
        elif option.name in ("-D", "-U"):
            _add_host(line, flags.gcc_options((option.name, option.value.replace("\\,", ","))))
        elif option.name in (*flags.INCLUDE_FOLDER, *_FILES):
            items = flags.nvcc_lists([option], option.name)
            _add_host(line, flags.gcc_options(w for item in items for w in (option.name, item)))
        elif option.name in ("-dc", "-rdc"):
            line.rdc = option.value != "false"
        elif re.match(rf"-fopenmp|{_NATIVE.pattern}|{_PREFIX_MAP.pattern}", option.words[0]):
            _add_host(line, [option])
        elif option.name not in _NVCC_OURS:
            line.nvcc_flags += option.words
    if any("lto_" in value for value in flags.values(options, "-gencode")):
        line.nvcc_flags.append("-dlto")
    line.rdc = line.rdc or flags.wants_device_lto(line.nvcc_flags)
    if not flags.values([*options, *flags.gcc_options(line.host_flags)], "-O"):
        line.nvcc_flags.append("-O0")
    return line


def _sm_entries(options: list[Option]) -> tuple[str, ...]:
    entries = [value.strip("\"'") for value in flags.values(options, "-gencode")]
    entries = [entry.replace("lto_", "sm_") for entry in entries]
    codes = flags.nvcc_lists(options, "-code")
    for arch in flags.values(options, "-arch")[-1:]:
        if codes:
            entries.append(f"arch={arch.replace('sm_', 'compute_')},code=[{','.join(codes)}]")
        elif arch != "native":  # That one is left to the wheel's `archs`.
            entries.append(arch.removeprefix("sm_"))
            # For `sm_90a` or `sm_100f`, nvcc embeds the PTX of the plain architecture too.
            entries += (f"compute_{sm}" for sm in re.findall(r"^sm_(\d+)[af]$", arch))
    return tuple(entries)


def _add_host(line: CompileLine, options: Iterable[Option]) -> None:
    for option in options:
        name, value, word = option.name, option.value, option.words[0]
        if name == "-D" and line.language == languages.CUDA:
            line.host_flags = [flag for flag in line.host_flags if flag != f"-U{macro_name(value)}"]
            line.defines[macro_name(value)] = value
        elif name == "-U":
            line.defines.pop(value, None)
            line.host_flags.append(f"-U{value}")
        elif name in flags.INCLUDE_FOLDER:
            _add_folder(line, name, value)
        elif name in _FILES:
            # A bare name is looked for in the working folder, and then in the include folders.
            line.host_flags += (name, line.from_root(value) if "/" in value else value)
            line.host_flags += () if "/" in value else ("-iquote", line.from_root("."))
        elif _NATIVE.match(word):
            raise CudaError(
                f"it is compiled with {word}, which would make the wheel depend on the machine that"
                " builds it. Turn that off, as -DGGML_NATIVE=OFF does for ggml."
            )
        elif (found := _PREFIX_MAP.fullmatch(word)) and found[1].startswith("/"):
            old, new = line.from_root(found[1]), found[2] + "/" * (not found[1].endswith("/"))
            line.own_spellings[f"{old}/".removeprefix("./")] = new
        elif (
            name != "-x"
            and word not in ("-fPIE", "-fpie", "-Winvalid-pch")
            and not _LTO.fullmatch(word)
        ):
            line.host_flags += option.words


def _add_folder(line: CompileLine, option: str, given: str) -> None:
    folder = line.from_root(given)
    if paths.is_inside(folder, paths.TOOLKIT, paths.TOOLKIT_PARTS):
        line.sees_cuda = True
        if (inner := folder.partition("/include/")[2]) not in ("", "cccl"):
            line.host_flags += ("-isystem", f"{HEADERS}/include/{inner}")
    # The build's machine has no other folders, and gcc searches its own by itself.
    elif not folder.startswith("/") and not (
        folder.startswith(GCC) and folder.endswith("/include")
    ):
        line.folders.append(folder)
        line.host_flags += (option, folder)
        line.keep_spelling(given)


def instruction_sets(words: Iterable[str]) -> Iterator[str]:
    chosen = (re.fullmatch(r"-m(?:arch=|cpu=)?([a-z0-9][\w.+-]*)", word) for word in words)
    return (
        match[1] for match in chosen if match and not match[1].startswith(("no-", "64", "axrr"))
    )
