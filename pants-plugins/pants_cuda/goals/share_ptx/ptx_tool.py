"""Fingerprints one source's PTX files, and finds what depends on the list of architectures."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from pants_cuda.sandbox.tool import Tool

_TARGET = re.compile(rb"^([ \t]*\.target[ \t]+)sm_\w+", re.MULTILINE)
_LIST_IN_SYMBOL = re.compile(rb"_SM_\d{3,4}")
_READS_LIST = re.compile(rb"\b(__CUDA_ARCH_LIST__|NV_TARGET_SM_INTEGER_LIST|[pP]txVersion)\b")


@dataclass(frozen=True)
class PtxJob:
    ptx: dict[str, str]  # The path of each virtual architecture's PTX.
    files: tuple[str, ...]


@dataclass(frozen=True)
class PtxFindings:
    fingerprints: dict[str, str]
    list_in_symbols: bool
    list_readers: tuple[str, ...]


def compare_ptx(job: PtxJob) -> PtxFindings:
    fingerprints, in_symbols = {}, False
    for virtual, path in job.ptx.items():
        text = Path(path).read_bytes()
        fingerprints[virtual] = hashlib.sha256(_TARGET.sub(rb"\1", text, count=1)).hexdigest()
        in_symbols = in_symbols or bool(_LIST_IN_SYMBOL.search(text))
    readers = [path for path in job.files if _READS_LIST.search(Path(path).read_bytes())]
    return PtxFindings(fingerprints, in_symbols, tuple(readers))


COMPARE_PTX = Tool(compare_ptx)
