"""Which Pants releases the plugin runs on."""

from __future__ import annotations

import logging

from pants_cuda.errors import CudaError

logger = logging.getLogger(__name__)

OLDEST_CURRENT, NEWEST = (2, 25), (2, 34)


def check_release(release: tuple[int, ...]) -> None:
    """Refuses an older Pants that the plugin can't run on, and warns of a newer one.

    A newer Pants may well work, and refusing it would hold back the whole repository.
    """
    known = f"Pants 2.17.1 and on {_dotted(OLDEST_CURRENT)} to {_dotted(NEWEST)}"
    if release[:2] > NEWEST:
        logger.warning(
            f"pants-cuda was written to run on {known}, and this is {_dotted(release)}. If it"
            " fails, upgrade pants-cuda or go back to one of those."
        )
    elif release[:2] < OLDEST_CURRENT and release[:3] != (2, 17, 1):
        raise CudaError(
            f"pants-cuda runs on {known}, not on {_dotted(release)}. Set `[GLOBAL].pants_version`"
            " to one of those."
        )


def _dotted(release: tuple[int, ...]) -> str:
    return ".".join(map(str, release))
