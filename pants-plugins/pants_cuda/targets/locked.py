"""The `cuda_locked_library` target."""

from __future__ import annotations

import re
from typing import Any

from pants.engine.target import COMMON_TARGET_FIELDS, InvalidTargetException
from pants.util.strutil import softwrap

from pants_cuda.errors import CudaError
from pants_cuda.model import nodes
from pants_cuda.targets import fields
from pants_cuda.targets.fields import CheckedString, CheckedStrings, checked_by
from pants_cuda.targets.native import NativeTarget
from pants_cuda.targets.toolchain import LockField


def _matching(pattern: str, example: str) -> Any:
    def check(value: str | tuple[str, ...]) -> object:
        for text in (value,) if isinstance(value, str) else value:
            if not re.fullmatch(pattern, text, re.ASCII):
                raise CudaError(f"{text!r} is not of the form {example!r}.")
        return value

    return checked_by(check)


_PINNED = r"\w[\w.-]*==\d[\w.]*"


class CondaPackagesField(CheckedStrings):
    alias = "conda"
    help = softwrap(
        """
        Packages of conda-forge, such as `["zlib==1.3.1", "libzlib==1.3.1"]`. Their own
        dependencies are not followed. A build may follow, as in `libblas==3.9.0=*_mkl`. The wheel
        ships the `libraries` under private names, but for its `external_libraries`.
        """
    )
    check = _matching(rf"{_PINNED}(=[\w.*+]+)?", "zlib==1.3.1")


class PyPiPackagesField(CheckedStrings):
    alias = "pypi"
    help = softwrap(
        """
        Projects on PyPI, in place of `conda`. If there are `libraries`, the wheel requires these
        releases, and finds the libraries where they are installed.
        """
    )
    check = _matching(_PINNED, "nvidia-nvshmem-cu13==3.4.5")


class LinkedLibrariesField(CheckedStrings):
    alias = "libraries"
    help = softwrap(
        """
        The libraries to link, as for `-l`, with those of the packages that they need. A shared one
        is taken before a static one. Leave it out for a library that is only headers.
        """
    )
    check = _matching(r"\w[\w.+-]*", "z")


class HeaderDirsField(CheckedStrings):
    alias = "header_dirs"
    help = softwrap(
        """
        The folders of the packages to search for headers, such as `include/eigen3`. The default is
        every folder named `include`.
        """
    )
    check = _matching(r"\w[\w.+-]*(/\w[\w.+-]*)*", "include/eigen3")


class LockedLicenseField(CheckedString):
    alias = "license"
    help = softwrap(
        """
        The SPDX expression of the code that ends up in the wheel, which its `License-Expression`
        gains. It is needed with `conda`. The packages' own licence files ship with it.
        """
    )
    check = _matching(r"[\w.+() -]+", "Apache-2.0")


class LibraryLockField(LockField):
    help = "The file that `pants cuda-lock` writes. The default is `<name>.lock`."


class CudaLockedLibrary(NativeTarget):
    alias = "cuda_locked_library"
    kind = nodes.LOCKED
    core_fields = (
        *COMMON_TARGET_FIELDS,
        CondaPackagesField,
        PyPiPackagesField,
        LinkedLibrariesField,
        HeaderDirsField,
        LockedLicenseField,
        LibraryLockField,
        fields.DefinesField,
        fields.WhenField,
    )
    help = softwrap(
        """
        A library from conda-forge or PyPI, pinned by `pants cuda-lock`. Targets that depend on it
        get its headers and link it, and a `cuda_cmake_project` can find it.
        """
    )

    def validate(self) -> None:
        if bool(self[CondaPackagesField].value) == bool(self[PyPiPackagesField].value):
            raise InvalidTargetException(
                f"{self.address} needs one of the fields `conda` and `pypi`."
            )
        if self[CondaPackagesField].value and not self[LockedLicenseField].value:
            raise InvalidTargetException(
                f"{self.address} needs the field `license`, such as 'Zlib', since its code goes"
                " into the wheel."
            )
