"""Links the relocatable device code of a binary, and of the static libraries that it takes in."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from pants.engine.fs import AddPrefix, FileEntry, MergeDigests
from pants.util.frozendict import FrozenDict

from pants_cuda.compile import command
from pants_cuda.compile.mingw.device_link_tool import DEVICE_LINK_FOR_WINDOWS, DeviceLinkJob
from pants_cuda.compile.mount_rules import CompilersRequest, mount_compilers
from pants_cuda.engine.compat.api import add_prefix, implicitly, merge_digests
from pants_cuda.engine.files import moved
from pants_cuda.engine.tool_rules import Sandbox, run_steps, run_tool, text_files
from pants_cuda.facts import flags
from pants_cuda.facts.cuda_libs import CUDART
from pants_cuda.facts.languages import CUDA
from pants_cuda.link.outcome import describe, output_of
from pants_cuda.model.binary import Binary
from pants_cuda.model.nodes import Settings
from pants_cuda.sandbox.layout import NVCC, WORK
from pants_cuda.toolchain.part_rules import fetch_part, part_files


async def link_device_code(
    binary: Binary, objects: list[FileEntry], prebuilt: Iterable[FileEntry]
) -> list[FileEntry]:
    """Runs the device link, and returns what the host's link needs for it."""
    toolchain, platform = binary.toolchain, binary.platform
    assert toolchain
    (cudart,) = (d for d in binary.dependencies if d.name == CUDART.name)
    wanted = CompilersRequest(
        binary.host, platform, toolchain.part("nvcc"), cudart.headers, binary.address
    )
    compilers = await mount_compilers(wanted, **implicitly())
    (headers,) = compilers.headers
    mounts = {**compilers.with_nvcc, headers.mount: headers.digest}
    given = [c.settings.nvcc_flags for c in binary.compilations if c.rdc]
    settings = Settings(nvcc_flags=flags.for_device_link(given))
    if flags.wants_device_lto(settings.nvcc_flags):
        # nvlink looks for the optimiser only inside its own toolkit.
        optimiser = await add_prefix(AddPrefix(await fetch_part(toolchain.part("nvvm")), "nvvm"))
        mounts[NVCC] = await merge_digests(MergeDigests((mounts[NVCC], optimiser)))
    runtime = await part_files(toolchain.part(f"runtime/{platform.tag}"), **implicitly())
    # Only dynamic parallelism needs it, and NVIDIA doesn't publish it for every platform.
    device_runtime = [runtime.take(path) for path in runtime.files if path.endswith("cudadevrt.a")]
    archives = [moved(f, f"{WORK}/{f.path}") for f in prebuilt if f.path.endswith(".a")]
    archives += device_runtime
    paths, archs = tuple(file.path for file in objects), binary.archs(rdc=True)
    unit = command.Unit(binary.file, CUDA, settings, headers.folders, archs, True, platform)
    steps = command.device_link_steps(unit, paths, (archive.path for archive in archives))
    description = describe("Link the device code of", binary)
    sandbox = Sandbox((*objects, *archives), FrozenDict(mounts), (command.OBJECT,))
    if platform.windows:
        sandbox = replace(sandbox, files=(*sandbox.files, *text_files(steps.texts)))
        job = DeviceLinkJob(steps.commands[0], paths)
        reply = await run_tool(DEVICE_LINK_FOR_WINDOWS, job, description, sandbox)
    else:
        reply = await run_steps(steps, description, sandbox)
    return [moved(output_of(binary, reply, command.OBJECT), "device-link.o"), *device_runtime]
