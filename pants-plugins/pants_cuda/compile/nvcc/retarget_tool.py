"""Marks PTX as that of a newer architecture, unless the back end would tell the two apart."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from pants_cuda.compile.nvcc.cicc_split import BITCODE
from pants_cuda.compile.nvcc.nvcc_plan import PTX
from pants_cuda.sandbox.tool import Tool

SHARED_PTX = f"{PTX}.shared"
# Names in bitcode, each with the first SM for which the back end makes other code of it. It drops
# the bounds of clusters before SM 90, and these functions of libdevice ask for the SM.
_CHANGES_AT = {
    b"cluster": 90,
    **dict.fromkeys((b"sinpif", b"cospif", b"tgammaf"), 86),
    b"fast_tanhf": 75,
    b"llrintf": 60,
}
_ASKS_FOR_THE_SM = re.compile(rb"nvvm[._]reflect")


@dataclass(frozen=True)
class RetargetJob:
    older: int
    newer: int


def retarget(job: RetargetJob) -> bool:
    """Writes the PTX with the newer target, and returns whether it could.

    With its own target, a cubin reports its own SM.
    """
    bitcode = Path(BITCODE).read_bytes()
    crossed = (name for name, sm in _CHANGES_AT.items() if job.older < sm <= job.newer)
    if _ASKS_FOR_THE_SM.search(bitcode) or any(name in bitcode for name in crossed):
        return False
    text = Path(SHARED_PTX).read_bytes()
    text, found = re.subn(rb"(?m)^\.target sm_\d+\b", b".target sm_%d" % job.newer, text, count=1)
    assert found, "PTX always names its target."
    Path(PTX).write_bytes(text)
    return True


RETARGET = Tool(retarget)
