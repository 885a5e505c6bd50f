"""What `pyproject.toml` says a wheel holds: its entry points' modules, and setuptools' files."""

from __future__ import annotations

import glob
import os
import posixpath
import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import redirect_stdout
from typing import Any

from pants_cuda.errors import CudaError
from pants_cuda.metadata.tables import table_at

_NAMING = ("packages", "py-modules", "package-data", "data-files", "script-files")
_MODIFYING = ("package-dir", "exclude-package-data", "include-package-data")
# What the project's own build leaves in its packages. Targets make these for the wheel.
_NATIVE = r".*\.(so(\.\d+)*|pyd|dll|dylib)"


def _setuptools_table(document: dict[str, Any]) -> dict[str, Any]:
    backend = table_at(document, "build-system").get("build-backend", "setuptools")
    table = table_at(document, "tool", "setuptools") if "setuptools" in str(backend) else {}
    if not any(key in table for key in _NAMING):
        return {}
    return {key: table[key] for key in (*_NAMING, *_MODIFYING) if key in table}


def _entry_modules(document: dict[str, Any]) -> set[str]:
    """The modules of the entry points, as paths with no suffix."""
    project = document["project"]
    groups = [table_at(project, "scripts"), table_at(project, "gui-scripts")]
    groups += [table_at(project, "entry-points", g) for g in table_at(project, "entry-points")]
    values = (str(value) for group in groups for value in group.values())
    return {re.split(r"[^\w.]", value)[0].replace(".", "/") for value in values}


def names_files(document: dict[str, Any]) -> bool:
    return bool(_setuptools_table(document) or _entry_modules(document))


def _top_folders(shipped: Collection[str]) -> set[str]:
    return {path.split("/")[0] for path in shipped if "/" in path}


def globs_to_list(document: dict[str, Any], shipped: Collection[str]) -> Iterator[str]:
    """Globs, from the project's folder, for all the files that `missing_files` must know of.

    A `packages.find` of the whole folder would also find tests and examples, which the project
    didn't ask for by name. So only the packages that it names, or that the wheel has, are listed.
    """
    table = _setuptools_table(document)
    folders, packages = table.get("package-dir", {}), table.get("packages", [])
    find = table_at(packages, "find")
    names = [*table.get("py-modules", ()), *table.get("package-data", ()), *find.get("include", ())]
    names += packages if isinstance(packages, list) else []
    tops = {re.sub(r"\*+", "*", name.split(".")[0]) for name in names} - {"*", ""}
    tops |= set(map(glob.escape, _top_folders(shipped))) if table else set()
    roots = {".", "src", folders.get("", "."), *find.get("where", ())}
    for root in roots:
        for stem in (*tops, *_entry_modules(document)):
            yield from (f"{root}/{stem}.py", f"{root}/{stem}/**")
    if isinstance(packages, dict):
        yield from (f"{root}/**" for root in find.get("where", ()) if root != ".")
    yield from (f"{folder}/**" for folder in folders.values() if folder != ".")
    yield from table.get("script-files", ())
    yield from (pattern for listed in table.get("data-files", {}).values() for pattern in listed)


def setuptools_files(document: dict[str, Any]) -> dict[str, str]:
    """Asks setuptools what it would ship from the current folder: sources by paths in a wheel."""
    from setuptools import Distribution
    from setuptools.config import _apply_pyprojecttoml, pyprojecttoml

    table = {"include-package-data": True, **_setuptools_table(document)}
    config = {"project": {"name": "project", "version": "0"}, "tool": {"setuptools": table}}
    pyprojecttoml.validate(config, "pyproject.toml")
    distribution: Any = Distribution({"script_name": "setup.py"})
    expanded = pyprojecttoml.expand_configuration(config, ".", dist=distribution)
    _apply_pyprojecttoml.apply(distribution, expanded, "pyproject.toml")
    distribution.set_defaults()
    build = distribution.get_command_obj("build_py")
    build.ensure_finalized()
    files = {
        os.path.relpath(to, build.build_lib): f for to, f in build.get_output_mapping().items()
    }
    for folder, listed in distribution.data_files or ():
        files.update({f".data/data/{folder}/{os.path.basename(f)}": f for f in listed})
    files.update({f".data/scripts/{os.path.basename(f)}": f for f in distribution.scripts or ()})
    return {posixpath.normpath(to): posixpath.normpath(source) for to, source in files.items()}


def _named_by_setuptools(document: dict[str, Any], shipped: Collection[str]) -> dict[str, str]:
    table = _setuptools_table(document)
    if not table:
        return {}
    # setuptools refuses a package with no folder, but one may be generated or placed by setup.py.
    for folder in {posixpath.dirname(path) for path in shipped if path.endswith(".py")}:
        os.makedirs(f"{table_at(table, 'package-dir').get('', '.')}/{folder}", exist_ok=True)
    with warnings.catch_warnings(), open(os.devnull, "w") as null, redirect_stdout(null):
        warnings.simplefilter("ignore")
        try:
            files = setuptools_files(document)
        except Exception as error:  # setuptools' errors share no narrower base.
            raise CudaError(f"setuptools refuses [tool.setuptools]: {error}") from None
    return {path: source for path, source in files.items() if not re.fullmatch(_NATIVE, path)}


def missing_files(document: dict[str, Any], shipped: Collection[str]) -> dict[str, str]:
    """What the wheel would lack, each with what names it. The current folder is the project's."""
    present = {re.sub(r"^[^/]+(?=\.data/)", "", path) for path in shipped}
    named = _named_by_setuptools(document, shipped)
    missing = {file: "[tool.setuptools]" for path, file in named.items() if path not in present}
    modules = {re.sub(r"(/__init__)?\.[^/]*$", "", path) for path in shipped}
    for module in _entry_modules(document) - modules:
        # Any other module is taken to come from one of the project's requirements.
        files = (f"{r}{module}{end}" for r in ("", "src/") for end in (".py", "/__init__.py"))
        own = next(filter(os.path.isfile, files), None)
        generated = module.endswith("/_cuda_loader")
        if own or (module.split("/")[0] in _top_folders(shipped) and not generated):
            missing.setdefault(own or f"{module}.py", "an entry point")
    return missing
