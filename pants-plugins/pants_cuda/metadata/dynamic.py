"""Fills in the `dynamic` keys of [project] from the settings of the project's usual backend.

None of the project's code is run: a value is read from its files, or was found in git.
"""

from __future__ import annotations

import ast
import os
import posixpath
import re
from typing import Any

from pants_cuda.errors import CudaError
from pants_cuda.metadata.job import ProjectJob
from pants_cuda.metadata.pyproject import README_TYPES, beside, read_text
from pants_cuda.metadata.tables import table_at

# What hatchling and scikit-build-core look for, unless they are given a pattern.
_ASSIGNMENT = r"""(?i)^(?:__version__|version) *(?:: *str *)?= *(['"])v?(?P<value>.+?)\1"""
_MOST_IMPORTS = 8
# PEP 808 lets a backend add to these where [project] has them too.
_EXTENDABLE = {
    *("authors", "maintainers", "classifiers", "keywords", "urls", "license-files"),
    *("dependencies", "optional-dependencies", "import-names", "import-namespaces"),
    *("entry-points", "scripts", "gui-scripts"),
}


def _extended(static: Any, more: Any) -> Any:
    if isinstance(static, dict) and isinstance(more, dict):
        return {**static, **{key: _extended(static.get(key, []), more[key]) for key in more}}
    if isinstance(static, list) and isinstance(more, list):
        return [*static, *(item for item in more if item not in static)]
    return static  # Of the wrong type, which the validation explains.


class DynamicKeys:
    def __init__(self, job: ProjectJob, document: dict[str, Any]) -> None:
        self._job, self._document = job, document
        self._setuptools = table_at(document, "tool", "setuptools")
        self.looked_at: set[str] = set()
        """Every file that was sought, whether or not it is there."""

    def wanted(self) -> list[str]:
        keys = self._document["project"].get("dynamic", [])
        if not isinstance(keys, list) or not all(isinstance(key, str) for key in keys):
            raise CudaError(f'`dynamic` is {keys!r}. Write a list such as ["version"].')
        given = set(self._document["project"]) - _EXTENDABLE
        if self._job.version is not None:
            given.add("version")
        return [key for key in keys if key not in given]

    def found(self, key: str) -> Any:
        """The dynamic part of a key, or None if no table says where it comes from."""
        try:
            return self._version() if key == "version" else self._other(key)
        except (AttributeError, LookupError, TypeError, ValueError, re.error) as error:
            raise CudaError(
                f"the settings for the dynamic `{key}` are invalid: {error!r}."
            ) from None

    def whole_value(self, key: str) -> Any:
        value, static = self.found(key), self._document["project"].get(key)
        if value is None:
            cure = "Write all of it in [project], and take it out of `dynamic`"
            if key == "version":
                cure = "Set `version` in [project], or on the cuda_wheel"
            raise CudaError(
                f"`{key}` is dynamic, and no table that pants-cuda reads says where it comes from. "
                f"{cure}."
            )
        return value if static is None else _extended(static, value)

    def _path(self, name: str) -> str:
        path = beside(self._job.pyproject, name)
        self.looked_at.add(path)
        return path

    def _text(self, files: str | list[str]) -> str:
        paths = [self._path(name) for name in ([files] if isinstance(files, str) else files)]
        return "\n".join(map(read_text, paths))

    def _lines(self, files: str | list[str]) -> list[str]:
        lines = (re.sub(r"(^|\s)#.*", "", line).strip() for line in self._text(files).split("\n"))
        return list(filter(None, lines))

    def _other(self, key: str) -> Any:
        source = table_at(self._setuptools, "dynamic", key)
        if not source:
            return self._matched(key)
        if key == "optional-dependencies":
            return {name: self._lines(extra["file"]) for name, extra in source.items()}
        if key in ("dependencies", "classifiers"):
            return self._lines(source["file"])
        if key == "readme":
            first = source["file"] if isinstance(source["file"], str) else source["file"][0]
            kind = README_TYPES.get(posixpath.splitext(first)[1].lower(), "text/x-rst")
            text = self._text(source["file"]) or "\n"
            return {"text": text, "content-type": source.get("content-type", kind)}
        return self._text(source["file"]) if key == "description" else None

    def _version(self) -> str | None:
        source = table_at(self._setuptools, "dynamic", "version")
        if "attr" in source:
            module, _, name = source["attr"].rpartition(".")
            value = self._attribute(module, name, _MOST_IMPORTS)
            return ".".join(map(str, value)) if isinstance(value, (list, tuple)) else str(value)
        if "file" in source:
            return self._text(source["file"]).strip()
        hatch = table_at(self._document, "tool", "hatch", "version")
        if "path" in hatch and hatch.get("source", "regex") in ("regex", "code"):
            pattern = hatch.get("pattern")
            if isinstance(pattern, str):
                return self._search(hatch["path"], pattern)["version"]
            return self._search(hatch["path"], _ASSIGNMENT)["value"]
        return self._matched("version") or (self._job.found.version if self._job.found else None)

    def _matched(self, key: str) -> str | None:
        """The value that scikit-build-core's regex provider gives."""
        source = table_at(self._document, "tool", "scikit-build", "metadata", key)
        if source.get("provider") != "scikit_build_core.metadata.regex":
            return None
        match = self._search(source["input"], source.get("regex", _ASSIGNMENT))
        value = str(source.get("result", "{value}").format(*match.groups(), **match.groupdict()))
        return re.sub(source["remove"], "", value) if source.get("remove") else value

    def _search(self, name: str, pattern: str) -> re.Match[str]:
        match = re.search(pattern, self._text(name), re.MULTILINE)
        if match is None:
            raise CudaError(
                f"nothing in {name} matches {pattern!r}. Correct the file or the pattern."
            )
        return match

    def _module_file(self, module: str) -> str:
        mapped = {"": ".", **table_at(self._setuptools, "package-dir")}
        stems = [
            f"{folder}/{module[len(package) :].lstrip('.').replace('.', '/')}".rstrip("/")
            for package, folder in sorted(mapped.items(), reverse=True)
            if not package or f"{module}.".startswith(f"{package}.")
        ]
        where = table_at(self._setuptools, "packages", "find").get("where", [])
        stems += [f"{root}/{module.replace('.', '/')}" for root in (*where, "src")]
        paths = [self._path(f"{stem}{end}") for stem in stems for end in ("/__init__.py", ".py")]
        found = next(filter(os.path.isfile, paths), None)
        if found is None:
            raise CudaError(
                f"the version is in the module {module}, which isn't in the repository. If another "
                "build writes it, set `version` on the cuda_wheel."
            )
        return found

    def _attribute(self, module: str, name: str, imports_left: int) -> Any:
        path = self._module_file(module)
        try:
            statements = ast.parse(read_text(path, strict=False)).body
        except (SyntaxError, RecursionError) as error:
            raise CudaError(f"{path} isn't valid Python: {error}. Correct it.") from None
        for node in reversed(statements):
            if isinstance(node, ast.ImportFrom) and imports_left:
                for alias in node.names:
                    if (alias.asname or alias.name) == name:
                        up = node.level - path.endswith("/__init__.py")
                        parts = module.split(".")
                        base = parts[: len(parts) - up] if node.level else []
                        origin = ".".join(filter(None, (*base, node.module)))
                        return self._attribute(origin, alias.name, imports_left - 1)
            elif isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value:
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                if name in map(ast.unparse, targets):
                    if isinstance(node.value, ast.Name) and imports_left:
                        return self._attribute(module, node.value.id, imports_left - 1)
                    try:
                        return ast.literal_eval(node.value)
                    except ValueError:
                        break
        raise CudaError(
            f"{path} doesn't give {name} a literal value, and it isn't run. Assign a string there, "
            "or set `version` on the cuda_wheel."
        )
