"""Reads which packages a PEX has."""

from __future__ import annotations

from pants.backend.python.util_rules.pex import Pex
from pants.engine.fs import DigestSubset, PathGlobs
from pants.engine.process import ProcessCacheScope

from pants_cuda.dependents.contents_tool import LIST_PEX
from pants_cuda.engine.checkout.globs import escape_glob
from pants_cuda.engine.compat.api import digest_subset_to_digest
from pants_cuda.engine.local_rules import run_here


async def wheels_in(pex: Pex) -> tuple[str, ...]:
    """The file names of the wheels in a PEX."""
    name = escape_glob(pex.name)
    index = PathGlobs([name, f"{name}/PEX-INFO"])
    reply = await run_here(
        LIST_PEX,
        pex.name,
        f"List {pex.name}",
        digest=await digest_subset_to_digest(DigestSubset(pex.digest, index)),
        scope=ProcessCacheScope.SUCCESSFUL,
    )
    return tuple(reply.answer)
