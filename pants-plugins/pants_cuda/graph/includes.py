"""Finds the includes of one file. It evaluates no condition or macro, so it can only guess."""

from __future__ import annotations

import re
from typing import NamedTuple

from pants_cuda.errors import CudaError

MAX_BYTES = 256 << 20

_LITERAL_OR_COMMENT = re.compile(
    r"""
    (?<!\w)(?:u8|[uUL])?R"(?P<delimiter>[^\s()\\"]{0,16})\(.*?(?:\)(?P=delimiter)"|\Z)
    | "[^"\\\n]*(?:\\.[^"\\\n]*)*"?
    | '[^'\\\n]*(?:\\.[^'\\\n]*)*'?
    | (?P<comment>//[^\n]*|/\*.*?(?:\*/|\Z))
    """,
    re.DOTALL | re.VERBOSE,
)
_DIRECTIVE = re.compile(r"^[ \t\f\v]*(?:#|%:)[ \t]*(\w+)[ \t]*(.*)", re.MULTILINE)
_NAME = re.compile(r'"([^"\n]{1,4096})"|<([^<>\n]{1,4096})>')
_HAS_INCLUDE = re.compile(
    rf"__has_(?:include|include_next|embed)[ \t]*\([ \t]*(?:{_NAME.pattern})?"
)
_INCBIN = re.compile(r'\.inc(?:bin|lude)[ \t]+\\?"([^"\\\n]{1,4096})\\?"')
_GUARD = re.compile(r"(?:![ \t]*defined[ \t(]*)?(\w+)[ \t)]*")
_FILE_LIKE = re.compile(r"[^\s%]*\.\w+")


class Include(NamedTuple):
    name: str
    quoted: bool
    conditional: bool


class IncludeScan(NamedTuple):
    includes: tuple[Include, ...]
    computed: bool  # Whether a macro stands for the name in some include.
    hints: tuple[str, ...]  # File names in macros, which such an include may mean.


def scan(content: bytes, path: str) -> IncludeScan:
    if len(content) > MAX_BYTES:
        raise CudaError(
            f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a source. Split it."
        )
    text = content.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")
    text = _LITERAL_OR_COMMENT.sub(_without_comment, re.sub(r"\\[ \t]*\n", "", text))
    directives = _DIRECTIVE.findall(text)
    includes = [Include(name, True, True) for name in _INCBIN.findall(text)]
    hints: list[str] = []
    computed = False
    open_blocks: list[bool] = []  # For each, whether it is a real condition and not a guard.
    for index, (directive, rest) in enumerate(directives):
        if directive in ("include", "include_next", "import", "embed"):
            name = _NAME.match(rest)
            computed |= not name
            if name:
                conditional = bool(open_blocks) and open_blocks[-1]
                includes.append(Include(name[1] or name[2], bool(name[1]), conditional))
            continue
        for quoted, angled in _HAS_INCLUDE.findall(rest):
            if quoted or angled:
                includes.append(Include(quoted or angled, bool(quoted), True))
            else:
                computed |= directive != "define"
        if directive == "define":
            hints += file_names_in(rest)
        elif directive in ("if", "ifdef", "ifndef"):
            following = directives[index + 1 : index + 2]
            guard = bool(following) and _is_guard(directive, rest, *following[0])
            open_blocks.append(not guard or (bool(open_blocks) and open_blocks[-1]))
        elif directive in ("else", "elif") and open_blocks:
            open_blocks[-1] = True
        elif directive == "endif" and open_blocks:
            open_blocks.pop()
    return IncludeScan(tuple(dict.fromkeys(includes)), computed, tuple(hints))


def file_names_in(macro: str) -> list[str]:
    names = (quoted or angled for quoted, angled in _NAME.findall(macro))
    return [name for name in names if _FILE_LIKE.fullmatch(name)]


def is_cuda_header(name: str) -> bool:
    return bool(re.fullmatch(r"cuda(_\w+)?\.h|(thrust|cub|cuda|nvtx3|(ATen|c10)/cuda)/.*", name))


def _without_comment(match: re.Match[str]) -> str:
    if match["comment"]:
        return " "
    # The lines of a raw string are not directives.
    return match[0] if match["delimiter"] is None else '""'


def _is_guard(directive: str, rest: str, next_directive: str, next_rest: str) -> bool:
    macro = _GUARD.fullmatch(rest)
    negated = directive == "ifndef" or rest.startswith("!")
    return bool(
        macro and negated and next_directive == "define" and next_rest.split()[:1] == [macro[1]]
    )
