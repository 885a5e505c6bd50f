"""The `cuda_toolchain` target."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from typing import Any, Optional

from pants.engine.addresses import Address
from pants.engine.fs import PathGlobs
from pants.engine.target import (
    COMMON_TARGET_FIELDS,
    Field,
    IntField,
    InvalidTargetException,
    OptionalSingleSourceField,
    StringField,
    Target,
)
from pants.util.strutil import softwrap

from pants_cuda.errors import CudaError
from pants_cuda.facts.cuda_libs import LIBS
from pants_cuda.facts.lock import shipped_versions
from pants_cuda.targets.fields import Checked

# `pants help` evaluates the hints of `compute_value`, and Python 3.9 has no `|` for this.
_RawVersions = Optional[dict[str, str]]
_APART = tuple(lib.name for lib in LIBS.values() if lib.own_version)


class ToolkitVersionField(StringField):
    alias = "version"
    help = softwrap(
        f"""
        The CUDA toolkit to download. {", ".join(f"`{v}`" for v in shipped_versions())} work as
        they are, also without their last number. For any other, run `pants cuda-lock` once.
        """
    )


class ToolkitPathField(StringField):
    alias = "path"
    help = softwrap(
        """
        Use the toolkit installed in this folder, such as `/usr/local/cuda`, instead of a download.
        That is not hermetic: its contents go into the cache keys, but nothing pins them. It builds
        for x86-64 Linux alone, still with the pinned gcc and sysroot.
        """
    )


class GccField(IntField):
    alias = "gcc"
    help = "The major version of the host compiler. The default is the newest that nvcc accepts."


class LibrariesField(Checked, Field):
    alias = "libraries"
    default = None
    help = softwrap(
        f"""
        Versions for the libraries that NVIDIA releases apart from the toolkit, such as
        `{{"cudnn": "9.20.0.48"}}`. They are {", ".join(_APART)}. Run `pants cuda-lock` after
        changing it.
        """
    )

    @classmethod
    def compute_value(cls, raw_value: _RawVersions, address: Address) -> Any:
        return super().compute_value(raw_value, address)

    @classmethod
    def check(cls, value: Any, address: Address) -> Any:
        if not isinstance(value, Mapping):
            raise CudaError(f'{value!r} is not of the form {{"cudnn": "9.20.0.48"}}.')
        for name, version in value.items():
            if name not in _APART:
                raise CudaError(f"{name!r} has no version to choose. Use {', '.join(_APART)}.")
            if not (isinstance(version, str) and re.fullmatch(r"\d+(\.\d+){1,4}", version)):
                raise CudaError(f'{version!r} is not a version. Write it like "9.20.0.48".')
        return tuple(sorted(value.items()))


class LockField(OptionalSingleSourceField):
    alias = "lock"
    uses_source_roots = False
    help = softwrap(
        """
        The file that `pants cuda-lock` writes, relative to the BUILD file. The default is
        `<name>.lock`. If it exists, it takes the place of the lock that the plugin ships.
        """
    )

    @property
    def globs(self) -> tuple[str, ...]:
        name = "-".join((self.address.target_name, *self.address.parameters.values()))
        return (self.value or f"{name}.lock",)

    @property
    def path(self) -> str:
        return str(posixpath.join(self.address.spec_path, self.globs[0]))

    def path_globs(self, unmatched_build_file_globs: Any) -> PathGlobs:
        """A glob that needn't match.

        The file may be missing: the toolchain's own error then says how to write it.
        """
        return PathGlobs([self.path])


class CudaToolchain(Target):
    alias = "cuda_toolchain"
    core_fields = (
        *COMMON_TARGET_FIELDS,
        ToolkitVersionField,
        ToolkitPathField,
        GccField,
        LibrariesField,
        LockField,
    )
    help = "A pinned nvcc, with a gcc that it accepts and a sysroot for each platform."

    def validate(self) -> None:
        if (self[ToolkitVersionField].value is None) == (self[ToolkitPathField].value is None):
            raise InvalidTargetException(
                f"{self.address}: set either the field `version`, to download a toolkit, or the"
                " field `path`, to use an installed one."
            )
