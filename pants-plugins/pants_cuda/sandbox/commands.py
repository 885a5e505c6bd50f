"""Lets a tool run compilers and linkers, through the launcher as every other step does."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Sequence

from pants_cuda.errors import CudaError
from pants_cuda.sandbox.lookups import REPORT
from pants_cuda.sandbox.steps import Steps, explain_failure

_REPORTED: set[bytes] = set()


def _pass_on(stderr: bytes) -> None:
    """Writes each report to our stderr once, though the passes for all SMs make the same ones."""
    for report in {found[0] for found in REPORT.finditer(stderr)} - _REPORTED:
        _REPORTED.add(report)
        os.write(sys.stderr.fileno(), report)


def run_all(steps: Steps) -> str:
    """Runs the commands, and returns what they printed. No argument meets a shell."""
    done = subprocess.run(steps.argv, env=steps.environment, capture_output=True)
    _pass_on(done.stderr)
    if done.returncode:
        raise CudaError(explain_failure(done.returncode, done.stdout, done.stderr))
    return done.stdout.decode(errors="replace")


def run(argv: Sequence[str]) -> str:
    return run_all(Steps((tuple(argv),)))


def unpack(path: str) -> None:
    run_all(Steps((), packed=(path,)))


def write_packed(path: str, content: bytes) -> None:
    """Writes `<path>.zst`.

    Preprocessed text shrinks tenfold, which makes it cheap to cache and to send.
    """
    from compression import zstd  # pants: no-infer-dep

    with open(f"{path}.zst", "wb") as packed:
        packed.write(zstd.compress(content, 1))


def pack(path: str) -> None:
    with open(path, "rb") as plain:
        write_packed(path, plain.read())
