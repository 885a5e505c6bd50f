"""Runs `cuda_test` programs under `pants test`."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pants.core.goals.package import OutputPathField
from pants.core.goals.test import (
    TestDebugRequest,
    TestExtraEnv,
    TestFieldSet,
    TestRequest,
    TestResult,
    TestSubsystem,
)
from pants.core.target_types import FileSourceField
from pants.engine.addresses import Addresses
from pants.engine.env_vars import CompleteEnvironmentVars
from pants.engine.fs import AddPrefix, Digest, MergeDigests
from pants.engine.internals.session import SessionValues
from pants.engine.process import InteractiveProcess, Process, ProcessCacheScope
from pants.engine.target import HydrateSourcesRequest, TransitiveTargetsRequest
from pants.option.option_types import ArgsListOption, SkipOption
from pants.option.subsystem import Subsystem
from pants.util.logging import LogLevel

from pants_cuda.engine.compat.api import (
    add_prefix,
    collect_rules,
    concurrently,
    described_rule,
    digest_to_snapshot,
    execute_locally,
    hydrate_sources,
    implicitly,
    merge_digests,
    result_of_test,
    rule,
    targets_at,
    transitive_targets,
)
from pants_cuda.engine.local_rules import LocalCall, local_process
from pants_cuda.engine.subsystem import CudaSubsystem
from pants_cuda.errors import CudaError
from pants_cuda.programs.rules import (
    ProgramRequest,
    build_program,
    check_runs_here,
    libraries_folder,
    path_of,
)
from pants_cuda.sandbox.tool import encode
from pants_cuda.targets import programs as programs
from pants_cuda.targets.fields import CudaSourcesField
from pants_cuda.testing.files_rules import (
    OPTION,
    FolderListingRequest,
    TakeFilesRequest,
    list_folder,
    take_files,
)
from pants_cuda.testing.gpu_rules import GpuOrderRequest, order_gpus
from pants_cuda.testing.runner.launch_tool import LAUNCH, LaunchJob
from pants_cuda.testing.runner.layout import ROOT
from pants_cuda.testing.this_machine import can_build, host, why_it_cannot_run

_PROGRAMS = f"{ROOT}/programs"


class CudaTestSubsystem(Subsystem):
    options_scope = "cuda-test-runner"
    name = "each `cuda_test`"
    help = "How `cuda_test` programs are run. The options about GPUs are in `[cuda]`."

    skip = SkipOption("test")
    args = ArgsListOption(example="--gtest_filter=Softmax.*", passthrough=True)


@dataclass(frozen=True)
class CudaTestFieldSet(TestFieldSet):
    required_fields = (programs.CudaTestTimeoutField,)

    sources: CudaSourcesField
    toolchains: programs.ProgramToolchainsField
    platform: programs.ProgramPlatformField
    output_path: OutputPathField
    timeout: programs.CudaTestTimeoutField
    extra_env_vars: programs.CudaTestEnvVarsField


class CudaTestRequest(TestRequest):
    tool_subsystem = CudaTestSubsystem
    field_set_type = CudaTestFieldSet
    supports_debug = True


if TYPE_CHECKING:
    _Batch = Any
else:
    _Batch = CudaTestRequest.Batch


async def _from_folder(field_set: CudaTestFieldSet, option: str) -> Digest:
    path = path_of(field_set.output_path)
    folder = await list_folder(FolderListingRequest(option), **implicitly())
    if path not in folder.files:
        raise CudaError(
            f"{field_set.address}: {option} (`{OPTION}`) has no {path}. Put there what"
            f" `pants package {field_set.address}` wrote, with its folders."
        )
    home = posixpath.dirname(path)
    needed = (
        file
        for file in folder.files
        if file.startswith(posixpath.join(home, libraries_folder(path), ""))
        or (posixpath.dirname(file) == home and ".so" in posixpath.basename(file))
    )
    taken = await take_files(TakeFilesRequest(folder.path, (path, *needed)), **implicitly())
    return taken.digest


async def _data_files(field_set: CudaTestFieldSet) -> list[Digest]:
    targets = await transitive_targets(
        TransitiveTargetsRequest([field_set.address]), **implicitly()
    )
    data = [target for target in targets.dependencies if target.has_field(FileSourceField)]
    requests = [
        HydrateSourcesRequest(t[FileSourceField], for_sources_types=(FileSourceField,))
        for t in data
    ]
    hydrated = await concurrently(hydrate_sources(r, **implicitly()) for r in requests)
    return [sources.snapshot.digest for sources in hydrated]


@dataclass(frozen=True)
class LaunchRequest:
    field_set: CudaTestFieldSet
    debug: bool


@dataclass(frozen=True)
class Launch:
    process: Process


@rule
async def prepare_launch(
    request: LaunchRequest,
    cuda: CudaSubsystem,
    options: CudaTestSubsystem,
    test: TestSubsystem,
    extra: TestExtraEnv,
    session: SessionValues,
) -> Launch:
    field_set, address = request.field_set, request.field_set.address
    (target,) = await targets_at(Addresses([address]))
    reason = (
        None
        if can_build()
        else why_it_cannot_run([field_set.platform.value], host(), cuda.test_from)
    )
    gpu = await order_gpus(GpuOrderRequest(target, field_set.toolchains, reason), **implicitly())
    digests = [gpu.digest]
    if not gpu.order.shortfall:
        check_runs_here(field_set.platform, address)
        if cuda.test_from:
            digest = await _from_folder(field_set, cuda.test_from)
        else:
            program = await build_program(ProgramRequest(address), **implicitly())
            digest = program.digest
        digests.append(await add_prefix(AddPrefix(digest, _PROGRAMS)))
        digests += await _data_files(field_set)
    own = session[CompleteEnvironmentVars].get_subset(field_set.extra_env_vars.sorted())
    report = f"{address.path_safe_spec}.xml"
    job = LaunchJob(
        gpu.order,
        (f"{_PROGRAMS}/{path_of(field_set.output_path)}", *options.args),
        {**extra.env, **own},
        # The tool keeps the time, so that waiting for a GPU doesn't count.
        None if request.debug else field_set.timeout.calculate_from_global_options(test),
        report,
    )
    call = LocalCall(
        LAUNCH,
        encode(job),
        f"Run {address}",
        digest=await merge_digests(MergeDigests(digests)),
        outputs=(report,),
        scope=ProcessCacheScope.PER_SESSION if test.force else ProcessCacheScope.SUCCESSFUL,
    )
    return Launch(await local_process(call))


@described_rule(desc="Run cuda_test", level=LogLevel.DEBUG)
async def run_cuda_test(batch: _Batch, test: TestSubsystem) -> TestResult:
    field_set = batch.single_element
    launch = await prepare_launch(LaunchRequest(field_set, debug=False), **implicitly())
    result = await execute_locally(launch.process)
    reports = await digest_to_snapshot(result.output_digest)
    return result_of_test(result, field_set.address, test.output, reports)


@rule
async def debug_cuda_test(batch: _Batch) -> TestDebugRequest:
    launch = await prepare_launch(LaunchRequest(batch.single_element, debug=True), **implicitly())
    return TestDebugRequest(
        InteractiveProcess.from_process(launch.process, forward_signals_to_process=False)
    )


def rules() -> Any:
    return (*collect_rules(), *CudaTestRequest.rules())
