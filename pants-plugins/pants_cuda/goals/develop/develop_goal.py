"""`pants cuda-develop`."""

from __future__ import annotations

import os
import platform
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from pants.base.build_root import BuildRoot
from pants.core.util_rules.distdir import DistDir
from pants.engine.console import Console
from pants.engine.env_vars import CompleteEnvironmentVars
from pants.engine.fs import CreateDigest, Workspace
from pants.engine.goal import Goal, GoalSubsystem
from pants.engine.internals.session import SessionValues
from pants.engine.target import Target, Targets
from pants.option.global_options import GlobalOptions
from pants.option.option_types import BoolOption, StrListOption, StrOption
from pants.util.frozendict import FrozenDict
from pants.util.logging import LogLevel
from pants.util.strutil import softwrap

from pants_cuda.engine.compat.api import collect_rules, create_digest, goal_rule, implicitly
from pants_cuda.engine.download_rules import NetworkRequest, network_settings
from pants_cuda.engine.local_rules import run_here
from pants_cuda.errors import CudaError, blaming
from pants_cuda.facts.gpus import GpuModel, driver_variables
from pants_cuda.facts.pythons import Python
from pants_cuda.goals.develop.checkout_files import checkout_files
from pants_cuda.goals.develop.driver_tool import DESCRIBE_DRIVER
from pants_cuda.goals.develop.editable_tool import MAKE_EDITABLE, EditableJob, EditableReport
from pants_cuda.goals.develop.narrowing import check_covered, device_code_of, narrowed_plan
from pants_cuda.goals.develop.venv_tool import (
    FIND_TORCH,
    HIDE_FROM_GIT,
    INSTALL_IN_VENV,
    PREPARE_VENV,
    InstallJob,
    TorchInVenv,
    VenvJob,
)
from pants_cuda.matrix.plans import WheelPlan, WheelPlans
from pants_cuda.matrix.project_rules import WheelRequest
from pants_cuda.matrix.rules import WheelPlansRequest, plan_wheels
from pants_cuda.matrix.selection import platform_for, pythons_of, wheel_for, wheel_targets
from pants_cuda.matrix.torch_releases import runs_with, torch_requirement
from pants_cuda.plan.tags import serves
from pants_cuda.wheel.rules import build_wheel

_FOLDER = "cuda-develop"
_NATIVE, _AS_LISTED = "native", "wheel"
_SHOWN = 10
# What it takes to find a Python, and for a version manager's shim to start it.
_VARIABLES = ("PATH", "HOME", "LD_LIBRARY_PATH", "PYENV_ROOT", "PYENV_VERSION")


class CudaDevelopSubsystem(GoalSubsystem):
    name = "cuda-develop"
    help = softwrap(
        """
        Build a `cuda_wheel` for this machine's GPUs and Python, and install it as editable, with
        its requirements, in a virtual environment. An edit to Python then needs no command, and
        one to native code needs this one.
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
    editable = BoolOption(
        default=True,
        help=softwrap(
            """
            Whether Python files and data are read from the checkout. If not, the wheel is
            installed exactly as it ships.
            """
        ),
    )
    archs = StrOption(
        default=None,
        help=softwrap(
            f"""
            The SMs to compile for. `{_NATIVE}` is the part of the wheel's `archs` that this
            machine's GPUs use, and `{_AS_LISTED}` is all of it. A list, such as `86-real;90`, takes
            the place of that field. The default is `{_NATIVE}`, or `{_AS_LISTED}` with
            `--no-editable`.
            """
        ),
    )


class CudaDevelop(Goal):
    subsystem_cls = CudaDevelopSubsystem
    environment_behavior = Goal.EnvironmentBehavior.LOCAL_ONLY


def _platform_here(target: Target) -> str:
    if tag := platform_for(target, "linux", platform.machine()):
        return tag
    raise CudaError(
        f"{target.address}, field `platforms`: none of them runs on this machine. Add"
        f" manylinux_2_28_{platform.machine()}, or name another cuda_wheel."
    )


def _pythons_served(plans: WheelPlans) -> tuple[str, ...]:
    """The versions that an environment may have, or none if any will do."""
    needed = [] if plans.wheels[0].variant.python is None else pythons_of(plans)
    stable = [wheel.variant.python for wheel in plans.wheels if wheel.tags.abi == "abi3"]
    # An abi3 wheel also serves the Pythons that came after those that it was built for.
    later = (f"3.{minor}" for python in stable if python for minor in range(python.minor, 21))
    return tuple(dict.fromkeys((*(python.name for python in needed), *later)))


def _unlisted(plans: WheelPlans, python: Python, venv: str) -> CudaError:
    versions = ", ".join(listed.name for listed in pythons_of(plans))
    return CudaError(
        f"{plans.target.address}, field `pythons`: {venv} has Python {python.name}, which is not"
        f" among {versions}. Add it, or name another environment with `--venv`."
    )


def _wheel_to_install(plans: WheelPlans, python: Python, torch: str | None, venv: str) -> WheelPlan:
    wheel = wheel_for(plans.wheels, python, torch)
    if wheel is None:
        raise _unlisted(plans, python, venv)
    if torch and not runs_with(wheel, torch):
        needs = dict.fromkeys(filter(None, map(torch_requirement, plans.wheels)))
        raise CudaError(
            f"{plans.target.address}, field `torch`: {venv} has PyTorch {torch}, and the wheels"
            f" need {' or '.join(needs)}. It was left as it is. Add a `cuda_torch` for it, install"
            " one of those, or name another environment with `--venv`."
        )
    return wheel


async def _for_these_gpus(
    target: Target, wheel: WheelPlan, torch: TorchInVenv, variables: Mapping[str, str]
) -> tuple[WheelPlan, str]:
    """The wheel with only the device code that this machine uses, and a line that says which."""
    probed = await run_here(DESCRIBE_DRIVER, None, "Look for GPUs", env=driver_variables(variables))
    driver = probed.answer
    if not driver.gpus:
        return wheel, (
            f"Built all of the wheel's `archs`, since {driver.problem}. `--archs` chooses fewer."
        )
    with blaming(target.address, "archs"):
        check_covered(wheel.variant, driver.gpus)
    plan = narrowed_plan(wheel.plan, wheel.variant, driver, torch.cuda)
    models = dict.fromkeys(GpuModel(gpu.name, gpu.capability).label for gpu in driver.gpus)
    note = f"Built for this machine's {' and '.join(models)}: {', '.join(device_code_of(plan))}."
    return replace(wheel, plan=plan), note


def _folders_to_hide(root: str, pants: GlobalOptions, own: str) -> tuple[str, ...]:
    """The goal's folder and Pants's own, where they lie in the repository."""
    named = (own, pants.pants_workdir, pants.pants_subprocessdir)
    folders = (os.path.normpath(os.path.join(root, folder)) for folder in named)
    return tuple(folder for folder in folders if folder.startswith(f"{root}/"))


def _editable_notes(report: EditableReport) -> Iterator[str]:
    if report.live:
        yield "Edits to Python take effect at once. After one to native code, run this again."
    else:
        yield "The wheel has no file of the checkout as it is, so run this again after any edit."
    for title, paths in (
        ("The build changes or copies these, so run this again after editing one:", report.changed),
        ("These come from the build, and from no file that was found here:", report.generated),
    ):
        if paths:
            more = [f"and {len(paths) - _SHOWN} more"] * (len(paths) > _SHOWN)
            yield "\n  ".join((title, *paths[:_SHOWN], *more))


@goal_rule
async def cuda_develop(
    targets: Targets,
    options: CudaDevelopSubsystem,
    pants: GlobalOptions,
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
    archs = options.archs or (_NATIVE if options.editable else _AS_LISTED)
    given = None if archs in (_NATIVE, _AS_LISTED) else archs
    request = WheelPlansRequest(target, _platform_here(target), given)
    plans = await plan_wheels(request, **implicitly())

    variables = session[CompleteEnvironmentVars]
    env = FrozenDict({name: variables[name] for name in _VARIABLES if name in variables})
    folder = f"{dist.relpath}/{_FOLDER}"
    hidden = _folders_to_hide(root.path, pants, folder)
    (await run_here(HIDE_FROM_GIT, hidden, f"Hide {folder} from git")).check()
    named = options.venv or variables.get("VIRTUAL_ENV") or f"{folder}/venv"
    venv = os.path.join(root.path, os.path.expanduser(named))
    base = options.python
    if base and "/" in base:
        base = os.path.join(root.path, os.path.expanduser(base))
    job = VenvJob(venv, base, _pythons_served(plans))
    version = (await run_here(PREPARE_VENV, job, f"Prepare {named}", env=env)).answer
    python = Python(version.endswith("t"), int(version[2:].rstrip("t")))
    torch = (await run_here(FIND_TORCH, venv, f"Look for PyTorch in {named}", env=env)).answer
    wheel, notes = _wheel_to_install(plans, python, torch.version, named), []
    if archs == _NATIVE and device_code_of(wheel.plan):
        wheel, note = await _for_these_gpus(target, wheel, torch, variables)
        notes.append(note)

    built = await build_wheel(WheelRequest(plans, wheel), **implicitly())
    if not serves(built.tags, python):
        raise _unlisted(plans, python, named)
    checkout = await checkout_files(plans, wheel) if options.editable else None
    workspace.write_digest(await create_digest(CreateDigest([built.file])), path_prefix=folder)
    network = await network_settings(NetworkRequest(), **implicitly())
    path = os.path.join(root.path, folder, built.file.path)
    sha256 = built.file.file_digest.fingerprint
    installed = await run_here(
        INSTALL_IN_VENV,
        InstallJob(venv, path, sha256, tuple(options.extras), network.settings, torch.version),
        f"Install {built.file.path}",
        env={**env, **network.env},
        level=LogLevel.INFO,
    )
    headline = f"{'Already installed:' if installed.answer else 'Installed'} {built.file.path}"
    if checkout and (checkout.own or checkout.of_projects):
        project = os.path.dirname(plans.pyproject)
        editable = EditableJob(venv, path, str(target.address), root.path, project, checkout)
        reply = await run_here(MAKE_EDITABLE, editable, f"Make {built.file.path} editable")
        headline = f"Installed {built.file.path} as editable"
        notes += _editable_notes(reply.answer)
    elif checkout:
        notes.append("The checkout has no Python of this wheel's, so it is installed plainly.")
    if venv != variables.get("VIRTUAL_ENV"):
        notes.append(f"Use it with `source {named}/bin/activate`.")
    console.print_stdout("\n".join((f"{headline} in {named}", *notes)))
    return CudaDevelop(exit_code=0)


def rules() -> Any:
    return collect_rules()
