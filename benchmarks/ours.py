"""A user's repository that loads the plugin, with a Pants store of its own."""

from __future__ import annotations

import json
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from measure import megabytes, timed
from subjects import REPOSITORY, Subject, write

CUDA = "13.1.1"
_COMPILERS = ("Preprocess ", "Parse ", "Compile ", "Assemble ", "Link ")
_STARTED = re.compile(r'spawned local process .*?, description: "((?:[^"\\]|\\.)*)"')
_CONFIG = """\
[GLOBAL]
pants_version = "2.17.1"
pythonpath = [{plugin}]
backend_packages = ["pants.backend.python", "pants_cuda"]
{store}
process_execution_local_parallelism = {cores}
log_levels_by_target = {{ "process_execution::local" = "debug" }}
colors = false

[anonymous-telemetry]
enabled = false

[source]
root_patterns = ["/"]

[python]
interpreter_constraints = ["CPython==3.12.*"]
pip_version = "latest"

[python-infer]
use_rust_parser = true
"""


@dataclass(frozen=True)
class Run:
    seconds: float
    stdout: str
    stderr: str
    processes: list[str]  # Those that ran on this machine.
    wheels: list[Path]

    def ran(self, *prefixes: str) -> list[str]:
        return [name for name in self.processes if name.startswith(prefixes)]

    @property
    def compilers(self) -> list[str]:
        return self.ran(*_COMPILERS)


class Checkout:
    def __init__(
        self, root: Path, store: Path | None, cores: int, options: Sequence[str] = ()
    ) -> None:
        self.root, self.options = root, options
        plugin = json.dumps(str(REPOSITORY / "pants-plugins"))
        own_store = f"local_store_dir = {json.dumps(str(store))}" if store else ""
        files = {
            "pants.toml": _CONFIG.format(plugin=plugin, store=own_store, cores=cores),
            "BUILD": f"cuda_toolchain(name='cuda', version='{CUDA}')\n",
        }
        write(root, files)

    def run(self, *arguments: str) -> Run:
        done = timed([REPOSITORY / "pants", *self.options, *arguments], self.root, os.environ)
        wheels = [self.root / name for name in re.findall(r"Wrote (\S+\.whl)", done.stderr)]
        return Run(done.seconds, done.stdout, done.stderr, _STARTED.findall(done.stderr), wheels)

    def write(self, folder: str, files: dict[str, str]) -> None:
        write(self.root / folder, files)
        # pantsd hears of edits from the kernel, a moment after they are made.
        time.sleep(0.3)

    def put(self, subject: Subject) -> str:
        self.write(subject.name, subject.for_pants())
        return f"{subject.name}:wheel"

    def package(self, subject: Subject) -> Run:
        return self.run("package", self.put(subject))

    @property
    def pantsd(self) -> int:
        (file,) = self.root.glob(".pids/*/pantsd/pid")
        return int(file.read_text())

    def stop(self) -> None:
        with suppress(ValueError, ProcessLookupError):
            pid = self.pantsd
            os.kill(pid, signal.SIGTERM)
            for file in self.root.glob(".pids/*/pantsd/pid"):
                file.unlink(missing_ok=True)
            deadline = time.monotonic() + 30
            while megabytes(pid) and time.monotonic() < deadline:
                time.sleep(0.1)


@contextmanager
def remote_cache() -> Iterator[list[str]]:
    """An empty cache server on loopback, as the options that use it."""
    command = [sys.executable, str(REPOSITORY / "build-support/cache-server"), "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            ready = next((line for line in server.stdout or () if line.startswith("Ready:")), None)
            if not ready:
                sys.exit("The cache server didn't start.")
            yield [
                f"--pants-config-files={REPOSITORY / 'pants.ci.toml'}",
                f"--remote-store-address={ready.strip().partition('=')[2]}",
            ]
        finally:
            server.terminate()
