"""Finishes installing an unpacked wheel, once the sandbox's path and Python are known."""

from __future__ import annotations

import glob
import json
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from pants_cuda.testing.runner.layout import ANY_PYTHON, SCRIPTS, SITE, STARTUP
from pants_cuda.testing.runner.sitecustomize import VARIABLE


def _link_nvidia_libraries(site: Path, folders: Sequence[str]) -> None:
    """Links NVIDIA's libraries into the wheel's site-packages, where its RPATHs expect them."""
    for folder in folders:
        for library in glob.glob(f"{glob.escape(folder)}/nvidia/*/lib/*"):
            link = site / os.path.relpath(library, folder)
            if not os.path.lexists(link):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(os.path.abspath(library))


def _point_scripts_at_this_python(folder: Path) -> None:
    """Makes scripts start this Python. A shell does it, as its path may not fit a `#!` line."""
    placeholder = f"#!{ANY_PYTHON}\n".encode()
    start = f"""#!/bin/sh\n'''exec' {shlex.quote(sys.executable)} "$0" "$@"\n' '''\n"""
    for script in folder.glob("*"):
        text = script.read_bytes()
        if text.startswith(placeholder):
            script.unlink()  # It may be a link into Pants's store.
            script.write_bytes(start.encode() + text.removeprefix(placeholder))
            script.chmod(0o755)


def _in_front(variable: str, entry: object, default: str = "") -> str:
    return ":".join(filter(None, (str(entry), os.environ.get(variable, default))))


def gather(wheels: Sequence[str]) -> str:
    """Moves the files of unpacked wheels into the first one's folder, and returns that."""
    for other in wheels[1:]:
        shutil.copytree(other, wheels[0], copy_function=os.replace, dirs_exist_ok=True)
    return wheels[0]


def install(
    wheel: str, roots: Sequence[str], tests: Sequence[str], *, whole: bool = True
) -> dict[str, str]:
    """Prepares the folder, and returns the variables under which a Python imports from it.

    Unless its packages must be `whole`, modules that they lack come from the source `roots`.
    """
    home = Path(wheel).absolute()
    site, requirements = home / SITE, sorted(map(str, home.glob("requirements/*")))
    _link_nvidia_libraries(site, [*sys.path, *requirements])
    _point_scripts_at_this_python(home / SCRIPTS)
    settings = {
        "site": str(site),
        "requirements": requirements,
        "roots": [os.path.abspath(root) for root in roots],
        "tests": [os.path.abspath(test) for test in tests],
        "whole": whole,
    }
    return {
        VARIABLE: json.dumps(settings),
        "PYTHONPATH": _in_front("PYTHONPATH", os.path.abspath(STARTUP)),
        "PATH": _in_front("PATH", home / SCRIPTS, os.defpath),
    }
