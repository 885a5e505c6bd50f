"""Describes the compiles that a pass has recorded as those of any other target."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from pants_cuda.backend import paths
from pants_cuda.backend.compile_line import CompileLine, read_compile_line
from pants_cuda.backend.job import CompileCall
from pants_cuda.backend.project import ProjectBuild
from pants_cuda.backend.sm_choice import chosen_archs, own_archs
from pants_cuda.compile import command
from pants_cuda.errors import CudaError, blaming
from pants_cuda.facts import toolkits
from pants_cuda.facts.archs import Archs, parse_archs
from pants_cuda.facts.languages import CUDA
from pants_cuda.facts.platforms import LINUX_X86_64
from pants_cuda.facts.toolkits import Toolkit
from pants_cuda.model.binary import Binary, Compilation, Source
from pants_cuda.model.dependency import Headers
from pants_cuda.model.nodes import DEVICE_CODE, Settings
from pants_cuda.plan import dependencies, torch_dependency
from pants_cuda.plan.windows import check_for_windows
from pants_cuda.sandbox.layout import TORCH_MOUNT


class CompileGroup(NamedTuple):
    """Sources that share their flags. `binary` has one compilation, and is never linked."""

    binary: Binary
    lines: list[tuple[CompileLine, ...]]  # For each source, the calls that it answers.


def _archs(build: ProjectBuild, line: CompileLine, toolkit: Toolkit, whole: set[int]) -> Archs:
    if not line.sm_entries:
        return build.archs
    # A file of device code is for the SM that its name or its loader says.
    kept = build.keeps_archs or line.device_file or not build.archs
    chosen = None if kept else chosen_archs(own_archs(line.sm_entries, toolkit), whole, build.archs)
    return chosen or parse_archs(line.sm_entries, toolkit)


def _named_sms(build: ProjectBuild, calls: Iterable[CompileCall]) -> set[int]:
    """All that the project's objects name, with the wheel's for a call that names none."""
    toolchain, named = build.pattern.toolchain, set[int]()
    with blaming(build.where):
        for call in {call.words: call for call in calls if call.tool == "nvcc"}.values():
            assert toolchain
            if not (line := read_compile_line(call)).device_file:
                own = own_archs(line.sm_entries, toolchain.toolkit)
                named.update(own.numbers or build.archs.numbers)
    return named


def _binary_without_sources(
    build: ProjectBuild, line: CompileLine, tree: Hashable, whole: set[int]
) -> Binary:
    """The binary that has a compile line's settings and SMs, and no source yet."""
    pattern, variant, settings, archs = build.pattern, build.variant, line.settings, Archs()
    if line.call.native:
        unsigned = line.call.twin_of and pattern.platform.machine == "aarch64"
        settings += Settings(host_flags=("-funsigned-char",) * bool(unsigned))
        pattern = replace(pattern, platform=LINUX_X86_64)
        variant = replace(variant, platform=LINUX_X86_64)
    if pattern.platform.windows and line.searches(paths.CPYTHON) and line.language != CUDA:
        # On Windows these are left to the compiler, and to the build.
        free = ["Py_GIL_DISABLED=1"] * build.python.free_threaded
        settings += Settings(defines=(*pattern.platform.python_defines, *free))
    headers: list[Headers] = [
        replace(h, folders=(".",)) for h in build.locked_headers if line.searches(h.mount)
    ]
    toolchain = pattern.toolchain if line.sees_cuda or line.searches(TORCH_MOUNT) else None
    if toolchain:
        libraries = dependencies.cuda(build.cuda_libs, toolchain, variant, "")
        headers += (found for library in libraries for found in library.headers)
    if toolchain and line.language == CUDA:
        toolkits.check_nvcc_flags(line.nvcc_flags, toolchain.toolkit)
        if not (archs := _archs(build, line, toolchain.toolkit, whole)):
            raise CudaError('it is a CUDA source, so the wheel needs `archs`, such as "80;90".')
    kind = DEVICE_CODE if line.device_file else pattern.kind
    binary = replace(pattern, kind=kind, toolchain=toolchain)
    compilation = Compilation(
        build.address, (), settings, archs, line.rdc, (), tuple(headers), tree
    )
    if line.searches(TORCH_MOUNT) and pattern.torch_api and variant.torch:
        compilation = torch_dependency.with_headers(
            compilation, binary, pattern.torch_api, variant.torch
        )
        binary = replace(binary, torch_label=variant.torch.label)
    return replace(binary, compilations=(compilation,))


def _with_own_anchor(binary: Binary, source: Source, users: dict[str, list[Binary]]) -> Binary:
    """Gives each further way of compiling one CUDA source an anchor of its own.

    Two of them may go into one link, which takes an anchor once.
    """
    (compilation,) = binary.compilations
    unit = command.Unit(*source, compilation.settings, (), Archs(), False, binary.platform)
    ways = users.setdefault(f"{command.anchor(unit)} {binary.platform.tag} {binary.kind}", [])
    way = replace(binary, compilations=(replace(compilation, tree=None),))
    ways += [way] * (way not in ways)
    if source.language != CUDA or not (copy := ways.index(way)):
        return binary
    settings = compilation.settings + Settings(defines=(f"__CUDA_UNIT_COPY={copy}",))
    return replace(binary, compilations=(replace(compilation, settings=settings),))


def compile_groups(
    build: ProjectBuild,
    calls: Iterable[CompileCall],
    every: Iterable[CompileCall],
    tree_of: Callable[[CompileCall], Hashable],
) -> Iterator[CompileGroup]:
    """Groups the calls by their flags and tree.

    `calls` are some or all of a pass's, which are `every`.
    """
    whole = _named_sms(build, every)
    groups: dict[Binary, dict[Source, list[CompileLine]]] = {}
    described: dict[object, Binary] = {}
    anchors: dict[str, list[Binary]] = {}
    for call in sorted(calls, key=lambda call: (call.source, call.words, call.key)):
        with blaming(
            f"{build.where}: {paths.part_below(call.source, paths.REPOSITORY) or call.source}"
        ):
            line = read_compile_line(call)
            alike = (replace(call, key="", source=""), line.language, line.settings)
            if alike not in described:
                described[alike] = _binary_without_sources(build, line, tree_of(call), whole)
                if described[alike].platform.windows:
                    check_for_windows(described[alike])
        binary = _with_own_anchor(described[alike], line.source, anchors)
        groups.setdefault(binary, {}).setdefault(line.source, []).append(line)
    for binary, lines in groups.items():
        compilation = replace(binary.compilations[0], sources=tuple(lines))
        yield CompileGroup(
            replace(binary, compilations=(compilation,)), list(map(tuple, lines.values()))
        )
