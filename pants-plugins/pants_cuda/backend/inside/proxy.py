"""The proxy through which a build downloads files. It has only the pinned ones, and no network.

It ends HTTPS itself, with certificates of an authority that exists for this pass alone. So any
client is answered, and a request for something else shows its whole address.
"""

from __future__ import annotations

import os
import re
import shutil
import ssl
import subprocess
import threading
from collections.abc import Iterable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pants_cuda.backend import paths
from pants_cuda.backend.inside.machine import BuildMachine
from pants_cuda.backend.job import ServedDownload
from pants_cuda.facts.sources import CONTENT, address_key, without_login
from pants_cuda.sandbox.layout import WORK

_FOLDER = f"{WORK}/certificates"
_AUTHORITY = f"{_FOLDER}/authority"


def _make_certificate(stem: str, *options: str) -> None:
    new = ("req", "-x509", "-config", os.devnull, "-noenc", "-days", "30", "-newkey", "ec")
    files = ("-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", f"{stem}.key", "-out", f"{stem}.pem")
    argv = (f"{paths.GIT}/bin/openssl", *new, *files, *options)
    subprocess.run(argv, env={"OPENSSL_CONF": os.devnull}, capture_output=True, check=True)


class _Handler(BaseHTTPRequestHandler):
    server: DownloadProxy
    _tunnel = ""

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_CONNECT(self) -> None:
        host = urlsplit(f"//{self.path}").hostname or ""
        self._tunnel = f"https://{self.path.removesuffix(':443')}"
        try:
            context = self.server.context_for(host)
            self.send_response(HTTPStatus.OK)
            self.end_headers()
            self.request = context.wrap_socket(self.request, server_side=True)
        except (OSError, subprocess.CalledProcessError):
            self.server.unreached.append(host)
            return
        with self.request:
            self.setup()
            self.handle_one_request()
            self.finish()

    def do_GET(self) -> None:
        address = self._tunnel + self.path
        file = self.server.files.get(address_key(address, repository=False))
        if file is None or self.command not in ("GET", "HEAD"):
            self.server.unpinned.append(without_login(address))
            return self.send_error(HTTPStatus.NOT_FOUND)
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Length", str(file.stat().st_size))
        self.end_headers()
        if self.command == "GET":
            with file.open("rb") as content:
                shutil.copyfileobj(content, self.wfile)

    do_HEAD = do_POST = do_PUT = do_GET


class DownloadProxy(ThreadingHTTPServer):
    def __init__(self, machine: BuildMachine, downloads: Iterable[ServedDownload]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        files = (download for download in downloads if not download.head)
        self.files = {key: Path(file.mount, CONTENT) for file in files for key in file.addresses}
        self.unpinned: list[str] = []
        self.unreached: list[str] = []  # The hosts for which a client would not trust us.
        self._lock = threading.Lock()
        Path(_FOLDER).mkdir()
        uses = ("basicConstraints=critical,CA:true", "keyUsage=critical,keyCertSign")
        _make_certificate(_AUTHORITY, "-subj", "/CN=pants-cuda", *(f"-addext={u}" for u in uses))
        machine.write(paths.CERTIFICATES, Path(f"{_AUTHORITY}.pem").read_bytes())
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def context_for(self, host: str) -> ssl.SSLContext:
        kind, stem = "IP" if re.fullmatch(r"[\d.]+|.*:.*", host) else "DNS", f"{_FOLDER}/host"
        signed = ("-CA", f"{_AUTHORITY}.pem", "-CAkey", f"{_AUTHORITY}.key", "-subj", "/CN=host")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with self._lock:
            _make_certificate(stem, *signed, f"-addext=subjectAltName={kind}:{host}")
            context.load_cert_chain(f"{stem}.pem", f"{stem}.key")
        return context

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Prints nothing. A client that hangs up reports that itself."""
