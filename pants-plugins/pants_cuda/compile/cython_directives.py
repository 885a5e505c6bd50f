"""Gives a Cython module what its `# distutils:` comments ask for, or refuses it."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from typing import Any

from pants_cuda.errors import CudaError
from pants_cuda.facts.cuda_libs import lib_linked_as
from pants_cuda.model.binary import Binary
from pants_cuda.model.nodes import Settings
from pants_cuda.targets import flag_checks

_FOR_COMPILES = ("define_macros", "undef_macros", "include_dirs", "extra_compile_args")
# Without a library that it needs, the link fails and names the symbols. The rest change nothing.
_HARMLESS = ("libraries", "library_dirs", "extra_objects", "depends", "name")
_FIELDS = {"sources": "sources", "export_symbols": "exports"}


def _is_already_met(name: str, item: str, binary: Binary, project: str) -> bool:
    if name == "sources":
        sources = {source.path for c in binary.compilations for source in c.sources}
        return posixpath.normpath(posixpath.join(project, item)) in sources
    if name == "export_symbols":
        return binary.exports is None or item in binary.exports
    if item == "-fopenmp":
        return True  # As for a library.
    # The planner has turned a `-lcublas` or `-lgomp` of `link_flags` into a dependency.
    library = item.removeprefix("-l")
    linked = {dependency.name for dependency in binary.dependencies}
    planned = item.startswith("-l") and (lib_linked_as(library) or f"lib{library}") in linked
    return name == "extra_link_args" and (item in binary.link_flags or planned)


def settings_of(directives: Mapping[str, Any], binary: Binary, project: str) -> Settings:
    """The settings that the directives ask for.

    `project` is the folder in which setuptools would run.
    """
    for name, value in directives.items():
        for item in value if isinstance(value, tuple) else [value]:
            if name not in (*_FOR_COMPILES, *_HARMLESS) and not _is_already_met(
                name, item, binary, project
            ):
                raise CudaError(
                    f"`# distutils: {name} = {item}` can't be followed from there. Say it in the"
                    f" target's field `{_FIELDS.get(name, 'link_flags')}`."
                )
    defines, undefines, folders, arguments = (directives.get(name, ()) for name in _FOR_COMPILES)
    return Settings(
        include_dirs=tuple(posixpath.normpath(posixpath.join(project, f)) for f in folders),
        defines=tuple(name if value is None else f"{name}={value}" for name, value in defines),
        host_flags=flag_checks.host_flags((*(f"-U{name}" for name in undefines), *arguments)),
    )
