"""What the names of wheel files say."""

from __future__ import annotations

from collections.abc import Iterable

from packaging.utils import canonicalize_name


def project_of(wheel_file: str) -> str:
    return canonicalize_name(wheel_file.partition("-")[0])


def versions_in(wheel_files: Iterable[str]) -> dict[str, str]:
    """Each project's version, from the names of wheels."""
    return {project_of(file): file.split("-")[1] for file in wheel_files}
