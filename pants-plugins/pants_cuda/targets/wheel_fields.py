"""The fields that choose a toolchain, SMs and platform, and the rest of a wheel's fields."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, Union

from pants.engine.addresses import Address
from pants.engine.target import (
    BoolField,
    Dependencies,
    Field,
    OptionalSingleSourceField,
    SpecialCasedDependencies,
    StringField,
    StringSequenceField,
)
from pants.util.strutil import softwrap

from pants_cuda.engine.compat.api import parse_requirement
from pants_cuda.errors import CudaError
from pants_cuda.facts import conditions
from pants_cuda.facts.cuda_libs import LIBS, parse_cuda_libs
from pants_cuda.facts.platforms import DEFAULT_PLATFORM, PLATFORMS, platform_named
from pants_cuda.facts.pythons import parse_python
from pants_cuda.facts.sizes import parse_size
from pants_cuda.model.variant import RUNTIME_MODES
from pants_cuda.targets import field_checks
from pants_cuda.targets.fields import Checked, CheckedString, CheckedStrings, checked_by

# `pants help` evaluates the hints of `compute_value`, and Python 3.9 has no `|` for these.
_RawArchs = Union[str, list[str], dict[str, str], None]
_RawSize = Union[str, int, None]


class ToolchainsField(SpecialCasedDependencies):
    alias = "toolchains"
    help = softwrap(
        """
        The `cuda_toolchain` targets to build with. Given several, a wheel holds a sidecar for
        each. Leave it empty for a build with no CUDA.
        """
    )


class ArchsField(Checked, Field):
    """The value is pairs of a condition (or None) and a list in the user's spelling."""

    alias = "archs"
    default = None
    help = softwrap(
        """
        The SMs to compile for, as a string or a list, spelt as CMake does (`80`, `80-real`,
        `80-virtual`, `all`, `all-major`), as PyTorch does (`8.0`, `9.0a`, `8.6+PTX`) or as nvcc
        does (`sm_80`, `compute_80`, `arch=compute_80,code=[sm_80,sm_86]`).

        A dict maps conditions to lists, such as `{"cuda<13": "70;90", "cuda>=13": "75;90"}`. The
        first condition that holds wins.
        """
    )

    @classmethod
    def compute_value(cls, raw_value: _RawArchs, address: Address) -> Any:
        return super().compute_value(raw_value, address)

    @classmethod
    def check(cls, value: Any, address: Address) -> Any:
        if not isinstance(value, Mapping):
            return ((None, cls._entries(value)),)
        for condition in field_checks.strings(list(value)):
            if conditions.names(condition) & {"sm", "cpu", "torch"}:
                raise CudaError(f"{condition!r} can read only cuda, os, machine and platform here.")
        return tuple((condition, cls._entries(archs)) for condition, archs in value.items())

    @staticmethod
    def _entries(value: object) -> tuple[str, ...]:
        entries = value if isinstance(value, (list, tuple)) else [value]
        if not all(isinstance(entry, (str, int, float)) for entry in entries):
            raise CudaError(f'{value!r} is not a list of SMs. Write one such as "80-real;90".')
        return tuple(map(str, entries))


def _not_empty(values: tuple[str, ...]) -> tuple[str, ...]:
    if not values:
        raise CudaError("The list is empty. Name at least one, or leave the field out.")
    return tuple(dict.fromkeys(values))


class PlatformsField(CheckedStrings):
    alias = "platforms"
    default = (DEFAULT_PLATFORM,)
    help = f"The platforms to write wheels for: {', '.join(f'`{tag}`' for tag in PLATFORMS)}."
    check = checked_by(lambda tags: tuple(platform_named(tag).tag for tag in _not_empty(tags)))


class PythonsField(CheckedStrings):
    alias = "pythons"
    help = softwrap(
        """
        The CPythons to build extension modules for, from `3.10` to `3.14`, and the free-threaded
        `3.13t` and `3.14t`. The default is those from `3.10` to `3.14` that the project's
        `requires-python` allows. A wheel with no `cuda_extension` serves every Python.
        """
    )
    check = checked_by(lambda names: tuple(parse_python(name).name for name in _not_empty(names)))


class CudaRuntimeField(StringField):
    alias = "cuda_runtime"
    default = "bundle"
    valid_choices = RUNTIME_MODES
    help = softwrap(
        """
        Where the CUDA runtime comes from. `bundle` ships it under a private name, `static` links
        it in, `pip` requires NVIDIA's wheel, and `system` leaves it, and every other CUDA library,
        to the user's machine.
        """
    )


def _bundle_libs(values: tuple[str, ...]) -> tuple[str, ...]:
    names, shared = parse_cuda_libs(values), [lib.name for lib in LIBS.values() if lib.files]
    for name in names:
        if name not in shared:
            raise CudaError(
                f"{name!r} can't be listed: the driver is never shipped, and `cuda_runtime` decides"
                f" about the runtime. Choose from {', '.join(shared)}."
            )
    return names


class SharePtxField(BoolField):
    alias = "share_ptx"
    default = False
    help = softwrap(
        """
        Let the SMs for which a source has the same device code share one run of cicc's back end. A
        source with a branch for one SM keeps it. The shared code is tuned for the oldest of them.
        """
    )


class BundleLibsField(CheckedStrings):
    alias = "bundle_libs"
    help = softwrap(
        """
        Those of the `cuda_libs` in use to ship in the wheel, rather than require from NVIDIA's
        wheels. They are hundreds of megabytes each, and keep their names.
        """
    )
    check = checked_by(_bundle_libs)


def _requirements(lines: tuple[str, ...]) -> tuple[str, ...]:
    for line in lines:
        try:
            parse_requirement(line)
        except ValueError:
            raise CudaError(
                f"{line!r} isn't a requirement. Write one such as nvidia-cublas>=13.2,<14."
            ) from None
    return lines


class RequiresField(CheckedStrings):
    alias = "requires"
    help = softwrap(
        """
        Requirements of this wheel, beyond those in `pyproject`. One that names a project of
        NVIDIA's, such as `nvidia-cublas>=13.2,<14`, replaces the line that would be worked out.
        """
    )
    check = checked_by(_requirements)


class WheelDependenciesField(Dependencies):
    help = softwrap(
        """
        What goes in the wheel, with all that it depends on: `python_sources`, `resources`,
        `cuda_shared_library`, `cuda_extension` and `cuda_prebuilt_library` targets.
        """
    )


class PyprojectField(OptionalSingleSourceField):
    alias = "pyproject"
    default = "pyproject.toml"
    uses_source_roots = False
    help = "The file whose `[project]` table is the wheel's metadata, relative to the BUILD file."

    @classmethod
    def compute_value(cls, raw_value: str | None, address: Address) -> Any:
        # Unlike other sources, this one may lie above the BUILD file.
        if isinstance(raw_value, str) and raw_value.startswith("../"):
            return raw_value
        return super().compute_value(raw_value, address)

    @property
    def globs(self) -> tuple[str, ...]:
        return () if self.value.startswith("../") else (self.value,)


class VersionField(StringField):
    alias = "version"
    help = "The version, in place of the one that `pyproject` gives or takes from a file or git."


def _local_version(value: str) -> str:
    value = value[1:] if value.startswith("+") else value
    if not re.fullmatch(r"([A-Za-z0-9._-]|\{(cuda|cuda_major|cpu|torch)\})*", value):
        raise CudaError(f"{value!r} is not a local version. Use letters, digits and dots.")
    return value


class LocalVersionField(CheckedString):
    alias = "local_version"
    help = softwrap(
        """
        What follows `+` in the version; `{cuda}`, `{cuda_major}`, `{torch}` and `{cpu}` are filled
        in. The default is `cu131` for a wheel with one toolchain, then `torch2.11` for PyTorch's
        full API, then its `cpu_variant`. Set it to `""` for PyPI, which refuses local versions.
        """
    )
    check = checked_by(_local_version)


class CpuVariantField(CheckedString):
    alias = "cpu_variant"
    help = softwrap(
        """
        Build all host code for one of `baseline`, `avx2` and `avx512`, in place of each library's
        `cpu_variants`.
        """
    )
    check = checked_by(field_checks.cpu_variant)


class ExternalLibrariesField(StringSequenceField):
    alias = "external_libraries"
    help = softwrap(
        """
        Glob patterns for libraries that the user's system supplies, such as `libvulkan.so.*`. The
        audit refuses any other need that is outside the wheel and its platform's policy.
        """
    )


class MaxSizeField(Checked, Field):
    alias = "max_size"
    default = None
    help = "Refuse a wheel larger than this, in bytes or as `100MB` or `2GiB`."
    check = checked_by(parse_size)

    @classmethod
    def compute_value(cls, raw_value: _RawSize, address: Address) -> Any:
        return super().compute_value(raw_value, address)
