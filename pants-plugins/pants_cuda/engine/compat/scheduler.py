"""Makes pantsd forget files that it has read.

Only its scheduler can do that, and Pants gives plugins no handle on it. So it is looked for among
the objects of the process.
"""

from __future__ import annotations

import gc
from collections.abc import Collection
from typing import Any
from weakref import WeakSet

from pants.engine.internals import scheduler as schedulers

from pants_cuda.engine.compat.patches import has_hook

_SCHEDULERS: WeakSet[Any] = WeakSet()


def find_schedulers() -> None:
    kind = getattr(schedulers, "Scheduler", None)
    without = "a build whose files pantsd has missed is refused, not started again"
    if has_hook(kind, "invalidate_files", ("self", "filenames"), without):
        _SCHEDULERS.update(found for found in gc.get_referrers(kind) if type(found) is kind)


def can_forget_files() -> bool:
    return bool(_SCHEDULERS)


def forget_files(paths: Collection[str]) -> None:
    """Drops what Pants knows of these paths. Rules that have read them start again."""
    for scheduler in _SCHEDULERS:
        scheduler.invalidate_files(paths)
