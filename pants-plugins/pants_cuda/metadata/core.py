"""Turn a `[project]` table into the files of a wheel's dist-info folder."""

from __future__ import annotations

import glob
import os
import posixpath
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.utils import InvalidName, canonicalize_name
from packaging.version import Version
from pyproject_metadata import ConfigurationError, StandardMetadata

from pants_cuda.errors import CudaError
from pants_cuda.metadata.dynamic import DynamicKeys
from pants_cuda.metadata.job import ProjectJob
from pants_cuda.metadata.pyproject import (
    README_TYPES,
    beside,
    file_of,
    license_globs,
    read_document,
    read_text,
)
from pants_cuda.metadata.requirements import CONTROL, check_torch_requirements, parsed_requirement
from pants_cuda.metadata.spdx import canonical_expression, conjunction
from pants_cuda.metadata.versions import labelled_version

_ENTRY_GROUP = re.compile(r"\w[\w.-]*")
_ENTRY_NAME = re.compile(r"[^\s=\[#;]([^=]*[^\s=])?")
_SCRIPT_NAME = re.compile(r"\w[\w.+-]*")
_ENTRY_VALUE = re.compile(r"\w+(\.\w+)*( *: *(?P<attribute>\w+(\.\w+)*))?( *\[[\w, .-]*\])?")


@dataclass(frozen=True)
class Project:
    name: str
    """As file names spell it."""
    version: str
    licenses: dict[str, str]
    """Text by path under `licenses/`."""
    core: StandardMetadata
    version_files: dict[str, str]
    """Text by path from the project's folder."""

    @property
    def entry_points(self) -> str:
        return _entry_points(self.core)

    @property
    def requires_python(self) -> SpecifierSet | None:
        return self.core.requires_python

    @property
    def requirements(self) -> list[str]:
        groups = (self.core.dependencies, *self.core.optional_dependencies.values())
        return [str(requirement) for group in groups for requirement in group]

    @property
    def files(self) -> dict[str, bytes]:
        """Its other files in the dist-info folder."""
        return {f"licenses/{name}": text.encode() for name, text in self.licenses.items()}

    @property
    def scripts(self) -> list[str]:
        return [*self.core.scripts, *self.core.gui_scripts]

    def add_script(self, name: str, function: str) -> None:
        self.core.scripts[name] = function

    def require(self, lines: Iterable[str]) -> None:
        for requirement in map(parsed_requirement, lines):
            if requirement not in self.core.dependencies:
                self.core.dependencies.append(requirement)

    def add_licenses(self, expressions: Iterable[str]) -> None:
        """Adds to the licence expression.

        A project that gives no expression gets none: a partial one would misstate its terms.
        """
        if isinstance(self.core.license, str):
            self.core.license = conjunction(self.core.license, expressions)

    def metadata(self, more_licenses: Iterable[str] = ()) -> bytes:
        message = self.core.as_rfc822()
        # PyPI refuses this header in metadata older than 2.4.
        if Version(self.core.auto_metadata_version) >= Version("2.4"):
            listed = message.get_all("License-File", [])
            for name in sorted({*self.licenses, *more_licenses}.difference(listed)):
                message["License-File"] = name
        return message.as_bytes()


def load_project(job: ProjectJob) -> Project:
    path = job.pyproject
    document = read_document(path)
    try:
        return _project(path, document, job)
    except (CudaError, ConfigurationError) as error:
        raise CudaError(f"{path}: {error}") from None


def _project(path: str, document: dict[str, Any], job: ProjectJob) -> Project:
    dynamic = DynamicKeys(job, document)
    table = {**document["project"], **{key: dynamic.whole_value(key) for key in dynamic.wanted()}}
    table.pop("dynamic", None)
    if not table.get("name"):
        raise CudaError("no name is given. Set `name` in [project].")
    _settle_version(table, job.version)
    if isinstance(table.get("description"), str):
        table["description"] = " ".join(table["description"].split())
    licenses = {**_usual_licenses(path, document), **_inline_license(path, table)}
    _inline_readme(path, table)
    _refuse_line_breaks(table)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            core = StandardMetadata.from_pyproject(
                {"project": table}, posixpath.dirname(path) or ".", allow_extra_keys=False
            )
        except (ValueError, TypeError, NotImplementedError) as error:
            raise CudaError(f"[project] is invalid: {error}") from None
    _check_extras(core)
    core.version = labelled_version(table["version"], job.local_version)
    for file in core.license_files or []:
        licenses[file.as_posix()] = read_text(beside(path, file.as_posix()))
    name = core.canonical_name.replace("-", "_")
    _entry_points(core)
    written = dict(job.found.files) if job.found else {}
    project = Project(name, str(core.version), licenses, core, written)
    project.require(job.requires)
    if job.torch:
        check_torch_requirements(core.dependencies, job.torch)
    return project


def _settle_version(table: dict[str, Any], field: str | None) -> None:
    if field is not None:
        table["version"] = field
    elif "version" not in table:
        raise CudaError("no version is given. Set `version` in [project], or on the cuda_wheel.")
    labelled_version(table["version"], None)


def _usual_licenses(path: str, document: dict[str, Any]) -> dict[str, str]:
    if "license-files" in document["project"]:
        return {}
    folder = posixpath.dirname(path) or "."
    patterns = (pattern for pattern in license_globs(document) if isinstance(pattern, str))
    names = (name for p in patterns for name in glob.glob(p, root_dir=folder, recursive=True))
    files = {name: beside(path, name) for name in names if not name.endswith("~")}
    return {
        re.sub(r"^(\.+/)+", "", name): read_text(file, strict=False)
        for name, file in files.items()
        if os.path.isfile(file) and not CONTROL.search(name)
    }


def _inline_license(path: str, table: dict[str, Any]) -> dict[str, str]:
    """Put a licence file's text in the table, and return the file for dist-info."""
    value = table.get("license")
    if isinstance(value, str):
        table["license"] = _license_expression(value)
    if not isinstance(value, dict):
        return {}
    files = {}
    if (name := file_of(table, "license")) and "text" not in value:
        del value["file"]
        value["text"] = files[posixpath.basename(name)] = read_text(beside(path, name))
    if isinstance(value.get("text"), str):
        # The header's writer indents what follows a newline, but not a form feed, as in the GPL.
        value["text"] = CONTROL.sub("\n", value["text"].replace("\r\n", "\n")).strip()
    return files


def _license_expression(text: str) -> str:
    try:
        return canonical_expression(text)
    except CudaError as error:
        raise CudaError(f'`license`: {error} Or use `license = {{text = "..."}}`.') from None


def _inline_readme(path: str, table: dict[str, Any]) -> None:
    name = file_of(table, "readme")
    if not name:
        return
    readme = table["readme"]
    if isinstance(readme, str):
        kind = README_TYPES.get(posixpath.splitext(name)[1].lower())
        if kind is None:
            raise CudaError(
                f"the format of the readme {name!r} is unknown. "
                'Write `readme = {file = "...", content-type = "text/plain"}`.'
            )
        readme = {"content-type": kind}
    if "text" not in readme:
        readme.pop("file", None)
        table["readme"] = {**readme, "text": read_text(beside(path, name)) or "\n"}


def _strings(value: object, key: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, key)
    elif isinstance(value, dict):
        for name, item in value.items():
            yield key, name
            yield from _strings(item, f"{key}.{name}")


def _refuse_line_breaks(table: dict[str, Any]) -> None:
    for key, text in _strings(table, "project"):
        if key not in ("project.readme.text", "project.license.text") and CONTROL.search(text):
            raise CudaError(
                f"`{key}` holds {text!r}, with a line break or control character. Remove it."
            )


def _check_extras(core: StandardMetadata) -> None:
    for extra in core.optional_dependencies:
        try:
            canonicalize_name(extra, validate=True)
        except InvalidName:
            raise CudaError(
                f"{extra!r} can't name an extra. Use letters, digits and hyphens."
            ) from None


def _entry_points(core: StandardMetadata) -> str:
    scripts = {"console_scripts": core.scripts, "gui_scripts": core.gui_scripts}
    for group in core.entrypoints:
        if group in scripts or not _ENTRY_GROUP.fullmatch(group):
            raise CudaError(
                f"{group!r} can't name a group of entry points. Use a dotted name, "
                "and put scripts in [project.scripts] or [project.gui-scripts]."
            )
    blocks = []
    for group, entries in sorted({**scripts, **core.entrypoints}.items()):
        for name, value in entries.items():
            target = _ENTRY_VALUE.fullmatch(value)
            named = (_SCRIPT_NAME if group in scripts else _ENTRY_NAME).fullmatch(name)
            if not named or not target or (group in scripts and not target["attribute"]):
                raise CudaError(
                    f"the entry point {name!r} = {value!r} in {group} is invalid. "
                    'Write one such as name = "package.module:function".'
                )
        if entries:
            lines = "".join(f"{name} = {value}\n" for name, value in sorted(entries.items()))
            blocks.append(f"[{group}]\n{lines}")
    return "\n".join(blocks)
