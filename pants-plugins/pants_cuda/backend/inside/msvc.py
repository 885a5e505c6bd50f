"""Translates the flags of Microsoft's compiler, which a project passes once it sees Windows."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence

from pants_cuda.errors import CudaError
from pants_cuda.facts import flags
from pants_cuda.facts.flags import Option

# Each pattern, less its `/`, with gcc's words for it.
_TRANSLATIONS = {
    r"O[2xt]": "-O2",
    r"O[1s]": "-Os",
    r"Od": "-O0",
    r"std:(c(?:\+\+)?\d\d)": r"-std=\1",
    r"std:c\+\+latest": "-std=c++23",
    r"openmp(:llvm|:experimental)?": "-fopenmp",
    r"arch:SSE2?": "",
    r"arch:SSE4\.2": "-msse4.2",
    r"arch:AVX": "-mavx",
    r"arch:AVX2": "-mavx2 -mfma -mf16c -mbmi -mbmi2",
    r"arch:AVX512": "-march=x86-64-v4",
    r"fp:fast": "-ffast-math -fno-finite-math-only",
    r"fp:strict": "-frounding-math -ffp-contract=off",
    r"bigobj": "-Wa,-mbig-obj",
    r"GR-": "-fno-rtti",
    r"J": "-funsigned-char",
    r"w": "-w",
    # Warnings, conformance, debug files, tuning and the choice of Microsoft's runtime.
    r"W[0-4X]-?|Wall|w[deo1-4]\d+|external:\w+|diagnostics:\w+|nologo|FC|FS|MP\d*|Zm\d+|sdl-?": "",
    r"Zc:(?!wchar_t-)[\w-]+|permissive-?|utf-8|(source-|execution-)?charset:utf-8|fp:precise": "",
    r"Z[7iI]|EH[achrs]+|M[DT]d?|GR|G[FLSwy]-?|O[biy]\d?-?|RTC\w+|guard:\w+-?|d2\w+-?|Qpar": "",
    # The linker's.
    r"(?i:DLL|DEBUG(:\w+)?|LTCG(:\w+)?|INCREMENTAL(:NO)?|OPT:[\w,=]+|IGNORE:[\d,]+|NOLOGO)": "",
    r"(?i:MANIFEST\S*|NODEFAULTLIB:\S+|MACHINE:X64|DYNAMICBASE|NXCOMPAT|EXPORT:PyInit_\w+)": "",
}
# Their value is the rest of the word.
_VALUED = {"/D": "-D", "/U": "-U", "/FI": "-include", "/I": "-I", "/LIBPATH:": "-L"}
# MSVC takes `-` for `/`. These are the spellings that mean nothing to gcc.
_WITH_DASH = re.compile(
    r"-((std|Zc|arch|fp|guard|external|diagnostics):|EH[achrs]|w[deo]\d|openmp(:|$)"
    r"|(W[0-4X]|Z[7iI]|O[dx]|bigobj|utf-8|nologo|permissive-)$)"
)


def _gcc_words(word: str) -> list[str] | None:
    for pattern, words in _TRANSLATIONS.items():
        if found := re.fullmatch(pattern, word[1:]):
            return found.expand(words).split()
    given = (start for start in _VALUED if word.startswith(start))
    return next(([_VALUED[start] + word[len(start) :]] for start in given), None)


class MsvcFlags:
    def __init__(self, is_path: Callable[[str], bool], *, strict: bool) -> None:
        """Unless it is `strict`, an unknown flag is left for gcc to refuse, as a trial expects."""
        self._is_path, self._strict = is_path, strict

    def _translated(self, option: Option) -> Sequence[str]:
        word = option.words[0]
        if library := re.fullmatch(r"(\w[\w.-]*)\.lib", word):
            return option.words if self._is_path(word) else [f"-l{library[1]}"]
        if not (_WITH_DASH.match(word) or (word.startswith("/") and not self._is_path(word))):
            return option.words
        words = _gcc_words(f"/{word[1:]}")
        if words is None and self._strict and "/" not in word[1:]:
            raise CudaError(
                f"it passes {word}, a flag of Microsoft's compiler that has no known equal in"
                " mingw-w64's gcc, which builds for win_amd64. Turn off the part that adds it."
            )
        return option.words if words is None else words

    def for_gcc(self, words: Iterable[str]) -> list[str]:
        # `cpp_extension` adds its own standard after one that it doesn't recognise.
        options = sorted(flags.gcc_options(words), key=lambda o: o.words[0].startswith("std:", 1))
        return [word for option in options for word in self._translated(option)]

    def for_nvcc(self, options: Iterable[Option]) -> Iterator[Option]:
        """nvcc's options, with what it hands to the host compiler translated."""
        for option in options:
            if option.name == "-Xcompiler":
                items = flags.nvcc_lists([option], option.name)
                words = self.for_gcc(word for item in items for word in shlex.split(item))
                value = shlex.join(words).replace(",", "\\,")
                yield from [Option(option.name, value, (option.name, value))] * bool(words)
            elif option.name not in ("--use-local-env", "-use-local-env"):
                yield option
