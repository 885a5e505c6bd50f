"""Cuts the plan of a wheel down to the device code that one machine would use.

The whole wheel is planned first, so conditions and `only_archs` come out as they do in the wheel
that ships. The same sources are compiled with the same flags, and only for fewer SMs.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pants_cuda.errors import CudaError
from pants_cuda.facts.archs import Archs, joined_archs
from pants_cuda.facts.gpus import GpuModel
from pants_cuda.loader.builds import Build
from pants_cuda.loader.choice import Verdict, Wanted, judge_versions
from pants_cuda.loader.driver import Driver, Gpu
from pants_cuda.model.binary import Binary, Plan, PlannedProject
from pants_cuda.model.nodes import FATBIN
from pants_cuda.model.toolchain import Toolchain
from pants_cuda.model.variant import Variant


def archs_for(archs: Archs, gpus: Sequence[Gpu]) -> Archs:
    """Code that none of the GPUs can run keeps one entry, since its host code is still linked."""
    used = joined_archs(archs.used_on(gpu.capability) for gpu in gpus)
    return used or Archs(archs.cubins[:1]) or Archs(ptx=archs.ptx[:1])


def check_covered(variant: Variant, gpus: Sequence[Gpu]) -> None:
    listed = joined_archs(archs for _, archs in variant.toolchains)
    for gpu in gpus:
        if not listed.used_on(gpu.capability):
            sm = "{}{}".format(*gpu.capability)
            spellings = dict.fromkeys(archs.spelling for _, archs in variant.toolchains)
            raise CudaError(
                f"nothing in {' or '.join(spellings)} runs on this machine's"
                f" {GpuModel(gpu.name, gpu.capability).label}. Add {sm} there, or give"
                f" `--archs={sm}`. To build the list as it is, give `--archs=wheel`"
                + ", or hide that GPU with CUDA_VISIBLE_DEVICES" * (len(gpus) > 1)
                + "."
            )


def _loaded_toolchains(
    variant: Variant, driver: Driver, torch_cuda: tuple[int, int] | None
) -> set[Toolchain]:
    """Those that the loader would take, with PyTorch imported and without. All, if it has none."""
    toolchains = {
        Build("", t.address, "cuda", t.toolkit.version, archs.sms, archs.ptx, variant.runtime): t
        for t, archs in variant.toolchains
    }
    chosen = set()
    for version, source in ((driver.version, "the driver"), (torch_cuda, "PyTorch")):
        if version:
            builds = list(map(Verdict, toolchains))
            verdicts = judge_versions(builds, Wanted(version, source), driver, need_gpu=True)
            chosen.update([toolchains[v.build] for v in verdicts if not v.refusal][:1])
    return chosen or set(toolchains.values())


def _with_toolchains(plan: Plan, chosen: set[Toolchain]) -> Plan:
    """Another toolchain stays too, if a target is built with it and with none of the chosen."""
    users = [binary for binary in (*plan.with_projects, *plan.compiled) if binary.toolchain]
    served = {binary.address for binary in users if binary.toolchain in chosen}
    kept = {None, *chosen, *(binary.toolchain for binary in users if binary.address not in served)}
    return replace(
        plan,
        binaries=tuple(binary for binary in plan.binaries if binary.toolchain in kept),
        projects=tuple(project for project in plan.projects if project.binary.toolchain in kept),
    )


def _narrowed_binary(binary: Binary, gpus: Sequence[Gpu]) -> Binary:
    # A device link for an SM needs that SM from every object that has it.
    linked = joined_archs(archs_for(c.archs, gpus) for c in binary.compilations if c.rdc)
    sms = {*linked.sms, *linked.ptx}
    compilations = (
        replace(c, archs=c.archs.narrow(sms.__contains__) if c.rdc else archs_for(c.archs, gpus))
        for c in binary.compilations
    )
    return replace(binary, compilations=tuple(compilations))


def _narrowed_project(project: PlannedProject, gpus: Sequence[Gpu]) -> PlannedProject:
    toolchains = tuple((t, archs_for(archs, gpus)) for t, archs in project.variant.toolchains)
    return project._replace(variant=replace(project.variant, toolchains=toolchains))


def narrowed_plan(
    plan: Plan, variant: Variant, driver: Driver, torch_cuda: tuple[int, int] | None
) -> Plan:
    """`torch_cuda` is the CUDA release of the environment's PyTorch, which the loader follows."""
    gpus = driver.gpus
    plan = _with_toolchains(plan, _loaded_toolchains(variant, driver, torch_cuda))
    return replace(
        plan,
        binaries=tuple(_narrowed_binary(binary, gpus) for binary in plan.binaries),
        # In the other formats each SM is a file, which the package's code opens by name.
        device_code=tuple(
            code._replace(binary=_narrowed_binary(code.binary, gpus))
            if code.format == FATBIN
            else code
            for code in plan.device_code
        ),
        projects=tuple(_narrowed_project(project, gpus) for project in plan.projects),
    )


def device_code_of(plan: Plan) -> list[str]:
    """What the plan builds with each toolkit, as in `90-real with CUDA 13.1`."""
    parts = [(b.toolchain, c.archs) for b in plan.compiled for c in b.compilations]
    parts += (pair for project in plan.projects for pair in project.variant.toolchains)
    by_label: dict[str, list[Archs]] = {}
    for toolchain, archs in parts:
        if toolchain and archs:
            by_label.setdefault(toolchain.toolkit.label, []).append(archs)
    return [
        f"{joined_archs(lists).spelling} with CUDA {label}"
        for label, lists in sorted(by_label.items())
    ]
