"""Gets the compilers, programs and Python with which a project builds itself."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pants.engine.fs import AddPrefix, Digest, MergeDigests
from pants.util.frozendict import FrozenDict

from pants_cuda.backend import paths
from pants_cuda.backend.job import Workbench
from pants_cuda.backend.project import ProjectBuild
from pants_cuda.backend.torch_package import torch_package, torch_seen
from pants_cuda.compile.mount_rules import CompilersRequest, mount_compilers
from pants_cuda.engine.compat.api import (
    add_prefix,
    collect_rules,
    concurrently,
    implicitly,
    merge_digests,
    rule,
)
from pants_cuda.engine.download_rules import download_folder
from pants_cuda.errors import blaming
from pants_cuda.facts.cpu_variants import VARIANTS
from pants_cuda.facts.platforms import LINUX_X86_64, Platform
from pants_cuda.facts.pythons import Python
from pants_cuda.fetch.environment_tool import INSTALL_ENVIRONMENT, EnvironmentJob
from pants_cuda.fetch.recipes import interpreter_part, tool_part
from pants_cuda.model.binary import Extension
from pants_cuda.model.toolchain import HostCompiler, LocatedPart
from pants_cuda.plan import dependencies
from pants_cuda.sandbox.layout import GCC, TORCH_MOUNT
from pants_cuda.toolchain.launcher_rules import build_helper
from pants_cuda.toolchain.part_rules import fetch_part

_MACROS = (
    f'-DSOCKET="{paths.SOCKET}"',
    f"-DCANNOT_TRACE={paths.CANNOT_TRACE}",
    f"-DPROXY_PORT={paths.PROXY_PORT}",
    "-DTRANSLATED=0x7e57ab1eL",
)
_HELPERS = {"confine": (), "shim": (), "looks": ("-shared", "-fPIC", "-U_FORTIFY_SOURCE")}


@dataclass(frozen=True)
class BuildHelpers:
    digest: Digest


@rule
async def build_helpers(host: HostCompiler) -> BuildHelpers:
    gcc = await fetch_part(host.part(LINUX_X86_64))
    built = await concurrently(
        build_helper(gcc, f"backend/data/{name}.c", name, (*_MACROS, *flags))
        for name, flags in _HELPERS.items()
    )
    return BuildHelpers(await merge_digests(MergeDigests(built)))


def python_headers(python: Python, platform: Platform) -> LocatedPart:
    (headers,) = dependencies.cpython(Extension(python, False), platform).headers
    assert isinstance(headers.origin, LocatedPart)
    return headers.origin


def _parts(build: ProjectBuild) -> dict[str, LocatedPart]:
    platform, toolchain, host = build.variant.platform, build.pattern.toolchain, build.pattern.host
    programs = ("cmake", "git", "ninja", "patchelf", "utilities")
    parts = {
        GCC: host.part(platform),
        paths.CPYTHON: python_headers(build.python, platform),
        paths.INTERPRETER: LocatedPart(
            "Python", interpreter_part(build.python), f" {build.python.name}"
        ),
        **{f"{paths.PROGRAMS}/{name}": LocatedPart(name, tool_part(name)) for name in programs},
        **{h.mount: h.origin for h in build.locked_headers if isinstance(h.origin, LocatedPart)},
    }
    if platform != LINUX_X86_64:
        parts[paths.NATIVE_GCC] = host.part(LINUX_X86_64)
        if not platform.windows:
            parts[paths.QEMU] = LocatedPart("qemu", tool_part("qemu"))
        if toolchain:
            parts[paths.NATIVE_RUNTIME] = toolchain.part(f"runtime/{LINUX_X86_64.tag}")
    if toolchain:
        names = ("nvcc", "headers", *(f"lib/{name}" for name in build.cuda_libs))
        parts.update({f"{paths.TOOLKIT_PARTS}/{name}": toolchain.part(name) for name in names})
        parts[f"{paths.TOOLKIT_PARTS}/runtime"] = toolchain.part(f"runtime/{platform.tag}")
    return parts


async def _environment(build: ProjectBuild, requirements: tuple[str, ...]) -> Digest:
    python, platform = build.python, build.variant.platform
    others = () if platform == LINUX_X86_64 else platform.pip_platforms()
    seen = torch_seen(build)
    job = EnvironmentJob(
        requirements, interpreter_part(python), python.name, others, seen.version if seen else None
    )
    with blaming(build.address, "build_requirements"):
        description = f"Install {', '.join(requirements)} for Python {python.name}"
        return await download_folder(INSTALL_ENVIRONMENT, job, description)


@dataclass(frozen=True)
class WorkbenchRequest:
    build: ProjectBuild
    requirements: tuple[str, ...]
    device_optimiser: bool


@dataclass(frozen=True)
class MountedWorkbench:
    bench: Workbench
    mounts: FrozenDict[str, Digest]


@rule
async def mount_workbench(request: WorkbenchRequest) -> MountedWorkbench:
    build, parts = request.build, _parts(request.build)
    pattern, toolchain = build.pattern, build.pattern.toolchain
    mounts = dict(zip(parts, await concurrently(fetch_part(part) for part in parts.values())))
    mounts[paths.REQUIREMENTS] = await _environment(build, request.requirements)
    mounts[paths.HELPERS] = (await build_helpers(pattern.host, **implicitly())).digest
    if pattern.torch_api:
        mounts[TORCH_MOUNT] = await torch_package(build)
    if toolchain and request.device_optimiser:
        # nvlink looks for the optimiser only inside its own toolkit.
        optimiser = await add_prefix(AddPrefix(await fetch_part(toolchain.part("nvvm")), "nvvm"))
        nvcc = f"{paths.TOOLKIT_PARTS}/nvcc"
        mounts[nvcc] = await merge_digests(MergeDigests((mounts[nvcc], optimiser)))
    if toolchain and pattern.platform.windows:
        # For device links, which nvcc can't make for Windows by itself.
        headers = dependencies.cuda((), toolchain, build.variant, "")[0].headers
        wanted = CompilersRequest(
            pattern.host, pattern.platform, toolchain.part("nvcc"), headers, build.address
        )
        compilers = await mount_compilers(wanted, **implicitly())
        mounts.update({**compilers.with_nvcc, **{h.mount: h.digest for h in compilers.headers}})
    locked = () if build.is_cmake else build.locked_headers
    bench = Workbench(
        pattern.platform,
        build.python,
        tuple(mounts),
        build.cuda_libs,
        # CMake can't spell a cubin that is made from another SM's PTX.
        "" if "arch=" in build.archs.spelling else build.archs.spelling,
        VARIANTS[pattern.cpu].flags if pattern.cpu else (),
        tuple(f"{h.mount}/{folder}" for h in locked for folder in h.folders or ("**/include",)),
        torch_seen(build),
    )
    return MountedWorkbench(bench, FrozenDict(mounts))


def rules() -> Any:
    return collect_rules()
