"""The metadata that a project's own backend wrote, with only what our wheel must add to it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from pants_cuda.errors import CudaError
from pants_cuda.metadata.job import ProjectJob
from pants_cuda.metadata.requirements import check_torch_requirements, parsed_requirement
from pants_cuda.metadata.spdx import conjunction
from pants_cuda.metadata.versions import labelled_version

_OURS = ("METADATA", "RECORD", "RECORD.jws", "RECORD.p7s", "WHEEL", "entry_points.txt")


class BuiltProject:
    def __init__(self, job: ProjectJob) -> None:
        assert job.built
        folder = Path(job.built)
        head, _, self._body = (folder / "METADATA").read_text("utf-8").partition("\n\n")
        # Each with its continuation lines, so that they are written back as they were.
        self._headers = [
            line.partition(":")[::2] for line in re.split(r"\n(?![ \t])", head.rstrip())
        ]
        self.name = canonicalize_name(self._values("Name")[0]).replace("-", "_")
        version = job.version or self._values("Version")[0]
        if "unknown" in version:
            raise CudaError(
                f"its build gave the version {version}, since it sees no git history. Set `version`"
                " on the cuda_wheel."
            )
        self.version = str(labelled_version(version, job.local_version))
        self._replace("Version", self.version)
        self.version_files = dict(job.found.files) if job.found else {}
        others = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*"))}
        self.files = {
            n: p.read_bytes() for n, p in others.items() if p.is_file() and n not in _OURS
        }
        distribution = PathDistribution(folder)
        self.entry_points = distribution.read_text("entry_points.txt") or ""
        self.scripts = [e.name for e in distribution.entry_points if e.group.endswith("_scripts")]
        self.require(job.requires)
        if job.torch:
            check_torch_requirements(map(parsed_requirement, self.requirements), job.torch)

    def _values(self, name: str) -> list[str]:
        return [value.strip() for key, value in self._headers if key.lower() == name.lower()]

    def _replace(self, name: str, value: str) -> None:
        self._headers = [
            (k, f" {value}" if k.lower() == name.lower() else v) for k, v in self._headers
        ]

    @property
    def requires_python(self) -> SpecifierSet | None:
        return next(map(SpecifierSet, self._values("Requires-Python")), None)

    @property
    def requirements(self) -> list[str]:
        return self._values("Requires-Dist")

    def require(self, lines: Iterable[str]) -> None:
        for requirement in map(parsed_requirement, lines):
            if requirement not in map(parsed_requirement, self.requirements):
                self._headers.append(("Requires-Dist", f" {requirement}"))

    def add_script(self, name: str, function: str) -> None:
        before, _, after = self.entry_points.partition("[console_scripts]\n")
        self.entry_points = f"{before}\n[console_scripts]\n{name} = {function}\n{after}".lstrip()

    def add_licenses(self, expressions: Iterable[str]) -> None:
        for own in self._values("License-Expression"):
            self._replace("License-Expression", conjunction(own, expressions))

    def metadata(self, more_licenses: Iterable[str] = ()) -> bytes:
        headers = list(self._headers)
        # PyPI refuses this header in metadata older than 2.4.
        if Version(self._values("Metadata-Version")[0]) >= Version("2.4"):
            unlisted = sorted(set(more_licenses).difference(self._values("License-File")))
            headers += (("License-File", f" {name}") for name in unlisted)
        return ("".join(f"{key}:{value}\n" for key, value in headers) + f"\n{self._body}").encode()
