"""Checks of single BUILD values. Each returns the value in its canonical form."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Mapping

from pants_cuda.errors import CudaError
from pants_cuda.facts.cpu_variants import VARIANTS
from pants_cuda.facts.languages import language_named

_DEFINE = re.compile(r"[A-Za-z_]\w*(\([\w\s,.]*\))?(=[^\r\n\0]*(?<!\\))?", re.ASCII)


def strings(value: object) -> tuple[str, ...]:
    if isinstance(value, (list, tuple)) and all(isinstance(item, str) for item in value):
        return tuple(value)
    raise CudaError(f'{value!r} is not a list of strings. Write it as ["..."].')


def include_dirs(values: Iterable[str], folder: str) -> tuple[str, ...]:
    """The folders as paths from the root. A value can start there itself, with `//`."""
    resolved = []
    for value in values:
        path = value[2:] if value.startswith("//") else posixpath.join(folder, value)
        path = posixpath.normpath(path)
        if path.startswith("/") or path.split("/")[0] == "..":
            raise CudaError(
                f"{value!r} is outside the repository, which builds don't read. Give a folder"
                " relative to the BUILD file, or one from the root as //folder."
            )
        resolved.append(path)
    return tuple(resolved)


def defines(values: Iterable[str]) -> tuple[str, ...]:
    values = tuple(values)
    for value in values:
        if not _DEFINE.fullmatch(value):
            raise CudaError(
                f"{value!r} is not a definition. Write NAME or NAME=value, on one line."
            )
    return values


def languages(value: object) -> tuple[tuple[str, str], ...]:
    if not isinstance(value, Mapping):
        raise CudaError(f'{value!r} is not of the form {{"glob": "language"}}.')
    return tuple(zip(strings(list(value)), map(language_named, strings(list(value.values())))))


def dotted_name(value: str) -> str:
    if not all(part.isidentifier() and part.isascii() for part in value.split(".")):
        raise CudaError(f"{value!r} is not a dotted Python name. Write one such as mypkg.native.")
    return value


def library_name(value: str) -> str:
    if not re.fullmatch(r"\w([\w.+-]|\{cuda\}|\{cpu\})*", value, re.ASCII):
        raise CudaError(
            f"{value!r} is not a library name. Use letters, digits and `_.+-`, with {{cuda}} for"
            " the toolkit's version and {cpu} for the CPU variant."
        )
    return value


def exports(values: Iterable[str]) -> tuple[str, ...]:
    values = tuple(values)
    for value in values:
        if not re.fullmatch(r"([\w*?.$]|::)+", value, re.ASCII):
            raise CudaError(
                f"{value!r} is not a symbol pattern. Write one such as mylib_* or mylib::*."
            )
    return values


def cpu_variant(value: str) -> str:
    if value not in VARIANTS:
        raise CudaError(f"{value!r} is not a CPU variant. Choose from {', '.join(VARIANTS)}.")
    return value


def cpu_variants(value: object) -> tuple[tuple[str, str], ...]:
    texts = value if isinstance(value, Mapping) else {name: name for name in strings(value)}
    for text in strings(list(texts.values())):
        if not re.fullmatch(r"[\w.+-]*", text, re.ASCII):
            raise CudaError(
                f"{text!r} can't be part of a file name. Use letters, digits and `_.+-`."
            )
    return tuple((cpu_variant(name), text) for name, text in texts.items())


def requirements(values: Iterable[str]) -> tuple[str, ...]:
    values = tuple(values)
    for value in values:
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]*\s*([<>=!~]=?=?\s*[\w.*+!-]+\s*,?\s*)*", value):
            raise CudaError(f"{value!r} is not a requirement. Write one such as pybind11==3.0.1.")
    return values
