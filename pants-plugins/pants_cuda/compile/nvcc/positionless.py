"""Takes line numbers and gcc's folders out of preprocessed text.

cicc's bitcode records where each statement stands, even when no line information is asked for. With
every statement on line 1, an edit that only moves device code gives the same bitcode. So does
another platform's gcc, whose headers lie in other folders.
"""

from __future__ import annotations

import re

from pants_cuda.sandbox.layout import GCC

SUFFIX = ".placeless.ii"

_MARKER = re.compile(rb'\n# \d+ "(?:%s/[^"\n]*/)?' % re.escape(GCC.encode()))
_READS_POSITION = re.compile(rb"__builtin_(?:LINE|COLUMN|FILE|source_location)")
_RAW_STRING = re.compile(rb'R"([^ ()\\\n]{0,16})\((?![^\n]*\)\1")')


def without_positions(text: bytes) -> bytes | None:
    """The text with every line numbered 1.

    None if that could change the code: it asks where it stands, or has a string of two lines.
    """
    if _READS_POSITION.search(text) or _RAW_STRING.search(text) or b"\\\n" in text:
        return None
    return _MARKER.sub(b'\n# 1 "', text).replace(b"\n", b"\n# 1\n")


def without_line_numbers(message: str) -> str:
    """Drops the line numbers from what cicc says of such text, where they would mislead."""
    return message.replace("(1):", ":")
