"""Describe any wheel, whoever built it, from its bytes alone."""

from __future__ import annotations

import os
import posixpath
import re
import shutil
import tempfile
import zipfile
import zlib
from typing import Any

from packaging.utils import parse_wheel_filename

from pants_cuda.binaries import elf, fatbin
from pants_cuda.binaries.image import Image
from pants_cuda.binaries.library import Library, is_library, read_library
from pants_cuda.errors import CudaError
from pants_cuda.facts.dist_info import requirement_lines
from pants_cuda.facts.sm import covers
from pants_cuda.loader.naming import parse_prebuilt
from pants_cuda.wheel import summary

MAX_MEMBER = 16 << 30

GPUS = {
    (5, 0): "GTX 750",
    (5, 2): "GTX 900, M40",
    (5, 3): "Jetson Nano",
    (6, 0): "P100",
    (6, 1): "GTX 10, P40",
    (6, 2): "Jetson TX2",
    (7, 0): "V100",
    (7, 2): "Jetson Xavier",
    (7, 5): "T4, RTX 20",
    (8, 0): "A100",
    (8, 6): "A10, RTX 30",
    (8, 7): "Jetson Orin",
    (8, 9): "L4, L40, RTX 40",
    (9, 0): "H100, H200",
    (10, 0): "B200",
    (10, 3): "B300",
    (10, 7): "Rubin",
    (11, 0): "Jetson Thor",
    (12, 0): "RTX 50",
    (12, 1): "DGX Spark",
}

_RUNTIME = re.compile(r"(?:lib(?:private_)?cudart(?:-\w+)?\.so\.|cudart64_)(1\d)", re.IGNORECASE)
_BAD_ZIP = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error)


def inspect_wheel(path: str) -> dict[str, Any]:
    file_name = os.path.basename(path)
    try:
        name, version, _, tags = parse_wheel_filename(file_name)
    except ValueError:
        raise CudaError(
            f"{file_name!r} isn't named as a wheel is. Give a file such as a-1.0-py3-none-any.whl."
        ) from None
    warnings: list[str] = []
    try:
        with zipfile.ZipFile(path) as wheel:
            members = sorted(wheel.infolist(), key=lambda member: member.filename)
            found = [_inspect_member(wheel, member, warnings) for member in members]
            torch = _torch_requirement(wheel)
    except _BAD_ZIP as error:
        raise CudaError(f"{path} can't be read as a wheel: {error}. Fetch it again.") from None
    libraries = [library for library in found if library]
    cubins, ptx = (
        summary.total_by_arch(lib[kind] for lib in libraries) for kind in ("cubins", "ptx")
    )
    drivers = [(_family(library), library["oldest_driver"]) for library in libraries]
    return {
        "file": file_name,
        "name": name,
        "version": str(version),
        "tags": sorted(map(str, tags)),
        "size": os.path.getsize(path),
        "libraries": libraries,
        "cubins": cubins,
        "ptx": ptx,
        "gpus": _gpus(libraries),
        "oldest_driver": summary.oldest_driver(drivers),
        "torch": torch,
        "warnings": warnings,
    }


def _torch_requirement(wheel: zipfile.ZipFile) -> str | None:
    """The releases of PyTorch that it says it works with, such as `==2.11.*`."""
    lines = requirement_lines(wheel)
    matches = (re.fullmatch(r"torch *\(?([<>=!~][^;)]*)\)?", line) for line in lines)
    return ",".join(match[1] for match in matches if match) or None


def _inspect_member(
    wheel: zipfile.ZipFile, member: zipfile.ZipInfo, warnings: list[str]
) -> dict[str, Any] | None:
    with wheel.open(member) as source:
        start = source.read(4)
        if not start.startswith((elf.MAGIC, b"MZ")):
            return None
        if member.file_size > MAX_MEMBER:
            warnings.append(f"{member.filename} is over {MAX_MEMBER >> 30} GiB and wasn't read.")
            return None
        # A deflated member can't be read out of order, and may not fit in memory.
        with tempfile.TemporaryFile() as copy:
            copy.write(start)
            shutil.copyfileobj(source, copy)
            image = Image(copy, member.filename)
            try:
                return _describe(image, member) if is_library(image) else None
            except CudaError as error:
                warnings.append(str(error))
                return None


def _describe(image: Image, member: zipfile.ZipInfo) -> dict[str, Any]:
    library = read_library(image)
    cuda = _toolkit(image, library)
    runtimes = [int(match[1]) for match in map(_RUNTIME.match, library.needed) if match]
    # Host code that only calls the runtime shows its major, which is all that sets its driver.
    floor = cuda or ((max(runtimes), 8 if max(runtimes) == 11 else 0) if runtimes else None)
    return {
        "path": member.filename,
        "size": member.file_size,
        "compressed": member.compress_size,
        **library._asdict(),
        "cuda": list(cuda) if cuda else None,
        "oldest_driver": summary.driver_for(library, floor),
    }


def _toolkit(image: Image, library: Library) -> tuple[int, int] | None:
    kind = "cubin" if library.cubins else "ptx"
    entries = [entry for entry in fatbin.entries(image) if entry.kind == kind]
    if entries:
        # Any cubin names its toolkit, so unpack the smallest. The newest PTX sets the driver.
        smallest = min(entries, key=lambda entry: entry.unpacked_size)
        telling = smallest if kind == "cubin" else max(entries, key=lambda entry: entry.version)
        if telling.compression != "zlib" and (version := fatbin.toolkit_version(image, telling)):
            return version
    _, backend, named = parse_prebuilt(image.name)
    return named if backend == "cuda" else None


def _family(library: dict[str, Any]) -> str:
    """A library's name without its digits.

    Libraries whose names differ only in digits are taken for builds to choose among.
    """
    return re.sub(r"[\d.]+", "", posixpath.basename(library["path"]))


def _gpus(libraries: list[dict[str, Any]]) -> list[dict[str, str]]:
    """The GPUs for which some build of every library with device code has code."""
    families: dict[str, list[dict[str, Any]]] = {}
    for library in libraries:
        if library["cubins"] or library["ptx"]:
            families.setdefault(_family(library), []).append(library)
    covered = []
    for capability, examples in GPUS.items():
        ways = {_kind_of_code_for(builds, capability) for builds in families.values()}
        if ways and None not in ways:
            label, by = "{}.{}".format(*capability), "ptx" if "ptx" in ways else "cubin"
            covered.append({"capability": label, "examples": examples, "by": by})
    return covered


def _kind_of_code_for(builds: list[dict[str, Any]], capability: tuple[int, int]) -> str | None:
    for way, key in (("cubin", "cubins"), ("ptx", "ptx")):
        if any(covers(arch, capability, ptx=way == "ptx") for b in builds for arch in b[key]):
            return way
    return None
