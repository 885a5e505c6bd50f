"""Takes logins and tokens out of what other programs print about addresses.

The launcher's bootstrap runs this file too, so it imports only the standard library.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from urllib.parse import parse_qsl, quote, unquote, urlsplit

HIDDEN = "***"
# pip breaks long messages at the terminal's width, which could cut a secret in two.
UNWRAPPED = {"COLUMNS": "100000"}
_ADDRESS = re.compile(r"(?i)\b(?!file:)([a-z][a-z0-9+.-]*://)(?:[^\s/]*@)?([\w.:\[\]-]*)(\S*)")
# An HTTP client also names a request by its path alone.
_PATH = re.compile(r"""(?<![^\s'"(])/([^\s/'"]+)\S*""")
# A shorter part of a path is a word such as `simple`, which other text holds too.
_SHORTEST_TOKEN = 8


def url_origin(url: str) -> str:
    """All of an address that is safe to print: mirrors put tokens in paths and queries too."""
    parts = urlsplit(url)
    if parts.scheme == "file":
        return url
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def _secrets_in(address: str) -> Iterator[str]:
    if address.startswith(("/", "file:")):
        return
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
    except ValueError:
        yield address
        return
    pieces = (parts.username or "", *parts.path.split("/"), *dict(parse_qsl(parts.query)).values())
    tokens = [piece for piece in pieces if len(piece) >= _SHORTEST_TOKEN]
    for secret in filter(None, (parts.password, *tokens)):
        yield from (secret, unquote(secret), quote(unquote(secret), ""))


def redact(text: str, addresses: Iterable[str] = ()) -> str:
    """Leaves only the origin of any address, and nothing of the secrets of these or of a proxy."""
    proxies = (v for k, v in os.environ.items() if re.fullmatch("(?i)(https?|all)_proxy", k))
    secrets = {secret for address in (*addresses, *proxies) for secret in _secrets_in(address)}
    for secret in sorted(secrets, key=len, reverse=True):
        text = re.sub(rf"(?<![\w-]){re.escape(secret)}(?![\w-])", HIDDEN, text)
    text = _ADDRESS.sub(lambda m: f"{m[1]}{m[2]}{f'/{HIDDEN}' if m[3] else ''}", text)
    return _PATH.sub(lambda m: m[0] if os.path.exists(f"/{m[1]}") else f"/{HIDDEN}", text)
