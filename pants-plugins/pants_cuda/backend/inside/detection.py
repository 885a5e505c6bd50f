"""Answers CMake's detection of nvcc from an earlier pass, since it takes seconds each time."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from pants_cuda.backend import paths
from pants_cuda.backend.inside.compiles import key_of
from pants_cuda.backend.inside.machine import BuildMachine
from pants_cuda.backend.inside.shim_call import UNDER_NVCC, ShimCall, ShimExit
from pants_cuda.facts import flags
from pants_cuda.facts.flags import Option

_SOURCE = re.compile(r"(.*/)?CMakeCUDACompiler(Id|ABI)\.cu")
_RANDOM = re.compile(r"TryCompile-\w+|cmTC_\w+")
_MORE_INPUTS = (*flags.INCLUDE_FOLDER, "-include", "-l", "-L", "-Xlinker")


def is_detection(shim: ShimCall, options: Sequence[Option]) -> bool:
    """Whether the call reads nothing but CMake's own source and the toolchain."""
    variables = (value for name, value in shim.env.items() if re.match("NVCC_|CPATH|CPLUS_", name))
    more = flags.values(options, *_MORE_INPUTS) or any(variables)
    return not more and any(map(_SOURCE.fullmatch, shim.words))


def answer_detection(
    machine: BuildMachine, shim: ShimCall, command: Sequence[str], output: str
) -> None:
    source = shim.real(next(filter(_SOURCE.fullmatch, shim.words))).read_bytes()
    key = key_of(_RANDOM.sub("", repr((command, sorted(shim.env.items())))), source)
    made, printed = (Path(paths.DETECTED, f"{key}.{suffix}") for suffix in ("out", "txt"))
    if not made.exists():
        log = f"{paths.OURS}/{key_of(shim.folder)}.log"
        redirected = ("/bin/sh", "-c", 'exec "$@" >"$0" 2>&1', log, *command)
        if status := shim.status_of(*redirected, **{UNDER_NVCC: "1"}):
            raise ShimExit(status, os.fsdecode(machine.real(log).read_bytes()))
        made.parent.mkdir(exist_ok=True)
        printed.write_bytes(machine.real(log).read_bytes())
        made.write_bytes(shim.real(output).read_bytes())
    machine.write(shim.absolute(output), made.read_bytes())
    raise ShimExit(0, os.fsdecode(printed.read_bytes()))
