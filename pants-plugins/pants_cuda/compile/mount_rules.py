"""Gets the compilers and the headers of dependencies, for a compile to mount."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass, field
from typing import Any

from pants.engine.fs import Digest, FileContent, RemovePrefix
from pants.util.frozendict import FrozenDict

from pants_cuda.compile.mingw.headers_tool import ADAPT_HEADERS, HeadersJob
from pants_cuda.engine.compat.api import (
    collect_rules,
    concurrently,
    digest_to_snapshot,
    implicitly,
    remove_prefix,
    rule,
)
from pants_cuda.engine.tool_code import plugin_files
from pants_cuda.engine.tool_rules import Sandbox, run_tool
from pants_cuda.errors import blaming
from pants_cuda.facts.platforms import Platform
from pants_cuda.model.binary import Binary, Compilation
from pants_cuda.model.dependency import Headers, PipPackages
from pants_cuda.model.toolchain import HostCompiler, LocatedPart
from pants_cuda.sandbox.layout import HEADERS, NVCC, WORK
from pants_cuda.toolchain.launcher_rules import gcc_mounts
from pants_cuda.toolchain.part_rules import fetch_packages, fetch_part


@dataclass(frozen=True)
class MountedHeaders:
    mount: str
    digest: Digest
    folders: tuple[str, ...]
    defines: tuple[str, ...]
    # For headers that are given on demand, the names by which they are included.
    provided: frozenset[str]
    sources: tuple[str, ...]


async def _edited_for_mingw(headers: Digest) -> Digest:
    copy = f"{WORK}/headers"
    shims = tuple(
        FileContent(f"{copy}/include/{posixpath.basename(path)}", content)
        for path, content in plugin_files("compile/mingw/shim").items()
    )
    job = HeadersJob(f"{HEADERS}/include", f"{copy}/include")
    sandbox = Sandbox(shims, FrozenDict({HEADERS: headers}), (f"{copy}/",))
    reply = await run_tool(ADAPT_HEADERS, job, "Adapt a copy of CUDA's headers", sandbox)
    reply.check()
    return await remove_prefix(RemovePrefix(reply.run.digest, copy))


@dataclass(frozen=True)
class HeadersRequest:
    headers: Headers
    address: str = field(compare=False)  # The target to blame.


@rule
async def mount_headers(request: HeadersRequest) -> MountedHeaders:
    headers, mount = request.headers, request.headers.mount
    if isinstance(headers.origin, PipPackages):
        with blaming(request.address, "build_requirements"):
            digest = await fetch_packages(headers.origin)
    else:
        digest = await fetch_part(headers.origin)
    if headers.edit_for_mingw:
        digest = await _edited_for_mingw(digest)
    files: list[str] = []
    if headers.on_demand or headers.sources or not headers.folders:
        files = [f"{mount}/{path}" for path in (await digest_to_snapshot(digest)).files]
    includes = (
        f"{path.partition('/include/')[0]}/include" for path in files if "/include/" in path
    )
    folders = tuple(f"{mount}/{name}" for name in headers.folders) or tuple(dict.fromkeys(includes))
    provided = (p[len(f) + 1 :] for f in folders for p in files if p.startswith(f"{f}/"))
    sources = (f"{mount}/{path}" for path in headers.sources if f"{mount}/{path}" in files)
    return MountedHeaders(
        mount, digest, folders, headers.defines, frozenset(provided), tuple(sources)
    )


@dataclass(frozen=True)
class CompilersRequest:
    host: HostCompiler
    platform: Platform
    nvcc: LocatedPart | None
    headers: tuple[Headers, ...]
    address: str = field(compare=False)

    @classmethod
    def of(cls, binary: Binary, compilation: Compilation) -> CompilersRequest:
        nvcc = binary.toolchain.part("nvcc") if binary.toolchain and compilation.archs else None
        return cls(binary.host, binary.platform, nvcc, compilation.headers, binary.address)


@dataclass(frozen=True)
class Compilers:
    gcc: FrozenDict[str, Digest]
    with_nvcc: FrozenDict[str, Digest]
    headers: tuple[MountedHeaders, ...]


@rule
async def mount_compilers(request: CompilersRequest) -> Compilers:
    origins = (
        request.host.part(request.platform),
        request.nvcc,
        *(h.origin for h in request.headers),
    )
    # All at once, so that a first build downloads them side by side.
    await concurrently(fetch_part(part) for part in origins if isinstance(part, LocatedPart))
    gcc = await gcc_mounts(request.host, request.platform)
    nvcc = {NVCC: await fetch_part(request.nvcc)} if request.nvcc else {}
    wanted = [HeadersRequest(headers, request.address) for headers in request.headers]
    headers = await concurrently(mount_headers(r, **implicitly()) for r in wanted)
    return Compilers(gcc, FrozenDict({**gcc, **nvcc}), tuple(headers))


def rules() -> Any:
    return collect_rules()
