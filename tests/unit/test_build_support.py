"""The install-once folders and the cache server that the end-to-end tests rely on."""

import runpy
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.cache_server import REPOSITORY, cache_server

BUILD_SUPPORT = REPOSITORY / "build-support"


@pytest.fixture
def install_once(monkeypatch):
    monkeypatch.syspath_prepend(BUILD_SUPPORT)
    return runpy.run_path(str(BUILD_SUPPORT / "installs.py"))["install_once"]


def test_callers_that_start_together_install_once(install_once, tmp_path):
    fills = []

    def fill(folder):
        fills.append(folder)
        time.sleep(0.2)
        (folder / "program").write_text("whole")

    def use(_):
        return (install_once(tmp_path / "env", "v1", fill) / "program").read_text()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(use, range(3))) == ["whole"] * 3
    assert len(fills) == 1


def test_an_interrupted_or_outdated_installation_is_replaced(install_once, tmp_path):
    def interrupted(folder):
        (folder / "half").mkdir()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        install_once(tmp_path, "v1", interrupted)
    install_once(tmp_path, "v1", lambda folder: (folder / "one").touch())
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["one"]
    install_once(tmp_path, "v2", lambda folder: (folder / "two").touch())
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["two"]


def test_a_folder_of_other_files_is_left_alone(install_once, tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(SystemExit, match="holds other files"):
        install_once(tmp_path, "v1", lambda folder: None)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_the_cache_server_holds_its_port_until_it_is_stopped():
    with cache_server() as server:
        port = int(server.cache.rpartition(":")[2])
        command = [sys.executable, BUILD_SUPPORT / "cache-server", f"--port={port}", "--check"]
        second = subprocess.run(command, capture_output=True, text=True)
        assert second.returncode == 1
        assert f"Can't listen on port {port}" in second.stderr
    assert server.process.returncode == 0
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
