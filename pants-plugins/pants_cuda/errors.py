"""The one exception that stands for bad input rather than for a bug."""

from __future__ import annotations


class CudaError(Exception):
    """A fault that the user can mend. The message names the value and the cure."""


# Every sandbox tool imports this module, and `contextlib` would double the cost of starting one.
class _Blame:
    def __init__(self, where: str) -> None:
        self.where = where

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if isinstance(error, CudaError):
            raise CudaError(f"{self.where}: {error}") from None


def blaming(target: object, field: str | None = None) -> _Blame:
    """Put the target and field in front of errors from code that knows neither."""
    return _Blame(f"{target}, field `{field}`" if field else f"{target}")
