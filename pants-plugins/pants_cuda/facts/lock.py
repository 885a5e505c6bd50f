"""The lock format: which packages make up each part of a toolchain. A lock names no host."""

from __future__ import annotations

import json
import pkgutil
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase
from functools import cache
from importlib import resources
from typing import Any, TypeVar
from urllib.parse import quote

from pants_cuda.errors import CudaError

T = TypeVar("T")

FORMAT = 1
MAX_LOCK_BYTES = 1 << 20
CONDA = "conda-forge"
PYPI = "pypi"

# These values become path segments and pieces of addresses, so none may hold a separator.
_WORD = r"[A-Za-z0-9_][A-Za-z0-9_.+!-]{0,199}"
_PART_NAME = rf"{_WORD}(/{_WORD}){{0,2}}"
_SUFFIXES = {CONDA: (".conda", ".tar.bz2"), PYPI: (".whl",)}


def parse_pin(pin: str) -> tuple[str, str, str]:
    """The name, version and glob of builds in `zlib==1.3.1` or `libblas==3.9.0=*openblas`."""
    name, _, rest = pin.partition("==")
    version, _, build = rest.partition("=")
    return name, version, build or "*"


def pypi_purl(name: str, version: str) -> str:
    return f"pkg:pypi/{name.lower().replace('_', '-')}@{quote(version)}"


@dataclass(frozen=True)
class Package:
    """One file to download. `subdir` is conda's platform folder, and empty for PyPI."""

    source: str
    subdir: str
    name: str
    version: str
    file: str
    size: int
    sha256: str

    @property
    def build(self) -> str:
        """conda's build string."""
        return self.file.removesuffix(".conda").removesuffix(".tar.bz2").rpartition("-")[2]

    def meets(self, pin: str) -> bool:
        """Whether it has the pin's name, version and build.

        A version also stands for its post-releases.
        """
        name, version, build = parse_pin(pin)
        same = name == self.name and f"{self.version}.".startswith(f"{version}.")
        return same and fnmatchcase(self.build, build)

    @property
    def purl(self) -> str:
        """Its package URL, by which scanners of vulnerabilities know it."""
        if self.source == PYPI:
            return pypi_purl(self.name, self.version)
        kind = "conda" if self.file.endswith(".conda") else "tar.bz2"
        qualifiers = f"build={quote(self.build)}&channel={CONDA}&subdir={self.subdir}&type={kind}"
        return f"pkg:conda/{quote(self.name)}@{quote(self.version)}?{qualifiers}"

    @classmethod
    def from_json(cls, data: object) -> Package:
        fields = json_object(data, "a package")
        source = json_text(fields, "source", f"{CONDA}|{PYPI}", f'"{CONDA}" or "{PYPI}"')
        file = json_text(fields, "file", _WORD, "a file name with no folder")
        if not file.endswith(_SUFFIXES[source]):
            raise CudaError(f"`file` is {file!r}, but must end in {' or '.join(_SUFFIXES[source])}")
        size = fields.get("size")
        if type(size) is not int or size <= 0:
            raise CudaError(f"`size` of {file} is {size!r:.80}, but must be a number of bytes")
        if source == CONDA:
            subdir = json_text(fields, "subdir", _WORD, 'a conda platform such as "linux-64"')
        else:
            subdir = json_text(fields, "subdir", "", "empty for a wheel")
        return cls(
            source=source,
            subdir=subdir,
            name=json_text(fields, "name", _WORD, "a package name"),
            version=json_text(fields, "version", _WORD, "a version"),
            file=file,
            size=size,
            sha256=json_text(fields, "sha256", "[0-9a-f]{64}", "64 lower-case hex digits"),
        )


@dataclass(frozen=True)
class Part:
    """Packages that are unpacked together into one folder, and fetched only when needed."""

    name: str
    packages: tuple[Package, ...]

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "packages": [asdict(package) for package in self.packages]}

    @classmethod
    def from_json(cls, data: object) -> Part:
        fields = json_object(data, "a part")
        name = json_text(fields, "name", _PART_NAME, 'a part name such as "lib/cublas"')
        try:
            return cls(name, tuple(map(Package.from_json, json_items(fields, "packages"))))
        except CudaError as error:
            raise CudaError(f"in part `{name}`, {error}") from None


@dataclass(frozen=True)
class Lock:
    """The parts of a toolchain.

    `version` is the toolkit's, and empty in the shipped locks that hold no toolkit.
    """

    version: str
    parts: tuple[Part, ...]

    def find(self, name: str) -> Part | None:
        return next((part for part in self.parts if part.name == name), None)


def json_object(data: object, what: str) -> dict[str, object]:
    if not isinstance(data, dict):
        raise CudaError(f"{what} must be a JSON object, not {data!r:.80}")
    return data


def json_items(fields: dict[str, object], key: str) -> list[object]:
    value = fields.get(key)
    if not isinstance(value, list) or not value:
        raise CudaError(f"`{key}` is {value!r:.80}, but must be a list that isn't empty")
    return value


def json_text(fields: dict[str, object], key: str, pattern: str, meaning: str) -> str:
    value = fields.get(key)
    if not isinstance(value, str) or not re.fullmatch(pattern, value):
        raise CudaError(f"`{key}` is {value!r:.80}, but must be {meaning}")
    return value


def _read(document: dict[str, object]) -> Lock:
    version = json_text(document, "version", r"([0-9]{1,4}(\.[0-9]{1,4}){1,3})?", 'like "13.1.1"')
    parts: dict[str, Part] = {}
    for part in map(Part.from_json, json_items(document, "parts")):
        if parts.setdefault(part.name, part) is not part:
            raise CudaError(f"part `{part.name}` is there twice")
    return Lock(version, tuple(parts.values()))


def parse_lock(content: bytes, origin: str) -> Lock:
    return read_document(content, origin, FORMAT, _read)


def read_document(
    content: bytes, origin: str, known: int, read: Callable[[dict[str, object]], T]
) -> T:
    """Reads any kind of lock.

    `origin` names the file in errors, and `known` is the format to expect.
    """
    try:
        if len(content) > MAX_LOCK_BYTES:
            raise CudaError(f"it has {len(content)} bytes, and the limit is {MAX_LOCK_BYTES}")
        try:
            # Given bytes, json recognises a BOM, and the UTF-16 that PowerShell redirects to.
            document = json_object(json.loads(content), "the whole file")
        except (ValueError, RecursionError) as error:
            raise CudaError(f"it isn't JSON ({error})") from None
        written = document.get("format")
        if type(written) is not int or written < known:
            raise CudaError(f"`format` is {written!r:.80}, but must be {known}")
        if written == known:
            return read(document)
    except CudaError as error:
        raise CudaError(
            f"{origin} is not a valid lock: {error}. Write it again with `pants cuda-lock`."
        ) from None
    raise CudaError(
        f"{origin} has lock format {written}, and this pants-cuda reads format {known}. "
        "Upgrade pants-cuda, or write the lock again with `pants cuda-lock`."
    )


def dump_lock(lock: Lock) -> str:
    """A lock's text, with one package a line, so that a diff shows which packages moved."""
    parts = ",\n".join(
        f'    {{"name": {json.dumps(part.name)}, "packages": [\n'
        + ",\n".join(f"      {json.dumps(asdict(package))}" for package in part.packages)
        + "\n    ]}"
        for part in lock.parts
    )
    return (
        f'{{\n  "format": {FORMAT},\n  "version": {json.dumps(lock.version)},\n'
        f'  "parts": [\n{parts}\n  ]\n}}\n'
    )


@cache
def _shipped_names() -> frozenset[str]:
    files = (resources.files(__package__) / "locks").iterdir()
    return frozenset(file.name[: -len(".json")] for file in files if file.name.endswith(".json"))


@cache
def shipped_lock(name: str) -> Lock | None:
    """The plugin's own lock of this name, if it has one.

    `name` is a toolkit version, or one such as `host`, `pythons` or `libraries13`.
    """
    if name not in _shipped_names():
        return None
    content = pkgutil.get_data(__package__, f"locks/{name}.json") or b""
    return parse_lock(content, f"The shipped {name}.json")


def shipped_versions() -> tuple[str, ...]:
    """The toolkits that need no lock of the user's, oldest first."""
    versions = (name for name in _shipped_names() if name[0].isdigit())
    return tuple(sorted(versions, key=lambda version: [int(n) for n in version.split(".")]))


def builtin_lock(name: str) -> Lock:
    lock = shipped_lock(name)
    assert lock, f"The plugin was installed without locks/{name}.json."
    return lock
