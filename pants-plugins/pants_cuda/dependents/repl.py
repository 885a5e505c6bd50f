"""Gives `pants repl` the wheels that its targets depend on."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from pants.backend.python.util_rules.pex_from_targets import PexFromTargetsRequest
from pants.core.goals.repl import ReplRequest
from pants.engine.fs import MergeDigests

from pants_cuda.dependents.variants import local_packages
from pants_cuda.engine.compat.api import merge_digests, pex_from_targets

_OURS = "cuda-repl.pex"
_REQUIREMENTS, _IPYTHON = "requirements.pex", "ipython.pex"


async def repl_with_cuda_wheels(
    pants_rule: Callable[[Any], Awaitable[ReplRequest]], request: Any
) -> ReplRequest:
    """Takes the place of Pants's rule for a shell, and starts the shell from a PEX with the wheels.

    That PEX has the requirements too, resolved together with the wheels' own.
    """
    plain = await pants_rule(request)
    if not (await local_packages(request.addresses)).wheels:
        return plain
    wanted = PexFromTargetsRequest(
        request.addresses,
        output_filename=_OURS,
        internal_only=True,
        include_source_files=False,
        include_local_dists=True,
    )
    pex = await pex_from_targets(wanted)
    env = {name: value for name, value in plain.extra_env.items() if name != "PEX_PATH"}
    started = request.in_chroot(_REQUIREMENTS)
    if request.name == "ipython":
        started = request.in_chroot(_IPYTHON)
        env.update(PEX_PATH=started, PEX_SCRIPT="ipython")
    args = [request.in_chroot(_OURS) if word == started else word for word in plain.args]
    digest = await merge_digests(MergeDigests((plain.digest, pex.digest)))
    return replace(plain, digest=digest, args=args, extra_env=env)
