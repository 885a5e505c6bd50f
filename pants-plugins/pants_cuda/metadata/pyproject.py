"""Read the `[project]` table, and the text files that it refers to."""

from __future__ import annotations

import posixpath
from typing import Any

import tomli
import webencodings

from pants_cuda.errors import CudaError
from pants_cuda.metadata.tables import table_at

MAX_TEXT = 16 << 20
README_TYPES = {".md": "text/markdown", ".rst": "text/x-rst", ".txt": "text/plain"}
_USUAL_LICENSES = ("LICEN[CS]E*", "COPYING*", "NOTICE*", "AUTHORS*")


def read_text(path: str, *, strict: bool = True) -> str:
    """The same text whichever editor saved it: no byte order mark, and only `\\n`."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_TEXT + 1)
    except (OSError, ValueError):
        raise CudaError(f"there is no file {path!r}. Create it or correct the path.") from None
    if len(data) > MAX_TEXT:
        raise CudaError(f"{path} is over the limit of {MAX_TEXT >> 20} MiB. Shorten it.")
    try:
        text: str = webencodings.decode(data, "utf-8", "strict" if strict else "replace")[0]
    except UnicodeDecodeError as error:
        raise CudaError(f"{path} isn't UTF-8 (byte {error.start}). Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_document(path: str, *, with_project: bool = True) -> dict[str, Any]:
    try:
        document = tomli.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise CudaError(f"{path} isn't valid TOML: {error}.") from None
    if with_project and not isinstance(document.get("project"), dict):
        raise CudaError(f"{path} has no [project] table. Add one, with `name` and `version`.")
    return document


def file_of(project: dict[str, Any], key: str) -> str | None:
    """The file that `readme` or `license` names. A plain `license` string names none."""
    value = project.get(key)
    if isinstance(value, dict):
        value = value.get("file")
    elif key == "license":
        return None
    return value if isinstance(value, str) else None


def beside(pyproject: str, name: str) -> str:
    path = posixpath.normpath(posixpath.join(posixpath.dirname(pyproject), name))
    if posixpath.isabs(name) or path.split("/")[0] == "..":
        raise CudaError(
            f"{pyproject} refers to {name!r}, which is outside the repository. "
            "Give a path relative to that file."
        )
    return path


def license_globs(document: dict[str, Any]) -> list[Any]:
    """Globs for the licence files.

    Where [project] has no `license-files`, they are those that other backends would ship.
    """
    lists = (
        document["project"].get("license-files"),
        table_at(document, "tool", "setuptools").get("license-files"),
        table_at(document, "tool", "scikit-build", "wheel").get("license-files"),
    )
    return next((globs for globs in lists if isinstance(globs, list)), list(_USUAL_LICENSES))


def references(pyproject: str, document: dict[str, Any]) -> list[str]:
    """Globs for the readme and licences."""
    project = document["project"]
    names = [file_of(project, "readme"), file_of(project, "license"), *license_globs(document)]
    # Values of the wrong type are left for the full validation to explain.
    return [beside(pyproject, name) for name in names if name and isinstance(name, str)]
