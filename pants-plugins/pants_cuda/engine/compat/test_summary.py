"""Lets the summary of `pants test` say "skipped".

This wraps a private function of Pants, because its summary knows only "succeeded" and "failed" and
has no hook for a third word. A test that never ran for want of a GPU must not read as a success.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pants.core.goals import test

from pants_cuda.engine.compat.api import MODERN
from pants_cuda.engine.compat.patches import patch


def show_skips_in_summary(skips_in: Callable[[str], dict[str, str]]) -> None:
    def summary(original: Any, result: test.TestResult, run_id: Any, console: Any) -> str:
        skips = skips_in(result.stdout_bytes.decode(errors="replace") if MODERN else result.stdout)
        ours = [address.spec for address in result.addresses if address.spec in skips]
        lines = [f"{console.sigil_skipped()} {spec} skipped: {skips[spec]}." for spec in ours]
        if result.exit_code or len(ours) < len(result.addresses):
            lines.insert(0, original(result, run_id, console))
        return "\n".join(lines)

    patch(
        test,
        "_format_test_summary",
        ("result", "run_id", "console"),
        summary,
        without='the summary of `pants test` says "succeeded" of tests that it skipped',
    )
