"""Probes the GPUs once a run, and settles what each test is to do about them."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

from pants.core.goals.test import TestExtraEnv
from pants.engine.env_vars import CompleteEnvironmentVars
from pants.engine.fs import EMPTY_DIGEST, AddPrefix, Digest
from pants.engine.internals.session import SessionValues
from pants.engine.target import Target

from pants_cuda.engine.compat.api import add_prefix, collect_rules, implicitly, rule
from pants_cuda.engine.local_rules import run_here
from pants_cuda.engine.subsystem import CudaSubsystem
from pants_cuda.errors import CudaError
from pants_cuda.facts import toolkits
from pants_cuda.facts.gpus import Machine, driver_variables, shortfall, suitable
from pants_cuda.facts.lock import builtin_lock, shipped_versions
from pants_cuda.model.toolchain import Toolchain
from pants_cuda.targets.test_fields import needs_of
from pants_cuda.targets.wheel_fields import ToolchainsField
from pants_cuda.testing.probe_tool import FIND_SANITIZER, PROBE, ProbeJob
from pants_cuda.testing.runner.layout import SANITIZERS
from pants_cuda.testing.runner.orders import GpuOrder, under_sanitizer
from pants_cuda.testing.this_machine import can_build
from pants_cuda.toolchain.part_rules import fetch_part
from pants_cuda.toolchain.rules import ToolchainsRequest, resolve_toolchains

_SANITIZER_TOOLS = ("memcheck", "racecheck", "initcheck", "synccheck")


@dataclass(frozen=True)
class ProbeRequest:
    pass


@dataclass(frozen=True)
class ProbedGpus:
    machine: Machine


@rule
async def probe_gpus(
    request: ProbeRequest, cuda: CudaSubsystem, session: SessionValues, extra: TestExtraEnv
) -> ProbedGpus:
    if cuda.tests_per_gpu < 1:
        raise CudaError(f"[cuda].tests_per_gpu is {cuda.tests_per_gpu}. Make it 1 or more.")
    env = driver_variables({**session[CompleteEnvironmentVars], **extra.env})
    reply = await run_here(
        PROBE, ProbeJob(os.getpid(), cuda.tests_per_gpu), "Look for GPUs", env=env
    )
    return ProbedGpus(reply.answer)


def _sanitizing_toolchain(own: tuple[Toolchain, ...], machine: Machine) -> Toolchain:
    """The newest that the driver supports, among the test's own or else the shipped ones."""
    shipped = (Toolchain(v, toolkits.toolkit(v), builtin_lock(v)) for v in shipped_versions())
    choices = sorted(own or shipped, key=lambda toolchain: toolchain.toolkit.version)
    supported = [t for t in choices if machine.cuda and t.toolkit.version <= machine.cuda]
    return supported[-1] if supported else choices[0]


@dataclass(frozen=True)
class GpuOrderRequest:
    target: Target
    toolchains: ToolchainsField | None  # Those of the code under test.
    why_it_cannot_run: str | None  # Why this machine can't run that code, whatever GPUs it has.


@dataclass(frozen=True)
class GpuSetup:
    order: GpuOrder
    digest: Digest = EMPTY_DIGEST


@rule
async def order_gpus(
    request: GpuOrderRequest, cuda: CudaSubsystem, session: SessionValues
) -> GpuSetup:
    address, needs = request.target.address.spec, needs_of(request.target)
    if cuda.sanitizer and cuda.sanitizer not in _SANITIZER_TOOLS:
        raise CudaError(
            f"[cuda].sanitizer is {cuda.sanitizer!r}. Choose from {', '.join(_SANITIZER_TOOLS)}."
        )
    if request.why_it_cannot_run:
        return GpuSetup(
            GpuOrder(address, shortfall=request.why_it_cannot_run, required=cuda.require_gpu)
        )
    if needs is None:
        return GpuSetup(GpuOrder(address))
    probed = await probe_gpus(ProbeRequest(), **implicitly())
    machine = probed.machine
    if reason := shortfall(machine, needs):
        return GpuSetup(GpuOrder(address, shortfall=reason, required=cuda.require_gpu))
    models = tuple(sorted({gpu.label for gpu in suitable(machine, needs)}))
    order = GpuOrder(address, needs.gpus, models, f"{machine.driver} {machine.cuda}")
    if not cuda.sanitizer:
        return GpuSetup(order)
    if not can_build():
        search_path = session[CompleteEnvironmentVars].get("PATH", "")
        reply = await run_here(FIND_SANITIZER, search_path, "Look for compute-sanitizer")
        command = under_sanitizer(reply.answer.path, cuda.sanitizer, cuda.sanitizer_args)
        driver = f"{order.driver} {reply.answer.version}"
        return GpuSetup(order._replace(sanitizer=command, driver=driver))
    own: tuple[Toolchain, ...] = ()
    if request.toolchains:
        resolved = await resolve_toolchains(ToolchainsRequest(request.toolchains), **implicitly())
        own = resolved.toolchains
    toolchain = _sanitizing_toolchain(own, machine)
    part = await fetch_part(toolchain.part("sanitizer"))
    folder = f"{SANITIZERS}/{part.fingerprint[:12]}"
    program = f"{folder}/bin/compute-sanitizer"
    command = under_sanitizer(program, cuda.sanitizer, cuda.sanitizer_args)
    digest = await add_prefix(AddPrefix(part, folder))
    return GpuSetup(order._replace(sanitizer=command), digest)


def rules() -> Any:
    return collect_rules()
