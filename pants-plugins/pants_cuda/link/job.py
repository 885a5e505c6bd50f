"""A link, described apart from any platform's way of doing it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pants_cuda.errors import CudaError
from pants_cuda.facts import flags
from pants_cuda.model.binary import Binary
from pants_cuda.model.nodes import EXTENSION
from pants_cuda.sandbox.layout import WORK, gcc_program

# In a mangled name: a function or variable, a static local, their guards, and a class's tables.
# A guard must be hidden with its variable, or a second library would skip initialising its own.
_ENTITIES = ("", "Z", "GV", "GVZ", "T[VISTC]", "T[VIS]Z")
_STANDARD_SCOPES = (
    *("S[abdiost]", "NS[abdiost]", "N[KRO]S[abdiost]", "NK[RO]S[abdiost]"),
    *("N9__gnu_cxx", "NK9__gnu_cxx"),
)
# Instances of the standard library's templates, and nvcc's and the linker's glue. Exported, they
# would be bound to, or taken from, the copies that another compiler made.
_RUNTIME_SYMBOLS = (
    *(f"_Z{entity}{scope}*" for entity in _ENTITIES for scope in _STANDARD_SCOPES),
    *("_Zn[wa]mPv", "_Zd[la]PvS_", "__cuda*", "__fatbinwrap_*", "hostRef*Array*Linkage"),
    *("_edata", "_end", "__bss_start"),
)


@dataclass(frozen=True)
class LinkJob:
    """One link. Paths are in the sandbox, but `folders` are in site-packages."""

    binary: Binary
    output: str
    objects: tuple[str, ...]
    libraries: tuple[str, ...]
    folders: tuple[str, ...]  # Where the binary finds its shared libraries once installed.
    debug: bool

    def program(self, name: str) -> str:
        return gcc_program(self.binary.platform.triple, name)

    def asks_for(self, *options: str) -> bool:
        """Whether `link_flags` has one of these options of gcc's or of the linker's."""
        words = (*self.binary.link_flags, *flags.linker_words(self.binary.link_flags))
        return any(word.partition("=")[0] in options for word in words)

    def export_arguments(self) -> Iterator[str]:
        """Names our version script.

        The linker takes only one list of this kind, so the user's replaces ours.
        """
        if not self.asks_for("--version-script", "-version-script"):
            yield f"-Wl,--version-script,{WORK}/exports"
        elif self.binary.exports is not None:
            raise CudaError(
                f"{self.binary.address}, field `exports`: `link_flags` has a version script too,"
                " and only one can say what is exported. Remove one of them."
            )


def files_named_in(link_flags: Sequence[str]) -> tuple[str, ...]:
    """Guesses the files that the flags name, which saves a failed link.

    The linker reports whatever else it looks for.
    """
    options = flags.gcc_options(link_flags)
    names = [
        file
        for name in flags.values(options, "-l")
        for file in ([name[1:]] if name.startswith(":") else [f"lib{name}.so", f"lib{name}.a"])
    ]
    searched = (f"{folder}/{name}" for folder in flags.values(options, "-L") for name in names)
    words = (word for flag in link_flags for word in re.split(r"[,=@]|^-[LT]", flag))
    return tuple(word for word in (*words, *searched) if word and not word.startswith("-"))


def spellings(pattern: str) -> tuple[str, ...]:
    """The globs that match an entry of `exports`.

    A function's demangled name goes on with its parameters.
    """
    return (pattern, f"{pattern}[!A-Za-z0-9_]*") if "::" in pattern else (pattern,)


def version_script(binary: Binary, hidden: tuple[str, ...] = ()) -> str:
    if binary.exports is None:
        return f"{{ local: {_listed((*_RUNTIME_SYMBOLS, *hidden))} }};\n"
    patterns = (*binary.exports, *(("PyInit_*",) if binary.kind == EXTENSION else ()))
    plain = _listed(tuple(pattern for pattern in patterns if "::" not in pattern))
    scoped = tuple(name for p in patterns if "::" in p for name in spellings(p))
    cxx = f'extern "C++" {{ {_listed(scoped)} }};' if scoped else ""
    return f"{{ {'global:' if patterns else ''} {plain} {cxx} local: *; }};\n"


def _listed(patterns: tuple[str, ...]) -> str:
    return " ".join(f"{pattern};" for pattern in patterns)
