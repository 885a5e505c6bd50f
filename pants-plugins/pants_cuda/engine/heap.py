"""Shrinks Pants's own process, which is forked to start every step."""

from __future__ import annotations

import ctypes
from functools import cache


@cache
def release_startup_memory() -> None:
    """Gives freed memory back to the system.

    Pants frees much memory once its rules are loaded, but glibc keeps it, and forks map it.
    """
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    if trim:
        trim(ctypes.c_size_t(0))
