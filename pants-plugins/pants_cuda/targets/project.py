"""The targets that build an existing project with its own build."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Mapping
from typing import Any, Optional, Union

from pants.engine.addresses import Address
from pants.engine.target import (
    COMMON_TARGET_FIELDS,
    BoolField,
    Dependencies,
    Field,
    InvalidTargetException,
    MultipleSourcesField,
    StringSequenceField,
    Target,
)
from pants.util.strutil import softwrap

from pants_cuda.errors import CudaError
from pants_cuda.targets import field_checks, fields
from pants_cuda.targets.fields import Checked, CheckedString, CheckedStrings, checked_by
from pants_cuda.targets.source import DownloadsField, OriginField
from pants_cuda.targets.torch import TorchApiField

# `pants help` evaluates the hints of `compute_value`, and Python 3.9 has no `|` for this.
_RawMapping = Optional[dict[str, str]]
_RawSettings = Optional[dict[str, Union[str, list[str]]]]


class ProjectSourcesField(MultipleSourcesField):
    default = ("**/*", "!**/BUILD", "!**/BUILD.*")
    uses_source_roots = False
    help = softwrap(
        """
        All that the project's build reads, as globs relative to the BUILD file. `!` excludes. An
        edit to one of these files runs the build again, and compiles only what has changed.
        """
    )


def _subdirectory(value: str) -> str:
    if (folder := posixpath.normpath(value)).partition("/")[0] in ("", ".."):
        raise CudaError(f"{value!r} is outside the project. Write a folder such as python.")
    return folder


class SubdirectoryField(CheckedString):
    alias = "subdirectory"
    help = softwrap(
        """
        The folder of `sources` or of `origin` that holds `pyproject.toml` or `setup.py`, if that
        isn't the top one.
        """
    )
    check = checked_by(_subdirectory)


class ProjectDependenciesField(Dependencies):
    help = softwrap(
        """
        Targets with more files for the build to read, such as `files` in another folder or a
        `shell_command`. They lie at their paths from the repository's root. The build also finds
        each `cuda_locked_library` here.
        """
    )


def _arguments(values: Iterable[str]) -> tuple[str, ...]:
    values = tuple(values)
    for value in values:
        if not value or re.search(r"[\r\n\0]", value):
            raise CudaError(f"{value!r} is not an argument. Give one an item, on one line.")
    return values


class CMakeArgsField(CheckedStrings):
    alias = "cmake_args"
    help = softwrap(
        """
        Arguments for CMake, such as `-DGGML_CUDA=ON`, which come after those in
        `[tool.scikit-build]`. `{sms}` stands for the wheel's SMs, as `80;90`; `{archs}` for the
        same in CMake's spelling, as `80-real;90`; `{cuda}` for the toolkit, as `131`; and
        `{source}` for the folder of the BUILD file.
        """
    )
    check = checked_by(_arguments)


class InstallField(Checked, Field):
    alias = "install"
    default = None
    help = softwrap(
        """
        Globs of paths in the backend's own wheel, each with the folder to move those files to, such
        as `{"bin/libggml-cpu-*": "llama_cpp/lib"}`.
        """
    )

    @classmethod
    def compute_value(cls, raw_value: _RawMapping, address: Address) -> Any:
        return super().compute_value(raw_value, address)

    @classmethod
    def check(cls, value: Any, address: Address) -> tuple[tuple[str, str], ...]:
        if not isinstance(value, Mapping):
            raise CudaError(f'{value!r} is not of the form {{"glob": "folder"}}.')
        folders = [posixpath.normpath(f) for f in field_checks.strings(list(value.values()))]
        for folder in folders:
            if folder.partition("/")[0] in ("", ".."):
                raise CudaError(f"{folder!r} is outside the wheel. Write a folder such as pkg/lib.")
        names = field_checks.strings(list(value))
        return tuple((name, "" if f == "." else f) for name, f in zip(names, folders))


class CMakeInstallField(InstallField):
    help = softwrap(
        """
        Globs of CMake's target names, each with its folder in the wheel, such as
        `{"ggml-cpu-*": "llama_cpp/lib"}`. These targets ship there, whatever the install rules say.
        """
    )


class ExcludeField(CheckedStrings):
    alias = "exclude"
    help = softwrap(
        """
        Paths to leave out of the wheel, as in a `.gitignore` file, such as `include/**` or
        `*.pc`.
        """
    )
    check = checked_by(tuple)


class SkipCommandsField(StringSequenceField):
    alias = "skip_commands"
    help = softwrap(
        """
        Custom commands not to run, as globs of a custom target's name or of an output's file name,
        such as `*.pyi`. What they would have made is left out of the wheel.
        """
    )


def _requirements(values: Iterable[str]) -> tuple[str, ...]:
    """Checks a project's `build_requirements`.

    pip installs these on the build's own Python, so extras and markers mean what they say.
    """
    values = _arguments(values)
    field_checks.requirements(re.sub(r"\[[\w, .-]*\]|;.*", "", value) for value in values)
    return values


class ProjectRequirementsField(fields.BuildRequirementsField):
    help = softwrap(
        """
        Python packages for the build, such as `setuptools==80.9.0`. Each adds to
        `[build-system].requires`, or replaces its namesake there. Pin them with `==`: a loose one
        is resolved once and then stays as it was cached.
        """
    )
    check = checked_by(_requirements)


def _named_texts(value: object, name_pattern: str) -> tuple[tuple[str, tuple[str, ...]], ...]:
    if not isinstance(value, Mapping):
        raise CudaError(f'{value!r} is not of the form {{"NAME": "value"}}.')
    for name, text in value.items():
        if not isinstance(name, str) or not re.fullmatch(name_pattern, name):
            raise CudaError(f"{name!r} can't be a name here. Correct it.")
        texts = text if isinstance(text, (list, tuple)) else [text]
        if not all(isinstance(item, str) and "\0" not in item for item in texts):
            raise CudaError(f"the value of {name} is {text!r}. Write it as a string.")
    return tuple((n, (t,) if isinstance(t, str) else tuple(t)) for n, t in value.items())


class EnvField(Checked, Field):
    alias = "env"
    default = None
    help = softwrap(
        """
        Variables for the build, which sees none of this machine's, such as
        `{"MAMBA_FORCE_BUILD": "TRUE"}`. In a value, `{sms}` stands for the wheel's SMs, as `80;90`;
        `{archs}` for the same in CMake's spelling, as `80-real;90`; `{cuda}` for the toolkit, as
        `131`; and `{source}` for the folder of the BUILD file.
        """
    )

    @classmethod
    def compute_value(cls, raw_value: _RawMapping, address: Address) -> Any:
        return super().compute_value(raw_value, address)

    @classmethod
    def check(cls, value: Any, address: Address) -> Any:
        variables = _named_texts(value, r"[A-Za-z_]\w*")
        for name, _ in variables:
            if not isinstance(value[name], str):
                raise CudaError(f"the value of {name} is {value[name]!r}. Write it as a string.")
        return variables


class ConfigSettingsField(Checked, Field):
    alias = "config_settings"
    default = None
    help = softwrap(
        """
        Settings for the project's backend, as pip takes them with `-C`, such as
        `{"cmake.define.GGML_CUDA": "ON"}`. A value may be a list, and is filled in as in `env`.
        """
    )

    @classmethod
    def compute_value(cls, raw_value: _RawSettings, address: Address) -> Any:
        return super().compute_value(raw_value, address)

    @classmethod
    def check(cls, value: Any, address: Address) -> Any:
        return _named_texts(value, r"[^\s\0]+")


class PortableField(StringSequenceField):
    alias = "portable"
    help = softwrap(
        """
        Programs and modules that a cross build runs, and whose results are the same on every
        platform, as globs of their names with no suffix. A build for x86-64 Linux then runs in
        their place, though their sources have `long` or test the platform.
        """
    )


class KeepArchsField(BoolField):
    alias = "keep_archs"
    default = False
    help = softwrap(
        """
        Whether to build all the SMs that the project names in its calls of nvcc. If not, a list of
        its own gives way to the wheel's `archs`, and only what is particular to a module is kept.
        """
    )


class CMakeKeepArchsField(KeepArchsField):
    default = True


class ProjectTorchApiField(TorchApiField):
    help = softwrap(
        """
        The interface of PyTorch that the project uses, if the wheel has a `torch`. By default it is
        `full`, which needs a wheel for each release. `stable` is `torch/csrc/stable`, and one wheel
        serves all later releases.
        """
    )


class ProjectConditionalField(fields.ConditionalField):
    settings: tuple[Any, ...] = (EnvField, ConfigSettingsField, InstallField, ExcludeField)
    help = softwrap(
        """
        More `env`, `config_settings`, `install` and `exclude` for where a condition holds, such as
        `{"os==windows": {"env": {"USE_OPENMP": "0"}}}`.
        """
    )

    @classmethod
    def _setting(cls, key: str, value: object, address: Address) -> tuple[str, Any]:
        for field in cls.settings:
            if key == field.alias:
                lists = issubclass(field, CheckedStrings)
                return key, field.check(field_checks.strings(value) if lists else value, address)
        known = ", ".join(field.alias for field in cls.settings)
        raise CudaError(f"{key!r} can't be conditional. Use one of {known}.")


class CMakeConditionalField(ProjectConditionalField):
    settings = (CMakeArgsField, EnvField, InstallField, ExcludeField)
    help = softwrap(
        """
        More `cmake_args`, `env`, `install` and `exclude` for where a condition holds, such as
        `{"os==windows": {"cmake_args": ["-DGGML_OPENMP=OFF"]}}`.
        """
    )


class ProjectCudaLibsField(fields.CudaLibsField):
    help = softwrap(
        """
        More of NVIDIA's libraries for the build to find in the toolkit's folders, such as `cudnn`,
        `nccl` or `cupti`. cuBLAS and the other usual ones are always there.
        """
    )


_SHARED_FIELDS = (
    *COMMON_TARGET_FIELDS,
    ProjectSourcesField,
    ProjectDependenciesField,
    DownloadsField,
    EnvField,
    ExcludeField,
    ProjectRequirementsField,
    ProjectCudaLibsField,
    PortableField,
    fields.WhenField,
)


class ProjectTarget(Target):
    """Builds itself, and has its compiles made by the plugin."""

    @property
    def folder(self) -> str:
        """Where its backend runs, from the repository's root."""
        inner = self.get(SubdirectoryField).value or "."
        return str(posixpath.normpath(f"/{self.address.spec_path}/{inner}").lstrip("/"))

    @property
    def has_origin(self) -> bool:
        return self.has_field(OriginField) and bool(self[OriginField].value)

    def validate(self) -> None:
        if self.has_origin and self[ProjectSourcesField].value != ProjectSourcesField.default:
            raise InvalidTargetException(
                f"{self.address} has both `origin` and `sources`. Remove `sources`. More files can"
                " come from `dependencies`, or from the `patches` of the cuda_source."
            )


class CudaProject(ProjectTarget):
    alias = "cuda_project"
    core_fields = (
        *_SHARED_FIELDS,
        OriginField,
        SubdirectoryField,
        ConfigSettingsField,
        InstallField,
        KeepArchsField,
        ProjectTorchApiField,
        ProjectConditionalField,
    )
    help = softwrap(
        """
        An existing Python project, unchanged, whose `pyproject.toml` or `setup.py` is beside the
        BUILD file. Its own backend builds it, with the plugin's cached compiles, and gives the
        `cuda_wheel` its files and its metadata.
        """
    )


class CudaCMakeProject(ProjectTarget):
    alias = "cuda_cmake_project"
    core_fields = (
        *_SHARED_FIELDS,
        CMakeArgsField,
        CMakeInstallField,
        SkipCommandsField,
        CMakeKeepArchsField,
        TorchApiField,
        CMakeConditionalField,
    )
    help = softwrap(
        """
        An existing CMake project, unchanged, whose `CMakeLists.txt` is beside the BUILD file. It is
        built as a `cuda_project` with scikit-build-core, so it needs no Python backend of its own,
        and can be part of a larger `cuda_wheel`.
        """
    )
