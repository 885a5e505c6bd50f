"""The targets that build native programs."""

from __future__ import annotations

from typing import Any

from pants.core.goals.package import OutputPathField
from pants.core.goals.run import RestartableField
from pants.core.goals.test import TestExtraEnvVarsField, TestTimeoutField
from pants.engine.target import StringField
from pants.util.strutil import softwrap

from pants_cuda.engine.compat.api import EnvironmentField
from pants_cuda.facts.platforms import DEFAULT_PLATFORM, PLATFORMS
from pants_cuda.model import nodes
from pants_cuda.targets import fields, wheel_fields
from pants_cuda.targets.native import COMPILED_FIELDS, NativeTarget
from pants_cuda.targets.test_fields import GpuCountField, MinCapabilityField, RequiresGpuField


class ProgramToolchainsField(wheel_fields.ToolchainsField):
    help = softwrap(
        """
        A list of one `cuda_toolchain` to build with, or none for a program with no CUDA. Use
        `parametrize` to build with several.
        """
    )


class ProgramPlatformField(StringField):
    alias = "platform"
    default = DEFAULT_PLATFORM
    valid_choices = tuple(tag for tag, platform in PLATFORMS.items() if not platform.windows)
    help = "The platform that the program is for. Only one for this machine can be run or tested."


class ProgramRuntimeField(wheel_fields.CudaRuntimeField):
    default = "static"
    valid_choices: Any = ("static", "bundle", "system")
    help = softwrap(
        """
        Where the CUDA runtime comes from. `static` links it in and `bundle` puts it beside the
        program; both put the `cuda_libs` in use beside it. `system` leaves them all to the machine.
        """
    )


class CudaTestRequiresGpuField(RequiresGpuField):
    default = True


class CudaTestTimeoutField(TestTimeoutField):
    pass


class CudaTestEnvVarsField(TestExtraEnvVarsField):
    pass


_PROGRAM_FIELDS = (
    *COMPILED_FIELDS,
    fields.CudaSourcesField,
    ProgramToolchainsField,
    wheel_fields.ArchsField,
    ProgramPlatformField,
    ProgramRuntimeField,
    OutputPathField,
    EnvironmentField,
)


class CudaBinary(NativeTarget):
    alias = "cuda_binary"
    kind = nodes.PROGRAM
    core_fields = (*_PROGRAM_FIELDS, RestartableField)
    help = softwrap(
        """
        A native program, for `pants run` and `pants package`. The shared libraries that it needs
        are put beside it.
        """
    )


class CudaTest(NativeTarget):
    alias = "cuda_test"
    kind = nodes.PROGRAM
    core_fields = (
        *_PROGRAM_FIELDS,
        CudaTestRequiresGpuField,
        MinCapabilityField,
        GpuCountField,
        CudaTestTimeoutField,
        CudaTestEnvVarsField,
    )
    help = softwrap(
        """
        A native program that `pants test` runs, and that passes if it exits with 0. The `files`
        that it depends on are at their paths from its working folder.
        """
    )
