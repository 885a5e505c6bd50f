"""Compiles a `cuda_device_code` to the files that it puts in the wheel."""

from __future__ import annotations

import posixpath
from typing import NamedTuple

from pants.engine.fs import FileEntry

from pants_cuda.compile.rules import GroupsRequest, SourcesRequest, compile_sources
from pants_cuda.engine.checkout.fresh_rules import CheckAfterBuildRequest, check_after_build
from pants_cuda.engine.compat.api import implicitly
from pants_cuda.engine.files import moved
from pants_cuda.engine.local_rules import MemoryBudgetRequest, set_memory_budget
from pants_cuda.graph.rules import Graph
from pants_cuda.model.binary import Binary, DeviceCode
from pants_cuda.model.nodes import CUBIN, FATBIN, PTX


class DeviceFiles(NamedTuple):
    binary: Binary
    files: list[FileEntry]
    has_cccl: bool


async def device_files(wanted: DeviceCode, graph: Graph) -> DeviceFiles:
    binary, files = wanted.binary, list[FileEntry]()
    await set_memory_budget(MemoryBudgetRequest(), **implicitly())
    request = SourcesRequest(binary, binary.compilations[0], graph)
    sources = (await compile_sources(GroupsRequest((request,)), **implicitly())).groups[0].sources
    for source in sources:
        stem = posixpath.splitext(posixpath.basename(source.request.unit.source))[0]
        made = {
            FATBIN: {stem: source.object},
            CUBIN: {f"{stem}.{cubin.sm}": cubin.file for cubin in source.cubins},
            PTX: {f"{stem}.{ptx.arch}": ptx.file for ptx in source.ptx},
        }[wanted.format]
        files += (moved(f, f"{binary.folder}/{name}.{wanted.format}") for name, f in made.items())
    await check_after_build(CheckAfterBuildRequest(tuple(files)), **implicitly())
    return DeviceFiles(binary, files, any(source.has_cccl for source in sources))
