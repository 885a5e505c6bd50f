"""Why a test can't run on this machine, apart from its GPUs.

Such a test is skipped, so that `pants test ::` still serves the rest of a repository there.
"""

from __future__ import annotations

import platform
from collections.abc import Sequence

from pants_cuda.facts.platforms import PLATFORMS


def host() -> tuple[str, str]:
    return platform.system().lower(), platform.machine()


def can_build() -> bool:
    """Whether this machine can run the pinned compilers and the Python of our tools."""
    return host() == ("linux", "x86_64")


def why_it_cannot_run(
    tags: Sequence[str], runs_on: tuple[str, str], test_from: str | None
) -> str | None:
    """Says why a machine that can't build can't run code for the platforms in `tags` either."""
    if runs_on not in [(PLATFORMS[tag].os, PLATFORMS[tag].machine) for tag in tags]:
        return f"it is built for {' and '.join(tags)}, and this is {' on '.join(runs_on)}"
    if not test_from:
        return "only x86-64 Linux can build it; pass what was built there with `--cuda-test-from`"
    return None
