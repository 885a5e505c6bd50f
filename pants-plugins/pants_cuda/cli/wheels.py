"""Which wheels to build: what the flags say, and else what suits the environment and the GPUs."""

from __future__ import annotations

import re
import sys
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pants_cuda.cli.environment import Environment, read_environment
from pants_cuda.cli.subject import Subject
from pants_cuda.errors import CudaError
from pants_cuda.facts.lock import shipped_versions
from pants_cuda.facts.platforms import DEFAULT_PLATFORM
from pants_cuda.facts.pythons import PYTHONS, parse_python
from pants_cuda.facts.torch_lock import TorchLock, shipped_torch_locks
from pants_cuda.loader.driver import Driver, probe_driver

# The first of a major runs on the most drivers. CUDA 13 has no SM before 75.
_USUAL_CUDA, _OLDER_CUDA, _OLDEST_SM = "13.0", "12.8", (7, 5)
_USUAL_PYTHON = "3.12"
_ARCHS_HELP = (
    '80 is an A100, 86 an RTX 30, 89 an RTX 40, 90 an H100, 120 an RTX 50. Join them: "80;90"'
)


def toolchain_name(version: str) -> str:
    return f"cu{''.join(version.split('.')[:2])}"


def torch_name(version: str) -> str:
    return f"torch{''.join(version.split('.')[:2])}"


@dataclass(frozen=True)
class WheelChoices:
    toolkits: dict[str, list[str]]  # Each gets a `cuda_wheel`, for these releases of PyTorch.
    fields: dict[str, Any]  # Those that every `cuda_wheel` has.

    @property
    def torches(self) -> list[str]:
        return list(dict.fromkeys(torch for torches in self.toolkits.values() for torch in torches))

    @property
    def unlocked(self) -> list[str]:
        """The targets for which the plugin ships no lock."""
        toolkits = (toolchain_name(v) for v in self.toolkits if v not in shipped_versions())
        return [*toolkits, *(torch_name(v) for v in self.torches if not _torch_lock(v))]


def _torch_lock(version: str) -> TorchLock | None:
    """The shipped lock of a PyTorch version, if any.

    A series such as 2.9 stands for its newest release.
    """
    locks = reversed(shipped_torch_locks())
    return next((lock for lock in locks if f"{lock.version}.".startswith(f"{version}.")), None)


def _cuda_of(torch: str) -> str | None:
    if lock := _torch_lock(torch):
        return next((b.cuda for b in lock.builds if b.platform == DEFAULT_PLATFORM), None)
    label = re.search(r"\+cu(\d\d)(\d)$", torch)
    return f"{label[1]}.{label[2]}" if label else None


def _major(version: str | None) -> str | None:
    return version and version.partition(".")[0]


def _toolkit(version: str) -> str:
    """The shipped release of a series. Any other is locked."""
    shipped = (v for v in shipped_versions() if f"{v}.".startswith(f"{version}."))
    return next(shipped, version if version.count(".") > 1 else f"{version}.0")


def _installed_torch(like: Environment) -> str:
    """The version to build against for the environment's PyTorch.

    Builds of one release differ, to an extension, only in their major of CUDA.
    """
    assert like.torch
    release = like.torch.partition("+")[0]
    if not like.cuda or not re.fullmatch(r"\d+\.\d+\.\d+", release):
        raise CudaError(
            f"the environment has PyTorch {like.torch}, which is no release for CUDA. Install one,"
            " or name one with --torch."
        )
    own = _cuda_of(release)
    same = _major(own) == _major(like.cuda) or (not own and "+" not in like.torch)
    return release if same else f"{release}+{toolchain_name(like.cuda)}"


def _torches(options: Namespace, subject: Subject, like: Environment) -> list[str]:
    if options.torch:
        found = [lock.version if (lock := _torch_lock(v)) else v for v in options.torch]
        if len(set(map(torch_name, found))) < len(set(found)):
            raise CudaError("--torch names two releases of one series. Build them in two runs.")
        return found
    if options.no_torch or not subject.needs_torch:
        return []
    if like.torch:
        return [_installed_torch(like)]
    if options.like:
        raise CudaError(
            f"it needs PyTorch, and {options.like} has none. Install it there, or add --torch."
        )
    return [(subject.known and subject.known.torch) or shipped_torch_locks()[-1].version]


def _archs(driver: Driver) -> str:
    if capabilities := sorted({gpu.capability for gpu in driver.gpus}):
        return ";".join(f"{major}{minor}-real" for major, minor in capabilities)
    if sys.stdin.isatty() and sys.stderr.isatty():
        print(
            f"There is no GPU here. {_ARCHS_HELP}.\nWhich SMs? ",
            end="",
            file=sys.stderr,
            flush=True,
        )
        if answer := sys.stdin.readline().strip().strip("\"'"):
            return answer
    raise CudaError(f"there is no GPU here, so say with --archs which SMs to build. {_ARCHS_HELP}.")


def _usual_cuda(driver: Driver) -> str:
    old = any(gpu.capability < _OLDEST_SM for gpu in driver.gpus)
    return (
        _OLDER_CUDA if old or (driver.gpus and (driver.version or (13,)) < (13,)) else _USUAL_CUDA
    )


def _torches_by_toolkit(toolkits: Sequence[str], torches: Sequence[str]) -> dict[str, list[str]]:
    """Each toolkit with the PyTorch releases of its major.

    What has no partner is left for the build to refuse.
    """
    if len(set(map(toolchain_name, toolkits))) < len(set(toolkits)):
        raise CudaError("--cuda names two releases of one series. Build them in two runs.")
    pairs = {c: [t for t in torches if _major(_cuda_of(t)) in (None, _major(c))] for c in toolkits}
    pairs[toolkits[0]] += [t for t in torches if not any(t in own for own in pairs.values())]
    return {cuda: own or list(torches) for cuda, own in pairs.items()}


def choose_wheels(options: Namespace, subject: Subject) -> WheelChoices:
    """Decides the toolkits and the wheel's fields.

    With no --like, the environment is the one that runs this command.
    """
    like, known = read_environment(options.like or sys.executable), subject.known
    # A package that compiles its kernels as it runs has no SMs.
    archs = known.wheel.get("archs", options.archs) if known else options.archs
    driver = probe_driver() if options.archs is None else Driver()
    torches = _torches(options, subject, like)
    usual = like.cuda or (known and known.cuda) or _usual_cuda(driver)
    toolkits: dict[str, list[str]] = {} if torches else {_toolkit(usual): []}
    for torch in torches:
        own = None if like.torch and not options.torch else _cuda_of(torch)
        toolkits.setdefault(_toolkit(own or usual), []).append(torch)
    if options.cuda:
        toolkits = _torches_by_toolkit(list(map(_toolkit, options.cuda)), torches)
    python = like.python if options.like or like.python in PYTHONS else _USUAL_PYTHON
    fields = {
        "archs": _archs(driver) if archs is None else archs,
        "pythons": list(dict.fromkeys(options.python or [parse_python(python).name])),
        "platforms": list(dict.fromkeys(options.platform or ())),
        **(known.wheel if known else {}),
    }
    return WheelChoices(toolkits, {name: value for name, value in fields.items() if value})
