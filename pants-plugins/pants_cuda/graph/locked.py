"""Describes a `cuda_locked_library`, with its lock."""

from __future__ import annotations

from pants.engine.fs import PathGlobs
from pants.engine.target import Target

from pants_cuda.engine.checkout.globs import escape_glob
from pants_cuda.engine.compat.api import get_digest_contents, path_globs_to_digest
from pants_cuda.errors import CudaError, blaming
from pants_cuda.facts.lock import CONDA, PYPI, Part, parse_lock
from pants_cuda.model.nodes import LOCKED, LockedLibrary, Node, Settings
from pants_cuda.targets import fields, locked


def pins_of(target: Target) -> tuple[str, tuple[str, ...]]:
    """The registry, and what is wanted of it."""
    conda = target[locked.CondaPackagesField].value
    return (CONDA, conda) if conda else (PYPI, target[locked.PyPiPackagesField].value)


def _holds(part: Part, source: str, pins: tuple[str, ...]) -> bool:
    return len(part.packages) == len(pins) and all(
        package.source == source and package.meets(pin) for package, pin in zip(part.packages, pins)
    )


async def describe_locked(target: Target) -> Node:
    path, cure = target[locked.LibraryLockField].path, f"Run `pants cuda-lock {target.address}`."
    files = await get_digest_contents(await path_globs_to_digest(PathGlobs([escape_glob(path)])))
    with blaming(target.address, "lock"):
        if not files:
            raise CudaError(f"{path} doesn't exist. {cure}")
        lock = parse_lock(files[0].content, path)
        if not all(_holds(part, *pins_of(target)) for part in lock.parts):
            raise CudaError(f"{path} is for other packages than the target names. {cure}")
    return Node(
        address=str(target.address),
        kind=LOCKED,
        settings=Settings(defines=target[fields.DefinesField].value or ()),
        when=target[fields.WhenField].value,
        locked=LockedLibrary(
            lock,
            target[locked.LinkedLibrariesField].value or (),
            target[locked.HeaderDirsField].value or (),
            target[locked.LockedLicenseField].value,
        ),
    )
