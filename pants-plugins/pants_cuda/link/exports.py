"""Finds the entries of `exports` that export nothing, which the linker passes over."""

from __future__ import annotations

import fnmatch
import glob
import logging
import re

from pants.engine.fs import Digest, FileEntry
from pants.util.frozendict import FrozenDict

from pants_cuda.engine.files import moved
from pants_cuda.engine.tool_rules import Sandbox, run_steps
from pants_cuda.errors import CudaError
from pants_cuda.link.job import spellings
from pants_cuda.model.binary import Binary
from pants_cuda.sandbox.layout import WORK, gcc_program
from pants_cuda.sandbox.steps import Steps

logger = logging.getLogger(__name__)


async def _exported_names(
    binary: Binary, file: FileEntry, mounts: FrozenDict[str, Digest]
) -> list[str]:
    file, triple = moved(file, f"{WORK}/binary"), binary.platform.triple
    nm = (gcc_program(triple, "nm"), "--dynamic", "--defined-only", file.path)
    steps, line = Steps((nm, (*nm, "--demangle"))), r"(?m)^\S+ \S (.+)"
    if binary.platform.windows:
        # A stripped DLL has no table that nm can read.
        steps = Steps(((gcc_program(triple, "objdump"), "--private-headers", file.path),))
        line = r"(?m)^\t\[ *\d+\] .*?(\S+)$"
    reply = await run_steps(steps, f"List the exports of {binary.file}", Sandbox((file,), mounts))
    return re.findall(line, reply.answer)


async def check_exports(binary: Binary, file: FileEntry, mounts: FrozenDict[str, Digest]) -> None:
    """Refuses a name in `exports` that the binary lacks, and warns of such a glob.

    A glob may match in only some of the target's builds.
    """
    # objdump leaves C++ names mangled.
    patterns = [p for p in binary.exports or () if "::" not in p or not binary.platform.windows]
    names = await _exported_names(binary, file, mounts) if patterns else []
    for pattern in patterns:
        if not any(fnmatch.filter(names, spelling) for spelling in spellings(pattern)):
            text = (
                f"{binary.address}, field `exports`: {binary.file} has no symbol that matches"
                f' {pattern!r}. Check its spelling, and that the function is `extern "C"` and not'
                " hidden by `-fvisibility`."
            )
            if not glob.has_magic(pattern):
                raise CudaError(f"{text} If only some builds have it, write '{pattern}*'.")
            logger.warning(text)
