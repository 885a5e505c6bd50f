"""The steps that only a thinned compile has."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from pants.engine.fs import Digest
from pants.util.frozendict import FrozenDict
from pants.util.logging import LogLevel

from pants_cuda.compile import command
from pants_cuda.compile.nvcc.front_tool import PreprocessedSource
from pants_cuda.compile.source import SourceRequest
from pants_cuda.compile.thin import thinner
from pants_cuda.compile.thin.cuda_tool import PREPROCESS_AND_THIN, ThinJob
from pants_cuda.compile.thin.cudafe_tool import SPLIT_OFF_HOST_CODE
from pants_cuda.compile.thin.cxx_tool import PREPROCESS_CXX, TEXT
from pants_cuda.engine.compat.api import collect_rules, rule
from pants_cuda.engine.replies import Reply
from pants_cuda.engine.tool_rules import Sandbox, run_steps, run_tool, text_files
from pants_cuda.facts.languages import CUDA, CXX
from pants_cuda.facts.platforms import LINUX_X86_64
from pants_cuda.model.toolchain import HostCompiler
from pants_cuda.sandbox.layout import BUILD_CPYTHON, GCC, HEADERS, LAUNCHER, NVCC, THINNER, WORK
from pants_cuda.sandbox.steps import Steps
from pants_cuda.toolchain.launcher_rules import build_helper
from pants_cuda.toolchain.part_rules import fetch_part


@dataclass(frozen=True)
class Thinner:
    digest: Digest


@rule
async def build_thinner(host: HostCompiler) -> Thinner:
    gcc = await fetch_part(host.part(LINUX_X86_64))
    return Thinner(await build_helper(gcc, "compile/thin/data", thinner.PROGRAM, ("-O2",)))


def may_thin(request: SourceRequest) -> bool:
    """Whether a source's language and flags allow thinning.

    Debug information describes unused types too.
    """
    settings, language = request.unit.settings, request.unit.language
    if not thinner.allows(command.gcc_words(settings)):
        return False
    if language == CUDA:
        staged = request.staged and request.split_cicc
        return staged and not request.device_only and not command.imports_macros(settings)
    return language == CXX and not command.wants_debug_info(settings)


def _first_sandbox(request: SourceRequest, steps: Steps, output: str) -> Sandbox:
    assert request.thinner
    sandbox = request.sandbox((*request.files, *text_files(steps.texts)), output)
    mounts = FrozenDict({**sandbox.mounts, THINNER: request.thinner})
    return replace(sandbox, mounts=mounts, keeps_failure=request.keeps_failure)


def without_headers(request: SourceRequest) -> SourceRequest:
    """The request less the headers of Python and PyTorch.

    The keys of the steps after the first then hold neither.
    """
    mounts = {k: v for k, v in request.mounts.items() if k in (GCC, NVCC, HEADERS, LAUNCHER)}
    files = (file for file in request.files if not file.path.startswith(f"{BUILD_CPYTHON}/"))
    return replace(request, mounts=FrozenDict(mounts), files=tuple(files))


async def preprocess_cuda(request: SourceRequest, steps: Steps) -> Reply[PreprocessedSource]:
    return await run_tool(
        PREPROCESS_AND_THIN,
        ThinJob(steps.commands[0], not command.wants_debug_info(request.unit.settings)),
        request.describe("Preprocess"),
        _first_sandbox(request, steps, f"{WORK}/"),
        threads=len(request.unit.archs.virtuals) + 1,
    )


async def run_cudafe(request: SourceRequest, first: Reply[PreprocessedSource]) -> Reply[str]:
    """Runs cudafe++, which writes the module's id, and the host's source in packed form."""
    assert first.answer.plan
    front = first.answer.plan.front
    text = first.output(f"{front.input}.zst")
    sandbox = request.nvcc_sandbox((text,), front.module_id, f"{front.host_source}.zst")
    description = request.describe("Parse", " for the host")
    return await run_tool(SPLIT_OFF_HOST_CODE, front, description, sandbox)


async def preprocess_cxx(request: SourceRequest) -> Reply[str]:
    steps = command.preprocessing_steps(request.unit, TEXT)
    sandbox = _first_sandbox(request, steps, f"{TEXT}.zst")
    return await run_tool(PREPROCESS_CXX, steps, request.describe("Preprocess"), sandbox)


async def compile_cxx(request: SourceRequest, first: Reply[str]) -> Reply[str]:
    """Compiles the thinned text.

    The repository's files go along, for `.incbin` and for the lines that warnings quote.
    """
    bare = without_headers(request)
    sandbox = bare.sandbox((*bare.files, first.output(f"{TEXT}.zst")), command.OBJECT)
    sandbox = replace(sandbox, mounts=FrozenDict({m: bare.mounts[m] for m in (GCC, LAUNCHER)}))
    steps = command.steps_after_preprocessing(request.unit, TEXT)
    return await run_steps(steps, request.describe("Compile"), sandbox, level=LogLevel.INFO)


def rules() -> Any:
    return collect_rules()
