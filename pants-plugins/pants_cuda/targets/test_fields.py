"""The fields that tie tests to a wheel and to GPUs."""

from __future__ import annotations

from typing import Any

from pants.backend.python.target_types import PythonTestsGeneratorTarget, PythonTestTarget
from pants.engine.addresses import Address
from pants.engine.target import (
    BoolField,
    Field,
    IntField,
    SpecialCasedDependencies,
    Target,
    ValidNumbers,
)

from pants_cuda.engine.compat.api import generator_field
from pants_cuda.errors import CudaError
from pants_cuda.facts.gpus import GpuNeeds, parse_capability
from pants_cuda.targets.fields import Checked, checked_by


class CudaWheelField(SpecialCasedDependencies):
    alias = "cuda_wheel"
    help = "The `cuda_wheel` to test. It is installed, and imported in place of its sources."

    @classmethod
    def compute_value(cls, raw_value: str | None, address: Address) -> Any:
        addresses = [raw_value] if isinstance(raw_value, str) else raw_value
        return super().compute_value(addresses, address)


class RequiresGpuField(BoolField):
    alias = "requires_gpu"
    default = False
    help = "Skip these tests on a machine with no GPU, or fail them under `--cuda-require-gpu`."


class MinCapabilityField(Checked, Field):
    alias = "min_compute_capability"
    default = None
    help = 'Run only on GPUs of at least this compute capability, such as `"8.0"`.'
    check = checked_by(parse_capability)

    @classmethod
    def compute_value(cls, raw_value: str | None, address: Address) -> Any:
        return super().compute_value(raw_value, address)


class GpuCountField(IntField):
    alias = "gpu_count"
    default = 1
    valid_numbers = ValidNumbers.positive_only
    help = "How many GPUs the tests get, in `CUDA_VISIBLE_DEVICES`. With fewer they are skipped."


def needs_of(target: Target) -> GpuNeeds | None:
    needs = GpuNeeds(target.get(GpuCountField).value, target.get(MinCapabilityField).value)
    if target.get(RequiresGpuField).value:
        return needs
    if needs != GpuNeeds():
        field = MinCapabilityField if needs.capability else GpuCountField
        raise CudaError(
            f"{target.address}, field `{field.alias}`: it is for tests that use a GPU. Set"
            " `requires_gpu=True`, or leave it out."
        )
    return None


def rules() -> Any:
    fields = (CudaWheelField, RequiresGpuField, MinCapabilityField, GpuCountField)
    return [
        *(PythonTestTarget.register_plugin_field(field) for field in fields),
        *(generator_field(PythonTestsGeneratorTarget, field) for field in fields),
    ]
