"""Reading addresses with the user's proxy, CA and credentials, and retrying where it helps."""

from __future__ import annotations

import http.client
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar
from urllib.parse import unquote, unquote_to_bytes, urlsplit

import requests
from requests.auth import HTTPBasicAuth
from urllib3.exceptions import InvalidHeader  # pants: no-infer-dep
from urllib3.util import Retry  # pants: no-infer-dep

from pants_cuda.errors import CudaError
from pants_cuda.fetch.redaction import url_origin
from pants_cuda.fetch.settings import Network
from pants_cuda.fetch.tls import TrustingAdapter

T = TypeVar("T")

_SILENCE_SECONDS = 120
_LONGEST_WAIT_SECONDS = 60
_CHUNK_BYTES = 1 << 20
_PASSING_STATUSES = {408, 425, 429, 500, 502, 503, 504}
_CA_CURE = "For a private certificate authority, set `[GLOBAL].ca_certs_path`."
_PROXY_CURE = "Check the network, and HTTPS_PROXY if you are behind a proxy."


class TransferError(CudaError):
    """A failed read. `passing` says that another try may work, in `wait` seconds if known."""

    def __init__(self, cause: str, *, passing: bool = False, wait: float | None = None) -> None:
        super().__init__(cause)
        self.passing = passing
        self.wait = wait


class NotFoundError(TransferError):
    """The server is there and the file isn't, so another index may have it."""


def check_address(url: str, option: str) -> None:
    """Refuses a malformed address.

    The refusal leaves the value out, since no password can be told apart in a broken one.
    """
    try:
        parts = urlsplit(url)
        remote = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        valid = remote and "@" not in parts.path + parts.query + parts.fragment
        valid = valid or url.startswith("file:///")
    except ValueError:
        valid = False
    if not valid or not all("!" <= character <= "~" for character in url):
        raise CudaError(
            f"`{option}` must be an address that starts with https://, http:// or file:///. "
            "Percent-encode spaces, and any of / ? # @ in a password or path."
        )


def _refusal(response: requests.Response) -> TransferError:
    status, wait = response.status_code, None
    cause = f"HTTP {status} {http.client.responses.get(status, '')}".strip() + "."
    if status in (404, 410):
        return NotFoundError(cause)
    if status in (401, 403):
        return TransferError(f"{cause} Check the user name and password in the address or .netrc.")
    with suppress(InvalidHeader):
        wait = Retry().get_retry_after(response.raw)
    return TransferError(cause, passing=status in _PASSING_STATUSES, wait=wait)


def _transfer_error(error: BaseException) -> TransferError:
    """Turns an error into one that is safe to print.

    Only the first cause is quoted, because the errors around it hold the whole address.
    """
    if isinstance(error, (FileNotFoundError, NotADirectoryError)):
        return NotFoundError("there is no such file.")
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return TransferError("the answer was cut short.", passing=True)
    if isinstance(error, ValueError):
        return TransferError("the address, or that of the proxy, is malformed.")
    while error.__context__:
        error = error.__context__
    if reason := getattr(error, "verify_message", None):
        return TransferError(f"its certificate is refused ({reason}). {_CA_CURE}")
    return TransferError(f"{str(error).rstrip('.')}. {_PROXY_CURE}", passing=True)


@contextmanager
def _as_transfer_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise _transfer_error(error) from None


@dataclass(frozen=True)
class Response:
    """An open address. Only reading it raises `TransferError`, so a full disk isn't retried."""

    url: str
    size: int | None
    body: Iterator[bytes]
    partial: bool = False  # Whether it is the range that was asked for, and not the whole file.

    def chunks(self) -> Iterator[bytes]:
        with _as_transfer_errors():
            yield from self.body


class Client:
    def __init__(self, network: Network) -> None:
        self._attempts = max(1, network.attempts)
        self._mirrors = [*network.indexes, *filter(None, [network.conda_mirror])]
        self._session = requests.Session()
        self._session.headers.update({"User-Agent": "pants-cuda", "Accept-Encoding": "identity"})
        self._session.mount("https://", TrustingAdapter(network))

    def read(
        self, url: str, consume: Callable[[Response], T], headers: Mapping[str, str] | None = None
    ) -> T:
        """Hand the reply to `consume`, which may raise `TransferError` to ask for another try."""
        attempt = 1
        while True:
            try:
                with self._open(url, headers) as response:
                    return consume(response)
            except TransferError as error:
                if not error.passing or attempt == self._attempts:
                    tries = f" ({attempt} tries)" if attempt > 1 else ""
                    raise type(error)(f"from {url_origin(url)}{tries}: {error}") from None
                wait = 2 ** (attempt - 2) if error.wait is None else error.wait
            time.sleep(min(wait, _LONGEST_WAIT_SECONDS))
            attempt += 1

    def _login(self, url: str) -> HTTPBasicAuth | None:
        """The login to send to an address.

        A login in a mirror's address serves that whole server. Without one, .netrc applies.
        """
        path = urlsplit(url).path
        given = [
            urlsplit(mirror) for mirror in self._mirrors if url_origin(mirror) == url_origin(url)
        ]
        # One server may hold several repositories, each with a login of its own.
        given.sort(key=lambda m: path.startswith(m.path.rstrip("/") + "/") * -len(m.path))
        for mirror in given:
            if mirror.username is not None:
                return HTTPBasicAuth(
                    *map(unquote_to_bytes, (mirror.username, mirror.password or ""))
                )
        return None

    @contextmanager
    def _open(self, url: str, headers: Mapping[str, str] | None) -> Iterator[Response]:
        if url.startswith("file:"):
            with _as_transfer_errors():
                file = open(unquote(urlsplit(url).path), "rb")  # noqa: SIM115
            with file:
                size = os.fstat(file.fileno()).st_size
                yield Response(url, size, iter(partial(file.read, _CHUNK_BYTES), b""))
            return
        with _as_transfer_errors():
            response = self._session.get(
                url, headers=headers, auth=self._login(url), stream=True, timeout=_SILENCE_SECONDS
            )
        with response:
            if not response.ok:
                raise _refusal(response)
            body, size = response.iter_content(_CHUNK_BYTES), response.raw.length_remaining
            yield Response(response.url, size, body, response.status_code == 206)
