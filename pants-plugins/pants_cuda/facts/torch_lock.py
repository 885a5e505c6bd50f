"""The lock of a PyTorch release: one of its wheels for each platform, and what that offers."""

from __future__ import annotations

import json
import re
from dataclasses import asdict, dataclass
from functools import cache
from importlib import resources

from pants_cuda.errors import CudaError
from pants_cuda.facts.lock import Package, json_items, json_object, json_text, read_document

TORCH_FORMAT = 1
# Before it, PyPI's builds have the `std::string` of gcc 4.
OLDEST_TORCH = (2, 7)
OLDEST_STABLE_API = (2, 9)
# A patch release may change the C++ ABI, as 2.9.1 did with the virtual functions of
# `CUDAHooksInterface`. These series have ended, and none of their patch releases changed it.
SERIES_WITH_ONE_ABI = frozenset((2, minor) for minor in (8, *range(10, 16)))
_VERSION = r"[0-9]{1,2}\.[0-9]{1,3}(\.[0-9]{1,3}((rc|\.dev)[0-9]{1,9})?(\+[a-z0-9.]{1,40})?)?"


@dataclass(frozen=True)
class TorchBuild:
    platform: str
    cuda: str  # Such as `13.0`, and empty for a build without CUDA.
    pythons: tuple[str, ...]
    package: Package  # The wheels for all Pythons have the same headers, so one serves.

    @property
    def cuda_version(self) -> tuple[int, ...]:
        return tuple(int(number) for number in self.cuda.split(".") if number)


@dataclass(frozen=True)
class TorchLock:
    version: str
    standard: str  # The C++ standard that its `cpp_extension` asks for.
    builds: tuple[TorchBuild, ...]

    def find(self, platform: str) -> TorchBuild | None:
        return next((build for build in self.builds if build.platform == platform), None)


def series_of(version: str) -> tuple[int, int]:
    major, minor = version.split(".")[:2]
    return int(major), int(minor)


def check_torch_version(version: str) -> str:
    version = version.lower()
    if not re.fullmatch(_VERSION, version):
        raise CudaError(f'{version!r:.80} is not a release. Write "2.11.0" or "2.11.0+cu128".')
    if series_of(version) < OLDEST_TORCH:
        oldest = ".".join(map(str, OLDEST_TORCH))
        raise CudaError(f"PyTorch {version} is too old. Use {oldest} or newer.")
    return version


def _build(data: object) -> TorchBuild:
    fields = json_object(data, "a build")
    pythons = [{"pythons": name} for name in json_items(fields, "pythons")]
    return TorchBuild(
        json_text(fields, "platform", r"\w{1,60}", 'a tag such as "win_amd64"'),
        json_text(fields, "cuda", r"([0-9]{1,2}\.[0-9]{1,2})?", 'empty, or like "13.0"'),
        tuple(json_text(item, "pythons", r"3\.[0-9]+t?", 'like "3.12"') for item in pythons),
        Package.from_json(fields.get("package")),
    )


def _read(document: dict[str, object]) -> TorchLock:
    return TorchLock(
        json_text(document, "torch", _VERSION, 'a release such as "2.11.0"'),
        json_text(document, "standard", r"c\+\+[0-9]{2}", 'like "c++17"'),
        tuple(map(_build, json_items(document, "builds"))),
    )


def parse_torch_lock(content: bytes, origin: str) -> TorchLock:
    return read_document(content, origin, TORCH_FORMAT, _read)


def dump_torch_lock(lock: TorchLock) -> str:
    builds = ",\n".join(f"    {json.dumps(asdict(build))}" for build in lock.builds)
    return (
        f'{{\n  "format": {TORCH_FORMAT},\n  "torch": {json.dumps(lock.version)},\n'
        f'  "standard": {json.dumps(lock.standard)},\n  "builds": [\n{builds}\n  ]\n}}\n'
    )


@cache
def shipped_torch_locks() -> tuple[TorchLock, ...]:
    """The plugin's own locks of PyTorch, oldest first."""
    files = (resources.files(__package__) / "locks" / "torch").iterdir()
    locks = (parse_torch_lock(file.read_bytes(), f"The shipped {file.name}") for file in files)
    return tuple(sorted(locks, key=lambda lock: [int(n) for n in lock.version.split(".")]))
