"""`pants cuda-index`."""

from __future__ import annotations

import os
import re
from typing import Any

from pants.base.build_root import BuildRoot
from pants.base.specs import Specs
from pants.core.util_rules.distdir import DistDir
from pants.engine.console import Console
from pants.engine.fs import EMPTY_DIGEST, Workspace
from pants.engine.goal import Goal, GoalSubsystem
from pants.option.option_types import StrListOption, StrOption
from pants.util.strutil import softwrap

from pants_cuda.engine.compat.api import collect_rules, goal_rule
from pants_cuda.engine.files import moved
from pants_cuda.engine.tool_rules import Sandbox, run_tool
from pants_cuda.errors import CudaError
from pants_cuda.goals.given_wheels import given_wheels
from pants_cuda.goals.index.index_tool import UPDATE_INDEX, IndexJob
from pants_cuda.sandbox.layout import WORK

_LABEL = r"(?!index\.)[A-Za-z0-9][A-Za-z0-9._-]{0,99}"
_ADDRESS = r"https?://[\w.-]+(:\d+)?(/([^\s?#{}]|%s)*)?"


class CudaIndexSubsystem(GoalSubsystem):
    name = "cuda-index"
    help = softwrap(
        """
        Add wheels to a static package index that pip and uv can install from, with a folder for
        each label such as `cu131`. Give `cuda_wheel` targets, which are built, or `.whl` files in
        the repository, even ignored ones.
        """
    )

    output = StrOption(
        default=None,
        help="The index's folder, absolute or from the repository's root. Default: `dist/index`.",
    )
    file = StrListOption(help="A wheel file to add, absolute or from the repository's root.")
    label = StrOption(
        default=None,
        help=softwrap(
            """
            The folder for all these wheels. By default it is what follows `+` in each one's
            version, or else `default`.
            """
        ),
    )
    url = StrOption(
        default=None, help="Where the index will be served, for its front page's install lines."
    )
    wheel_url = StrOption(
        default=None,
        help=softwrap(
            """
            Link to the wheels in the folder at this address, such as a release's, and don't copy
            them. `{version}` and `{label}` are filled in.
            """
        ),
    )
    torch_url = StrOption(
        default=None,
        help=softwrap(
            """
            The index that has PyTorch's builds such as `2.11.0+cu128`, for the install lines of
            wheels that need one. `{build}` is filled in, as `cu128`. Without this, such a line is
            for uv, which knows PyTorch's own index.
            """
        ),
    )


class CudaIndex(Goal):
    subsystem_cls = CudaIndexSubsystem
    environment_behavior = Goal.EnvironmentBehavior.LOCAL_ONLY


def _check(options: CudaIndexSubsystem) -> None:
    if options.label and not re.fullmatch(_LABEL, options.label):
        raise CudaError(
            f"[cuda-index].label is {options.label!r}. Give a folder's name such as cu131, of at"
            " most 100 letters, digits, dots, dashes and underscores."
        )
    for_wheels = ("{version}", "{label}")
    for name, filled in (
        ("url", for_wheels),
        ("wheel_url", for_wheels),
        ("torch_url", ["{build}"]),
    ):
        address = getattr(options, name)
        if address and not re.fullmatch(_ADDRESS % "|".join(map(re.escape, filled)), address):
            raise CudaError(
                f"[cuda-index].{name} must be the address of a folder, as in"
                " https://example.org/wheels, with no password, space, `?` or `#`. Only"
                f" {' and '.join(filled)} can be filled in."
            )


@goal_rule
async def cuda_index(
    specs: Specs,
    options: CudaIndexSubsystem,
    root: BuildRoot,
    dist: DistDir,
    workspace: Workspace,
    console: Console,
) -> CudaIndex:
    _check(options)
    given = await given_wheels(specs, options.file, root.path, options.name)
    # Numbered, since two targets may give one name.
    files = [moved(file, f"{WORK}/{n}/{file.path}") for n, file in enumerate(given.built)]
    output = options.output or f"{dist.relpath}/index"
    job = IndexJob(
        os.path.join(root.path, os.path.expanduser(output)),
        (*(file.path for file in files), *given.paths),
        options.label,
        options.url,
        options.wheel_url,
        options.torch_url,
    )
    # After a write of its own, Pants no longer restarts the goal when the index's files change.
    workspace.write_digest(EMPTY_DIGEST)
    reply = await run_tool(
        UPDATE_INDEX, job, f"Update {output}", Sandbox(tuple(files)), reads_this_machine=True
    )
    console.print_stdout("\n".join((*reply.answer, f"The index is in {output}.")))
    return CudaIndex(exit_code=0)


def rules() -> Any:
    return collect_rules()
