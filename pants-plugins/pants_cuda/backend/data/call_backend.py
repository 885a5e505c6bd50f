"""Calls a project's PEP 517 hooks as pip does. It runs on the Python that the wheel is for."""

from __future__ import annotations

import functools
import importlib
import json
import os
import sys
import traceback
from typing import Any


def call(job: dict[str, Any], hook: str, *arguments: object) -> None:
    """Runs one hook in a process of its own, and writes its answer to a file of its name."""
    if child := os.fork():
        if os.waitpid(child, 0)[1]:
            sys.exit(1)
        return
    try:
        sys.path[:0] = map(os.path.abspath, job["backend_path"])
        module, _, names = job["backend"].partition(":")
        backend = functools.reduce(
            getattr, filter(None, names.split(".")), importlib.import_module(module)
        )
        answer: object = getattr(backend, hook, lambda *_: [])(*arguments, job["config_settings"])
    except Exception as error:
        # The backend's own frames say nothing to the project's author.
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if not frame.filename.startswith(tuple(job["hidden"]))]
        for frame in own:
            # setuptools runs the script as a text.
            if frame.filename == "<string>" and os.path.exists("setup.py"):
                frame.filename = os.path.abspath("setup.py")
        errors = (error, *getattr(error, "exceptions", ()))
        summary = (line for each in errors for line in traceback.format_exception_only(each))
        sys.exit("".join((*traceback.format_list(own), *summary)))
    with open(os.path.join(job["answers"], hook), "w") as file:
        json.dump(answer, file)
    sys.exit(0)


def main() -> None:
    job = json.loads(sys.argv.pop())
    del sys.path[0]
    call(job, "get_requires_for_build_wheel")
    with open(os.path.join(job["answers"], "get_requires_for_build_wheel")) as file:
        if set(json.load(file)) <= set(job["requirements"]):
            call(job, "build_wheel", job["answers"])


main()
