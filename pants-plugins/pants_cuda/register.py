"""Builds Python wheels from CUDA sources, with no CUDA toolkit or compiler installed."""

from __future__ import annotations

from typing import Any

from pants.backend.python import register as python

import pants_cuda.engine.compat.libraries  # noqa: F401
from pants_cuda.backend import dot_folder_rules, pass_rules, workbench_rules
from pants_cuda.backend import rules as backend_rules
from pants_cuda.backend import source_rules as project_source_rules
from pants_cuda.backend.pinned import rules as pinned_rules
from pants_cuda.compile import input_rules, mount_rules, source_rules
from pants_cuda.compile import rules as compile_rules
from pants_cuda.compile.nvcc import cicc_rules
from pants_cuda.compile.nvcc import stage_rules as nvcc_rules
from pants_cuda.compile.thin import rules as thin_rules
from pants_cuda.dependents import rules as dependent_rules
from pants_cuda.engine import dist, download_rules, local_rules, progress_rules, tool_rules
from pants_cuda.engine.checkout import fresh_rules, path_rules
from pants_cuda.engine.remote import remote_rules, shard_rules
from pants_cuda.goals import (
    compile_commands_goal,
    lock_goal,
    plan_goal,
    publish_rules,
    shard_goal,
    tailor_rules,
)
from pants_cuda.goals.develop import develop_goal
from pants_cuda.goals.index import index_goal
from pants_cuda.goals.inspect import inspect_goal
from pants_cuda.goals.share_ptx import share_ptx_goal
from pants_cuda.graph import inference_rules
from pants_cuda.graph import input_rules as graph_input_rules
from pants_cuda.graph import rules as graph_rules
from pants_cuda.link import rules as link_rules
from pants_cuda.link import supply_rules
from pants_cuda.matrix import check_rules, project_rules
from pants_cuda.matrix import rules as matrix_rules
from pants_cuda.metadata import rules as metadata_rules
from pants_cuda.programs import rules as program_rules
from pants_cuda.targets import native as targets
from pants_cuda.targets import test_fields as testing_fields
from pants_cuda.targets.locked import CudaLockedLibrary
from pants_cuda.targets.programs import CudaBinary, CudaTest
from pants_cuda.targets.project import CudaCMakeProject, CudaProject
from pants_cuda.targets.source import CudaSource
from pants_cuda.targets.toolchain import CudaToolchain
from pants_cuda.targets.torch import CudaTorch
from pants_cuda.testing import program_rules as testing_rules
from pants_cuda.testing import rules as pytest_rules
from pants_cuda.toolchain import launcher_rules, part_rules, torch_rules
from pants_cuda.toolchain import rules as toolchain_rules
from pants_cuda.wheel import rules as wheel_rules

_RULE_MODULES = (
    python,
    dist,
    local_rules,
    remote_rules,
    shard_rules,
    tool_rules,
    fresh_rules,
    path_rules,
    progress_rules,
    graph_input_rules,
    graph_rules,
    download_rules,
    part_rules,
    launcher_rules,
    toolchain_rules,
    torch_rules,
    lock_goal,
    plan_goal,
    compile_commands_goal,
    develop_goal,
    index_goal,
    inspect_goal,
    publish_rules,
    shard_goal,
    share_ptx_goal,
    inference_rules,
    tailor_rules,
    input_rules,
    mount_rules,
    cicc_rules,
    nvcc_rules,
    thin_rules,
    source_rules,
    compile_rules,
    supply_rules,
    link_rules,
    project_source_rules,
    dot_folder_rules,
    pinned_rules,
    workbench_rules,
    pass_rules,
    backend_rules,
    matrix_rules,
    check_rules,
    project_rules,
    metadata_rules,
    wheel_rules,
    dependent_rules,
    testing_fields,
    pytest_rules,
    program_rules,
    testing_rules,
)


def rules() -> list[Any]:
    return [rule for module in _RULE_MODULES for rule in module.rules()]


def target_types() -> list[Any]:
    return [
        *python.target_types(),
        CudaToolchain,
        CudaTorch,
        targets.CudaLibrary,
        targets.CudaSharedLibrary,
        targets.CudaExtension,
        targets.CudaDeviceCode,
        targets.CudaPrebuiltLibrary,
        CudaLockedLibrary,
        CudaSource,
        CudaProject,
        CudaCMakeProject,
        targets.CudaWheel,
        CudaBinary,
        CudaTest,
    ]
