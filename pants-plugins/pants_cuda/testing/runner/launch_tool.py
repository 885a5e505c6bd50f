"""Runs a `cuda_test` on the GPUs that it is given, and writes its JUnit report."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from pants_cuda.sandbox.tool import Tool
from pants_cuda.testing.runner.orders import (
    SANITIZER_FOUND,
    GpuOrder,
    Outcome,
    notice,
    take_gpus,
    unmet,
    write_junit,
)

_TIMED_OUT = 124


@dataclass(frozen=True)
class LaunchJob:
    order: GpuOrder
    command: tuple[str, ...]
    env: dict[str, str]
    timeout: int | None
    report: str


def _kill_tree(pid: int) -> None:
    """Kills a process and its descendants.

    The sanitizer runs the program as a child. A group of their own would escape Ctrl-C.
    """
    with suppress(OSError):
        lists = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")]
        for child in " ".join(lists).split():
            _kill_tree(int(child))
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


def _run(job: LaunchJob, order: GpuOrder) -> tuple[int, str]:
    """The exit status, and what it means."""
    timeout = job.timeout
    with subprocess.Popen([*order.sanitizer, *job.command]) as process:
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            _kill_tree(process.pid)
            return _TIMED_OUT, f"it exceeded its timeout of {timeout} seconds"
    if status < 0:
        return 128 - status, f"it was ended by a signal: {signal.strsignal(-status)}"
    if order.sanitizer and status == SANITIZER_FOUND:
        return status, "compute-sanitizer found errors"
    return status, f"it exited with {status}"


def launch(job: LaunchJob) -> NoReturn:
    """Runs a test's program.

    It gives no answer: its output and its exit status are the test's own.
    """
    order = job.order
    if order.shortfall:
        print(notice(order))
        write_junit(job.report, [unmet(order)])
        sys.exit(int(order.required))
    os.environ.update(job.env)
    os.environ.update(take_gpus([order]))
    started = time.monotonic()
    status, meaning = _run(job, order)
    if status:
        print(f"{order.address}: {meaning}.", file=sys.stderr)
    outcome = Outcome(
        order.address, "failure" if status else None, meaning, time.monotonic() - started
    )
    write_junit(job.report, [outcome])
    sys.exit(status)


LAUNCH = Tool(launch)
