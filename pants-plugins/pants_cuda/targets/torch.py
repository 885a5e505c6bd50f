"""The `cuda_torch` target, and the fields by which other targets use PyTorch."""

from __future__ import annotations

from pants.engine.target import (
    COMMON_TARGET_FIELDS,
    SpecialCasedDependencies,
    StringField,
    Target,
)
from pants.util.strutil import softwrap

from pants_cuda.facts.torch_lock import check_torch_version, shipped_torch_locks
from pants_cuda.model.torch import FULL, STABLE
from pants_cuda.targets.fields import CheckedString, checked_by
from pants_cuda.targets.toolchain import LockField


class TorchVersionField(CheckedString):
    alias = "version"
    required = True
    help = softwrap(
        f"""
        The PyTorch release. PyPI's builds of
        {", ".join(f"`{lock.version}`" for lock in shipped_torch_locks())} work as they are. For
        any other, such as `2.11.0+cu128` from an index in `[python-repos].indexes`, run
        `pants cuda-lock` once.
        """
    )
    check = checked_by(check_torch_version)


class TorchLockField(LockField):
    pass


class CudaTorch(Target):
    alias = "cuda_torch"
    core_fields = (*COMMON_TARGET_FIELDS, TorchVersionField, TorchLockField)
    help = "A pinned PyTorch release to build against. It is never installed."


class TorchApiField(StringField):
    alias = "torch_api"
    valid_choices = (FULL, STABLE)
    help = softwrap(
        """
        The interface of PyTorch that the sources use, which the targets that depend on them
        inherit. `full` is what `torch.utils.cpp_extension` gives, and needs a wheel for each
        release. `stable` is `torch/csrc/stable`, and one wheel serves all later releases.
        """
    )


class TorchField(SpecialCasedDependencies):
    alias = "torch"
    help = softwrap(
        """
        The `cuda_torch` targets to build against. With `torch_api="full"`, each gets its own
        wheels, built with the one of `toolchains` that suits its CUDA. With `"stable"`, the oldest
        is the oldest that the wheel supports.
        """
    )
