"""Which wheel a test's Python takes, and which of its requirements are still to be installed."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from email.parser import BytesHeaderParser
from typing import TYPE_CHECKING, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from pants_cuda.errors import CudaError
from pants_cuda.facts.pythons import Python
from pants_cuda.metadata.versions import labelled_version
from pants_cuda.plan.tags import Tags, serves

if TYPE_CHECKING:
    from packaging.requirements import Requirement


class WantedWheel(NamedTuple):
    """Describes the wheel to take from a folder.

    Of a project's own build, it may be unknown what the name, version and tags will be.
    """

    name: str | None
    version: str | None  # Without `local`.
    local: str | None
    tags: Tags | Python
    platform: str
    folder: str  # The wheel's `output_path`.

    @property
    def label(self) -> str:
        local = f"+{self.local}" if self.local else ""
        tags = "-".join(self.tags) if isinstance(self.tags, Tags) else f"cp{self.tags.digits}"
        return f"{self.name or 'any name'} {self.version or '*'}{local} for {tags}-{self.platform}"

    def _is_version(self, text: str) -> bool:
        try:
            return Version(text) == labelled_version(self.version or text, self.local)
        except InvalidVersion:
            return False

    def _are_tags(self, tags: Tags) -> bool:
        return tags == self.tags if isinstance(self.tags, Tags) else serves(tags, self.tags)

    def matches(self, file: str) -> bool:
        parts = posixpath.basename(file)[: -len(".whl")].split("-")
        return (
            len(parts) == 5
            and canonicalize_name(parts[0]) == canonicalize_name(self.name or parts[0])
            and self._is_version(parts[1])
            and self._are_tags(Tags(*parts[2:4]))
            and self.platform in parts[4].split(".")
        )


def choose_file(files: Iterable[str], wanted: WantedWheel, where: str) -> str:
    files = sorted(files)
    matching = [file for file in files if wanted.matches(file)]
    in_place = [f for f in matching if posixpath.dirname(f) == wanted.folder.strip("/")]
    if len(in_place or matching) == 1:
        return (in_place or matching)[0]
    if matching:
        raise CudaError(f"{where} has {wanted.label} twice: {', '.join(matching)}. Keep one.")
    raise CudaError(
        f"{where} has no wheel of {wanted.label}. It has {', '.join(files) or 'no wheels'}. Put"
        " there what `pants package` wrote for this commit."
    )


def requirements_of(
    metadata: bytes, markers: Mapping[str, str], parse: Callable[[str], Requirement]
) -> list[Requirement]:
    """Those that apply to a Python with these marker values, which the wheel must accept."""
    headers = BytesHeaderParser().parsebytes(metadata)
    python = re.sub(r"[^\d.].*", "", markers["python_full_version"])
    if python not in SpecifierSet(allowed := headers.get("Requires-Python", "")):
        raise CudaError(
            f"the wheel requires Python {allowed}, and the test runs on {python}. Change the"
            " test's `interpreter_constraints`."
        )
    applying = []
    for requirement in map(parse, headers.get_all("Requires-Dist", [])):
        if not requirement.marker or requirement.marker.evaluate({**markers, "extra": ""}):
            # pip would judge the marker by its own Python.
            requirement.marker = None
            applying.append(requirement)
    return applying


def not_supplied(requirements: Iterable[Requirement], supplied: Mapping[str, str]) -> list[str]:
    missing = []
    for requirement in requirements:
        version = supplied.get(canonicalize_name(requirement.name))
        if version is None:
            missing.append(str(requirement))
        elif not requirement.specifier.contains(version, prereleases=True):
            raise CudaError(
                f"the wheel requires {requirement}, and the test's resolve has {version}. Change"
                " one of them."
            )
    return missing
