"""Guards `dist/`: two targets never write one path, and a wheel is replaced whole or not at all.

Pants's `package` goal merges what the targets built, and shows raw bytes if two files clash.
"""

from __future__ import annotations

import posixpath
from dataclasses import dataclass
from typing import Any

from pants.core.goals.package import OutputPathField
from pants.engine.fs import FileEntry
from pants.engine.goal import CurrentExecutingGoals
from pants.engine.internals.session import RunId, SessionValues

from pants_cuda.engine.compat.api import collect_rules, rule
from pants_cuda.engine.compat.workspace import write_wheels_by_rename
from pants_cuda.errors import CudaError


def path_in_dist(field: OutputPathField, path: str) -> str:
    normal = posixpath.normpath(path)
    if normal.split("/")[0] in ("", ".."):
        raise CudaError(
            f"{field.address}, field `output_path`: {path!r} is outside dist/. Give a path below"
            " it, or move dist/ itself with `--pants-distdir`."
        )
    return "" if normal == "." else normal


@dataclass(frozen=True)
class DistClaim:
    address: str
    files: tuple[FileEntry, ...]  # At their paths below dist/.


@dataclass(frozen=True)
class DistClaimed:
    pass


# Who writes each path in the current run. No rule can see the other targets of the goal.
_claims: dict[RunId, dict[str, tuple[str, FileEntry]]] = {}


@rule
async def claim_paths(claim: DistClaim, run: RunId, session: SessionValues) -> DistClaimed:
    """Refuses a file that differs from another target's at the same path.

    Asking for the run's id makes Pants call this again in every run.
    """
    goals = session.get(CurrentExecutingGoals)
    if goals is not None and not goals.is_running("package"):
        return DistClaimed()
    for earlier in [other for other in _claims if other != run]:
        _claims.pop(earlier, None)
    claims = _claims.setdefault(run, {})
    for file in claim.files:
        address, first = claims.setdefault(file.path, (claim.address, file))
        if address != claim.address and first != file:
            one, other = sorted((address, claim.address))
            raise CudaError(
                f"{one} and {other} would both be written to {file.path}, and they differ. Give one"
                " of them another `output_path`, or a wheel another `local_version`."
            )
    return DistClaimed()


def rules() -> Any:
    write_wheels_by_rename()
    return collect_rules()
