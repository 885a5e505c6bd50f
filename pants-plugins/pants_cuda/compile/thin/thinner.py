"""Which sources are thinned, and how the program in `data/` is called."""

from __future__ import annotations

import re
from collections.abc import Iterable

from pants_cuda.sandbox.layout import (
    BUILD_CPYTHON,
    CPYTHON_MOUNT,
    GCC,
    HEADERS,
    MOUNTS,
    NVCC,
    THINNER,
    TORCH_MOUNT,
)

PROGRAM = "thin"
FOR_HOST, FOR_DEVICE = "host", "device"

_FOLDERS = {
    "--toolchain": (GCC, NVCC, HEADERS, f"{MOUNTS}/lib"),
    "--pytorch": (TORCH_MOUNT,),
    "--python": (CPYTHON_MOUNT, BUILD_CPYTHON),
}
_OF_PYTORCH = re.compile(r"(torch|ATen|c10)/")
# With these, gcc reads or writes more than the text, or keeps what nothing uses.
_NEEDS_WHOLE_TEXT = re.compile(
    r"@|-specs|-f(lto|plugin|profile|auto-profile|keep-|test-coverage|modules|input-charset)|--coverage"
)
_UNREFERENCED = re.compile(r'[^\n]*warning #177-D: function "[^\n]* never referenced')


def includes_pytorch(headers: Iterable[str]) -> bool:
    return any(map(_OF_PYTORCH.match, headers))


def allows(gcc_flags: Iterable[str]) -> bool:
    return not any(map(_NEEDS_WHOLE_TEXT.match, gcc_flags))


def thin_command(purpose: str, whole: str, thin: str) -> tuple[str, ...]:
    folders = (w for kind, paths in _FOLDERS.items() for path in paths for w in (kind, f"{path}/"))
    return (f"{THINNER}/{PROGRAM}", purpose, whole, thin, *folders)


def without_false_warnings(printed: str) -> str:
    """Drops the warnings of unused functions.

    cicc isn't given a module's bindings, and so finds the functions that they name unused.
    """
    blocks = [block for block in printed.split("\n\n") if not _UNREFERENCED.match(block.lstrip())]
    remain = any(block.strip() and not block.lstrip().startswith("Remark:") for block in blocks)
    return "\n\n".join(blocks) if remain else ""
