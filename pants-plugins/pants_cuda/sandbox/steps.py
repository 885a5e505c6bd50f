"""Commands for the launcher (`launcher.c`) to run, and what its exit means."""

from __future__ import annotations

import posixpath
from typing import NamedTuple

from pants_cuda.sandbox.layout import (
    BUILD_REPOSITORY,
    BUILD_TOP,
    GATE,
    GCC,
    LAUNCHER,
    MOUNTS,
    NVCC,
    WORK,
)
from pants_cuda.sandbox.lookups import TWINS, without_reports

_EPOCH = "315532800"
ENVIRONMENT = {
    "LC_ALL": "C",
    "PATH": "/nonexistent",
    "TMPDIR": WORK,
    # gcc records $PWD in debug information, if it names the working folder.
    "PWD": "/proc/self/cwd",
    "SOURCE_DATE_EPOCH": _EPOCH,
    # cicc's PTX can depend on the order of its pointers. Its allocator, jemalloc, would give free
    # pages back by the clock, and so change that order on a busy machine.
    "MALLOC_CONF": "dirty_decay_ms:-1",
}
_NAMES = {"MOUNTS": MOUNTS, "GCC": GCC, "NVCC": NVCC, "LAUNCHER": LAUNCHER, "WORK": WORK}
_MORE_NAMES = {"GATE": GATE, "TWINS": TWINS, "TOP": BUILD_TOP, "REPOSITORY": BUILD_REPOSITORY}
# For compiling `launcher.c` and `lookups.c`. REPORTS is a file descriptor that no compiler uses.
C_MACROS = (
    *(f'-D{name}="{path}"' for name, path in {**_NAMES, **_MORE_NAMES}.items()),
    *(f"-DEPOCH={_EPOCH}", "-DREPORTS=199"),
)
OUT_OF_MEMORY = "ran out of memory, or was killed as if it had"
_KILLED = (-9, 128 + 9)
_SIGNS_OF_NO_MEMORY = (
    "Killed signal terminated program",
    "died due to signal 9",
    "\nKilled",
    "out of memory",
    "Out of memory",
    "memory exhausted",
    "std::bad_alloc",
    "Memory allocation failure",
)


class Steps(NamedTuple):
    commands: tuple[tuple[str, ...], ...]
    texts: tuple[tuple[str, str], ...] = ()  # Small files that the commands read, with their paths.
    packed: tuple[str, ...] = ()  # Inputs that arrive as `<path>.zst`, and are unpacked first.
    env: tuple[tuple[str, str], ...] = ()

    @property
    def argv(self) -> tuple[str, ...]:
        """The launcher's command.

        Each list of words follows its length, so that no word needs quoting.
        """
        lists = (self.packed, *self.commands)
        words = (word for items in lists for word in (str(len(items)), *items))
        return (f"{LAUNCHER}/launcher", *words)

    @property
    def environment(self) -> dict[str, str]:
        return {**ENVIRONMENT, **dict(self.env)}


def explain_failure(status: int, stdout: bytes, stderr: bytes) -> str:
    """The message for steps that failed.

    The launcher's stdout is what the commands printed. Its stderr names the one that failed.
    """
    output = stdout.decode(errors="replace")
    program = posixpath.basename(without_reports(stderr).strip())
    if status in _KILLED or any(sign in f"\n{output}" for sign in _SIGNS_OF_NO_MEMORY):
        return (
            f"{output}{program} {OUT_OF_MEMORY}. Run fewer compilers"
            " at once: raise `[cuda].compile_memory` or lower `[cuda].memory_budget`."
        )
    return output.rstrip() or f"{program} ended with status {status} and no message."
