"""`pants cuda-develop`."""

from __future__ import annotations

import os
import platform
from typing import Any

from pants.base.build_root import BuildRoot
from pants.core.util_rules.distdir import DistDir
from pants.engine.console import Console
from pants.engine.env_vars import CompleteEnvironmentVars
from pants.engine.fs import CreateDigest, Workspace
from pants.engine.goal import Goal, GoalSubsystem
from pants.engine.internals.session import SessionValues
from pants.engine.target import Targets
from pants.option.option_types import StrListOption, StrOption
from pants.util.frozendict import FrozenDict
from pants.util.logging import LogLevel
from pants.util.strutil import softwrap

from pants_cuda.engine.compat.api import collect_rules, create_digest, goal_rule, implicitly
from pants_cuda.engine.download_rules import NetworkRequest, network_settings
from pants_cuda.engine.local_rules import run_here
from pants_cuda.errors import CudaError
from pants_cuda.facts.pythons import Python
from pants_cuda.goals.develop.venv_tool import (
    FIND_TORCH,
    INSTALL_IN_VENV,
    PREPARE_VENV,
    InstallJob,
    VenvJob,
)
from pants_cuda.matrix.plans import WheelPlan, WheelPlans
from pants_cuda.matrix.project_rules import WheelRequest
from pants_cuda.matrix.rules import WheelPlansRequest, plan_wheels
from pants_cuda.matrix.selection import pythons_of, wheel_for, wheel_targets
from pants_cuda.matrix.torch_releases import runs_with, torch_requirement
from pants_cuda.plan.tags import serves
from pants_cuda.wheel.rules import build_wheel

_FOLDER = "cuda-develop"
# What it takes to find a Python, and for a version manager's shim to start it.
_VARIABLES = ("PATH", "HOME", "LD_LIBRARY_PATH", "PYENV_ROOT", "PYENV_VERSION")


class CudaDevelopSubsystem(GoalSubsystem):
    name = "cuda-develop"
    help = softwrap(
        """
        Build the one wheel of a `cuda_wheel` that fits this machine, and install it with its
        requirements in a virtual environment.
        """
    )

    venv = StrOption(
        default=None,
        help=softwrap(
            f"""
            The virtual environment, absolute or from the repository's root. It is made if it is
            missing. The default is the active one, or else `dist/{_FOLDER}/venv`.
            """
        ),
    )
    python = StrOption(
        default=None,
        help=softwrap(
            """
            The interpreter of a new environment, as a path or a name on `PATH`. The default is
            `python3` if the wheel is built for it, or else the newest `python3.X` that it is.
            """
        ),
    )
    extras = StrListOption(help="Groups of the project's `optional-dependencies` to install too.")


class CudaDevelop(Goal):
    subsystem_cls = CudaDevelopSubsystem
    environment_behavior = Goal.EnvironmentBehavior.LOCAL_ONLY


def _for_this_machine(plans: WheelPlans) -> list[WheelPlan]:
    here = ("linux", platform.machine())
    wheels = [w for w in plans.wheels if (w.platform.os, w.platform.machine) == here]
    if not wheels:
        raise CudaError(
            f"{plans.target.address}, field `platforms`: none of them runs on this machine. Add"
            f" manylinux_2_28_{platform.machine()}, or name another cuda_wheel."
        )
    return wheels


@goal_rule
async def cuda_develop(
    targets: Targets,
    options: CudaDevelopSubsystem,
    root: BuildRoot,
    dist: DistDir,
    session: SessionValues,
    workspace: Workspace,
    console: Console,
) -> CudaDevelop:
    target, *others = wheel_targets(targets, options.name)
    if others:
        addresses = ", ".join(str(t.address) for t in (target, *others))
        raise CudaError(f"One cuda_wheel is installed at a time. Choose from {addresses}.")
    plans = await plan_wheels(WheelPlansRequest(target), **implicitly())
    wheels = _for_this_machine(plans)
    versions = [python.name for python in pythons_of(plans)]

    variables = session[CompleteEnvironmentVars]
    env = FrozenDict({name: variables[name] for name in _VARIABLES if name in variables})
    folder = f"{dist.relpath}/{_FOLDER}"
    named = options.venv or variables.get("VIRTUAL_ENV") or f"{folder}/venv"
    venv = os.path.join(root.path, os.path.expanduser(named))
    base = options.python
    if base and "/" in base:
        base = os.path.join(root.path, os.path.expanduser(base))
    needed = [] if wheels[0].variant.python is None else list(versions)
    stable = [wheel.variant.python for wheel in wheels if wheel.tags.abi == "abi3"]
    # An abi3 wheel also serves the Pythons that came after those that it was built for.
    later = (f"3.{minor}" for python in stable if python for minor in range(python.minor, 21))
    needed += [name for name in later if name not in needed]
    job = VenvJob(venv, base, tuple(needed))
    prepared = await run_here(PREPARE_VENV, job, f"Prepare {named}", env=env)
    version = prepared.answer
    torch = (await run_here(FIND_TORCH, venv, f"Look for PyTorch in {named}", env=env)).answer
    python = Python(version.endswith("t"), int(version[2:].rstrip("t")))
    wheel = wheel_for(wheels, python, torch)
    unlisted = CudaError(
        f"{target.address}, field `pythons`: {named} has Python {version}, which is not among"
        f" {', '.join(versions)}. Add it, or name another environment with `--venv`."
    )
    if wheel is None:
        raise unlisted

    if torch and not runs_with(wheel, torch):
        needs = dict.fromkeys(filter(None, map(torch_requirement, wheels)))
        raise CudaError(
            f"{target.address}, field `torch`: {named} has PyTorch {torch}, and the wheels need"
            f" {' or '.join(needs)}. It was left as it is. Add a `cuda_torch` for it, install one"
            " of those, or name another environment with `--venv`."
        )
    built = await build_wheel(WheelRequest(plans, wheel), **implicitly())
    if not serves(built.tags, python):
        raise unlisted
    workspace.write_digest(await create_digest(CreateDigest([built.file])), path_prefix=folder)
    network = await network_settings(NetworkRequest(), **implicitly())
    path, sha256 = (
        os.path.join(root.path, folder, built.file.path),
        built.file.file_digest.fingerprint,
    )
    installed = await run_here(
        INSTALL_IN_VENV,
        InstallJob(venv, path, sha256, tuple(options.extras), network.settings, torch),
        f"Install {built.file.path}",
        env={**env, **network.env},
        level=LogLevel.INFO,
    )
    verb = "Already installed:" if installed.answer else "Installed"
    console.print_stdout(f"{verb} {built.file.path} in {named}")
    if venv != variables.get("VIRTUAL_ENV"):
        console.print_stdout(f"Use it with `source {named}/bin/activate`.")
    return CudaDevelop(exit_code=0)


def rules() -> Any:
    return collect_rules()
