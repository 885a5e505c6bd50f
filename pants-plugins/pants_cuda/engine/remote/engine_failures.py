"""What to advise when Pants's engine fails to run a process. It tells us only in text."""

from __future__ import annotations

import re

_LOCAL = re.compile(r"No space left|quota exceeded|Too many open files|Read-only file system")
# A gRPC status, in the two ways that Pants prints one, or files that only the server had.
_REMOTE = re.compile(
    r"\b(Unavailable|DeadlineExceeded|Cancelled|Unknown|Internal|Aborted|ResourceExhausted"
    r'|NotFound|DataLoss)(: "|, message:)|status: \w+|transport error|remote store'
    r"|Missing digest|Was not present in"
)


def is_local(failure: str) -> bool:
    """Whether this machine is at fault, so that making the inputs again can't help."""
    return bool(_LOCAL.search(failure))


def with_advice(failure: str) -> str:
    cause = failure.strip().rpartition("\n")[2]
    if is_local(failure):
        return f"{cause}\nCheck the room and the limits of Pants's cache and temporary folders."
    if _REMOTE.search(failure):
        return (
            f"{cause}\nIf the remote server is down, run again with"
            " `--no-remote-cache-read --no-remote-execution`."
        )
    return cause
