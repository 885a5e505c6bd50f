"""Puts a wheel's label into the project's version."""

from __future__ import annotations

from packaging.version import InvalidVersion, Version

from pants_cuda.errors import CudaError


def labelled_version(text: object, local: str | None) -> Version:
    try:
        version = Version(str(text))
    except InvalidVersion:
        raise CudaError(f"{text!r} isn't a version. Write one such as 1.2.0 or 1.2rc1.") from None
    if not local:
        return version
    try:
        label = Version(f"0+{local}").local
    except InvalidVersion:
        raise CudaError(
            f"{local!r} isn't a local version. Use letters, digits and dots, as in cu131.avx2."
        ) from None
    if f".{version.local}".endswith(f".{label}"):
        return version
    return Version(f"{version}{'.' if version.local else '+'}{label}")
