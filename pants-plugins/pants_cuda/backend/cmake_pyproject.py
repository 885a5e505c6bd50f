"""The `pyproject.toml` with which scikit-build-core builds a `cuda_cmake_project`."""

from __future__ import annotations

import copy
import difflib
import re
from collections.abc import Iterator, Sequence
from typing import Any

from pants_cuda.metadata.tables import table_at

BACKEND = "scikit_build_core.build"
# For a project that doesn't name that backend itself.
REQUIREMENT = "scikit-build-core==1.2.1"
_KEYS = (
    *("name", "version", "description", "readme", "license", "license-files", "authors", "urls"),
    *("maintainers", "keywords", "classifiers", "scripts", "gui-scripts", "entry-points"),
    *("import-names", "import-namespaces", "dynamic"),
)


def package_choices(document: dict[str, Any]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each package's folder in the wheel, with the folders that it may come from, in order."""
    table = table_at(document, "tool", "scikit-build")
    listed = table_at(table, "wheel").get("packages")
    backend = str(table_at(document, "build-system").get("build-backend"))
    name = re.sub(r"[-.]", "_", str(table_at(document, "project").get("name", "")))
    if isinstance(listed, list):
        listed = {str(folder).rstrip("/").rpartition("/")[2]: folder for folder in listed}
    if isinstance(listed, dict):
        yield from ((package, (str(folder),)) for package, folder in listed.items())
    elif name and (table or backend.startswith("scikit_build_core")):
        yield name, (f"src/{name}", f"python/{name}", name)


def templates_in(document: dict[str, Any]) -> list[str]:
    entries = table_at(document, "tool", "scikit-build").get("generate")
    tables = (table_at(entry) for entry in entries) if isinstance(entries, list) else ()
    return [str(table["template-path"]) for table in tables if "template-path" in table]


def _table(document: dict[str, Any], *keys: str) -> dict[str, Any]:
    for key in keys:
        document[key] = document = table_at(document, key)
    return document


def with_arguments(document: dict[str, Any], arguments: Sequence[str]) -> dict[str, Any]:
    """A copy of the document with more arguments for CMake.

    They come after the project's own, where scikit-build-core's settings would replace those.
    """
    document = copy.deepcopy(document)
    settings = _table(document, "tool", "scikit-build")
    for table in (
        settings,
        *(o for o in settings.get("overrides", ()) if "args" in table_at(o, "cmake")),
    ):
        _table(table, "cmake")["args"] = [*_table(table, "cmake").get("args", ()), *arguments]
    return document


def set_version(document: dict[str, Any], version: str) -> None:
    project = _table(document, "project")
    project["version"] = version
    project["dynamic"] = [key for key in project.get("dynamic", ()) if key != "version"]
    table_at(document, "tool", "scikit-build", "metadata").pop("version", None)


def replace_metadata(
    document: dict[str, Any], name: str, version: str, packages: dict[str, str]
) -> None:
    """Replaces the project's metadata with a bare name and version.

    This is for a project whose wheel has other metadata than its own.
    """
    settings = _table(document, "tool", "scikit-build")
    document["project"] = {"name": name, "version": version}
    document["tool"] = {"scikit-build": settings}
    settings.pop("metadata", None)
    _table(settings, "wheel")["license-files"] = []
    settings["wheel"].setdefault("packages", packages or [])


def drop_stray_keys(document: dict[str, Any]) -> None:
    """Removes keys such as `homepage`, which mean nothing in [project].

    A likely slip is left to be refused.
    """
    project = table_at(document, "project")
    for key in list(project):
        if not difflib.get_close_matches(key, _KEYS, cutoff=0.75) and not re.search(
            "requir|depend", key
        ):
            del project[key]
