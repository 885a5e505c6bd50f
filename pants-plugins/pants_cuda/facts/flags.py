"""Reads the flags of gcc and nvcc as those programs do, so that no flag is taken for another."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

# The options of nvcc that take a value, and the others that the plugin has to know.
_NVCC_VALUED = {
    "--include-path": "-I",
    "--system-include": "-isystem",
    "--pre-include": "-include",
    "--define-macro": "-D",
    "--undefine-macro": "-U",
    "--library": "-l",
    "--library-path": "-L",
    "--optimize": "-O",
    "--Ofast-compile": "-Ofc",
    "--std": "-std",
    "--x": "-x",
    "--threads": "-t",
    "--compiler-options": "-Xcompiler",
    "--linker-options": "-Xlinker",
    "--archive-options": "-Xarchive",
    "--ptxas-options": "-Xptxas",
    "--nvlink-options": "-Xnvlink",
    "--cudafe-options": "-Xcudafe",
    "--cicc-options": "-Xcicc",
    "--fatbin-options": "-Xfatbin",
    "--output-file": "-o",
    "--output-directory": "-odir",
    "--keep-dir": "-keep-dir",
    "--compiler-bindir": "-ccbin",
    "--cudart": "-cudart",
    "--cudadevrt": "-cudadevrt",
    "--relocatable-device-code": "-rdc",
    "--options-file": "-optf",
    "--maxrregcount": "-maxrregcount",
    "--split-compile": "-split-compile",
    "--compress-mode": "-compress-mode",
    "--fmad": "-fmad",
    "--device-stack-protector": "-device-stack-protector",
    "--dependency-output": "-MF",
    "--dependency-target-name": "-MT",
    "--gpu-architecture": "-arch",
    "--gpu-code": "-code",
    "--generate-code": "-gencode",
}
_NVCC_PLAIN = {
    "--debug": "-g",
    "--device-debug": "-G",
    "--preprocess": "-E",
    "--generate-dependencies": "-M",
    "--generate-nonsystem-dependencies": "-MM",
    "--version": "-V",
    "--help": "-h",
    **{f"-{name}": name for name in ("-ptx", "-cubin", "-fatbin", "-cuda", "-optix-ir", "-ltoir")},
    **{f"-{name}": name for name in ("-dryrun", "-lib", "-link", "-run", "-shared")},
    "--device-link": "-dlink",
    "--dlink-time-opt": "-dlto",
    "--device-c": "-dc",
    "--device-w": "-dw",
    "--no-compress": "-no-compress",
    # Known so that they aren't read as libraries.
    "--generate-line-info": "-lineinfo",
    "--lto": "-lto",
    "--libdevice-directory": "-ldir",
}
CHOOSE_SMS = ("-arch", "-code", "-gencode")
FOR_PREPROCESSOR = ("-I", "-isystem", "-D", "-U", "-include")
_NVCC_JOINED = re.compile(r"(-[IDULl])(.+)|(-[Ot])(\d+)", re.DOTALL)

_GCC_LONG = {
    "--include": "-include",
    "--imacros": "-imacros",
    "--include-directory": "-I",
    "--include-directory-after": "-idirafter",
    "--define-macro": "-D",
    "--undefine-macro": "-U",
    "--language": "-x",
    "--output": "-o",
    "--std": "-std",
}
INCLUDE_FOLDER = ("-I", "-isystem", "-iquote", "-idirafter")
# Their value is the rest of the word, or else the next word.
_GCC_VALUED = (
    *("-isystem", "-iquote", "-idirafter", "-include", "-imacros", "-MF", "-MT", "-MQ"),
    *("-Xlinker", "-Xassembler", "-Xpreprocessor", "-I", "-D", "-U", "-L", "-l", "-x", "-o"),
)


class Option(NamedTuple):
    name: str  # The short one, however it was spelt.
    value: str
    words: tuple[str, ...]  # As they were written.


def nvcc_options(flags: Iterable[str]) -> list[Option]:
    options, remaining = [], iter(flags)
    for flag in remaining:
        name, equals, value = flag.partition("=")
        name = _NVCC_VALUED.get(name) or _NVCC_PLAIN.get(name, name)
        known = name in _NVCC_VALUED.values() or name in _NVCC_PLAIN.values()
        if not equals and name in _NVCC_VALUED.values():
            options.append(_with_next(name, flag, remaining))
        elif not known and (joined := _NVCC_JOINED.fullmatch(flag)):
            options.append(Option(joined[1] or joined[3], joined[2] or joined[4], (flag,)))
        else:
            options.append(Option(name, value, (flag,)))
    return options


def gcc_options(flags: Iterable[str]) -> list[Option]:
    options, remaining = [], iter(flags)
    for flag in remaining:
        name, equals, value = flag.partition("=")
        short = next((short for short in _GCC_VALUED if flag.startswith(short)), None)
        if flag == short or (name in _GCC_LONG and not equals):
            options.append(_with_next(short or _GCC_LONG[name], flag, remaining))
        elif short or flag.startswith("-O"):
            short = short or "-O"
            options.append(Option(short, flag[len(short) :], (flag,)))
        else:
            options.append(Option(_GCC_LONG.get(name, name), value, (flag,)))
    return options


def _with_next(name: str, flag: str, remaining: Iterator[str]) -> Option:
    value = next(remaining, None)
    return Option(name, value or "", (flag,) if value is None else (flag, value))


def values(options: Iterable[Option], *names: str) -> list[str]:
    return [option.value for option in options if option.name in names]


def without(options: Iterable[Option], *names: str) -> list[str]:
    """The words of the other options."""
    return [word for option in options if option.name not in names for word in option.words]


def nvcc_lists(options: Iterable[Option], *names: str) -> list[str]:
    """nvcc reads these values as lists, with commas between the items."""
    items = (item for value in values(options, *names) for item in re.split(r"(?<!\\),", value))
    return [item.replace("\\,", ",") for item in items if item]


def as_gcc_sees(nvcc_flags: Sequence[str]) -> list[Option]:
    """What nvcc hands to gcc of these flags, in gcc's words."""
    options = nvcc_options(nvcc_flags)
    passed = [word for item in nvcc_lists(options, "-Xcompiler") for word in item.split()]
    own = (
        word
        for name in FOR_PREPROCESSOR
        for item in nvcc_lists(options, name)
        for word in (name, item)
    )
    return gcc_options((*passed, *own))


LTO = ("-dlto", "-lto")


def wants_device_lto(nvcc_flags: Sequence[str]) -> bool:
    return bool(values(nvcc_options(nvcc_flags), *LTO))


# A device link writes the fatbin that ships.
_FOR_DEVICE_LINK = ("-compress-mode", "-no-compress", "-Xfatbin", "-Xnvlink")
# With link-time optimisation it also makes the machine code.
_FOR_CODE = (
    *("-lineinfo", "-Xptxas", "-maxrregcount", "-split-compile"),
    *("-fmad", "-device-stack-protector"),
)


def for_device_link(compiles: Iterable[Sequence[str]]) -> tuple[str, ...]:
    """What a device link needs of the flags of its sources. Where they disagree, the last wins."""
    chosen = {
        (option.name, option.value if option.name.startswith("-X") else ""): option
        for options in map(nvcc_options, compiles)
        for option in options
        if option.name in _FOR_DEVICE_LINK
        or (option.name in (*LTO, *_FOR_CODE) and values(options, *LTO))
    }
    lto = ["-dlto"] if values(chosen.values(), *LTO) else []
    return (*lto, *without(chosen.values(), *LTO))


def linker_words(link_flags: Sequence[str]) -> list[str]:
    """What gcc hands to the linker untouched."""
    words = []
    for option in gcc_options(link_flags):
        if option.name == "-Xlinker":
            words.append(option.value)
        elif option.name.startswith("-Wl,"):
            words += option.words[0].split(",")[1:]
    return words
