"""Finishes installing an unpacked wheel, once the sandbox's path and Python are known."""

from __future__ import annotations

import glob
import json
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from pants_cuda.testing.runner.layout import ANY_PYTHON, SCRIPTS, SITE, STARTUP
from pants_cuda.testing.runner.sitecustomize import VARIABLE


def _link_nvidia_libraries(site: Path, folders: Sequence[str]) -> None:
    """RPATHs expect NVIDIA's wheels in the same site-packages."""
    for folder in folders:
        for library in glob.glob(f"{glob.escape(folder)}/nvidia/*/lib/*"):
            link = site / os.path.relpath(library, folder)
            if not os.path.lexists(link):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(os.path.abspath(library))


def _point_scripts_at_this_python(folder: Path) -> None:
    """Through a shell, since a sandbox's path can be too long for a `#!` line."""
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


def install(wheel: str, roots: Sequence[str], tests: Sequence[str]) -> dict[str, str]:
    """Returns the variables under which a Python imports it."""
    home = Path(wheel).absolute()
    site, requirements = home / SITE, sorted(map(str, home.glob("requirements/*")))
    _link_nvidia_libraries(site, [*sys.path, *requirements])
    _point_scripts_at_this_python(home / SCRIPTS)
    settings = {
        "site": str(site),
        "requirements": requirements,
        "roots": [os.path.abspath(root) for root in roots],
        "tests": [os.path.abspath(test) for test in tests],
    }
    return {
        VARIABLE: json.dumps(settings),
        "PYTHONPATH": _in_front("PYTHONPATH", os.path.abspath(STARTUP)),
        "PATH": _in_front("PATH", home / SCRIPTS, os.defpath),
    }
