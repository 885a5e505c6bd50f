"""Code from elsewhere: where a `cuda_source` is, and the lock that pins it and names no host."""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import asdict, dataclass
from urllib.parse import unquote

from pants_cuda.facts.lock import json_text, read_document

SOURCE_FORMAT = 1
SDIST, URL, GIT = "pypi", "url", "git"  # Also the names of the target's fields.
MAX_SOURCE_BYTES = 8 << 30
MAX_SOURCE_FILES = 500_000

SHA256 = "[0-9a-f]{64}"
REVISION = r"(?!.*(\.\.|//|/\.|[./]$|\.lock$))\w[\w./+-]{0,199}"
GIT_ADDRESS = r"(https?|git|ssh|file)://\S+|[\w.-]+@[\w.-]+:\S+"
# The files that a download is staged as.
CONTENT, COMMIT = "content", "commit"


@dataclass(frozen=True)
class Upstream:
    kind: str
    address: str  # For an sdist, a name with or without `==version`.
    rev: str = ""

    @property
    def identity(self) -> str:
        """Tells whether a lock is for this source, and shows nothing of its address."""
        return hashlib.sha256(repr((self.kind, self.address, self.rev)).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Pin:
    sha256: str  # Of the file. For a commit, of the list of its files and its submodules' files.
    version: str = ""  # Of an sdist.
    commit: str = ""
    ref: str = ""  # The tag or branch that led to the commit, such as `refs/tags/v1`.


def dump_source_lock(source: Upstream, pin: Pin) -> str:
    document = {"format": SOURCE_FORMAT, "source": source.identity, **asdict(pin)}
    return json.dumps(document, indent=2) + "\n"


def _read(document: dict[str, object]) -> tuple[str, Pin]:
    return json_text(document, "source", "[0-9a-f]{16}", "16 lower-case hex digits"), Pin(
        json_text(document, "sha256", SHA256, "64 lower-case hex digits"),
        json_text(document, "version", r"[\w.!+]{0,99}", 'empty, or like "1.2"'),
        json_text(document, "commit", "([0-9a-f]{40})?", "empty, or 40 lower-case hex digits"),
        json_text(document, "ref", f"(refs/{REVISION})?", 'empty, or like "refs/tags/v1"'),
    )


def parse_source_lock(content: bytes, origin: str) -> tuple[str, Pin]:
    """Reads a source's lock, and returns the `identity` of that source, and the pin."""
    return read_document(content, origin, SOURCE_FORMAT, _read)


def without_login(address: str) -> str:
    return re.sub(r"^(https?://)[^/]*@", r"\1", address)


def address_key(address: str, *, repository: bool) -> str:
    """A key that is equal for the spellings of one address.

    It is a hash, since an address may hold a token.
    """
    scheme, _, rest = without_login(address).partition("#")[0].rpartition("://")
    host, _, path = (rest if scheme else rest.replace(":", "/", 1)).partition("/")
    host = re.sub(r"^.*@|:(22|80|443)$", "", host.lower())
    path = re.sub(r"(\.git)?/*$", "", path) if repository else unquote(path)
    return hashlib.sha256(repr((host, path, repository)).encode()).hexdigest()[:16]


def file_name_in(address: str) -> str:
    """The last part of its path."""
    return unquote(re.split(r"[?#]", address)[0].rstrip("/")).replace(":", "/").rpartition("/")[2]


def name_for(address: str) -> str:
    """A name for the target that pins this address."""
    stem = re.sub(r"(\.(git|tar|gz|bz2|xz|zst|tgz|zip))+$", "", file_name_in(address))
    return re.sub(r"[^a-z0-9]+", "_", stem.lower()).strip("_") or "download"
