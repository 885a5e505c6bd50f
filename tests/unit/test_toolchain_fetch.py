from __future__ import annotations

import base64
import email.utils
import hashlib
import io
import json
import os
import shutil
import signal
import ssl
import subprocess
import tarfile
import threading
import time
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest

from pants_cuda.errors import CudaError
from pants_cuda.facts.lock import Package, Part
from pants_cuda.fetch import fetch_tool, network, tls
from pants_cuda.fetch.fetch_tool import FETCH, PartJob
from pants_cuda.fetch.pip_tool import keep_only_headers
from pants_cuda.fetch.settings import FolderDownload, Network, without_names
from support.tools import start_tool

Answer = Callable[[BaseHTTPRequestHandler], None]


def tarball() -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:bz2") as tar:
        tar.addfile(tarfile.TarInfo("bin/nvcc"))
    return buffer.getvalue()


def wheel() -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("bin/ptxas", "")
    return buffer.getvalue()


def pinned(source: str, subdir: str, file: str, content: bytes) -> Package:
    digest = hashlib.sha256(content).hexdigest()
    return Package(source, subdir, "My.Tools", "1", file, len(content), digest)


TARBALL, WHEEL = tarball(), wheel()
CONDA = pinned("conda-forge", "linux-64", "tools-1-0.tar.bz2", TARBALL)
PYPI = pinned("pypi", "", "my_tools-1-py3-none-any.whl", WHEEL)
CONDA_PATH = f"/channel/linux-64/{CONDA.file}"


def answer(body: bytes = b"", status: int = 200, **headers: object) -> Answer:
    def send(handler: BaseHTTPRequestHandler) -> None:
        handler.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            handler.send_header(name.replace("_", "-"), str(value))
        handler.end_headers()
        handler.wfile.write(body)

    return send


CUT_SHORT = answer(TARBALL[:20], Content_Length=len(TARBALL))


class Server(ThreadingHTTPServer):
    """Gives each path's answers in turn, and the last one from then on."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers: dict[str, list[Answer]] = {CONDA_PATH: [answer(TARBALL)]}
        self.seen: list[tuple[str, str | None]] = []


class Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        self.server.seen.append((self.path, self.headers["Authorization"]))
        answers = self.server.answers.get(self.path, [answer(status=404)])
        (answers.pop(0) if len(answers) > 1 else answers[0])(self)

    def log_message(self, format: str, *args: object) -> None:
        """Pytest would show these beside every failure."""


def serving() -> Iterator[Server]:
    with Server() as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


server = pytest.fixture(name="server")(serving)
other = pytest.fixture(name="other")(serving)


@pytest.fixture(autouse=True)
def waits(monkeypatch: pytest.MonkeyPatch) -> list[float]:
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    slept: list[float] = []
    monkeypatch.setattr(network, "time", SimpleNamespace(sleep=slept.append))
    return slept


def request(folder, server, *packages, destination="part", **changes):
    settings = Network(
        str(folder / "cache"), (f"{server.url}/simple",), (), f"{server.url}/channel/", attempts=3
    )
    job = PartJob(Part("nvcc", packages or (CONDA,)), "")
    return FolderDownload(job, str(folder / destination), replace(settings, **changes))


def start(sandbox, asked):
    # A shell leaves Ctrl-C ignored in the jobs that it starts in the background.
    return start_tool(
        FETCH, asked, sandbox, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )


def assert_nothing_kept_and_next_run_works(folder: Path, server: Server) -> None:
    assert not (folder / "part").exists()
    assert [p for p in (folder / "cache").rglob("*") if p.is_file() and p.stat().st_size] == []
    server.answers[CONDA_PATH] = [answer(TARBALL)]
    assert fetch_tool.fetch(request(folder, server)) == CONDA.size
    assert (folder / "part/bin/nvcc").exists()


@pytest.mark.parametrize(
    ("failure", "expected"),
    [
        (CUT_SHORT, [0.5, 1]),
        (answer(TARBALL[:20]), [0.5, 1]),
        (lambda handler: None, [0.5, 1]),
        (answer(status=503), [0.5, 1]),
        (answer(status=503, Retry_After="soon"), [0.5, 1]),
        (answer(status=503, Retry_After=email.utils.formatdate(2**33, usegmt=True)), [60, 60]),
        (answer(status=429, Retry_After=7), [7, 7]),
        (answer(status=429, Retry_After=86400), [60, 60]),
    ],
)
def test_a_passing_failure_is_retried(
    tmp_path: Path, server: Server, waits: list[float], failure: Answer, expected: list[float]
) -> None:
    server.answers[CONDA_PATH] = [failure, failure, answer(TARBALL)]
    assert fetch_tool.fetch(request(tmp_path, server)) == CONDA.size
    assert (tmp_path / "part/bin/nvcc").exists()
    assert waits == expected


@pytest.mark.parametrize(
    ("failure", "cause", "tries"),
    [
        (CUT_SHORT, "cut short", 3),
        (answer(status=429), "HTTP 429", 3),
        (answer(status=503), "HTTP 503", 3),
        (answer(status=404), "HTTP 404", 1),
        (answer(status=401), "HTTP 401.*password", 1),
        (answer(TARBALL[::-1]), f"sha256 is .* but the lock says {CONDA.sha256}", 1),
        (answer(TARBALL * 2), "larger than", 1),
    ],
)
def test_a_lasting_failure_names_the_file_and_the_cause(
    tmp_path: Path, server: Server, failure: Answer, cause: str, tries: int
) -> None:
    server.answers[CONDA_PATH] = [failure]
    mirror = server.url.replace("//", "//me:secret@") + "/channel"
    with pytest.raises(CudaError, match=f"{CONDA.file} from {server.url}.*{cause}") as caught:
        fetch_tool.fetch(request(tmp_path, server, conda_mirror=mirror))
    assert "secret" not in str(caught.value)
    assert len(server.seen) == tries
    assert_nothing_kept_and_next_run_works(tmp_path, server)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_fetch_keeps_nothing(tmp_path: Path, server: Server, stop: int) -> None:
    started, release = threading.Event(), threading.Event()

    def stall(handler: BaseHTTPRequestHandler) -> None:
        CUT_SHORT(handler)
        started.set()
        release.wait()

    server.answers[CONDA_PATH] = [stall]
    process = start(tmp_path / "sandbox", request(tmp_path, server))
    try:
        assert started.wait(120)
        process.send_signal(stop)
        _, errors = process.communicate(timeout=60)
    finally:
        release.set()
        process.kill()
    assert process.returncode != 0
    assert "Traceback" not in errors
    assert_nothing_kept_and_next_run_works(tmp_path, server)


def test_concurrent_runs_download_a_package_once(tmp_path: Path, server: Server) -> None:
    def slowly(handler: BaseHTTPRequestHandler) -> None:
        time.sleep(0.3)  # Lets the runs overlap; the result must hold whether or not they do.
        answer(TARBALL)(handler)

    server.answers[CONDA_PATH] = [slowly]
    runs = [
        start(tmp_path / f"sandbox-{n}", request(tmp_path, server, destination=n)) for n in "abc"
    ]
    sizes = [json.loads(run.communicate()[0]) for run in runs]
    assert sorted(sizes) == [0, 0, CONDA.size]
    assert len(server.seen) == 1


JSON_PAGE = json.dumps({"files": [{"filename": PYPI.file, "url": "../../f", "hashes": {}}]})
HTML_PAGE = f'<a href="../../{PYPI.file}#sha256={PYPI.sha256}">{PYPI.file}</a>'


@pytest.mark.parametrize(("page", "path"), [(JSON_PAGE, "/f"), (HTML_PAGE, f"/{PYPI.file}")])
def test_a_wheel_is_found_in_a_later_index_and_then_needs_no_network(
    tmp_path: Path, server: Server, page: str, path: str
) -> None:
    server.answers["/down/my-tools/"] = [answer(status=503)]
    server.answers["/simple/my-tools/"] = [answer(page.encode())]
    server.answers[path] = [answer(WHEEL)]
    indexes = [f"{server.url}/{name}" for name in ("empty", "down", "simple/")]
    asked = request(tmp_path, server, CONDA, PYPI, indexes=indexes)
    assert fetch_tool.fetch(asked) == CONDA.size + PYPI.size
    server.seen.clear()
    assert fetch_tool.fetch(replace(asked, destination=str(tmp_path / "again"))) == 0
    assert sorted(os.listdir(tmp_path / "again/bin")) == ["nvcc", "ptxas"]
    assert server.seen == []


def test_a_wheel_that_no_index_lists_is_named(tmp_path: Path, server: Server) -> None:
    with pytest.raises(CudaError, match=rf"(?s){PYPI.file}.*isn't listed.*python-repos"):
        fetch_tool.fetch(request(tmp_path, server, PYPI))


def test_a_damaged_download_in_the_cache_is_fetched_again(tmp_path: Path, server: Server) -> None:
    kept = tmp_path / "cache/downloads" / CONDA.sha256 / CONDA.file
    kept.parent.mkdir(parents=True)
    kept.write_bytes(TARBALL[::-1])
    assert fetch_tool.fetch(request(tmp_path, server)) == CONDA.size
    assert kept.read_bytes() == TARBALL


def test_a_login_goes_to_its_own_server_only(tmp_path: Path, server: Server, other: Server) -> None:
    server.answers[CONDA_PATH] = [answer(status=302, Location=other.url + CONDA_PATH)]
    mirror = server.url.replace("//", "//me:p%40ss@") + "/channel"
    index = server.url.replace("//", "//you:other@") + "/simple"
    fetch_tool.fetch(request(tmp_path, server, conda_mirror=mirror, indexes=[index]))
    assert server.seen == [(CONDA_PATH, f"Basic {base64.b64encode(b'me:p@ss').decode()}")]
    assert other.seen == [(CONDA_PATH, None)]


def test_the_proxy_variable_is_honoured(
    tmp_path: Path, server: Server, other: Server, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("http_proxy", other.url)
    other.answers[server.url + CONDA_PATH] = [answer(TARBALL)]
    assert fetch_tool.fetch(request(tmp_path, server)) == CONDA.size
    assert server.seen == []


def test_a_login_is_read_from_netrc(tmp_path, server, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password word\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    fetch_tool.fetch(request(tmp_path, server))
    assert server.seen == [(CONDA_PATH, f"Basic {base64.b64encode(b'me:word').decode()}")]


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_every_kind_of_redirect_is_followed(tmp_path, server, other, status):
    server.answers[CONDA_PATH] = [answer(status=status, Location=other.url + CONDA_PATH)]
    assert fetch_tool.fetch(request(tmp_path, server)) == CONDA.size


def test_an_index_may_have_a_name():
    given = ["torch=https://a.example/cu130", "https://a.example/?b=c://d", "here=/wheels"]
    assert without_names(given) == ("https://a.example/cu130", given[1], "/wheels")


def use_tls(server, folder):
    """Returns the authority. Like many a company's, it fails Python 3.13's strict check."""
    assert shutil.which("openssl"), "This test needs openssl: apt-get install openssl"
    new = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    for options in (
        "-subj /CN=authority -keyout ca.key -out ca.pem",
        "-subj /CN=server -keyout key -out own.pem -CA ca.pem -CAkey ca.key"
        " -addext subjectAltName=IP:127.0.0.1",
    ):
        subprocess.run(f"{new} {options}".split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "own.pem", folder / "key")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.url = server.url.replace("http:", "https:")
    return str(folder / "ca.pem")


@pytest.mark.parametrize(
    "setting", ["option", "PIP_CERT", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE", "Red Hat's file"]
)
def test_a_private_certificate_authority_is_trusted_once_named(
    tmp_path, server, monkeypatch, setting
):
    authority = use_tls(server, tmp_path)
    with pytest.raises(CudaError, match=r"certificate is refused.*ca_certs_path"):
        fetch_tool.fetch(request(tmp_path, server))
    if setting.isupper():
        monkeypatch.setenv(setting, authority)
    elif setting != "option":
        monkeypatch.setattr(tls, "_SYSTEM_BUNDLES", [authority])
    option = authority if setting == "option" else None
    assert fetch_tool.fetch(request(tmp_path, server, ca_certs=option)) == CONDA.size


def test_a_trusted_certificate_for_another_name_is_refused(tmp_path, server):
    authority = use_tls(server, tmp_path)
    server.url = server.url.replace("127.0.0.1", "localhost")
    with pytest.raises(CudaError, match=r"localhost.*localhost"):
        fetch_tool.fetch(request(tmp_path, server, ca_certs=authority))


def test_a_download_ends_when_pants_has_gone(tmp_path, server):
    started, release = threading.Event(), threading.Event()
    server.answers[CONDA_PATH] = [lambda handler: (started.set(), release.wait())]
    process = start(tmp_path / "sandbox", request(tmp_path, server))
    try:
        assert started.wait(120)
        process.stdout.close()
        assert process.wait(60) == -signal.SIGKILL
    finally:
        release.set()
        process.kill()


def test_build_requirements_keep_every_header_and_cmake_file(tmp_path):
    kept = ["a/include/Eigen/Dense", "a/impl.tpp", "a/X.H", "a/share/cmake/a/aConfig.cmake"]
    for path in (*kept, "a/__init__.py", "a/lib/liba.so"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
    keep_only_headers(tmp_path)
    assert {p for p in tmp_path.rglob("*") if p.is_file()} == {tmp_path / p for p in kept}


def test_folders_serve_as_mirrors(tmp_path: Path, server: Server) -> None:
    mirror = tmp_path / "a mirror"
    for path, content in ((f"linux-64/{CONDA.file}", TARBALL), (f"my-tools/{PYPI.file}", WHEEL)):
        (mirror / path).parent.mkdir(parents=True)
        (mirror / path).write_bytes(content)
    url = mirror.as_uri()
    fetch_tool.fetch(request(tmp_path, server, CONDA, PYPI, conda_mirror=url, indexes=[url]))
    assert sorted(os.listdir(tmp_path / "part/bin")) == ["nvcc", "ptxas"]


@pytest.mark.parametrize(
    ("change", "option"),
    [
        ({"conda_mirror": "me:secret@127.0.0.1/channel"}, "conda_mirror"),
        ({"conda_mirror": "http://me:secret/word@127.0.0.1/channel"}, "conda_mirror"),
        ({"indexes": ["http://me:secret word@127.0.0.1/simple"]}, "indexes"),
        ({"ca_certs": "absent.pem"}, "ca_certs_path"),
    ],
)
def test_a_bad_setting_is_refused_by_name(
    tmp_path: Path, server: Server, change: dict[str, Any], option: str
) -> None:
    with pytest.raises(CudaError, match=option) as caught:
        fetch_tool.fetch(request(tmp_path, server, **change))
    assert "secret" not in str(caught.value)
    assert server.seen == []
