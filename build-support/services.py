"""What the cache server and the remote worker share: pinned programs, a port and a clean end."""

from __future__ import annotations

import ctypes
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import conda_env
from installs import install_folder, install_once
from plugin import bootstrap

PINS = Path(__file__).resolve().parent / "pins"
HOST = "127.0.0.1"
CACHE_PORT = 50551
START_SECONDS = 120
STOP_SECONDS = 5
PR_SET_PDEATHSIG = 1


def pinned_environment(name: str) -> Path:
    """A Python 3.12 that holds exactly what `pins/<name>.txt` lists."""

    def fill(folder: Path) -> None:
        conda_env.install(folder, ["python=3.12", "pip"])
        print(f"Installing {name}", file=sys.stderr, flush=True)
        # Without --ignore-installed, pip would count on packages in the user's own site folder.
        flags = ("--no-deps", "--no-compile", "--ignore-installed", "--root-user-action=ignore")
        bootstrap.pip(folder / "bin/python", "install", PINS / f"{name}.txt", *flags)

    pins = (PINS / f"{name}.txt").read_text()
    try:
        return install_once(install_folder(name, pins), pins, fill)
    except subprocess.CalledProcessError:
        sys.exit(f"Could not install {name}. The next run starts the installation again.")


def free_port(wanted: int) -> int:
    """gRPC servers share a port that is in use without complaint, so try it first."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, wanted))
        except (OSError, OverflowError) as error:
            sys.exit(f"Can't listen on port {wanted}: {error}. Choose another; 0 finds a free one.")
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    with suppress(OSError, OverflowError), socket.create_connection((HOST, port), timeout=1):
        return True
    return False


def exit_on_signals() -> None:
    """Unwind, so that children are stopped and temporary folders removed."""
    endings = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)

    def leave(*_: object) -> None:
        for ending in endings:
            signal.signal(ending, signal.SIG_IGN)  # A second signal mustn't cut the clean-up short.
        sys.exit(0)

    for ending in endings:
        signal.signal(ending, leave)


@contextmanager
def listening(argv: Sequence[object], port: int, **env: str) -> Iterator[subprocess.Popen[bytes]]:
    """Run a server until the block ends. The block starts once the server takes connections."""
    libc = ctypes.CDLL(None)
    server = subprocess.Popen(
        [str(argument) for argument in argv],
        env={**os.environ, **env},
        stdin=subprocess.DEVNULL,
        stdout=sys.stderr,  # Our own standard output is for the line that says we are ready.
        start_new_session=True,
        # Even SIGKILL, which leaves us no time to clean up, then ends the server.
        preexec_fn=lambda: libc.prctl(PR_SET_PDEATHSIG, signal.SIGTERM),
    )
    try:
        _await_port(server, port, Path(str(argv[0])).name)
        yield server
    finally:
        server.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.wait(STOP_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def _await_port(server: subprocess.Popen[bytes], port: int, name: str) -> None:
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None:
        if is_listening(port):
            return
        if time.monotonic() > deadline:
            sys.exit(f"{name} wasn't listening on port {port} after {START_SECONDS} seconds.")
        time.sleep(0.1)
    sys.exit(f"{name} stopped while starting, with status {server.returncode}.")


def serve_until_stopped() -> None:
    """Wait for a signal. A server that ends by itself is a failure."""
    _, status = os.wait()
    sys.exit(f"A server stopped by itself, with status {os.waitstatus_to_exitcode(status)}.")
