"""Gets Pants as `./pants` does, into the same folder, and starts it."""

from __future__ import annotations

import ast
import hashlib
import json
import os
import platform
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NoReturn

from pants_cuda.cli import bootstrap
from pants_cuda.cli.display import show_output
from pants_cuda.errors import CudaError
from pants_cuda.sandbox.tool import Answer, Request, Tool, decode, encode, serve

PANTS_VERSION = "2.17.1"
_PACKAGE = Path(__file__).resolve().parents[1]
_PINNED_BY = ("installer.txt", "pants.txt", "pex.txt", "pythons.json")
_INDEXES = "PANTS_PYTHON_REPOS_INDEXES"
_PYTHONS = "PANTS_PYTHON_BOOTSTRAP_SEARCH_PATH"
_ASK_PIP = """\
import json
from pip._internal.commands import create_command
options = create_command("install").parse_args([])[0]
print(json.dumps([options.index_url, *options.extra_index_urls]))
"""


def cache_folder() -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("PANTS_CUDA_BOOTSTRAP") or caches / "pants-cuda").absolute()


def installation_folder() -> Path:
    files = (Path(bootstrap.__file__), *(bootstrap.PINS / name for name in _PINNED_BY))
    return cache_folder() / hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:12]


class OwnPants:
    """The command's own Pants, which is installed only once it is needed."""

    @cached_property
    def _home(self) -> Path:
        if (sys.platform, platform.machine()) != ("linux", "x86_64"):
            raise CudaError("builds run on x86-64 Linux. From there, --platform names any other.")
        home = installation_folder()
        argv = [sys.executable, "-I", bootstrap.__file__, str(home)]
        if not (home / "env.sh").exists() and subprocess.run(argv, stdout=sys.stderr).returncode:
            raise CudaError("Pants could not be set up.")
        return home

    @property
    def _python(self) -> str:
        return str(self._home / "pants/bin/python")

    @cached_property
    def indexes(self) -> tuple[str, ...]:
        """The indexes that pip is set to use, unless Pants's own variable names others."""
        given = os.environ.get(_INDEXES, "").strip()
        if given and not given.startswith("+"):
            with suppress(ValueError, SyntaxError):
                return tuple(ast.literal_eval(given))
            return (given,)
        done = subprocess.run([self._python, "-I", "-c", _ASK_PIP], capture_output=True)
        if done.returncode:
            raise CudaError("pip's settings can't be read. `pip config list` shows the fault.")
        return tuple(json.loads(done.stdout))

    def _environment(self) -> dict[str, str]:
        own = {name: text for name, text in os.environ.items() if not name.startswith("PYTHON")}
        words = shlex.split((self._home / "env.sh").read_text())
        return {**own, **dict(word.split("=", 1) for word in words if word != "export")}

    def plugin_folder(self) -> Path:
        """A folder with the plugin alone. Its neighbours are for another Python than Pants's."""
        folder = cache_folder() / f"plugin-{hashlib.sha256(bytes(_PACKAGE)).hexdigest()[:12]}"
        folder.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            (folder / _PACKAGE.name).symlink_to(_PACKAGE)
        return folder

    def ask(self, tool: Tool[Request, Answer], request: Request) -> Answer:
        """Runs one of the plugin's tools on Pants's Python, which has the libraries for that."""
        code = (
            f"import sys; sys.path.insert(0, {str(self.plugin_folder())!r})\n"
            f"from {serve.__module__} import serve\n"
            f"from {tool.main.__module__} import {tool.main.__name__} as main\n"
            "serve(main)"
        )
        with tempfile.TemporaryDirectory(prefix="pants-cuda-") as scratch:
            Path(scratch, "request").write_text(encode(request))
            argv = [self._python, "-I", "-B", "-c", code, "request"]
            done = subprocess.run(argv, cwd=scratch, capture_output=True, text=True)
        if done.returncode:
            raise CudaError(done.stderr.strip())
        answer: Answer = decode(done.stdout)
        return answer

    def run(self, root: Path, *arguments: str, renamed: Mapping[str, str] | None = None) -> int:
        """Runs Pants in a folder, and returns its status.

        `renamed` has texts that Pants prints, each with what to show in its place.
        """
        options = ("--no-pantsd", "--no-dynamic-ui", "--no-colors")
        with subprocess.Popen(
            [self._home / "pants/bin/pants", *options, *arguments],
            cwd=root,
            env={_INDEXES: repr(list(self.indexes)), **self._environment()},
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            errors="replace",
        ) as pants:
            assert pants.stderr
            try:
                show_output(pants.stderr, sys.stderr, renamed or {})
            except KeyboardInterrupt:
                pants.terminate()
                pants.communicate()
                raise
        return pants.returncode

    def become_pants(self, arguments: Sequence[str]) -> NoReturn:
        """Runs Pants in the user's repository, which has our Python beside its own."""
        here = Path.cwd()
        if not any((folder / "pants.toml").exists() for folder in (here, *here.parents)):
            raise CudaError(
                "there is no pants.toml in this folder or above it. Run Pants in a repository that"
                " has one, or write one with `pants-cuda init`."
            )
        env = {**self._environment(), "_PANTS_SERVER_EXE": str(self._home / "pants/bin/pants")}
        env[_PYTHONS] = os.environ.get(_PYTHONS) or f"+{env[_PYTHONS]}"
        os.execve(self._home / "client", ["pants", *arguments], env)
