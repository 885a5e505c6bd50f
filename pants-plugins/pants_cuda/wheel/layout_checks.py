"""Checks that a wheel's files are where Python will look for them."""

from __future__ import annotations

from pants_cuda.errors import CudaError
from pants_cuda.wheel.contents import Contents

_USUAL_ROOTS = ("src", "python", "lib", "source")


def check_layout(contents: Contents, project: str) -> None:
    if not contents.members:
        raise CudaError(
            "The wheel would be empty. Put `python_sources` and the native libraries in the field"
            " `dependencies`, and check that `when` doesn't leave them all out."
        )
    for path in contents.members:
        if path.split("/")[0].endswith(".dist-info"):
            raise CudaError(
                f"{path} is in a dist-info folder, and a wheel has only the one that is generated. "
                "Leave it out of the wheel's `dependencies`."
            )
    _check_source_roots(contents, project)


def _check_source_roots(contents: Contents, project: str) -> None:
    """Refuses Python files that would be installed outside their package.

    A package below a folder that is no package is the mark of a missing source root.
    """
    modules = sorted(path.split("/") for path in contents.members if path.endswith(".py"))
    at_top = {parts[0] for parts in modules}
    native = {b.path.split("/")[0] for b in contents.binaries.values() if b.target and b.folder}
    for parts in modules:
        if f"{parts[0]}/__init__.py" in contents.members or parts[0] in native:
            continue
        expected = {*native, *([project] if parts[0] in _USUAL_ROOTS else [])} - at_top
        for depth, folder in enumerate(parts[1:-1], 1):
            if folder in expected:
                root = "/".join(parts[:depth])
                raise CudaError(
                    f"{'/'.join(parts)} would be installed at that path, and so not be part of the"
                    f" package `{folder}`. Make `{root}` a source root: add it to"
                    " `[source].root_patterns` in pants.toml."
                )
