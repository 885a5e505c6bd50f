"""Adds wheels to the folder of a static package index, or else changes nothing in it."""

from __future__ import annotations

import fcntl
import filecmp
import hashlib
import os
import re
import shutil
import time
import zipfile
from collections.abc import Iterable, Sequence
from email.parser import HeaderParser
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

import webencodings
from packaging.version import Version

from pants_cuda.errors import CudaError
from pants_cuda.facts.dist_info import is_metadata
from pants_cuda.goals.index import index_pages
from pants_cuda.goals.index.index_pages import (
    FRONT,
    HTML,
    JSON,
    LABEL,
    PROJECT,
    ExistingPage,
    FileLink,
    IndexAddresses,
)
from pants_cuda.goals.inspect.inspection import inspect_wheel
from pants_cuda.sandbox.hashing import sha256_of
from pants_cuda.wheel.sbom import SBOM_PATH

MAX_METADATA = 16 << 20
NO_LABEL = "default"
_ORIGINAL = "index.original.html"
# The commit and, for an edited checkout, the date, as setuptools-scm spells them.
_FROM_GIT = re.compile(r"g[0-9a-f]{7,}|d\d{8}")


class NewWheel(NamedTuple):
    source: Path
    label: str
    project: str
    link: FileLink
    metadata: bytes

    @property
    def place(self) -> str:
        return f"{self.label}/{self.project}/{self.source.name}"


def label_of(version: Version) -> str:
    """A version's local part, less the commit.

    So a label stays one address from release to release.
    """
    parts = (version.local or "").split(".")
    return ".".join(part for part in parts if not _FROM_GIT.fullmatch(part)) or NO_LABEL


def _metadata(path: Path) -> bytes:
    with zipfile.ZipFile(path) as wheel:
        found = [m for m in wheel.infolist() if is_metadata(m.filename)]
        if len(found) == 1 and found[0].file_size <= MAX_METADATA:
            try:
                return wheel.read(found[0])
            except zipfile.BadZipFile:
                pass
    raise CudaError(
        f"{path.name} must hold one undamaged METADATA file of at most {MAX_METADATA >> 20} MiB."
        " Build or fetch it again."
    )


def _torch_build(path: Path) -> str:
    """The PyTorch that a wheel of ours was compiled against, if it is one such as 2.11.0+cu128."""
    with zipfile.ZipFile(path) as wheel:
        ours = (m for m in wheel.infolist() if m.filename.endswith(f"-info/{SBOM_PATH}"))
        texts = [wheel.read(member) for member in ours if member.file_size <= MAX_METADATA]
    builds = (re.search(rb'pkg:pypi/torch@([\w.]+%2B[\w.]+)"', text) for text in texts)
    return next((unquote(found[1].decode()) for found in builds if found), "")


def describe(path: Path, label: str | None, wheel_url: str | None) -> NewWheel:
    report, metadata = inspect_wheel(str(path)), _metadata(path)
    version = Version(report["version"])
    label = label or label_of(version)
    headers = HeaderParser().parsestr(webencodings.decode(metadata, "utf-8")[0])
    folder = (wheel_url or "").replace("{version}", version.public).replace("{label}", label)
    gpus = "; ".join(f"{gpu['capability']} ({gpu['examples']})" for gpu in report["gpus"])
    # Installers look for this file beside the wheel, so it can't be offered for a wheel elsewhere.
    offered = "" if wheel_url else f"sha256={hashlib.sha256(metadata).hexdigest()}"
    attributes = {
        "href": f"{folder and folder.rstrip('/') + '/'}{quote(path.name)}#sha256={sha256_of(path)}",
        "data-requires-python": headers.get("Requires-Python", ""),
        "data-core-metadata": offered,
        "data-dist-info-metadata": offered,
        "data-size": str(path.stat().st_size),
        "data-summary": headers.get("Summary", ""),
        "data-gpus": gpus or "none",
        "data-driver": report["oldest_driver"],
        "data-torch": _torch_build(path) if "==" in (report["torch"] or "") else "",
    }
    link = FileLink({name: value for name, value in attributes.items() if value})
    return NewWheel(path, label, report["name"], link, metadata)


def _read(path: Path) -> ExistingPage:
    content = path.read_bytes() if path.exists() else b""
    return ExistingPage(webencodings.decode(content, "utf-8")[0], str(path))


def _write_by_rename(path: Path, content: bytes | Path) -> None:
    """Writes a file by a rename, so that neither a reader nor a full disk meets half of it."""
    if isinstance(content, bytes) and path.is_file() and path.read_bytes() == content:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(".partial")
    try:
        if isinstance(content, bytes):
            partial.write_bytes(content)
        else:
            shutil.copyfile(content, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _check_unchanged(entry: NewWheel, published: FileLink | None, copy: Path) -> None:
    known = {published.hashes.get("sha256")} - {None} if published else set()
    if copy.is_file():
        known.add(sha256_of(copy))
    if published and not known:
        raise CudaError(
            f"{entry.place} is published already, with no sha256 to compare. Leave it out, or give"
            " the new wheel a new version."
        )
    if known - {entry.link.hashes["sha256"]}:
        raise CudaError(
            f"{entry.place} is published already with other content, and lock files and caches"
            " depend on that. Give the new wheel a new version, or another `--label`."
        )


def _distinct(entries: Iterable[NewWheel]) -> list[NewWheel]:
    by_place: dict[str, NewWheel] = {}
    for entry in entries:
        if by_place.setdefault(entry.place, entry).link != entry.link:
            raise CudaError(
                f"Two different wheels would both be {entry.place}. Give them different values of"
                " `local_version`, or add each by itself with its own `--label`."
            )
    return [entry for _, entry in sorted(by_place.items())]


def _write_pages(folder: Path, pages: dict[str, str]) -> None:
    for name, text in pages.items():
        _write_by_rename(folder / name, text.encode())


def _check_adoptable(folder: Path, page: ExistingPage) -> None:
    """Refuses to overwrite files that we can't take over.

    A project's page has to change, so another program's must be one that we can carry on.
    """
    for name in (JSON, _ORIGINAL):
        if (folder / name).exists() and not (name == _ORIGINAL and _original_equals_page(folder)):
            raise CudaError(
                f"{folder / name} would be overwritten, and cuda-index didn't write it. Move it,"
                " or give another `--output` or `--label`."
            )
    if (folder / HTML).exists() and not any("." in link.file for link in page.links):
        raise CudaError(
            f"{folder / HTML} would be overwritten, and it isn't a list of files. Move it, or give"
            " another `--output` or `--label`."
        )


def _original_equals_page(folder: Path) -> bool:
    return (folder / HTML).exists() and filecmp.cmp(folder / HTML, folder / _ORIGINAL, False)


def _with_time_and_size(link: FileLink, folder: Path, now: str) -> FileLink:
    """Gives a link of ours the time and size that it lacks."""
    if "data-gpus" not in link.attributes:
        return link
    attributes, file = dict(link.attributes), folder / link.file
    attributes.setdefault("data-upload-time", now)
    if "data-size" not in attributes and file.is_file():
        attributes["data-size"] = str(file.stat().st_size)
    return link._replace(attributes=attributes)


def _may_write_pages(folder: Path, page: ExistingPage, kind: str, names: Sequence[str]) -> bool:
    return page.is_our(kind) or not any((folder / name).exists() for name in names)


def _add(root: Path, entries: Sequence[NewWheel], addresses: IndexAddresses) -> list[str]:
    front = _read(root / HTML)
    pages = {(p.parts[-3], p.parts[-2]): _read(p) for p in sorted(root.glob(f"*/*/{HTML}"))}
    # The folder may be a whole web site, whose other pages are none of our business.
    published = {key: page.links for key, page in pages.items() if page.is_our(PROJECT)}
    adopted = {(entry.label, entry.project) for entry in entries} - published.keys()
    for key in sorted(adopted):
        page = pages.get(key) or _read(root.joinpath(*key, HTML))
        _check_adoptable(root.joinpath(*key), page)
        published[key] = page.links
    labels = {label: _read(root / label / HTML) for label in sorted({key[0] for key in published})}
    known = {(*key, link.file): link for key, links in published.items() for link in links}
    report, hosted = [], []
    for entry in entries:
        old = known.get((entry.label, entry.project, entry.link.file))
        _check_unchanged(entry, old, root / entry.place)
        published[entry.label, entry.project] += [] if old else [entry.link]
        hosted += [entry] if "/" not in (old or entry.link).url else []
        report.append(f"{'Already has' if old else 'Added'} {entry.place}")

    # Files come before the pages that link to them.
    for entry in hosted:
        if not (root / entry.place).is_file():
            _write_by_rename(root / entry.place, entry.source)
        _write_by_rename(root / f"{entry.place}.metadata", entry.metadata)
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    for (label, project), links in published.items():
        folder = root / label / project
        if (label, project) in adopted and (label, project) in pages:
            _write_by_rename(folder / _ORIGINAL, folder / HTML)
            report.append(f"Took over {label}/{project}/{HTML}, and kept it as {_ORIGINAL}.")
        dated = [_with_time_and_size(link, folder, now) for link in links]
        _write_pages(folder, index_pages.project_pages(project, dated))
    for label, page in labels.items():
        projects = sorted({project for its, project in (*pages, *published) if its == label})
        if _may_write_pages(root / label, page, LABEL, (HTML, JSON)):
            _write_pages(root / label, index_pages.label_pages(label, projects, page.links))
        else:
            report.append(
                f"Left the pages in {label}/ as they are, since cuda-index didn't write them."
            )
    if _may_write_pages(root, front, FRONT, (HTML,)):
        _write_pages(root, {HTML: index_pages.front_page(published, addresses, front.added_links)})
    else:
        report.append(f"Left {HTML} as it is, since cuda-index didn't write it.")
    return report


def add(root: Path, entries: Iterable[NewWheel], addresses: IndexAddresses) -> list[str]:
    """Adds the wheels under a lock, and returns a line about each."""
    distinct = _distinct(entries)
    root.mkdir(parents=True, exist_ok=True)
    lock = os.open(root, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return _add(root, distinct, addresses)
    finally:
        os.close(lock)
