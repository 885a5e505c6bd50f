"""What planning needs of `pyproject.toml`.

It is read in Pants's own process, so that planning downloads nothing. Whatever is wrong with the
file is left for the tool that validates it to explain.
"""

from __future__ import annotations

import posixpath
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import webencodings
from pants.engine.fs import PathGlobs

from pants_cuda.engine.compat import (
    get_digest_contents,
    parse_requirement,
    parse_toml,
    path_globs_to_digest,
)
from pants_cuda.engine.globs import escape_glob
from pants_cuda.facts.pythons import DEFAULT_PYTHONS, Python, allows, parse_python
from pants_cuda.targets.wheel_fields import PyprojectField


@dataclass(frozen=True)
class Declared:
    name: str = ""
    requires_python: Any = None  # A `SpecifierSet`.

    @property
    def programs_folder(self) -> str:
        return f"_{re.sub(r'[^a-z0-9]+', '_', self.name.lower())}_programs"

    def pythons(self, listed: tuple[str, ...] | None) -> tuple[Python, ...]:
        pythons = sorted(map(parse_python, listed or DEFAULT_PYTHONS))
        allowed = [python for python in pythons if allows(self.requires_python, python.minor)]
        return tuple(pythons if listed or not allowed else allowed)


async def read_declared(field: PyprojectField) -> Declared:
    path = posixpath.normpath(field.file_path)
    globs = [] if path.startswith(("/", "../")) else [escape_glob(path)]
    for file in await get_digest_contents(await path_globs_to_digest(PathGlobs(globs))):
        with suppress(AttributeError, LookupError, RecursionError, TypeError, ValueError):
            text, _ = webencodings.decode(file.content, "utf-8")
            project = parse_toml(re.sub(r"\r\n?", "\n", text))["project"]
            python = parse_requirement(f"python{project.get('requires-python', '')}")
            return Declared(str(project["name"]), python.specifier)
    return Declared()
