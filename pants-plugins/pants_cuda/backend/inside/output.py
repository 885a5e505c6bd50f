"""Picks, from all that a build printed, what its user should read."""

from __future__ import annotations

import re

from pants_cuda.backend import paths

_FIRST_ERROR = re.compile(
    r"^(CMake Error|FAILED: |.*\b(error|ERROR|Error)\b[: ]|  File )", re.MULTILINE
)
_NOT_FOUND = re.compile(
    r"^(?:-- )?(.*\b(?:could not find|unable to find|not found)\b.*)", re.I | re.M
)
_FIRST_LINES, _LAST_LINES, _LONGEST_LINE = 45, 15, 400


def with_own_paths(text: str) -> str:
    return text.replace(f"{paths.REPOSITORY}/", "").replace(paths.seen_by_build(""), "")


def failure_in(printed: str) -> str:
    first = _FIRST_ERROR.search(printed)
    lines = with_own_paths(printed[first.start() if first else 0 :]).strip().splitlines()
    lines = [line[:_LONGEST_LINE] for line in lines if not re.match(r"\[\d+/\d+\] ", line)]
    if len(lines) > _FIRST_LINES + _LAST_LINES:
        lines[_FIRST_LINES if first else 0 : -_LAST_LINES] = ["..."]
    return "\n".join(lines)


def not_found_in(printed: str) -> tuple[str, ...]:
    """The lines in which the build says that it didn't find a package.

    A trial of a header or a function is an answer about the platform, and no missing package.
    """
    lines = (with_own_paths(line).strip() for line in _NOT_FOUND.findall(printed))
    kept = [line for line in lines if not line.startswith(("Looking for", "Performing Test"))]
    return tuple(dict.fromkeys(a for a in kept if not any(b.startswith(f"{a} (") for b in kept)))
