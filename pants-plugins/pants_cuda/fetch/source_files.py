"""Downloads a `cuda_source` that is one file: an sdist, or whatever an address has."""

from __future__ import annotations

from pathlib import Path

from packaging.utils import canonicalize_name, parse_sdist_filename
from packaging.version import InvalidVersion, Version

from pants_cuda.errors import CudaError
from pants_cuda.facts.sources import CONTENT, MAX_SOURCE_BYTES, SDIST, Pin, Upstream
from pants_cuda.fetch.fetcher import Fetcher
from pants_cuda.fetch.index import IndexLink
from pants_cuda.fetch.network import Response, TransferError
from pants_cuda.fetch.settings import Network
from pants_cuda.sandbox.hashing import sha256_of

_SHOWN_VERSIONS = 8


def _version_of(link: IndexLink, project: str) -> Version | None:
    try:
        name, version = parse_sdist_filename(link.file)
    except ValueError:
        return None
    return version if name == canonicalize_name(project) else None


def _find_sdist(fetcher: Fetcher, requirement: str, pin: Pin | None) -> tuple[IndexLink, Version]:
    """The sdist that a requirement names, and its version.

    As for pip, a yanked file or a pre-release counts only where there is no other.
    """
    project, _, named = requirement.partition("==")
    named = named or (pin.version if pin else "")
    try:
        wanted = Version(named) if named else None
    except InvalidVersion:
        raise CudaError(f"{named!r} is not a version. Write one such as 1.2.") from None

    def offered(only: Version | None) -> list[tuple[IndexLink, Version]]:
        links = fetcher.links(
            project, lambda k: bool((v := _version_of(k, project)) and only in (None, v))
        )
        return [(link, version) for link in links if (version := _version_of(link, project))]

    def rank(found: tuple[IndexLink, Version]) -> tuple[object, ...]:
        link, version = found
        pinned = bool(pin and link.sha256 == pin.sha256)
        return (
            pinned,
            not link.yanked,
            not version.is_prerelease,
            version,
            link.file[-3:] == ".gz",
        )

    if found := offered(wanted):
        return max(found, key=rank)
    others = sorted({version for _, version in offered(None)})[-_SHOWN_VERSIONS:]
    cure = f"These have one: {', '.join(map(str, others))}."
    raise CudaError(
        f"the index has no sdist of {requirement}."
        f" {cure if others else 'Check the name, or take its source from git.'}"
    )


def _receive(reply: Response, path: Path) -> None:
    too_large = TransferError(f"it is over the limit of {MAX_SOURCE_BYTES >> 30} GiB.")
    if (reply.size or 0) > MAX_SOURCE_BYTES:
        raise too_large
    with path.open("wb") as file:
        for chunk in reply.chunks():
            file.write(chunk)
            if file.tell() > MAX_SOURCE_BYTES:
                raise too_large


def download_file(source: Upstream, pin: Pin | None, network: Network, folder: Path) -> Pin:
    fetcher, url, version, listed = Fetcher(network), source.address, "", None
    try:
        if source.kind == SDIST:
            link, release = _find_sdist(fetcher, source.address, pin)
            url, version, listed = link.url, str(release), link.sha256
        fetcher.client.read(url, lambda reply: _receive(reply, folder / CONTENT))
    except TransferError as error:
        where = "`[python-repos].indexes`" if source.kind == SDIST else "the field `url`"
        raise CudaError(f"Could not download it {error}\nTry again, or check {where}.") from None
    sha256 = sha256_of(folder / CONTENT)
    if listed and listed.lower() != sha256:
        raise CudaError(f"its sha256 is {sha256}, but the index says {listed}. Try another index.")
    return Pin(sha256, version)
