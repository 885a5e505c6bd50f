"""The `cuda_source` target, and the fields with which a project names one."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable
from typing import Any, Optional

from pants.engine.addresses import Address
from pants.engine.fs import PathGlobs
from pants.engine.target import (
    COMMON_TARGET_FIELDS,
    InvalidFieldException,
    InvalidTargetException,
    MultipleSourcesField,
    SpecialCasedDependencies,
    Target,
)
from pants.util.strutil import softwrap

from pants_cuda.engine.checkout.globs import escape_glob
from pants_cuda.errors import CudaError
from pants_cuda.facts import sources
from pants_cuda.facts.sources import GIT, SDIST, URL, Upstream
from pants_cuda.targets.fields import CheckedString, checked_by

# `pants help` evaluates the hints of `compute_value`, and Python 3.9 has no `|` for this.
_RawString = Optional[str]


def _of_form(pattern: str, example: str) -> Any:
    """A check that a value matches the pattern.

    The refusal leaves the value out, since an address may hold a password.
    """

    def check(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII) or not value.isprintable():
            raise CudaError(f"it is not of the form {example!r}. Correct it.")
        return value

    return checked_by(check)


class SourcePyPiField(CheckedString):
    alias = SDIST
    help = softwrap(
        """
        An sdist on PyPI, such as `mamba-ssm==2.3.2.post1`. With no version, `pants cuda-lock` pins
        the newest.
        """
    )
    check = _of_form(r"\w[\w.-]*(==\d[\w.!+]*)?", "name==1.2")


class SourceUrlField(CheckedString):
    alias = URL
    help = "The address of a tar or zip archive, or of any single file."
    check = _of_form(r"(https?://[^/\s]|file:///)\S*", "https://example.org/file.tar.gz")


class SourceGitField(CheckedString):
    alias = GIT
    help = "The address of a git repository. This machine's git fetches it, with its submodules."
    check = _of_form(f"(?!-)({sources.GIT_ADDRESS})", "https://example.org/name.git")


class SourceRevField(CheckedString):
    alias = "rev"
    help = softwrap(
        """
        The tag, branch or commit of `git`. An archive with a `rev` stands for that revision of the
        repository in `stands_for`.
        """
    )
    check = _of_form(sources.REVISION, "v1.2")


class StandsForField(CheckedString):
    alias = "stands_for"
    help = "The address that the build asks for, if this comes from another, such as a mirror."
    check = _of_form(f"ftp://\\S+|{sources.GIT_ADDRESS}", "https://example.org/file.tar.gz")


class SourceSha256Field(CheckedString):
    alias = "sha256"
    help = "The hash of the file of `pypi` or `url`. With it, the target needs no lock."
    check = _of_form(f"(?i:{sources.SHA256})", "64 hex digits")


class PatchesField(MultipleSourcesField):
    alias = "patches"
    uses_source_roots = False
    help = softwrap(
        """
        Patches to apply in this order, as `git apply` does, by their paths from the BUILD file.
        Their own paths start with `a/` and `b/`, and then at the top of the source.
        """
    )

    @property
    def lock_path(self) -> str:
        return str(posixpath.join(self.address.spec_path, self.globs[-1]))

    @property
    def paths(self) -> list[str]:
        folder = self.address.spec_path
        return [posixpath.normpath(posixpath.join(folder, name)) for name in self.value or ()]

    @property
    def globs(self) -> tuple[str, ...]:
        """The patches and the lock. Pants then knows which target a change to the lock concerns."""
        name = "-".join((self.address.target_name, *self.address.parameters.values()))
        return (*(self.value or ()), f"{name}.lock")

    def path_globs(self, unmatched_build_file_globs: Any) -> PathGlobs:
        """Globs that needn't match.

        A file may be missing: the target's own error then says what to do.
        """
        return PathGlobs(map(escape_glob, (*self.paths, self.lock_path)))


class CudaSource(Target):
    alias = "cuda_source"
    core_fields = (
        *COMMON_TARGET_FIELDS,
        SourcePyPiField,
        SourceUrlField,
        SourceGitField,
        SourceRevField,
        StandsForField,
        SourceSha256Field,
        PatchesField,
    )
    help = softwrap(
        """
        Code from elsewhere: an sdist, an archive, a file or a git commit. `pants cuda-lock` pins it
        by sha256, in `<name>.lock`. It can be a project's `origin`, or one of its `downloads`.
        """
    )

    def _given(self) -> list[Any]:
        fields = (self[kind] for kind in (SourcePyPiField, SourceUrlField, SourceGitField))
        return [field for field in fields if field.value]

    @property
    def source(self) -> Upstream:
        (field,) = self._given()
        return Upstream(field.alias, field.value, self[SourceRevField].value or "")

    def _fault(self) -> str | None:
        if len(self._given()) != 1:
            return "exactly one of the fields `pypi`, `url` and `git`"
        kind, rev = self.source.kind, self.source.rev
        if kind == GIT and not rev:
            return 'the field `rev`, with a tag, a branch or a commit, such as rev="v1.2"'
        if kind == GIT and self[SourceSha256Field].value:
            return "no `sha256` beside `git`. Remove it, and run `pants cuda-lock`"
        if kind != GIT and rev and not self[StandsForField].value:
            return "the field `stands_for`, with the repository that `rev` is of"
        if kind == SDIST and self[SourceSha256Field].value and "==" not in self.source.address:
            return 'a version beside `sha256`, as in pypi="name==1.2"'
        return None

    def validate(self) -> None:
        if fault := self._fault():
            raise InvalidTargetException(f"{self.address} needs {fault}.")


class OriginField(SpecialCasedDependencies):
    alias = "origin"
    help = softwrap(
        """
        A `cuda_source` to build in place of `sources`. The build sees its files in the folder of
        the BUILD file.
        """
    )

    @classmethod
    def compute_value(cls, raw_value: _RawString, address: Address) -> Any:
        if not isinstance(raw_value, (str, type(None))):
            raise InvalidFieldException(
                f'{address}, field `origin`: {raw_value!r} is not an address. Write one: ":name".'
            )
        listed: Iterable[str] | None = None if raw_value is None else [raw_value]
        return super().compute_value(listed, address)


class DownloadsField(SpecialCasedDependencies):
    alias = "downloads"
    help = softwrap(
        """
        The `cuda_source` targets that answer the build's own downloads and clones, such as those of
        FetchContent, CPM, `file(DOWNLOAD)` and ExternalProject.
        """
    )
