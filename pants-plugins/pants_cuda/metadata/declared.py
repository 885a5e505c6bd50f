"""Reads `pyproject.toml` in Pants's own process, so that planning downloads nothing."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import webencodings
from packaging.utils import canonicalize_name
from pants.engine.fs import CreateDigest, Digest, FileEntry, PathGlobs

from pants_cuda.engine.checkout.fresh_rules import ensure_fresh
from pants_cuda.engine.checkout.globs import escape_glob
from pants_cuda.engine.compat.api import (
    create_digest,
    get_digest_contents,
    parse_requirement,
    parse_toml,
    path_globs_to_digest,
)
from pants_cuda.facts.pythons import DEFAULT_PYTHONS, Python, allows, parse_python
from pants_cuda.metadata.tables import table_at


@dataclass(frozen=True)
class DeclaredProject:
    """A `pyproject.toml`, as far as planning reads it.

    What is wrong with the file is left for the tool or the backend that uses it to explain.
    """

    text: str | None = None  # None if there is no file.

    @property
    def document(self) -> dict[str, Any]:
        with suppress(RecursionError, ValueError):
            return dict(parse_toml(self.text or ""))
        return {}

    @property
    def fault(self) -> str | None:
        try:
            parse_toml(self.text or "")
        except (RecursionError, ValueError) as error:
            return str(error)
        return None

    def _static(self, key: str) -> str | None:
        value = table_at(self.document, "project").get(key)
        return None if value is None else str(value)

    @property
    def name(self) -> str | None:
        return self._static("name")

    @property
    def version(self) -> str | None:
        return self._static("version")

    @property
    def backend(self) -> str | None:
        backend = table_at(self.document, "build-system").get("build-backend")
        return backend and str(backend)

    @property
    def requires_python(self) -> Any:
        return python_range(self._static("requires-python") or "")

    def pythons(self, listed: tuple[str, ...] | None) -> tuple[Python, ...]:
        pythons = sorted(map(parse_python, listed or DEFAULT_PYTHONS))
        required = self.requires_python
        allowed = [python for python in pythons if allows(required, python.minor)]
        return tuple(pythons if listed or not allowed else allowed)


def project_name(requirement: str) -> str:
    """The canonical name that a requirement starts with. The rest of it needn't be valid."""
    return str(canonicalize_name(re.split(r"[^\w.-]", requirement.strip())[0]))


def python_range(text: str) -> Any:
    """A `SpecifierSet`, or None if the text is none."""
    with suppress(ValueError):
        return parse_requirement(f"python{text}").specifier
    return None


async def _declared_in(digest: Digest) -> DeclaredProject:
    for file in await get_digest_contents(digest):
        return DeclaredProject(
            re.sub(r"\r\n?", "\n", webencodings.decode(file.content, "utf-8")[0])
        )
    return DeclaredProject()


async def read_declared(path: str) -> DeclaredProject:
    paths = [] if path.startswith(("/", "../")) else [path]
    await ensure_fresh(paths)
    return await _declared_in(await path_globs_to_digest(PathGlobs(map(escape_glob, paths))))


async def declared_among(files: Mapping[str, FileEntry], path: str) -> DeclaredProject:
    """Reads `pyproject.toml` from these files, for a project that isn't in the repository."""
    wanted = [files[path]] if path in files else []
    return await _declared_in(await create_digest(CreateDigest(wanted)))
