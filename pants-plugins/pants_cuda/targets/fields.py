"""The fields of libraries, sidecars, extensions and programs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Optional, Union

from pants.engine.addresses import Address
from pants.engine.target import (
    BoolField,
    Dependencies,
    Field,
    InvalidFieldException,
    MultipleSourcesField,
    StringField,
    StringSequenceField,
)
from pants.util.strutil import softwrap

from pants_cuda.errors import CudaError, blaming
from pants_cuda.facts import conditions
from pants_cuda.facts.archs import parse_only_archs
from pants_cuda.facts.cuda_libs import LIBS, parse_cuda_libs
from pants_cuda.facts.languages import HEADER_SUFFIXES, LANGUAGES, SOURCE_SUFFIXES
from pants_cuda.model import nodes
from pants_cuda.targets import field_checks, flag_checks

# `pants help` evaluates the hints of `compute_value`, and Python 3.9 has no `|` for these.
_RawConditional = Optional[dict[str, dict[str, list[str]]]]
_RawMapping = Optional[dict[str, str]]
_RawStrings = Optional[list[str]]
_RawVariants = Union[list[str], dict[str, str], None]


class Checked:
    """Runs `check` on a value that is set, and names the target and field if it refuses."""

    alias: ClassVar[str]

    @classmethod
    def check(cls, value: Any, address: Address) -> Any:
        raise NotImplementedError

    @classmethod
    def compute_value(cls, raw_value: Any, address: Address) -> Any:
        value = super().compute_value(raw_value, address)  # type: ignore[misc]
        try:
            with blaming(address, cls.alias):
                return None if value is None else cls.check(value, address)
        except CudaError as error:
            raise InvalidFieldException(str(error)) from None


# These two only give `pants help` a type to show.
class CheckedString(Checked, StringField):
    @classmethod
    def compute_value(cls, raw_value: str | None, address: Address) -> Any:
        return super().compute_value(raw_value, address)


class CheckedStrings(Checked, StringSequenceField):
    @classmethod
    def compute_value(cls, raw_value: _RawStrings, address: Address) -> Any:
        return super().compute_value(raw_value, address)


def checked_by(function: Callable[[Any], Any]) -> Any:
    return classmethod(lambda cls, value, address: function(value))


class CudaSourcesField(MultipleSourcesField):
    uses_source_roots = False
    help = softwrap(
        """
        CUDA (`.cu`, `.cu.cc`), C++ (`.cc`, `.cpp`, `.cxx`), C (`.c`) and assembly (`.s`, `.S`)
        files to compile, and the headers that go with them, as globs relative to the BUILD file.
        `!` excludes. A `cuda_extension` may also have one Cython (`.pyx`) file.
        """
    )


class LibrarySourcesField(CudaSourcesField):
    default = tuple(f"*{suffix}" for suffix in (*SOURCE_SUFFIXES, *HEADER_SUFFIXES))


class PrebuiltSourcesField(CudaSourcesField):
    required = True
    help = softwrap(
        """
        Libraries built elsewhere (`.so`, `.dll`, `.a`) and their headers. Each platform takes the
        files of its own kind; use `when` to tell x86-64 from aarch64.
        """
    )


class CudaDependenciesField(Dependencies):
    help = softwrap(
        """
        The targets to link with: a `cuda_library` is linked in, and a `cuda_shared_library` or
        `cuda_prebuilt_library` is linked against. Files that a dependency generates are compiled
        or included as if they were in `sources`.

        A `cuda_library` whose header is included is inferred. `!` removes an inferred dependency.
        """
    )


class IncludeDirsField(CheckedStrings):
    alias = "include_dirs"
    help = softwrap(
        """
        Folders to search for headers, relative to the BUILD file, or to the repository's root if
        they start with `//`. Dependents inherit them.
        """
    )

    @classmethod
    def check(cls, value: Any, address: Address) -> tuple[str, ...]:
        return field_checks.include_dirs(value, address.spec_path)


class DefinesField(CheckedStrings):
    alias = "defines"
    help = "Macros, as `NAME` or `NAME=value`, with no shell quoting. Dependents inherit them."
    check = checked_by(field_checks.defines)


class NvccFlagsField(CheckedStrings):
    alias = "nvcc_flags"
    help = "Arguments for nvcc, such as `--use_fast_math`. The defaults are `-O3 -std=c++17`."
    check = checked_by(flag_checks.nvcc_flags)


class HostFlagsField(CheckedStrings):
    alias = "host_flags"
    help = softwrap(
        """
        Arguments for gcc, which compiles C, C++ and the host half of CUDA sources. The defaults
        are `-O3 -std=c++17`, for a baseline processor.
        """
    )
    check = checked_by(flag_checks.host_flags)


class LinkFlagsField(CheckedStrings):
    alias = "link_flags"
    help = "Arguments for g++ when it links a binary that holds this target's code."
    check = checked_by(flag_checks.link_flags)


class CudaLibsField(CheckedStrings):
    alias = "cuda_libs"
    help = softwrap(
        f"""
        NVIDIA's libraries to compile and link against: `cuda` and `nvml` (the driver's, by stubs),
        {", ".join(f"`{name}`" for name in LIBS)}. `cublas` includes cuBLASLt. Dependents inherit
        them. The runtime is always linked where CUDA is used; naming `cudart` marks host code as
        using CUDA when its includes don't show it.
        """
    )
    check = checked_by(parse_cuda_libs)


SETTINGS_FIELDS = (
    IncludeDirsField,
    DefinesField,
    NvccFlagsField,
    HostFlagsField,
    LinkFlagsField,
    CudaLibsField,
)


class LanguagesField(Checked, Field):
    alias = "languages"
    default = None
    help = softwrap(
        f"""
        The language of sources whose names don't tell it, by glob, as in
        `{{"kernels/*.cpp": "cuda"}}`. The last glob that matches a file decides. The languages are
        {", ".join(f"`{name}`" for name in LANGUAGES)}.
        """
    )
    check = checked_by(field_checks.languages)

    @classmethod
    def compute_value(cls, raw_value: _RawMapping, address: Address) -> Any:
        return super().compute_value(raw_value, address)


class RdcField(BoolField):
    alias = "rdc"
    default = False
    help = softwrap(
        """
        Compile relocatable device code, so that kernels can call device functions of other files
        and of other `rdc` targets. The binary that holds them gets a device link.
        """
    )


class OpenMpField(BoolField):
    alias = "openmp"
    default = False
    help = "Compile host code with OpenMP, and ship its runtime."


class WhenField(CheckedString):
    alias = "when"
    help = softwrap(
        """
        Leave this target out of builds where a condition is false, such as
        `cuda>=12.8 and os!=windows`. Conditions read `cuda`, `sm`, `os`, `machine`, `platform`,
        `cpu` and `torch`.
        """
    )

    @classmethod
    def check(cls, value: Any, address: Address) -> Any:
        conditions.check(value)
        return value


class ConditionalField(Checked, Field):
    alias = "conditional"
    default = None
    help = softwrap(
        f"""
        Settings that apply only where a condition holds, such as
        `{{"cuda>=12.8": {{"nvcc_flags": ["--compress-mode=size"]}}}}`. They add to
        {", ".join(f"`{field.alias}`" for field in SETTINGS_FIELDS)}. The key `sources` picks, from
        this target's sources, files that are compiled only where the condition holds.
        """
    )

    @classmethod
    def compute_value(cls, raw_value: _RawConditional, address: Address) -> Any:
        return super().compute_value(raw_value, address)

    @classmethod
    def check(cls, value: Any, address: Address) -> Any:
        if not isinstance(value, Mapping) or not all(
            isinstance(key, str) and isinstance(item, Mapping) for key, item in value.items()
        ):
            raise CudaError(f'{value!r} is not of the form {{"condition": {{"field": [...]}}}}.')
        for condition in value:
            conditions.check(condition)
        return tuple(
            (condition, tuple(cls._setting(key, items, address) for key, items in settings.items()))
            for condition, settings in value.items()
        )

    @classmethod
    def _setting(cls, key: str, value: object, address: Address) -> tuple[str, tuple[str, ...]]:
        known = {field.alias: field for field in SETTINGS_FIELDS}
        if key != "sources" and key not in known:
            raise CudaError(f"{key!r} can't be conditional. Use sources, {', '.join(known)}.")
        values = field_checks.strings(value)
        return key, known[key].check(values, address) if key in known else values


class OnlyArchsField(CheckedStrings):
    alias = "only_archs"
    help = 'Compile for only these of the wheel\'s SMs, such as `[">=80"]` or `["90a", "100"]`.'

    @classmethod
    def check(cls, value: Any, address: Address) -> Any:
        parse_only_archs(value)
        return value


class PackageField(CheckedString):
    alias = "package"
    required = True
    help = "The folder in the wheel, as a dotted package name."
    check = checked_by(field_checks.dotted_name)


class PrebuiltPackageField(PackageField):
    required = False
    help = softwrap(
        """
        The folder in the wheel, as a dotted package name. Without it the libraries are linked
        against but not shipped, and the wheel must list them in `external_libraries`.
        """
    )


class DeviceCodeFormatField(StringField):
    alias = "format"
    default = nodes.FATBIN
    valid_choices = (nodes.FATBIN, nodes.CUBIN, nodes.PTX)
    help = softwrap(
        """
        For `k.cu`, `fatbin` ships `k.fatbin` with all of `archs` in it, `cubin` ships a file such
        as `k.sm_90.cubin` for each SM, and `ptx` one such as `k.compute_90.ptx` for each
        architecture.
        """
    )


class LibraryNameField(CheckedString):
    alias = "library_name"
    help = softwrap(
        """
        The file's name without `lib`, `.so` or `.dll`. `{cuda}` stands for the toolkit, as `131`,
        and `{cpu}` for the CPU variant. The default is the target's name.
        """
    )
    check = checked_by(field_checks.library_name)


class ExportsField(CheckedStrings):
    alias = "exports"
    help = softwrap(
        """
        Export only the symbols that match these patterns, such as `mylib_*` or `mylib::*`. By
        default, symbols have the linker's ordinary visibility.
        """
    )
    check = checked_by(field_checks.exports)


class CpuVariantsField(Checked, Field):
    alias = "cpu_variants"
    default = None
    help = softwrap(
        """
        Build the library once for each of `baseline`, `avx2` and `avx512` that is listed; the
        loader picks one. A dict gives the text for `{cpu}` in `library_name`, as in
        `{"baseline": "", "avx2": "_avx2"}`. aarch64 builds only the baseline.
        """
    )
    check = checked_by(field_checks.cpu_variants)

    @classmethod
    def compute_value(cls, raw_value: _RawVariants, address: Address) -> Any:
        return super().compute_value(raw_value, address)


class ModuleField(CheckedString):
    alias = "module"
    required = True
    help = "The module's full dotted name, such as `mypkg._core`."
    check = checked_by(field_checks.dotted_name)


class Abi3Field(BoolField):
    alias = "abi3"
    default = False
    help = softwrap(
        """
        Use the limited API of the oldest of the wheel's `pythons`, so that one build serves them
        all. Free-threaded Pythons have no stable ABI and still get builds of their own.
        """
    )


class BuildRequirementsField(CheckedStrings):
    alias = "build_requirements"
    help = softwrap(
        """
        Python packages whose headers the sources include, such as `pybind11==3.0.1`, `nanobind` or
        `numpy`. Pin them with `==`: a loose one is resolved once and then stays as it was cached.
        """
    )
    check = checked_by(field_checks.requirements)
