"""Gets the files that a binary links in place of PyTorch's libraries."""

from __future__ import annotations

from pants.engine.fs import FileContent, FileEntry
from pants.util.frozendict import FrozenDict

from pants_cuda.engine.tool_code import plugin_files
from pants_cuda.engine.tool_rules import Sandbox, run_tool
from pants_cuda.facts.platforms import Platform
from pants_cuda.link import linux, windows
from pants_cuda.link.torch_stub_tool import (
    GLUE_SOURCE,
    MAKE_TORCH_GLUE,
    MAKE_TORCH_STUB,
    TorchStubJob,
)
from pants_cuda.model.dependency import LinkInput
from pants_cuda.model.toolchain import HostCompiler, LocatedPart
from pants_cuda.model.torch import FULL, GLUE
from pants_cuda.sandbox.layout import MOUNTS, WORK
from pants_cuda.toolchain.launcher_rules import gcc_mounts
from pants_cuda.toolchain.part_rules import fetch_part


async def torch_link_input(wanted: LinkInput, host: HostCompiler, platform: Platform) -> FileEntry:
    assert isinstance(wanted.origin, LocatedPart)
    symbols, source, name = f"{MOUNTS}/torch-symbols", f"{WORK}/stub.s", wanted.name
    command = (windows if platform.windows else linux).stub_command(platform, source, name)
    job = TorchStubJob(symbols, wanted.path, wanted.use != FULL, platform, name, source, command)
    mounts = {**await gcc_mounts(host, platform), symbols: await fetch_part(wanted.origin)}
    glue = plugin_files("link/torch_glue.cpp").values() if wanted.use == GLUE else ()
    files = tuple(FileContent(GLUE_SOURCE, text) for text in glue)
    reply = await run_tool(
        MAKE_TORCH_GLUE if files else MAKE_TORCH_STUB,
        job,
        f"Make {name} to link against PyTorch ({platform.tag})",
        Sandbox(files, FrozenDict(mounts), (name,)),
    )
    return reply.output(name)
