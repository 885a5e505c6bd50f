"""Gives `wchar_t` the two bytes that it has on Windows.

NVIDIA's Linux front ends fix it at four, but their `char16_t` is just what is wanted. So the two
types trade names on the way in, and again on the way out to the host compiler. That leaves
`char16_t` with four bytes, so a source that uses it alone goes through as it is.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from pants_cuda.compile.mingw.preprocessed import CHARACTER, STRING, Token, position_of
from pants_cuda.errors import CudaError

HOST_ONLY = "PANTS_CUDA_CHAR16_IS_HOST_ONLY"

_OTHER = {"wchar_t": "char16_t", "char16_t": "wchar_t", "L": "u", "u": "L"}
# Literals are matched whole so that their contents are passed over.
_SWAPPED = re.compile(
    rf"""(?=[wcLu"'])(?:\b(?P<word>wchar_t\b|char16_t\b|[Lu](?=R?"|'))"""
    rf"|{STRING}|(?:(?<![0-9A-Fa-f])|(?<=u8)){CHARACTER})"
)
_WIDE = re.compile(r"""(wchar_t|wstring(_view)?|[WT]CHAR|OLECHAR|L?PC?W(STR|CH|CHAR))$|LR?["']""")
_CHAR16 = re.compile(r"(char16_t|u16string(_view)?)$")
_CHAR16_LITERAL = re.compile(r"""uR?["']""")


def swap_wide_types(text: str) -> str:
    """Exchanges the spellings of `wchar_t` and `char16_t`. It is its own inverse."""
    return _SWAPPED.sub(lambda found: _OTHER[found[0]] if found["word"] else found[0], text)


class WideTypeUses:
    """Where a source first uses each type, over all its passes."""

    def __init__(self, *, char16_is_host_only: bool) -> None:
        self._patterns = [("wide", _WIDE), ("char16", _CHAR16_LITERAL)]
        if not char16_is_host_only:
            self._patterns.append(("char16", _CHAR16))
        self._positions: dict[str, str] = {}

    def add(self, text: str, tokens: Iterable[Token]) -> None:
        distinct: dict[str, Token] = {}
        for token in tokens:
            distinct.setdefault(token.text, token)
        for kind, pattern in self._patterns:
            found = next((token for token in distinct.values() if pattern.match(token.text)), None)
            if found and kind not in self._positions:
                self._positions[kind] = position_of(text, found)

    def must_swap(self) -> bool:
        if len(self._positions) == 2:
            raise CudaError(
                f"{self._positions['char16']}: error: this CUDA source uses char16_t here and"
                f" wchar_t at {self._positions['wide']}. For win_amd64 only one of them can have"
                " the right size on the device. Use uint16_t for one, or move it to a .cpp file."
                f' If no device code meets char16_t and there is no u"" literal, add "{HOST_ONLY}"'
                " to `defines`."
            )
        return "char16" not in self._positions
