"""Wraps functions of Pants that have no hook, and does without them where they have changed."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable, Sequence
from typing import Any

logger = logging.getLogger(__name__)


def warn_of_change(name: str, without: str) -> None:
    logger.warning(
        f"This Pants has changed `{name}`, which pants-cuda relies on, so {without}. Upgrade"
        " pants-cuda."
    )


def has_hook(owner: object, name: str, parameters: Sequence[str], without: str) -> bool:
    """Whether the function is there and takes these parameters. `without` says what is lost."""
    function = getattr(owner, name, None)
    if callable(function) and list(inspect.signature(function).parameters) == list(parameters):
        return True
    warn_of_change(name, without)
    return False


def patch(
    owner: object, name: str, parameters: Sequence[str], wrapper: Callable[..., Any], without: str
) -> bool:
    """Puts `wrapper` in the function's place, if it can. Its first argument is Pants's function."""
    if not has_hook(owner, name, parameters, without):
        return False
    current = getattr(owner, name)
    # pantsd loads its plugins again when its options change.
    original = getattr(current, "pants_cuda_original", current)

    def patched(*arguments: Any, **options: Any) -> Any:
        return wrapper(original, *arguments, **options)

    vars(patched).update(pants_cuda_original=original, __wrapped__=original)
    setattr(owner, name, patched)
    return True
