"""Listing a project's files in a Python package index, in JSON (PEP 691) or HTML (PEP 503).

The libraries that do this need compiled code or a newer Python than Pants's, and pip has no API.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

from packaging.utils import canonicalize_name

from pants_cuda.fetch.network import Client, NotFoundError, Response, TransferError

_HEADERS = {
    "Accept": "application/vnd.pypi.simple.v1+json, text/html;q=0.5",
    "Accept-Encoding": "gzip",
}
_MAX_PAGE_BYTES = 64 << 20


@dataclass(frozen=True)
class IndexLink:
    """A file that an index lists. Indexes needn't give a file's hash or size."""

    file: str
    url: str
    sha256: str | None = None
    size: int | None = None
    yanked: bool = False


class _Anchors(HTMLParser):
    def __init__(self, base: str) -> None:
        super().__init__()
        self.base = base
        self.links: list[IndexLink] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        href = dict(attrs).get("href")
        if href and tag == "base":
            self.base = urljoin(self.base, href)
        elif href and tag == "a":
            url, _, fragment = urljoin(self.base, href).partition("#")
            file = unquote(urlsplit(url).path.rpartition("/")[2])
            algorithm, _, digest = fragment.partition("=")
            sha256 = digest if algorithm == "sha256" else None
            self.links.append(IndexLink(file, url, sha256, yanked="data-yanked" in dict(attrs)))


def _json_links(page: str, base: str) -> list[IndexLink]:
    return [
        IndexLink(
            e["filename"],
            urljoin(base, e["url"]),
            e["hashes"].get("sha256"),
            e.get("size"),
            bool(e.get("yanked")),
        )
        for e in json.loads(page)["files"]
    ]


def _links(reply: Response) -> list[IndexLink]:
    content = bytearray()
    for chunk in reply.chunks():
        content += chunk
        if len(content) > _MAX_PAGE_BYTES:
            raise TransferError(f"the index page is over {_MAX_PAGE_BYTES} bytes.")
    page = content.decode("utf-8-sig", "replace")
    try:
        if page.lstrip().startswith("{"):
            links = _json_links(page, reply.url)
        else:
            anchors = _Anchors(reply.url)
            anchors.feed(page)
            links = anchors.links
        # A remote page has no business naming this machine's files.
        schemes = {"http", "https", urlsplit(reply.url).scheme}
        return [link for link in links if urlsplit(link.url).scheme in schemes]
    except (ValueError, KeyError, TypeError, AttributeError, AssertionError):
        raise TransferError("the answer isn't a simple index page.", passing=True) from None


def project_links(client: Client, index: str, project: str) -> list[IndexLink]:
    """The files that an index lists for a project. Empty if the index doesn't know the project."""
    url = f"{index.rstrip('/')}/{canonicalize_name(project)}/"
    if url.startswith("file:"):
        folder = Path(unquote(urlsplit(url).path))
        if not (folder / "index.html").exists():
            return [IndexLink(path.name, path.as_uri()) for path in sorted(folder.glob("*"))]
        url += "index.html"
    try:
        return client.read(url, _links, _HEADERS)
    except NotFoundError:
        return []
