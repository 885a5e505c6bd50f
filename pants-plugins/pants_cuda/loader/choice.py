"""Decide which builds to try, and in what order. Nothing here touches the machine."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pants_cuda.facts.sm import covers
from pants_cuda.loader.builds import BACKEND_LABELS, ZSTD_SINCE, Build, version_label
from pants_cuda.loader.cpu import CPU_VARIANTS
from pants_cuda.loader.driver import Driver, Gpu

_UNPROMISED = "which NVIDIA doesn't promise to run there"
_OWN_RUNTIME = ("bundle", "static", "pip")


class Wanted(NamedTuple):
    version: tuple[int, int]
    source: str
    """One of "override", "PyTorch" and "the driver"."""


class Verdict(NamedTuple):
    build: Build
    refusal: str | None = None
    """Why it is passed over, or None if it is worth trying."""
    caveats: tuple[str, ...] = ()
    """What to warn about if it is the one loaded."""


def judge_variants(
    builds: Sequence[Build], supported: Sequence[str], override: str | None
) -> list[Verdict]:
    """A verdict on each build's CPU variant, the fastest first."""

    def judge(build: Build) -> Verdict:
        if build.cpu is None:
            return Verdict(build)
        if override and build.cpu != override:
            return Verdict(build, f"the override asks for {override}")
        if build.cpu in supported:
            return Verdict(build)
        lack = f"this processor or its operating system doesn't support {build.cpu}"
        return Verdict(build, caveats=(lack,)) if override else Verdict(build, lack)

    speed = {variant: index for index, variant in enumerate(CPU_VARIANTS)}
    return [judge(build) for build in sorted(builds, key=lambda b: -speed.get(b.cpu or "", 0))]


def judge_versions(
    verdicts: Sequence[Verdict], wanted: Wanted | None, driver: Driver, *, need_gpu: bool
) -> list[Verdict]:
    """Add verdicts on versions and GPUs to those on CPU variants, the best build first."""
    # An override that names a packaged version is an order, and the way round a wrong judgement.
    forced = (
        wanted is not None
        and wanted.source == "override"
        and any(verdict.build.version == wanted.version for verdict in verdicts)
    )

    # With one version packaged there was no choice to make, so only an override is let down.
    had_choice = len({verdict.build.version for verdict in verdicts}) > 1

    def judge(verdict: Verdict) -> Verdict:
        build = verdict.build
        refusal = verdict.refusal or _version_refusal(build, wanted, forced=forced)
        faults = _faults(build, driver)
        hopeless = [fault for fault in faults if not fault.endswith(_UNPROMISED)]
        unusable = bool(hopeless) and len(hopeless) == len(driver.gpus)
        if need_gpu and driver.problem:
            refusal = refusal or "no GPU can be used"
        if unusable and (need_gpu or not forced):
            refusal = refusal or "; ".join(dict.fromkeys(faults))
        caveats = [*verdict.caveats, *dict.fromkeys(faults)]
        if (
            wanted
            and build.version != wanted.version
            and (had_choice or wanted.source == "override")
        ):
            caveats.insert(0, f"it isn't built for {version_label(build.backend, wanted.version)}")
        return Verdict(build, refusal, tuple(caveats))

    def rank(verdict: Verdict) -> tuple[int, ...]:
        follows_driver = wanted is not None and wanted.source == "the driver"
        gpus_left_out = len(_faults(verdict.build, driver)) if follows_driver else 0
        return (gpus_left_out, *_distance(verdict.build.version or (0, 0), wanted))

    return [judge(verdict) for verdict in sorted(verdicts, key=rank)]


def _distance(version: tuple[int, int], wanted: Wanted | None) -> tuple[int, ...]:
    """A sort key: exact, then lower minors downwards, higher ones upwards, and other majors."""
    major, minor = version
    if wanted is None or major != wanted.version[0]:
        return (2, -major, -minor)
    return (0, -minor) if version <= wanted.version else (1, minor)


def _version_refusal(build: Build, wanted: Wanted | None, *, forced: bool) -> str | None:
    if wanted is None or build.version is None:
        return None
    label = version_label(build.backend, wanted.version)
    major = f"{BACKEND_LABELS[build.backend]} {build.version[0]}"
    if forced and build.version != wanted.version:
        return f"the override asks for {label}"
    if build.version[0] == wanted.version[0]:
        return None
    stable = build.torch and not build.torch.exact
    if stable and wanted.source == "PyTorch" and build.runtime in _OWN_RUNTIME:
        # It shares only streams and memory with PyTorch, and those are the driver's.
        return None
    if wanted.source != "the driver":
        return f"it is for {major}, and {label} is wanted"
    if build.version[0] > wanted.version[0]:
        return _needs_newer_major(build, wanted.version)
    if build.runtime not in _OWN_RUNTIME:
        return f"it is for {major} and doesn't bring its own runtime"
    return None


def _faults(build: Build, driver: Driver) -> list[str]:
    """For each GPU that the build can't run on, the reason."""
    faults = (_fault(build, gpu, driver.version) for gpu in driver.gpus)
    return [fault for fault in faults if fault]


def _fault(build: Build, gpu: Gpu, driver: tuple[int, int] | None) -> str | None:
    if build.version is None or driver is None:
        return None
    if build.version[0] > driver[0]:
        return _needs_newer_major(build, driver)
    if not build.cubins and not build.ptx:
        return None
    if build.zstd and driver < ZSTD_SINCE:
        label = version_label("cuda", ZSTD_SINCE)
        return f"its device code is compressed in a way that {_needs('550', label, driver)}"
    if any(covers(arch, gpu.capability, ptx=False) for arch in build.cubins):
        return None
    where = f"{gpu.name} (sm_{gpu.capability[0]}{gpu.capability[1]})"
    has_ptx = any(covers(arch, gpu.capability, ptx=True) for arch in build.ptx)
    if has_ptx and build.version <= driver:
        return None
    if gpu.capability == (8, 7) and "80" in build.cubins:
        # Jetson Orin is reported to run it, so it is tried before the build is given up.
        return f"for {where} it has only sm_80, {_UNPROMISED}"
    if has_ptx:
        # Minor version compatibility holds for cubins alone: a driver can't compile newer PTX.
        label = version_label(build.backend, build.version)
        return f"it has only PTX for {where}, which {_needs(build.ptx_driver, label, driver)}"
    return f"it has no code for {where}"


def _needs_newer_major(build: Build, driver: tuple[int, int]) -> str:
    assert build.version is not None
    if build.backend != "cuda":
        return f"it needs {version_label(build.backend, build.version)}"
    if build.ptx and not build.cubins:
        return f"it {_needs(build.ptx_driver, version_label('cuda', build.version), driver)}"
    return f"it {_needs(build.cubin_driver, f'CUDA {build.version[0]}', driver)}"


def _needs(oldest: str | None, release: str, driver: tuple[int, int]) -> str:
    number = f" ({oldest} or newer)" if oldest else ""
    return (
        f"needs a driver for {release}{number}, and this one is for {version_label('cuda', driver)}"
    )
