"""A user's repository in a temporary folder, driven through a real Pants.

PANTS_CUDA_TEST_PANTS names the Pants to run and PANTS_CUDA_TEST_VERSION its release. By default
they are this repository's launcher and 2.17.1. Projects share the user's Pants caches, so that
toolchains are fetched once; a test that counts processes salts its sources with `nonce()`.
"""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import textwrap
import time
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pants_cuda
from pants_cuda.facts.lock import shipped_versions

REPOSITORY = Path(__file__).resolve().parents[2]
PANTS = os.environ.get("PANTS_CUDA_TEST_PANTS") or str(REPOSITORY / "pants")
VERSION = os.environ.get("PANTS_CUDA_TEST_VERSION") or "2.17.1"
PLUGIN_FOLDER = Path(pants_cuda.__file__).resolve().parent.parent
IN_REPOSITORY = f'pythonpath = ["{PLUGIN_FOLDER}"]'
SHOW_PLAN = (
    f"--pythonpath=+['{REPOSITORY}/tests/support']",
    "--backend-packages=+['plan_goal']",
    "show-plan",
)
# The targets in `toolchains/BUILD`.
TOOLCHAINS = [f"cu{''.join(version.split('.')[:2])}" for version in shipped_versions()]

_CONFIG = """\
[GLOBAL]
pants_version = "{version}"
{plugin}
backend_packages = ["pants.backend.python", "pants.backend.shell", "pants_cuda"]
log_levels_by_target."process_execution::local" = "debug"
log_levels_by_target."process_execution::bounded" = "debug"
colors = false
local_execution_root_dir = "{sandboxes}"

[anonymous-telemetry]
enabled = false

[source]
root_patterns = ["/", "/src", "/tests", "/examples/*"]

{for_old_pants}
[python]
interpreter_constraints = ["CPython==3.12.*"]
"""
_SPAWNED = re.compile(r'spawned local process .*?, description: "((?:[^"\\]|\\.)*)"')
_ATTEMPT = re.compile(r"\[DEBUG\] Running (.*) under semaphore")
_PREEMPTED = re.compile(r"\[DEBUG\] Process (.*) was preempted")
_PLUGINS_READY = 'description: "Extracting plugin locations"'
_UNMATCHED = re.compile(r"^.*\[WARN\] Unmatched globs? from (\S+?):.*", re.MULTILINE)
_COMPILERS = ("Preprocess ", "Parse ", "Compile ", "Assemble ", "Link ")


def nonce():
    """A number that no earlier run has compiled."""
    return uuid.uuid4().int % 10**9


def processes_in(log):
    """Pants may stop one in its first moments, to start it with other threads. It counts once.

    Those with which Pants installs its plugins don't count.
    """
    names, spawned = [], set()
    for line in log.rpartition(_PLUGINS_READY)[2].splitlines():
        if found := _ATTEMPT.search(line):
            spawned.discard(found[1])
        elif found := _SPAWNED.search(line):
            names.append(found[1])
            spawned.add(found[1])
        elif (found := _PREEMPTED.search(line)) and found[1] in spawned:
            names.remove(found[1])
    return [name for name in names if not name.startswith("Resolving plugins")]


@dataclass
class Run:
    returncode: int
    stdout: str
    stderr: str  # Without the debug lines.
    processes: list  # The descriptions of those that really ran on this machine.
    wheels: list
    log: str  # With the debug lines.

    @property
    def wheel(self):
        (wheel,) = self.wheels
        return wheel

    @property
    def compilers(self):
        return self.ran(*_COMPILERS)

    def ran(self, *prefixes):
        return sorted(name for name in self.processes if name.startswith(prefixes))


class Project:
    def __init__(self, root):
        self.root = root
        # A pantsd that is told to stop leaves its copy of each toolchain behind, in this folder.
        self.sandboxes = Path(tempfile.mkdtemp(prefix="sandboxes-"))

    def write(self, files):
        """Text is dedented; bytes are written as they are."""
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            is_text = isinstance(content, str)
            path.write_bytes(textwrap.dedent(content).lstrip("\n").encode() if is_text else content)
        # pantsd hears of edits from the kernel, a moment after they are made.
        time.sleep(0.2)

    def copy(self, *folders):
        """From this repository, to the same place."""
        for folder in folders:
            shutil.copytree(REPOSITORY / folder, self.root / folder, dirs_exist_ok=True)

    def run(self, *arguments, env=None, check=True, prefix=(), typed=""):
        # Inside `pants test`, these would aim the inner Pants at the outer one's settings.
        own = {
            k: v for k, v in os.environ.items() if not k.startswith(("PEX_", "PYTEST_", "PYTHON"))
        }
        done = subprocess.run(
            [*prefix, PANTS, *map(str, arguments)],
            cwd=self.root,
            env={**own, **(env or {})},
            input=typed,
            capture_output=True,
            text=True,
        )
        lines = _UNMATCHED.sub(self._if_still_there, done.stderr).splitlines()
        stderr = "\n".join(line for line in lines if "[DEBUG]" not in line)
        wheels = [self.root / name for name in re.findall(r"Wrote (\S+\.whl)", stderr)]
        assert "DEPRECATED" not in stderr and "DeprecationWarning" not in stderr, stderr
        assert "Traceback (most recent call last)" not in stderr, stderr
        assert not check or done.returncode == 0, f"{done.stdout}\n{stderr}"
        return Run(
            done.returncode, done.stdout, stderr, processes_in(done.stderr), wheels, done.stderr
        )

    def _if_still_there(self, warning):
        """pantsd looks once more at an earlier module's targets, and warns of their files."""
        return warning[0] if (self.root / warning[1]).is_dir() else ""

    def package(self, *arguments, **options):
        return self.run("package", *arguments, **options)

    def refused(self, *arguments, **options):
        """Runs a command that must fail."""
        run = self.run(*arguments, check=False, **options)
        assert run.returncode != 0, run.stderr
        return run

    @contextmanager
    def borrowed(self):
        """Leaves the repository as it was, with pantsd still running."""
        config, before = (self.root / "pants.toml").read_bytes(), set(self.root.iterdir())
        yield
        kept = {self.root / ".pids", self.root / ".pants.d", *before} - {self.root / "toolchains"}
        for path in set(self.root.iterdir()) - kept:
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        self.copy("toolchains")
        changed = (self.root / "pants.toml").read_bytes() != config
        self.write({"pants.toml": config} if changed else {})

    def stop(self):
        for folder in (".pids", ".pants.d/pids"):
            for file in (self.root / folder).glob("*/pantsd/pid"):
                with suppress(ProcessLookupError, ValueError):
                    os.kill(int(file.read_text()), signal.SIGTERM)


@contextmanager
def new_project(root, *, plugin=IN_REPOSITORY, config=""):
    """Holds `toolchains/BUILD`. `plugin` is a line of [GLOBAL]; `config` goes on from [python]."""
    root.mkdir(parents=True, exist_ok=True)
    project = Project(root)
    for_old_pants = "[python-infer]\nuse_rust_parser = true\n" if VERSION == "2.17.1" else ""
    settings = _CONFIG.format(
        version=VERSION, plugin=plugin, for_old_pants=for_old_pants, sandboxes=project.sandboxes
    )
    project.write({"pants.toml": settings + config})
    project.copy("toolchains")
    try:
        yield project
    finally:
        project.stop()
        # On some disks that takes minutes, so nothing waits for it.
        remove = '(chmod -R u+w "$0"; rm -rf "$0") >/dev/null 2>&1 &'
        subprocess.run(["sh", "-c", remove, project.sandboxes], start_new_session=True, check=True)
