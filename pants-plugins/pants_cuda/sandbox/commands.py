"""Runs a compiler or linker from a sandbox tool. Imports little, as it starts once per step."""

from __future__ import annotations

import os

from pants_cuda.errors import CudaError
from pants_cuda.sandbox.layout import WORK

_ENVIRONMENT = {
    "LC_ALL": "C",
    "PATH": "/nonexistent",
    "TMPDIR": WORK,
    # gcc records $PWD in debug information, if it names the working folder.
    "PWD": "/proc/self/cwd",
    "SOURCE_DATE_EPOCH": "315532800",
}
_SIGKILL = 9
_OUT_OF_MEMORY = (
    "Killed signal terminated program",
    "died due to signal 9",
    "\nKilled",
    "out of memory",
    "Out of memory",
    "memory exhausted",
    "std::bad_alloc",
    "Memory allocation failure",
)


def run(argv: list[str], env: dict[str, str] | None = None) -> str:
    """What the command printed. It is run directly, so no argument meets a shell."""
    reader, writer = os.pipe()
    redirect = [(os.POSIX_SPAWN_DUP2, writer, 1), (os.POSIX_SPAWN_DUP2, writer, 2)]
    try:
        pid = os.posix_spawn(argv[0], argv, {**_ENVIRONMENT, **(env or {})}, file_actions=redirect)
    except OSError as error:
        raise CudaError(f"{argv[0]} could not be started: {error.strerror}.") from None
    finally:
        os.close(writer)
    with open(reader, "rb") as pipe:
        output = pipe.read().decode(errors="replace")
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if status:
        raise CudaError(explain_failure(os.path.basename(argv[0]), status, output))
    return output


def explain_failure(program: str, status: int, output: str) -> str:
    killed = status in (-_SIGKILL, 128 + _SIGKILL)
    if killed or any(sign in f"\n{output}" for sign in _OUT_OF_MEMORY):
        return (
            f"{output}{program} ran out of memory, or was killed as if it had. Run fewer compilers"
            " at once: raise `[cuda].compile_memory` or lower `[cuda].memory_budget`."
        )
    return output.rstrip() or f"{program} ended with status {status} and no message."


def pack(path: str) -> None:
    """Preprocessed text shrinks tenfold, which makes it cheap to cache and to send."""
    from compression import zstd  # pants: no-infer-dep

    with open(path, "rb") as plain, open(f"{path}.zst", "wb") as packed:
        packed.write(zstd.compress(plain.read(), 1))


def unpack(path: str) -> None:
    from compression import zstd  # pants: no-infer-dep

    with open(f"{path}.zst", "rb") as packed, open(path, "wb") as plain:
        plain.write(zstd.decompress(packed.read()))
