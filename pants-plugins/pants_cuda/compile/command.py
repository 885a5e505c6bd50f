"""The command lines of one compile.

nvcc hands its arguments to a shell and splits them at commas. So the user's text never goes
through it: macros are in a header, and gcc reads its flags from a file.
"""

from __future__ import annotations

import hashlib
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from pants_cuda.errors import CudaError
from pants_cuda.facts import flags
from pants_cuda.facts.archs import Archs
from pants_cuda.facts.flags import Option
from pants_cuda.facts.languages import CXX
from pants_cuda.facts.platforms import Platform
from pants_cuda.model.nodes import Settings
from pants_cuda.sandbox.layout import LAUNCHER, NVCC, WORK, gcc_program
from pants_cuda.sandbox.steps import Steps

OBJECT = f"{WORK}/object.o"
_FLAGS = f"{WORK}/host-flags"
# At the root, so that it finds forced includes as `-include` would.
_PRELUDE = ".cuda-prelude.h"
_MACROS = f"{WORK}/macros.h"
# Without these, gcc resolves the link by which it is mounted, and outputs name a random folder.
_RELATIVE_PATHS = ("-no-canonical-prefixes", "-fno-canonical-system-headers")
# gcc's names for a standard from before it had its year. nvcc knows only the years.
_YEARS = {"0x": "11", "1y": "14", "1z": "17", "2a": "20", "2b": "23", "98": "03"}


@dataclass(frozen=True)
class Unit:
    """One source, with all that decides its object but the files that it reads."""

    source: str
    language: str
    settings: Settings
    system_dirs: tuple[str, ...]
    archs: Archs
    rdc: bool
    platform: Platform


def _gcc_sees(settings: Settings) -> list[Option]:
    return [*flags.gcc_options(settings.host_flags), *flags.as_gcc_sees(settings.nvcc_flags)]


def include_dirs(settings: Settings) -> list[str]:
    return [*settings.include_dirs, *flags.values(_gcc_sees(settings), *flags.INCLUDE_FOLDER)]


def forced_includes(settings: Settings) -> list[str]:
    return flags.values(_gcc_sees(settings), "-include", "-imacros")


def definitions(settings: Settings) -> list[str]:
    return [*settings.defines, *flags.values(_gcc_sees(settings), "-D")]


def imports_macros(settings: Settings) -> bool:
    """Whether the flags have `-imacros`, or may pass gcc a header to include.

    gcc then reads those headers again when it compiles a CUDA source's host code.
    """
    passed = flags.nvcc_lists(flags.nvcc_options(settings.nvcc_flags), "-Xcompiler")
    again = any(word.startswith(("-include", "--include", "@")) for word in passed)
    return again or bool(flags.values(_gcc_sees(settings), "-imacros"))


def wants_debug_info(settings: Settings) -> bool:
    own = flags.gcc_options(settings.link_flags) + flags.nvcc_options(settings.nvcc_flags)
    names = (option.name for option in (*_gcc_sees(settings), *own))
    return any(re.fullmatch(r"-g([1-3]|gdb[1-3]?|dwarf.*)?|-G|--debug", name) for name in names)


def gcc_words(settings: Settings) -> list[str]:
    return flags.without(_gcc_sees(settings))


def _gcc_command(unit: Unit) -> tuple[str, ...]:
    """gcc's command for a source, less what it reads and writes."""
    options, cxx = flags.gcc_options(unit.settings.host_flags), unit.language == CXX
    asked = (name for name in flags.values(options, "-std") if ("++" in name) == cxx)
    standards = ["c++17" if cxx else "gnu17", *asked]
    return (
        gcc_program(unit.platform.triple, "g++" if cxx else "gcc"),
        *("-O3", f"-std={standards[-1]}", *_gcc_flags(unit, flags.without(options, "-std", "-x"))),
        *(f"-D{define}" for define in _definitions(unit, options)),
    )


def host_steps(unit: Unit, output: str = OBJECT) -> Steps:
    files = ("-x", unit.language, _as_argument(unit.source), "-o", output)
    return Steps(((*_gcc_command(unit), "-c", *files),))


def preprocessing_steps(unit: Unit, text: str) -> Steps:
    files = ("-x", unit.language, _as_argument(unit.source), "-o", text)
    return Steps(((*_gcc_command(unit), "-E", *files),))


def steps_after_preprocessing(unit: Unit, text: str) -> Steps:
    """Compiles preprocessed C++.

    Without macros and folders, equal text is compiled once. `text` arrives packed.
    """
    options = flags.gcc_options(unit.settings.host_flags)
    rest = flags.without(options, "-D", "-U", "-include", "-imacros", *flags.INCLUDE_FOLDER)
    bare = replace(unit, settings=Settings(host_flags=tuple(rest)), system_dirs=())
    # The comments that would excuse a missing `break` are gone.
    files = ("-Wno-implicit-fallthrough", "-c", "-x", "c++-cpp-output", text, "-o", OBJECT)
    return Steps(((*_gcc_command(bare), *files),), packed=(text,))


def nvcc_steps(unit: Unit) -> Steps:
    if re.search(r"""["'$`\\,;&|<>()\n]""", unit.source):
        raise CudaError(
            f"nvcc would hand the name {unit.source!r} to a shell. Rename the file, using letters,"
            " digits, spaces and `_.+-`."
        )
    host, own = (
        flags.gcc_options(unit.settings.host_flags),
        flags.nvcc_options(unit.settings.nvcc_flags),
    )
    seen = _gcc_sees(unit.settings)
    # nvcc puts its level after gcc's flags, so our default would beat one that is given there.
    levels = flags.values(own, "-O") or ([] if flags.values(seen, "-O") else ["3"])
    inherited = (name.partition("++")[2] for name in flags.values(host, "-std") if "++" in name)
    standards = [
        "c++17",
        *(f"c++{_YEARS.get(y, y)}" for y in inherited),
        *flags.values(own, "-std"),
    ]
    defines = _definitions(unit, seen)
    source = _as_argument(unit.source)
    command = (
        *_nvcc_with_gcc(unit),
        *(*(f"-O{level}" for level in levels[-1:]), f"-std={standards[-1]}"),
        *unit.archs.gencode_flags(lto=flags.wants_device_lto(unit.settings.nvcc_flags)),
        *(["-rdc=true"] if unit.rdc else []),
        "-Wno-deprecated-gpu-targets",
        # Pants runs the SMs in parallel, within the memory budget. nvcc's threads would exceed it.
        *flags.without(own, "-std", "-O", "-x", "-t", *flags.LTO),
        # Otherwise objects hold temporary names, and a hash of the source's absolute path.
        *("--keep", "--keep-dir", WORK),
        *("-Xcudafe", _source_name_flag(unit.source), "-Xcicc", _source_name_flag(unit.source)),
        *("-c", "-x", "cu", source, "-o", OBJECT),
    )
    gcc = [*_gcc_flags(unit, flags.without(host, "-std", "-x", "-include")), "-include", _PRELUDE]
    texts = [(_PRELUDE, _prelude(unit, defines, flags.values(host, "-include")))]
    if flags.values(seen, "-imacros"):
        # gcc reads those files before any that it includes, and they may test our macros.
        gcc = ["-imacros", _MACROS, *gcc]
        texts.append((_MACROS, "".join(f"{line}\n" for line in _define_lines(defines))))
    return Steps((command,), ((_FLAGS, _response_file(gcc)), *texts))


def device_link_steps(unit: Unit, objects: Iterable[str], libraries: Iterable[str]) -> Steps:
    """The device link of these objects.

    `unit` holds the SMs, system folders and flags, and the binary's name as its source.
    """
    command = (
        *_nvcc_with_gcc(unit),
        *("-dlink", *unit.settings.nvcc_flags, *unit.archs.gencode_flags()),
        "-Wno-deprecated-gpu-targets",
        *("-cudadevrt=none", "-Xnvlink", "--suppress-arch-warning", "--keep", "--keep-dir", WORK),
        *(*objects, *libraries, "-o", OBJECT),
    )
    gcc = _gcc_flags(replace(unit, settings=Settings()), [])
    return Steps((command,), ((_FLAGS, _response_file(gcc)),))


def _nvcc_with_gcc(unit: Unit) -> tuple[str, ...]:
    gcc = gcc_program(unit.platform.triple, "g++")
    return (f"{NVCC}/bin/nvcc", "-ccbin", gcc, "-Xcompiler", f"@{_FLAGS}")


def _source_name_flag(source: str) -> str:
    return f"--orig_src_path_name={re.sub(r'[^A-Za-z0-9_./+-]', '_', source)}"


def _as_argument(path: str) -> str:
    return f"./{path}" if path.startswith(("-", "@")) else path


def _gcc_flags(unit: Unit, own: Iterable[str]) -> Iterator[str]:
    yield from (*_RELATIVE_PATHS, *unit.platform.host_flags, *own)
    yield from (f"-I{_as_argument(folder)}" for folder in unit.settings.include_dirs)
    yield from (f"-isystem{folder}" for folder in unit.system_dirs)
    # The last folder to be searched, so a header that is looked for there was found nowhere.
    yield f"-idirafter{LAUNCHER}"


def _response_file(words: Iterable[str]) -> str:
    return "".join(re.sub(r"""[\s'"\\]""", r"\\\g<0>", word) + "\n" for word in words)


def macro_name(define: str) -> str:
    return re.split(r"[(=]", define)[0]


def _definitions(unit: Unit, options: Iterable[Option]) -> list[str]:
    """The last definition of each macro in `defines`, unless a `-D` or `-U` overrules it."""
    overruled = set(map(macro_name, flags.values(options, "-D", "-U")))
    last = {macro_name(define): define for define in unit.settings.defines}
    return [define for name, define in last.items() if name not in overruled]


def _define_lines(defines: Iterable[str]) -> Iterator[str]:
    for define in defines:
        yield f"#define {define.replace('=', ' ', 1)}" if "=" in define else f"#define {define} 1"


def anchor(unit: Unit) -> str:
    """A symbol that each CUDA source defines first.

    nvcc names a file's private symbols after its first external definition, or else after the time
    and its process id. This one is always there, and no edit changes it.
    """
    seen = _gcc_sees(unit.settings)
    macros = [*_definitions(unit, seen), *flags.values(seen, "-D", "-U")]
    key = hashlib.sha256(repr((unit.source, macros)).encode()).hexdigest()[:16]
    name = re.sub(r"\W", "_", posixpath.basename(unit.source), flags=re.ASCII)
    return f"__cuda_unit_{name}_{key}"


def _prelude(unit: Unit, defines: Sequence[str], forced: Iterable[str]) -> str:
    lines = (
        # gcc also reads this when it compiles what is already preprocessed, without this macro.
        "#ifdef __CUDACC__",
        f'__attribute__((visibility("hidden"))) char {anchor(unit)} = 1;',
        *_define_lines(defines),
        *(f'#include "{path}"' for path in forced),
        "#endif",
    )
    return "".join(f"{line}\n" for line in lines)
