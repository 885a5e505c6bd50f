"""The targets that build native code and wheels."""

from __future__ import annotations

from pants.core.goals.package import OutputPathField
from pants.engine.target import COMMON_TARGET_FIELDS, Target
from pants.util.strutil import softwrap

from pants_cuda.engine.compat.api import EnvironmentField
from pants_cuda.model import nodes
from pants_cuda.targets import fields, wheel_fields
from pants_cuda.targets.torch import TorchApiField, TorchField

COMPILED_FIELDS = (
    *COMMON_TARGET_FIELDS,
    fields.CudaDependenciesField,
    *fields.SETTINGS_FIELDS,
    fields.LanguagesField,
    fields.RdcField,
    fields.OpenMpField,
    fields.OnlyArchsField,
    fields.ConditionalField,
)


class NativeTarget(Target):
    kind: str


class CudaLibrary(NativeTarget):
    alias = "cuda_library"
    kind = nodes.LIBRARY
    core_fields = (*COMPILED_FIELDS, fields.LibrarySourcesField, fields.WhenField, TorchApiField)
    help = softwrap(
        """
        CUDA, C++ and C sources that are linked into whatever depends on them. Host-only and
        header-only libraries are fine. The wheel chooses the toolkit, SMs and platform.
        """
    )


class CudaSharedLibrary(NativeTarget):
    alias = "cuda_shared_library"
    kind = nodes.SIDECAR
    core_fields = (
        *COMPILED_FIELDS,
        fields.CudaSourcesField,
        fields.WhenField,
        fields.PackageField,
        fields.LibraryNameField,
        fields.ExportsField,
        fields.CpuVariantsField,
        TorchApiField,
    )
    help = softwrap(
        """
        A sidecar: a shared library that knows nothing of Python. Its package gets a
        `_cuda_loader.py`, whose `load()` returns the right build for the machine.
        """
    )


class CudaExtension(NativeTarget):
    alias = "cuda_extension"
    kind = nodes.EXTENSION
    core_fields = (
        *COMPILED_FIELDS,
        fields.CudaSourcesField,
        fields.WhenField,
        fields.ModuleField,
        fields.Abi3Field,
        fields.BuildRequirementsField,
        TorchApiField,
        fields.ExportsField,
    )
    help = softwrap(
        """
        A CPython extension module, which may hold kernels or link sidecars. Only the sources that
        include Python's headers are compiled again for each Python.
        """
    )


class CudaDeviceCode(NativeTarget):
    alias = "cuda_device_code"
    kind = nodes.DEVICE_CODE
    core_fields = (
        *(f for f in COMPILED_FIELDS if f not in (fields.LinkFlagsField, fields.OpenMpField)),
        fields.CudaSourcesField,
        fields.WhenField,
        fields.PackageField,
        fields.DeviceCodeFormatField,
    )
    help = softwrap(
        """
        CUDA sources that ship as fatbins, cubins or PTX, for code that loads them through the
        driver. Their host code isn't compiled, and they bring no runtime into the wheel.
        """
    )


class CudaPrebuiltLibrary(NativeTarget):
    alias = "cuda_prebuilt_library"
    kind = nodes.PREBUILT
    core_fields = (
        *COMMON_TARGET_FIELDS,
        fields.PrebuiltSourcesField,
        fields.CudaDependenciesField,
        fields.PrebuiltPackageField,
        fields.IncludeDirsField,
        fields.DefinesField,
        fields.CudaLibsField,
        fields.WhenField,
    )
    help = softwrap(
        """
        Libraries built elsewhere, to link against or to ship. They are audited like our own, and
        the loader reads names such as `libx_cuda118.so` and `libx_rocm72.so`.
        """
    )


class WheelOutputPathField(OutputPathField):
    default = None
    help = "The folder below `dist/` to write the wheels to. By default they go in `dist/` itself."

    def value_or_default(self, *, file_ending: str | None) -> str:
        """The folder. Pants asks every package for this, to find what a Dockerfile copies."""
        return str(self.value or "")


class CudaWheel(Target):
    alias = "cuda_wheel"
    core_fields = (
        *COMMON_TARGET_FIELDS,
        wheel_fields.PyprojectField,
        wheel_fields.WheelDependenciesField,
        wheel_fields.ToolchainsField,
        TorchField,
        wheel_fields.ArchsField,
        wheel_fields.SharePtxField,
        wheel_fields.PlatformsField,
        wheel_fields.PythonsField,
        wheel_fields.CudaRuntimeField,
        wheel_fields.BundleLibsField,
        wheel_fields.RequiresField,
        wheel_fields.VersionField,
        wheel_fields.LocalVersionField,
        wheel_fields.CpuVariantField,
        wheel_fields.ExternalLibrariesField,
        wheel_fields.MaxSizeField,
        WheelOutputPathField,
        EnvironmentField,
    )
    help = "Audited wheels, one for each platform and Python, which `pants package` writes."
