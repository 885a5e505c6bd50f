"""Logs how far a build has come, and at its end what it did."""

from __future__ import annotations

import logging
import time
from functools import partial
from pathlib import Path
from typing import Any

from pants.base.build_environment import get_buildroot
from pants.engine.internals.session import RunId
from pants.engine.streaming_workunit_handler import (
    WorkunitsCallback,
    WorkunitsCallbackFactory,
    WorkunitsCallbackFactoryRequest,
)
from pants.engine.unions import UnionRule

from pants_cuda.engine.compat.api import collect_rules, rule
from pants_cuda.engine.progress import start_tally
from pants_cuda.engine.subsystem import CudaSubsystem

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_LINES = 10


class _Reporter(WorkunitsCallback):
    """Logs a run's progress.

    Pants makes one for each run, and calls it every second and once at the end.
    """

    can_finish_async = False

    def __init__(self, run: int, trace: str | None) -> None:
        self._tally, self._trace, self._last = start_tally(run), trace, time.monotonic()

    def __call__(self, *, finished: bool, **_: Any) -> None:
        if not finished and time.monotonic() < self._last + _SECONDS_BETWEEN_LINES:
            return
        self._last = time.monotonic()
        if line := self._tally.summary() if finished else self._tally.so_far():
            logger.info(line)
        if finished and self._trace:
            path = Path(get_buildroot(), self._trace)
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(self._tally.trace())
            except OSError as error:
                logger.warning(f"[cuda].trace can't be written: {error}. Name another file.")


class ReportProgress:
    pass


@rule
async def report_progress(
    request: ReportProgress, cuda: CudaSubsystem, run: RunId
) -> WorkunitsCallbackFactory:
    return WorkunitsCallbackFactory(partial(_Reporter, run, cuda.trace))


def rules() -> Any:
    return (*collect_rules(), UnionRule(WorkunitsCallbackFactoryRequest, ReportProgress))
