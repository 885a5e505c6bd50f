"""A tool is a function that runs in a sandbox, with a typed request and a typed answer.

Rules import a tool's module to learn its types. So a tool that needs a library which Pants lacks
imports it, or the module that uses it, inside its function.
"""

from __future__ import annotations

import importlib
import json
import os
import select
import signal
import sys
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, Generic, NoReturn, TypeVar

from pants_cuda.errors import CudaError

Request = TypeVar("Request")
Answer = TypeVar("Answer")

REFUSED = 3
VARIABLES = ".variables.json"  # More of the environment, for a tool that runs on this machine.
_TYPE = "$type"


@dataclass(frozen=True)
class Tool(Generic[Request, Answer]):
    main: Callable[[Request], Answer]
    libraries: bool = False  # Whether it imports more than the standard library and the plugin.
    # The plugin's files and folders that it reads as they are, by their paths in the plugin.
    data: tuple[str, ...] = ()


def encode(value: object) -> str:
    """JSON in which each dataclass or named tuple says what it is. Equal values give equal text."""
    return json.dumps(_plain(value), sort_keys=True)


def decode(text: str | bytes) -> Any:
    """The inverse of `encode`. Lists come back as tuples, so that rules can hash them."""
    return _typed(json.loads(text))


def _plain(value: Any) -> object:
    names = (
        [f.name for f in fields(value)] if is_dataclass(value) else getattr(value, "_fields", None)
    )
    if names is not None:
        kind = f"{type(value).__module__}:{type(value).__name__}"
        return {_TYPE: kind, **{name: _plain(getattr(value, name)) for name in names}}
    if isinstance(value, Mapping):
        # As pairs, so that no key of a user's can be mistaken for a type.
        return {"pairs": [[key, _plain(item)] for key, item in value.items()]}
    return list(map(_plain, value)) if isinstance(value, (list, tuple)) else value


def _typed(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_typed, value))
    if not isinstance(value, dict):
        return value
    if _TYPE not in value:
        return dict(_typed(value["pairs"]))
    module, name = value.pop(_TYPE).split(":")
    # An answer may come from a shared cache, so it can name only the plugin's own records.
    kind = getattr(importlib.import_module(f"pants_cuda.{module.partition('.')[2]}"), name)
    assert is_dataclass(kind) or hasattr(kind, "_fields"), f"{name} is not a record"
    return kind(**{field: _typed(item) for field, item in value.items()})


def _end_with_pants() -> None:
    """Waits until nobody reads our output, as when Pants has died, and then kills the step.

    Pants gives each step a process group.
    """
    watched = select.poll()
    watched.register(sys.stdout, 0)
    watched.poll()
    os.kill(0 if os.getpgrp() == os.getpid() else os.getpid(), signal.SIGKILL)


def serve(main: Callable[[Any], object]) -> NoReturn:
    """Answers the request in the file that the first argument names."""
    threading.Thread(target=_end_with_pants, daemon=True).start()
    with open(sys.argv[1], "rb") as file:
        request = decode(file.read())
    if os.path.exists(VARIABLES):
        with open(VARIABLES, "rb") as file:
            os.environ.update(json.load(file))
    try:
        print(encode(main(request)), flush=True)
    except CudaError as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(REFUSED)
    # The threads of py-rattler can crash an interpreter that is shutting down.
    os._exit(0)


def threads() -> int:
    """How many threads Pants allows a tool that was run with `threads`."""
    return int(sys.argv[2]) if sys.argv[2].isdigit() else 1
