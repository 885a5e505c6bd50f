"""What rules tell a test's sandbox about GPUs, and how the sandbox carries that out."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from pants_cuda.testing.runner import pool
from pants_cuda.testing.runner.layout import ROOT, pool_folder

SANITIZER_FOUND = 86
_SKIPPED = "Skipped on this machine: "


class GpuOrder(NamedTuple):
    """What a test needs of GPUs, or why it can't run.

    It is an input of the test, and so in its cache key.
    """

    address: str
    gpus: int = 0
    models: Sequence[str] = ()
    driver: str = ""
    shortfall: str | None = None  # Why this machine can't run the test.
    required: bool = False  # Whether a shortfall is a failure.
    sanitizer: Sequence[str] = ()  # The command to run the test under.


def under_sanitizer(program: str, tool: str, more: Sequence[str]) -> tuple[str, ...]:
    """What to put in front of a test's command.

    compute-sanitizer exits with 0 for a program that fails before its first CUDA call, so the
    test's own status comes back through a file.
    """
    status = f"{ROOT}/status"
    command = (
        *(program, "--tool", tool, "--error-exitcode", str(SANITIZER_FOUND)),
        # Tests may start other programs, and some may not reach the GPU at all.
        *("--target-processes", "all", "--require-cuda-init", "no", *more),
        *("/bin/sh", "-c", f'"$@"; echo $? >{status}', "test"),
    )
    script = f"""\
{shlex.join(command)} "$@" || exit
[ -s {status} ] || {{ echo "compute-sanitizer did not let the test finish." >&2; exit 1; }}
read -r status <{status}
exit "$status"
"""
    return ("/bin/sh", "-c", script, "sanitize")


def notice(order: GpuOrder) -> str:
    if order.required:
        return f"{order.address} failed under `--cuda-require-gpu`: {order.shortfall}"
    return f"{_SKIPPED}{order.address}\t{order.shortfall}"


def skips_in(output: str) -> dict[str, str]:
    """The reason for each address, from the notices that a test printed."""
    return dict(re.findall(rf"^{_SKIPPED}([^\t\n]+)\t(.*)$", output, re.MULTILINE))


class Outcome(NamedTuple):
    name: str
    kind: str | None  # JUnit's `skipped` or `failure`; None for a pass.
    message: str = ""
    seconds: float = 0


def unmet(order: GpuOrder) -> Outcome:
    return Outcome(order.address, "failure" if order.required else "skipped", order.shortfall or "")


def write_junit(path: str, outcomes: Sequence[Outcome]) -> None:
    kinds = [outcome.kind for outcome in outcomes]
    counts = {
        "tests": str(len(kinds)),
        "errors": "0",
        "failures": str(kinds.count("failure")),
        "skipped": str(kinds.count("skipped")),
    }
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", counts, name="pants-cuda")
    for name, kind, message, seconds in outcomes:
        case = ElementTree.SubElement(
            suite, "testcase", classname=name, name=name, time=f"{seconds:.3f}"
        )
        if kind:
            ElementTree.SubElement(case, kind, message=message)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def take_gpus(orders: Iterable[GpuOrder]) -> dict[str, str]:
    """Waits for GPUs that suit all these tests, and returns the variables that lead to them."""
    wanting = [order for order in orders if order.gpus]
    if not wanting:
        return {}
    folder = pool_folder()
    offer = pool.find(folder)
    uuids = [u for u, model in offer.gpus.items() if all(model in o.models for o in wanting)]
    held = pool.lease(folder, uuids, max(order.gpus for order in wanting), offer.tests_per_gpu)
    variables = {"CUDA_VISIBLE_DEVICES": ",".join(uuid for uuid in uuids if uuid in held)}
    searched = [folder for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    if offer.driver_folder and offer.driver_folder not in searched:
        variables["LD_LIBRARY_PATH"] = ":".join((offer.driver_folder, *searched))
    return variables
