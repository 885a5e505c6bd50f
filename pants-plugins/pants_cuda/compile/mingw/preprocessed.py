"""Reads preprocessed C++ as far as the ABI checks need: whose text it is, and its tokens."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from pants_cuda.sandbox.layout import MOUNTS

# Each starts at its opening quote, after any prefix.
STRING = r'''(?<=R)"(?P<mark>[^\s()\\"]{0,16})\((?s:.*?)\)(?P=mark)"|"(?:\\.|[^"\\\n])*"'''
CHARACTER = r"'(?:\\.|[^'\\\n])+'"

_MARKER = re.compile(r'\n# (\d+) "(.*)".*')
_TOKEN = re.compile(
    rf"(?:u8|[LuU])?R?(?:{STRING})|(?:u8|[LuU])?{CHARACTER}|\d(?:'?[\w.])*|\w+|::|(?m:^#.*)|\S"
)
_NOT_THE_USERS = ("<", f"{MOUNTS}/")


class Token(NamedTuple):
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def user_tokens(text: str) -> Iterator[Token]:
    """The tokens from the repository's own files. A directive is one token."""
    markers = list(_MARKER.finditer(text))
    for marker, end in zip(markers, [*(m.start() for m in markers[1:]), len(text)]):
        if not marker[2].startswith(_NOT_THE_USERS):
            yield from (Token(m[0], m.start()) for m in _TOKEN.finditer(text, marker.end(), end))


def position_of(text: str, token: Token) -> str:
    """A token's file and line."""
    *_, marker = _MARKER.finditer(text, 0, token.start)
    line = int(marker[1]) + text.count("\n", marker.end() + 1, token.start)
    return f"{marker[2].removeprefix('./')}:{line}"
