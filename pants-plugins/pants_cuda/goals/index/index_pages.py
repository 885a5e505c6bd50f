"""The pages of a static package index, as PEPs 503, 592, 658, 691, 700 and 714 describe them.

A project's HTML page is the only record of what is published, and the other pages are made from
it. So links that another program wrote are kept, and so is a `data-yanked` that was added by hand.
"""

from __future__ import annotations

import json
import posixpath
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from html.parser import HTMLParser
from typing import Any, NamedTuple
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from pants_cuda.errors import CudaError

FORMAT = "1"
HTML, JSON = "index.html", "index.json"
FRONT, LABEL, PROJECT = "Package index", "Projects for", "Links for"  # How titles start.
_MARK = "pants-cuda-index"
_STYLE = (
    "body { font-family: sans-serif; margin: 2em } table { border-collapse: collapse }"
    " td, th { border: 1px solid #bbb; padding: .3em .6em; text-align: left }"
)


class FileLink(NamedTuple):
    attributes: Mapping[str, str]
    text: str = ""  # What a page showed for it, if it came from one.

    @property
    def url(self) -> str:
        return urldefrag(self.attributes["href"]).url

    @property
    def file(self) -> str:
        return unquote(posixpath.basename(urlsplit(self.url).path))

    @property
    def hashes(self) -> dict[str, str]:
        return _hashes(urldefrag(self.attributes["href"]).fragment)


def _hashes(text: str) -> dict[str, str]:
    name, _, value = text.partition("=")
    return {name: value.lower()} if value else {}


class ExistingPage(HTMLParser):
    """What an existing page holds."""

    def __init__(self, text: str, name: str) -> None:
        super().__init__()
        self.links: list[FileLink] = []
        self.format: str | None = None  # None if another program wrote it.
        self._base = ""
        self.title = ""
        self._in_tables: set[int] = set()
        self._tags = ["", ""]  # The last two that were opened, if nothing was closed since.
        try:
            self.feed(text)
        except (AssertionError, ValueError) as error:
            raise CudaError(f"{name} can't be read ({error}). Mend it or remove it.") from None
        if self.format not in (None, FORMAT):
            raise CudaError(
                f"{name} has format {self.format!r}, and this pants-cuda knows format {FORMAT}."
                " Upgrade pants-cuda."
            )

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs}
        self._tags = [self._tags[1], tag]
        if tag == "meta" and attributes.get("name") == _MARK:
            self.format = attributes.get("content")
        elif tag == "base":
            self._base = attributes.get("href", "")
        elif tag == "a" and "href" in attributes:
            href = urljoin(self._base, attributes["href"])
            if self._tags[0] in ("td", "h2"):
                self._in_tables.add(len(self.links))
            self.links.append(FileLink({**attributes, "href": href}))
        elif tag == "a":
            self._tags[1] = ""

    def handle_data(self, data: str) -> None:
        if self._tags[1] == "a":
            self.links[-1] = self.links[-1]._replace(text=self.links[-1].text + data)
        elif self._tags[1] == "title":
            self.title += data

    def handle_endtag(self, tag: str) -> None:
        self._tags = ["", ""]

    def is_our(self, kind: str) -> bool:
        """Whether we wrote it, and its title starts with `kind`.

        Another index may lie in a folder of this one.
        """
        return self.format is not None and self.title.startswith(kind)

    @property
    def added_links(self) -> list[FileLink]:
        """A front page's links that aren't in its headings and tables, and so aren't ours."""
        return [link for number, link in enumerate(self.links) if number not in self._in_tables]


def _link_lines(links: Iterable[FileLink]) -> Iterator[str]:
    for link in links:
        yield f"{_anchor(link.text.strip() or link.file or link.url, link.attributes)}<br>"


def _anchor(text: str, attributes: Mapping[str, str]) -> str:
    pairs = "".join(f' {escape(name)}="{escape(value)}"' for name, value in attributes.items())
    return f"<a{pairs}>{escape(text)}</a>"


def _html(title: str, body: Iterable[str], head: str = "") -> str:
    lines = (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        '<meta name="pypi:repository-version" content="1.0">',
        f'<meta name="{_MARK}" content="{FORMAT}">',
        f"<title>{escape(title)}</title>{head}\n</head>\n<body>\n<h1>{escape(title)}</h1>",
        *body,
        "</body>\n</html>\n",
    )
    return "\n".join(lines)


def _json(api: str, **content: object) -> str:
    return json.dumps({"meta": {"api-version": api}, **content}, indent=1) + "\n"


def _version_of(link: FileLink) -> Version | None:
    parse = parse_wheel_filename if link.file.endswith(".whl") else parse_sdist_filename
    try:
        return parse(link.file)[1]
    except ValueError:
        return None


def _json_file(link: FileLink) -> dict[str, Any]:
    given = link.attributes
    file: dict[str, Any] = {"filename": link.file, "url": link.url, "hashes": link.hashes}
    if "data-requires-python" in given:
        file["requires-python"] = given["data-requires-python"]
    # PEP 658's own name for this key crashes pip 22.3 to 23.1, so only PEP 714's is written.
    if metadata := given.get("data-core-metadata") or given.get("data-dist-info-metadata"):
        file["core-metadata"] = _hashes(metadata) or True
    if "data-yanked" in given:
        file["yanked"] = given["data-yanked"] or True
    if "data-upload-time" in given:
        file["upload-time"] = given["data-upload-time"]
    if given.get("data-size", "").isdecimal():
        file["size"] = int(given["data-size"])
    return file


def project_pages(project: str, links: Iterable[FileLink]) -> dict[str, str]:
    ordered = sorted(links, key=lambda link: link.file)
    named = [link for link in ordered if link.file]
    files = [_json_file(link) for link in named]
    versions = [str(version) for version in sorted(set(filter(None, map(_version_of, named))))]
    # Version 1.1 promises the size of every file, which another program's link doesn't give.
    api = "1.1" if all("size" in file for file in files) else "1.0"
    return {
        HTML: _html(f"{PROJECT} {project}", _link_lines(ordered)),
        JSON: _json(api, name=project, versions=versions, files=files),
    }


def label_pages(label: str, projects: Iterable[str], links: Sequence[FileLink]) -> dict[str, str]:
    """The pages that list a label's projects.

    `links` are those that the page had, which all stay.
    """
    by_address = {f"{project}/": FileLink({"href": f"{project}/"}, project) for project in projects}
    others = [link for link in links if link.attributes["href"] not in by_address]
    return {
        HTML: _html(f"{LABEL} {label}", _link_lines((*by_address.values(), *others))),
        JSON: _json("1.0", projects=[{"name": link.text} for link in by_address.values()]),
    }


class IndexAddresses(NamedTuple):
    """The indexes that the install lines name."""

    ours: str | None = None
    torch: str | None = None  # Of the index that has PyTorch's builds such as `+cu128`.


def install_line(label: str, link: FileLink, addresses: IndexAddresses) -> str:
    """The command that installs a wheel.

    It has the whole version, since pip would take a higher one from any other index.
    """
    project, version, *_ = parse_wheel_filename(link.file)
    index = f"{(addresses.ours or 'ADDRESS').rstrip('/')}/{label}"
    words = ["pip", "install", f"{project}=={version}", "--extra-index-url", index]
    # PyPI has one build of each release, and its CUDA may be another than the wheel's.
    if torch := link.attributes.get("data-torch"):
        build = torch.partition("+")[2]
        words.insert(3, f"torch=={torch}")
        if addresses.torch:
            words += ("--extra-index-url", addresses.torch.replace("{build}", build))
        else:
            words = ["uv", *words, f"--torch-backend={build}"]
    return shlex.join(words)


def _section(
    label: str, project: str, links: Sequence[FileLink], addresses: IndexAddresses
) -> list[str]:
    # Only links that `cuda-index` made say which GPUs their wheels serve.
    ours = [k for k in links if "data-gpus" in k.attributes and "data-yanked" not in k.attributes]
    ours.sort(key=lambda link: parse_wheel_filename(link.file)[1], reverse=True)
    folder = f"{label}/{project}/"
    lines = [f"<h2>{_anchor(f'{project} ({label})', {'href': folder})}</h2>"]
    if not ours:
        return lines
    lines += [
        f"<p>{escape(ours[0].attributes.get('data-summary', ''))}</p>",
        f"<pre>{escape(install_line(label, ours[0], addresses))}</pre>",
        "<table>\n<tr><th>Wheel</th><th>Python</th><th>GPUs</th><th>Oldest driver</th></tr>",
    ]
    for link in ours:
        facts = (
            link.attributes.get(f"data-{n}", "") for n in ("requires-python", "gpus", "driver")
        )
        cells = (_anchor(link.file, {"href": urljoin(folder, link.url)}), *map(escape, facts))
        lines.append(f"<tr>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>")
    return [*lines, "</table>"]


def front_page(
    published: Mapping[tuple[str, str], Sequence[FileLink]],
    addresses: IndexAddresses,
    others: Iterable[FileLink],
) -> str:
    """The page for people, with every wheel.

    `published` holds the links of each label and project.
    """
    body = [] if addresses.ours else ["<p>Put the address of this page in place of ADDRESS.</p>"]
    for (label, project), links in sorted(published.items()):
        body += _section(label, project, links, addresses)
    return _html(FRONT, (*body, *_link_lines(others)), f"\n<style>{_STYLE}</style>")
