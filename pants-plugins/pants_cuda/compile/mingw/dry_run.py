"""Gets nvcc to print its steps for a host compiler that it would refuse."""

from __future__ import annotations

import os
from collections.abc import Sequence

from pants_cuda.sandbox import commands
from pants_cuda.sandbox.layout import WORK

_DISGUISE = f"{WORK}/as-linux-g++"


def dry_run(nvcc: Sequence[str]) -> str:
    """What `nvcc --dryrun` prints, with its host compiler disguised.

    nvcc only asks its host compiler for some macros, and insists on that of Linux.
    """
    index = nvcc.index("-ccbin") + 1
    compiler = nvcc[index]
    with open(_DISGUISE, "w") as script:
        script.write(f'#!/bin/sh\nexec {compiler} -D__linux__ "$@"\n')
    os.chmod(_DISGUISE, 0o755)
    text = commands.run([*nvcc[:index], _DISGUISE, *nvcc[index + 1 :], "--dryrun"])
    os.remove(_DISGUISE)
    folder, name = os.path.split(_DISGUISE)
    return text.replace(f'"{folder}"/{name}', compiler).replace(_DISGUISE, compiler)
