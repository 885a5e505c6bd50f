"""Whether a source means the same on x86-64 Linux as on another platform, as a twin needs."""

from __future__ import annotations

import re

from pants_cuda.facts.platforms import Platform

_PROSE = re.compile(rb"""//.*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""")
_EVERYWHERE = rb"long\s+double|LDBL_\w+|wchar_t|wstring|WCHAR_\w+|__SIZEOF_\w+|u?int_fast\w+"
_ON_WINDOWS = (
    rb"U?LONG_M(?:AX|IN)|long|\d+[uU]?[lL][uU]?|off_t|RAND_MAX|rand|__?LP64_*|_*WIN(?:32|64|NT)_*"
    rb"|__MINGW\w+|_*(?:linux|unix)__|__GLIBC\w+|__ELF__|MS_WIN\w+|offsetof|packed"
)
_ON_ARM = rb"__(?:aarch64|arm|ARM|x86_64|amd64|SSE|AVX|CHAR_UNSIGNED)\w*"


def platform_dependence(source: bytes, platform: Platform) -> str | None:
    """The first word that could make a difference."""
    code = re.sub(rb"\blong\s+long\b", b"", _PROSE.sub(b" ", source))
    signs = _EVERYWHERE + b"|" + (_ON_WINDOWS if platform.windows else _ON_ARM)
    found = re.search(rb"\b(?:" + signs + rb")\b", code)
    return found[0].decode() if found else None
