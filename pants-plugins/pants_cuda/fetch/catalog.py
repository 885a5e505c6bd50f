"""What conda-forge and the Python indexes have to offer, as packages that a lock can hold."""

from __future__ import annotations

import hashlib
import json
import os
import re
import subprocess
import sys
import sysconfig
import zipfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from urllib.parse import quote, urlsplit

from packaging.requirements import Requirement
from packaging.tags import Tag, compatible_tags, cpython_tags
from packaging.utils import parse_wheel_filename
from packaging.version import Version
from requests.utils import get_netrc_auth

from pants_cuda.errors import CudaError
from pants_cuda.facts.dist_info import requirement_lines
from pants_cuda.facts.lock import CONDA, PYPI, Package
from pants_cuda.facts.platforms import PLATFORMS
from pants_cuda.fetch import repodata
from pants_cuda.fetch.fetcher import Fetcher
from pants_cuda.fetch.index import IndexLink
from pants_cuda.fetch.network import Response, TransferError
from pants_cuda.fetch.recipes import TOOL_PYTHON
from pants_cuda.fetch.redaction import redact, url_origin
from pants_cuda.fetch.tls import named_authorities


@dataclass(frozen=True)
class CondaRecord:
    """A conda package. `series` is the toolkit's major.minor that it says it belongs to."""

    package: Package
    build_number: int
    series: str | None
    features: int = 0  # How many it tracks, by which a channel ranks it below other builds.
    timestamp: int = 0


@dataclass(frozen=True)
class OfferedWheel:
    link: IndexLink
    version: Version
    build: tuple[int, str] | tuple[()]
    tags: frozenset[Tag]


def version_numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


def requirements_of(wheel: zipfile.ZipFile) -> list[Requirement]:
    return list(map(Requirement, requirement_lines(wheel)))


def _series(depends: Iterable[str]) -> str | None:
    matches = (re.match(r"cuda-version >=(\d+\.\d+)", text) for text in depends)
    return next((match[1] for match in matches if match), None)


def _offered_wheel(link: IndexLink) -> OfferedWheel | None:
    try:
        _, version, build, tags = parse_wheel_filename(link.file)
    except ValueError:
        return None
    return OfferedWheel(link, version, build, tags)


@cache
def _tags_for(platform: str | None) -> frozenset[Tag]:
    """The tags that our tools' Python would accept there. None asks for pure Python."""
    if platform is None:
        return frozenset([Tag("py3", "none", "any")])
    python, platforms = version_numbers(TOOL_PYTHON), PLATFORMS[platform].pip_platforms()
    abi = f"cp{python[0]}{python[1]}"
    return frozenset(
        (*cpython_tags(python, [abi], platforms), *compatible_tags(python, abi, platforms))
    )


def _measure(link: IndexLink, reply: Response) -> tuple[int, str]:
    if link.sha256 and reply.size:
        return reply.size, link.sha256
    size, digest = 0, hashlib.sha256()
    for chunk in reply.chunks():
        size += len(chunk)
        digest.update(chunk)
    return size, digest.hexdigest()


def _with_login(url: str) -> str:
    login = urlsplit(url).username is None and get_netrc_auth(url)
    if not login:
        return url
    return url.replace("://", f"://{quote(login[0], '')}:{quote(login[1], '')}@", 1)


class Catalog:
    def __init__(self, fetcher: Fetcher) -> None:
        self.fetcher = fetcher

    def conda(self, names: Iterable[str], subdirs: Sequence[str]) -> list[CondaRecord]:
        fetcher, channel = self.fetcher, self.fetcher.channel()
        python = sys.executable
        if sysconfig.get_config_var("Py_GIL_DISABLED"):
            python = str(fetcher.helper("python") / "bin" / TOOL_PYTHON)
        folders = (str(fetcher.helper("rattler")), str(fetcher.cache / "repodata"))
        query = json.dumps([*folders, _with_login(channel), subdirs, sorted(set(names))])
        env = dict(os.environ)
        if authorities := named_authorities(fetcher.network):
            env["SSL_CERT_FILE"] = next(iter(authorities.values()))
        argv = [python, "-I", "-S", repodata.__file__]
        run = subprocess.run(argv, input=query, env=env, capture_output=True, text=True)
        if run.returncode:
            cause = redact(run.stderr.strip(), [_with_login(channel)])
            raise CudaError(
                f"Could not read conda-forge's index from {url_origin(channel)}: {cause}\n"
                "Check the network, `[cuda].conda_mirror` and `[GLOBAL].ca_certs_path`."
            )
        keys = ("subdir", "name", "version", "fn", "size", "sha256")
        return [
            CondaRecord(
                Package(CONDA, *map(r.get, keys)),
                r["build_number"],
                _series(r["depends"]),
                len(re.findall(r"[\w.-]+", str(r.get("track_features") or ""))),
                r.get("timestamp") or 0,
            )
            for r in json.loads(run.stdout)
            if r.get("sha256") and r.get("size")
        ]

    def wheels(self, project: str, wanted: Callable[[OfferedWheel], bool]) -> list[OfferedWheel]:
        """A project's wanted wheels, oldest first.

        As for pip, yanked files count only where nothing else is wanted.
        """
        try:
            links = self.fetcher.links(
                project, lambda k: bool((w := _offered_wheel(k)) and wanted(w))
            )
        except TransferError as error:
            raise CudaError(
                f"Could not list the files of {project} {error}\n"
                "Try again later, or check `[python-repos].indexes`."
            ) from None
        wheels = filter(None, map(_offered_wheel, [k for k in links if not k.yanked] or links))
        return sorted(wheels, key=lambda wheel: (wheel.version, wheel.build, wheel.link.file))

    def wheel(self, project: str, version: str, platform: str | None) -> Package | None:
        """A project's wheel for this version and platform, if any.

        `version` also stands for its post-releases, of which the oldest is taken.
        """

        def fits(wheel: OfferedWheel) -> bool:
            usable = not _tags_for(platform).isdisjoint(wheel.tags)
            return usable and f"{wheel.version}.".startswith(f"{version}.")

        return next((self.pin(project, wheel) for wheel in self.wheels(project, fits)), None)

    def pin(self, project: str, wheel: OfferedWheel) -> Package:
        """Describes a wheel for a lock. Downloads the file only if the index gives no sha256."""
        link = wheel.link
        size, sha256 = link.size, link.sha256
        if not size or not sha256:
            try:
                size, sha256 = self.fetcher.client.read(link.url, lambda r: _measure(link, r))
            except TransferError as error:
                raise CudaError(f"Could not read {link.file} {error}") from None
        return Package(PYPI, "", project, str(wheel.version), link.file, size, sha256.lower())
