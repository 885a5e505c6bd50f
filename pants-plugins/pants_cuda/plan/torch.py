"""Plans a variant that has a PyTorch, by adding what PyTorch brings to an ordinary plan."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from pants_cuda.errors import CudaError
from pants_cuda.facts import flags
from pants_cuda.facts.archs import Archs
from pants_cuda.facts.languages import CUDA
from pants_cuda.facts.platforms import Platform
from pants_cuda.model.binary import Binary, Compilation, Plan
from pants_cuda.model.nodes import Node, Settings
from pants_cuda.model.toolchain import Toolchain
from pants_cuda.model.torch import FULL, STABLE, Torch, strongest
from pants_cuda.model.variant import Variant
from pants_cuda.plan import torch_dependency
from pants_cuda.plan.planner import plan_variant
from pants_cuda.plan.torch_checks import (
    check_binary,
    check_build_requirements,
    check_runtime,
    locked_build,
)

# With these, CUDA's half types don't compete with PyTorch's own conversions and operators.
_NO_HALF = (
    "__CUDA_NO_HALF_OPERATORS__",
    "__CUDA_NO_HALF_CONVERSIONS__",
    "__CUDA_NO_BFLOAT16_CONVERSIONS__",
    "__CUDA_NO_HALF2_OPERATORS__",
)


def api_of(plan: Plan) -> str | None:
    return strongest(binary.torch_api for binary in plan.with_projects)


def toolchain_for(torch: Torch, platform: Platform, toolchains: Sequence[Toolchain]) -> Toolchain:
    """The toolchain that suits a PyTorch release best.

    It is that of the release's own CUDA, or else the nearest of its major, and an older one first.
    """
    wanted = locked_build(torch, platform).cuda_version or (0, 0)

    def distance(toolchain: Toolchain) -> tuple[bool, bool, int]:
        major, minor = toolchain.toolkit.version
        return major != wanted[0], minor > wanted[1], abs(minor - wanted[1])

    return min(toolchains, key=distance)


def plan_with_torch(nodes: Sequence[Node], roots: Iterable[str], variant: Variant) -> Plan:
    torch, roots = variant.torch, tuple(roots)
    plan = plan_variant(nodes, roots, variant)
    if torch is None:
        return plan
    by_address = {node.address: node for node in nodes}
    first = _add_torch(plan, by_address, torch)
    if api_of(first) != FULL or not locked_build(torch, variant.platform).cuda:
        return first
    # Errors and the current device live in the runtime, so the whole wheel must share PyTorch's.
    check_runtime(plan.with_projects, variant, torch)
    runtime = "pip" if variant.runtime == "bundle" else variant.runtime
    plan = plan_variant(nodes, roots, replace(variant, runtime=runtime, torch_runtime=True))
    return _add_torch(plan, by_address, torch)


def _add_torch(plan: Plan, nodes: Mapping[str, Node], torch: Torch) -> Plan:
    done: dict[str, Binary] = {}
    for binary in plan.binaries:
        apis = [strongest(nodes[a].torch_api for a in c.visible) for c in binary.compilations]
        node = nodes[binary.address]
        api = strongest((node.torch_api, *apis, *(done[path].torch_api for path in binary.links)))
        for compilation, inherited in zip(binary.compilations, apis):
            _check_claim(nodes[compilation.address], inherited)
        _check_claim(node, api)
        if api:
            check_binary(binary, api, torch)
        if api == FULL:
            check_build_requirements(node)
        done[binary.path] = _with_torch(binary, api, apis, torch) if api else binary
    for project in plan.projects:
        pattern, with_archs = project.binary, any(a for _, a in project.variant.toolchains)
        if not (nodes[pattern.address].whole_project and with_archs):
            # Whether it uses CUDA is known once it is built.
            pattern = replace(pattern, toolchain=None)
        if pattern.torch_api:
            check_binary(pattern, pattern.torch_api, torch)
    return replace(plan, binaries=tuple(done.values()))


def _check_claim(node: Node, api: str | None) -> None:
    if node.torch_api == STABLE and api == FULL:
        raise CudaError(
            f'{node.address}, field `torch_api`: it is "stable", but the target depends on one that'
            ' is "full". Make that one stable too, or this one full.'
        )


def _with_torch(binary: Binary, api: str, apis: Sequence[str | None], torch: Torch) -> Binary:
    compilations = (
        part
        for compilation, own in zip(binary.compilations, apis)
        for part in (_compilations(compilation, own, binary, torch) if own else [compilation])
    )
    return _linking_torch(replace(binary, compilations=tuple(compilations)), api, torch)


def _linking_torch(binary: Binary, api: str, torch: Torch) -> Binary:
    return replace(
        binary,
        dependencies=torch_dependency.dependencies_with_torch(binary, api, torch),
        cxx=True,
        torch_api=api,
        torch_label=torch.label,
    )


def _defines(binary: Binary, api: str) -> tuple[str, ...]:
    name = f"TORCH_EXTENSION_NAME={binary.load_name or binary.file.partition('.')[0]}"
    # This one makes <torch/torch.h> include pybind11, which needs all of Python's API.
    pybind11 = api == FULL and binary.extension and not binary.extension.abi3
    return (name, "TORCH_API_INCLUDE_EXTENSION_H") if pybind11 else (name,)


def _compilations(
    compilation: Compilation, api: str, binary: Binary, torch: Torch
) -> Iterator[Compilation]:
    """Adds PyTorch's headers, and the flags of `torch.utils.cpp_extension`.

    Those come before the target's own, so that these win.
    """
    own = compilation.settings
    common = Settings(defines=_defines(binary, api), host_flags=(f"-std={torch.lock.standard}",))
    compilation = torch_dependency.with_headers(compilation, binary, api, torch)
    if host := tuple(source for source in compilation.sources if source.language != CUDA):
        # setuptools gives Python's own flags to the host compiler, and not to nvcc.
        settings = common + Settings(host_flags=("-fno-strict-overflow", "-DNDEBUG")) + own
        yield replace(compilation, sources=host, settings=settings, archs=Archs())
    if device := tuple(source for source in compilation.sources if source.language == CUDA):
        seen = (*flags.as_gcc_sees(own.nvcc_flags), *flags.gcc_options(own.host_flags))
        taken = {name.partition("=")[0] for name in (*flags.values(seen, "-U"), *own.defines)}
        macros = (f"-D{name}" for name in _NO_HALF if name not in taken)
        settings = common + Settings(nvcc_flags=(*macros, "--expt-relaxed-constexpr")) + own
        yield replace(compilation, sources=device, settings=settings)
