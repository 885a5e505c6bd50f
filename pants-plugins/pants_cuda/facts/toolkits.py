"""What each CUDA release can do: its SMs, its gcc ceiling, its drivers and its newer flags."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pants_cuda.errors import CudaError
from pants_cuda.facts.sm import sort_key


@dataclass(frozen=True)
class Toolkit:
    version: tuple[int, int]
    targets: tuple[str, ...]
    max_gcc: int

    @property
    def major(self) -> int:
        return self.version[0]

    @property
    def tag(self) -> str:
        """The version as file names spell it: "131"."""
        return f"{self.version[0]}{self.version[1]}"

    @property
    def label(self) -> str:
        return _label(self.version)


@dataclass(frozen=True)
class _Release:
    targets: str
    max_gcc: int
    linux_driver: str
    windows_driver: str


_MAXWELL_TO_HOPPER = "50 52 53 60 61 62 70 72 75 80 86 87 89 90"
_SMS_11_8 = f"35 37 {_MAXWELL_TO_HOPPER}"
_SMS_12_0 = f"{_MAXWELL_TO_HOPPER} 90a"
_SMS_12_8 = f"{_SMS_12_0} 100 100a 101 101a 120 120a"
_SMS_12_9 = f"{_SMS_12_8} 100f 101f 103 103a 103f 120f 121 121a 121f"
_SMS_13_0 = (
    "75 80 86 87 88 89 90 90a 100 100a 100f 103 103a 103f 110 110a 110f 120 120a 120f 121 121a 121f"
)
_SMS_13_4 = f"{_SMS_13_0} 107 107a 107f"

# SMs are from `nvcc --help`, ceilings from crt/host_config.h, and drivers from the release notes.
# Where those name no driver, the number of the driver branch stands in. 13.5 is given the branch of
# 13.4, which is only a lower bound. The loader asks the driver which CUDA it supports.
_RELEASES = {
    (11, 8): _Release(_SMS_11_8, 11, "520.61.05", "520.06"),
    (12, 0): _Release(_SMS_12_0, 12, "525.60.13", "528.33"),
    (12, 1): _Release(_SMS_12_0, 12, "530.30.02", "531.14"),
    (12, 2): _Release(_SMS_12_0, 12, "535.54.03", "536.25"),
    (12, 3): _Release(_SMS_12_0, 12, "545.23.06", "545.84"),
    (12, 4): _Release(_SMS_12_0, 13, "550.54.14", "551.61"),
    (12, 5): _Release(_SMS_12_0, 13, "555.42.02", "555.85"),
    (12, 6): _Release(_SMS_12_0, 13, "560.28.03", "560.76"),
    (12, 8): _Release(_SMS_12_8, 14, "570.26", "570.65"),
    (12, 9): _Release(_SMS_12_9, 14, "575.51.03", "576.02"),
    (13, 0): _Release(_SMS_13_0, 15, "580.65.06", "580"),
    (13, 1): _Release(_SMS_13_0, 15, "590.44.01", "590"),
    (13, 2): _Release(_SMS_13_0, 15, "595.45.04", "595"),
    (13, 3): _Release(_SMS_13_0, 15, "610.43.02", "610"),
    (13, 4): _Release(_SMS_13_4, 16, "615", "615"),
    (13, 5): _Release(_SMS_13_4, 16, "615", "615"),
}

# Minor version compatibility: the Linux and Windows drivers that run any cubin of a major.
_DRIVER_FLOORS = {
    11: ("450.80.02", "452.39"),
    12: ("525.60.13", "528.33"),
    13: ("580.65.06", "580"),
}

# The releases whose cicc has been seen to give the same PTX in two halves as in one run.
SPLIT_CICC = ((12, 1), (12, 4), (12, 6), (12, 8), (12, 9), (13, 0), (13, 1), (13, 2), (13, 5))

# CUDA 13 gave Jetson Thor a new number.
RENAMED_SMS = {101: 110, 110: 101}

# The oldest nvcc seen to take each option, under its long and short names less the dashes.
# 12.6 also parses `compress-mode`, but doesn't document it.
_NEW_NVCC_OPTIONS = {
    (12, 1): "brief-diagnostics brief-diag",
    (12, 4): "fdevice-syntax-only jump-table-density jtd split-compile-extended",
    (12, 6): "device-stack-protector fdevice-time-trace Ofast-compile Ofc "
    "relocatable-ptx reloc-ptx",
    (12, 8): "compress-mode device-entity-has-hidden-visibility static-global-template-stub",
    (12, 9): "frandom-seed",
    (13, 0): "jobserver relocatable-link",
    (13, 1): "fdevice-sanitize",
    (13, 2): "skip-ptx-semantics-check",
}
_NVCC_OPTIONS_SINCE = {
    name: since for since, names in _NEW_NVCC_OPTIONS.items() for name in names.split()
}
_FATBINARY_OPTIONS_SINCE = {"compress-mode": (12, 8)}

# Each of these is followed by an option for another tool, which isn't nvcc's to read.
_PASS_THROUGH = {
    "Xarchive": "archive-options",
    "Xcicc": "cicc-options",
    "Xcompiler": "compiler-options",
    "Xcudafe": "cudafe-options",
    "Xfatbin": "fatbin-options",
    "Xlinker": "linker-options",
    "Xnvlink": "nvlink-options",
    "Xptxas": "ptxas-options",
}


def toolkit(version: str) -> Toolkit:
    """The facts for "13.1" or "13.1.1". A minor newer than any known is taken as the newest."""
    match = re.fullmatch(r"([0-9]{1,3})\.([0-9]{1,3})(\.[0-9]{1,5})?", version.strip())
    if not match:
        raise CudaError(f"{version!r} is not a CUDA version. Write it like '13.1' or '13.1.1'.")
    pair = (int(match[1]), int(match[2]))
    release = _release(pair)
    return Toolkit(pair, tuple(sorted(release.targets.split(), key=sort_key)), release.max_gcc)


def newest_known_release(found: Toolkit) -> str | None:
    """For a release newer than any known, the one whose facts it was given."""
    known = [version for version in _RELEASES if version[0] == found.major]
    return None if found.version in known else _label(max(known))


def toolkits_with(arch: str) -> tuple[Toolkit, ...]:
    """The known releases that compile for `arch`, oldest first."""
    return tuple(
        toolkit(_label(version))
        for version, release in _RELEASES.items()
        if arch in release.targets.split()
    )


def oldest_driver(version: tuple[int, int], *, windows: bool, ptx: bool) -> str:
    """The oldest driver that runs this toolkit's cubins or, with `ptx`, can compile its PTX."""
    release = _release(version)
    if ptx:
        return release.windows_driver if windows else release.linux_driver
    on_linux, on_windows = _DRIVER_FLOORS[version[0]]
    return on_windows if windows else on_linux


def check_nvcc_flags(flags: Iterable[str], toolkit: Toolkit) -> None:
    """Refuse a flag that only a later nvcc has, which would otherwise fail every compile."""
    for words, since in _dated_flags(list(flags)):
        if toolkit.version < since:
            raise CudaError(
                f"`{' '.join(words)}` needs CUDA {_label(since)} or newer, and this build uses "
                f"CUDA {toolkit.label}. Apply it only where it exists: conditional="
                f'{{"cuda>={_label(since)}": {{"nvcc_flags": {json.dumps(words)}}}}}'
            )


def _dated_flags(flags: list[str]) -> Iterator[tuple[list[str], tuple[int, int]]]:
    """Each flag that older releases lack, with its value, and the release that brought it."""
    while flags:
        words = [flags.pop(0)]
        if not words[0].startswith("-"):
            continue
        name, equals, value = words[0].lstrip("-").partition("=")
        passes_through = name in _PASS_THROUGH or name in _PASS_THROUGH.values()
        if flags and not equals and (passes_through or not flags[0].startswith("-")):
            value = flags.pop(0)
            words.append(value)
        if name in _NVCC_OPTIONS_SINCE:
            yield words, _NVCC_OPTIONS_SINCE[name]
        elif name in ("Xfatbin", _PASS_THROUGH["Xfatbin"]):
            for inner in re.split(r"[\s,=\"']+", value):
                if inner.lstrip("-") in _FATBINARY_OPTIONS_SINCE:
                    yield words, _FATBINARY_OPTIONS_SINCE[inner.lstrip("-")]


def _release(version: tuple[int, int]) -> _Release:
    if version in _RELEASES:
        return _RELEASES[version]
    newest = max((known for known in _RELEASES if known[0] == version[0]), default=None)
    if newest is None or version < newest:
        raise CudaError(
            f"CUDA {_label(version)} is not a release that this plugin knows. "
            f"Use one of {', '.join(map(_label, _RELEASES))}."
        )
    return _RELEASES[newest]


def _label(version: tuple[int, int]) -> str:
    return f"{version[0]}.{version[1]}"
