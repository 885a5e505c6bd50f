"""Decides which binaries a variant needs, and from which sources and flags each is made."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from pants_cuda.errors import CudaError, blaming
from pants_cuda.facts import flags, toolkits
from pants_cuda.facts.archs import Archs, parse_only_archs
from pants_cuda.facts.cpu_variants import VARIANTS
from pants_cuda.facts.languages import CUDA, CXX, language_by_flags
from pants_cuda.loader.naming import load_name
from pants_cuda.model.binary import (
    Binary,
    Compilation,
    DeviceCode,
    Extension,
    Plan,
    PlannedProject,
    Source,
    folder_of,
)
from pants_cuda.model.dependency import Dependency
from pants_cuda.model.nodes import (
    CUBIN,
    DEVICE_CODE,
    EXTENSION,
    LIBRARY,
    LOCKED,
    PREBUILT,
    PROGRAM,
    PROJECT,
    SIDECAR,
    Node,
    Settings,
)
from pants_cuda.model.toolchain import Toolchain
from pants_cuda.model.variant import Variant
from pants_cuda.plan import dependencies, pasted_flags
from pants_cuda.plan.host_compiler import choose_host_compiler
from pants_cuda.plan.locked_dependency import locked_dependency
from pants_cuda.plan.when import holds
from pants_cuda.plan.windows import check_for_windows


@dataclass(frozen=True)
class _Choice:
    """One build of a binary within a variant."""

    toolchain: Toolchain | None
    archs: Archs
    cpu: str | None


def plan_variant(nodes: Iterable[Node], roots: Iterable[str], variant: Variant) -> Plan:
    planner = _Planner({node.address: node for node in nodes}, variant)
    prebuilt, device_code, projects = [], {}, []
    for choice in planner.choices:
        for node in planner.reachable(roots, choice, through_binaries=True):
            if node.torch_api and variant.torch is None:
                raise CudaError(
                    f"{node.address} has a `torch_api`, so only a cuda_wheel with a cuda_torch in"
                    " its field `torch` can build it."
                )
            if node.kind == PREBUILT:
                prebuilt.append(dependencies.prebuilt(node, variant.platform))
            elif node.kind == DEVICE_CODE:
                if node.address in device_code:
                    raise CudaError(
                        f"{node.address} would give the same files for each of the wheel's"
                        ' toolchains. Choose one with a condition such as when="cuda==13".'
                    )
                device_code[node.address] = planner.device_code(node, choice)
            elif node.kind == PROJECT:
                projects.append(planner.project(node, choice))
            elif node.kind not in (LIBRARY, LOCKED):
                for cpu in planner.cpus(node):
                    planner.binary(node, replace(choice, cpu=cpu))
    shipped = dict.fromkeys(dependency for dependency in prebuilt if dependency.ship)
    binaries = tuple(planner.binaries.values())
    # What has no use for CUDA is taken from the first, which is the newest toolchain's.
    return Plan(binaries, tuple(shipped), tuple(device_code.values()), tuple(reversed(projects)))


class _Planner:
    def __init__(self, nodes: Mapping[str, Node], variant: Variant) -> None:
        self.nodes, self.variant = nodes, variant
        self.choices = [_Choice(t, archs, variant.cpu) for t, archs in variant.toolchains] or [
            _Choice(None, Archs(), variant.cpu)
        ]
        self.binaries: dict[str, Binary] = {}
        self._planned: dict[tuple[str, _Choice], Binary] = {}

    def holds(self, condition: str | None, choice: _Choice) -> bool:
        return holds(condition, self.variant, choice.toolchain, choice.archs, choice.cpu)

    def reachable(
        self, roots: Iterable[str], choice: _Choice, *, through_binaries: bool
    ) -> list[Node]:
        """The targets that apply, nearest first."""
        queue = list(dict.fromkeys(roots))
        seen, found = set(queue), []
        for address in queue:
            node = self.nodes[address]
            if not self.holds(node.when, choice):
                continue
            found.append(node)
            if through_binaries or node.kind in (LIBRARY, PREBUILT):
                queue += [d for d in node.dependencies if d not in seen]
                seen.update(node.dependencies)
        return found

    def settings(self, node: Node, choice: _Choice) -> Settings:
        more = (c.settings for c in node.conditional if self.holds(c.condition, choice))
        return pasted_flags.with_cuda_libs(sum(more, node.settings))

    def files(self, node: Node, choice: _Choice) -> list[str]:
        listed = {file for c in node.conditional for file in c.files}
        wanted = {f for c in node.conditional if self.holds(c.condition, choice) for f in c.files}
        return [file for file in node.files if file in wanted or file not in listed]

    def sources(self, node: Node, choice: _Choice) -> tuple[Source, ...]:
        settings, given = self.settings(node, choice), dict(node.languages)
        languages = {
            path: given.get(path)
            or language_by_flags(path, settings.nvcc_flags, settings.host_flags)
            for path in self.files(node, choice)
        }
        return tuple(Source(path, language) for path, language in languages.items() if language)

    def cpus(self, node: Node) -> Sequence[str | None]:
        if self.variant.cpu or not node.cpu_variants:
            return [self.variant.cpu]
        machines = (None, self.variant.platform.machine)
        usable = [name for name, _ in node.cpu_variants if VARIANTS[name].machine in machines]
        if not usable:
            raise CudaError(
                f"{node.address}, field `cpu_variants`: none of them is for"
                f' {self.variant.platform.tag}. Add `baseline`, or give it when="machine==x86_64".'
            )
        return usable

    def uses_cuda(self, node: Node) -> bool:
        def directly(member: Node, choice: _Choice) -> bool:
            sources = self.sources(member, choice)
            return (
                "{cuda}" in member.name
                or bool(self.settings(member, choice).cuda_libs)
                or any(s.language == CUDA or s.path in member.cuda_includers for s in sources)
            )

        return any(
            directly(member, choice)
            for base in self.choices
            for choice in (replace(base, cpu=cpu) for cpu in self.cpus(node))
            for member in self.reachable([node.address], choice, through_binaries=True)
        )

    def binary(self, node: Node, choice: _Choice) -> Binary:
        if (node.address, choice) not in self._planned:
            binary = self._plan_binary(node, choice)
            if binary.platform.windows:
                check_for_windows(binary)
            _check_distinct(self.binaries.setdefault(binary.path, binary), binary)
            self._planned[node.address, choice] = binary
        return self._planned[node.address, choice]

    def device_code(self, node: Node, choice: _Choice) -> DeviceCode:
        """Plans a `cuda_device_code`. Its dependencies lend only their headers."""
        sources = self.sources(node, choice)
        if not sources or any(source.language != CUDA for source in sources):
            raise CudaError(
                f"{node.address}, field `sources`: it takes CUDA sources and their headers, and no"
                " host code. Put that in a cuda_shared_library."
            )
        binary = self._plan_binary(node, choice)
        binary = replace(binary, compilations=binary.compilations[:1], links=())
        if binary.platform.windows:
            check_for_windows(replace(binary, runtime="system"))
        if node.format == CUBIN and not binary.compilations[0].archs.cubins:
            raise CudaError(
                f"{node.address}, field `format`: the wheel's `archs` has no SM to make a cubin"
                ' for. List one, as in "90-real".'
            )
        return DeviceCode(binary, node.format)

    def project(self, node: Node, choice: _Choice) -> PlannedProject:
        variant, toolchains = self.variant, [choice.toolchain] if choice.toolchain else []
        binary = Binary(
            address=node.address,
            kind=PROJECT,
            path="",
            package=None,
            load_name=None,
            platform=variant.platform,
            toolchain=choice.toolchain,
            host=choose_host_compiler(toolchains, variant.platform.tag),
            cpu=variant.cpu,
            runtime=variant.runtime,
            compilations=(),
            links=(),
            dependencies=(),
            link_flags=(),
            exports=None,
            cxx=False,
            extension=None,
            torch_api=node.api_with_torch if variant.torch else None,
        )
        if variant.platform.windows:
            check_for_windows(binary)
        below = self.reachable(node.dependencies, choice, through_binaries=False)
        narrowed = replace(variant, toolchains=tuple((t, choice.archs) for t in toolchains))
        return PlannedProject(binary, narrowed, node.settings.cuda_libs, tuple(below))

    def _plan_binary(self, node: Node, choice: _Choice) -> Binary:
        variant = self.variant
        if not self.uses_cuda(node):
            choice = _Choice(None, Archs(), choice.cpu)
        elif choice.toolchain is None:
            raise CudaError(
                f"{node.address} uses CUDA, but the field `toolchains` is empty. Name a"
                ' cuda_toolchain there, or give that target `when="cuda>=12"`.'
            )
        below = self.reachable(node.dependencies, choice, through_binaries=True)
        shared = [member for member in below if member.kind == SIDECAR]
        # What a linked library holds is not linked in again, which would double its state.
        held = self.reachable((s.address for s in shared), choice, through_binaries=True)
        held_addresses = {member.address for member in held}
        members = [node] + [
            member
            for member in self.reachable(node.dependencies, choice, through_binaries=False)
            if member.kind == LIBRARY and member.address not in held_addresses
        ]
        links = [self.binary(s, replace(choice, cpu=self._cpu_of(s, choice))) for s in shared]
        own = sum((self.settings(member, choice) for member in members), Settings())
        toolchains = [choice.toolchain] if choice.toolchain else [t for t, _ in variant.toolchains]
        host = choose_host_compiler(toolchains, variant.platform.tag)
        extension, folder = self._extension(node), folder_of(node.package)
        prebuilt = [dependencies.prebuilt(m, variant.platform) for m in below if m.kind == PREBUILT]
        openmp = any(member.openmp for member in members) or pasted_flags.asks_for_openmp(own)
        python = self._python(node, extension)
        compilations = [self._compilation(member, choice, python) for member in members]
        languages = {source.language for c in compilations for source in c.sources}
        return Binary(
            address=node.address,
            kind=node.kind,
            path=posixpath.join(folder, self._file(node, choice, extension)),
            package=node.package,
            load_name=load_name(node.name) if node.kind == SIDECAR else None,
            platform=variant.platform,
            toolchain=choice.toolchain,
            host=host,
            cpu=choice.cpu,
            runtime=variant.runtime,
            compilations=tuple(c for c in compilations if c.sources),
            links=tuple(link.path for link in links),
            dependencies=(
                *prebuilt,
                *self._locked(below),
                *([dependencies.openmp(host, variant.platform, folder)] if openmp else ()),
                *python,
                *self._cuda([node, *below], choice, folder),
            ),
            link_flags=pasted_flags.link_flags_without_openmp(own),
            exports=node.exports,
            cxx=bool(extension or languages & {CUDA, CXX})
            or any(library.link for library in (*prebuilt, *self._locked(below))),
            extension=extension,
            projects=tuple(member.address for member in below if member.kind == PROJECT),
        )

    def _locked(self, nodes: Iterable[Node]) -> list[Dependency]:
        return [locked_dependency(node, self.variant.platform) for node in nodes if node.locked]

    def _cuda(self, users: Iterable[Node], choice: _Choice, folder: str = "") -> list[Dependency]:
        if choice.toolchain is None:
            return []
        names = (name for node in users for name in self.settings(node, choice).cuda_libs)
        return dependencies.cuda(names, choice.toolchain, self.variant, folder)

    def _python(self, node: Node, extension: Extension | None) -> list[Dependency]:
        if extension is None:
            return []
        platform, oldest = self.variant.platform, self.variant.oldest_python
        found = [dependencies.cpython(extension, platform)]
        if node.build_requirements and oldest:
            found.append(dependencies.build_requirements(node.build_requirements, oldest, platform))
        return found

    def _cpu_of(self, linked: Node, choice: _Choice) -> str | None:
        cpus = self.cpus(linked)
        for cpu in (choice.cpu, "baseline", None):
            if cpu in cpus:
                return cpu
        raise CudaError(
            f"{linked.address}, field `cpu_variants`: another binary links this library and needs"
            f" its {choice.cpu or 'baseline'} variant. Add that."
        )

    def _extension(self, node: Node) -> Extension | None:
        python, oldest = self.variant.python, self.variant.oldest_python
        if node.kind != EXTENSION:
            return None
        if python is None or oldest is None:
            raise CudaError(f"{node.address} is a cuda_extension, which only a cuda_wheel builds.")
        abi3 = node.abi3 and not python.free_threaded
        return Extension(oldest if abi3 else python, abi3)

    def _file(self, node: Node, choice: _Choice, extension: Extension | None) -> str:
        platform, cpu = self.variant.platform, choice.cpu or "baseline"
        if extension:
            return platform.module_file(node.name, extension.python, abi3=extension.abi3)
        name = node.name.replace("{cpu}", dict(node.cpu_variants).get(cpu, cpu))
        name = name.replace("{cuda}", choice.toolchain.toolkit.tag if choice.toolchain else "")
        return platform.program_file(name) if node.kind == PROGRAM else platform.library_file(name)

    def _compilation(self, node: Node, choice: _Choice, python: list[Dependency]) -> Compilation:
        sources = self.sources(node, choice)
        visible = [node, *self.reachable(node.dependencies, choice, through_binaries=True)]
        own = self.settings(node, choice)
        exported = [self.settings(member, choice) for member in visible]
        cpu_flags = VARIANTS[choice.cpu].flags if choice.cpu else ()
        settings = Settings(
            include_dirs=_unique(folder for s in exported for folder in s.include_dirs),
            # The nearest definition of a macro comes last, and so wins.
            defines=tuple(define for s in reversed(exported) for define in s.defines),
            nvcc_flags=own.nvcc_flags,
            host_flags=(*cpu_flags, *(("-fopenmp",) if node.openmp else ()), *own.host_flags),
        )
        archs = Archs()
        if choice.toolchain and any(source.language == CUDA for source in sources):
            with blaming(node.address, "nvcc_flags"):
                toolkits.check_nvcc_flags(own.nvcc_flags, choice.toolchain.toolkit)
                _check_runtime_flag(own.nvcc_flags, self.variant.runtime)
            archs = _narrowed(node, choice.archs)
        addresses = tuple(member.address for member in visible)
        outside = (*self._locked(visible), *self._cuda(visible, choice), *python)
        headers = tuple(headers for dependency in outside for headers in dependency.headers)
        return Compilation(node.address, sources, settings, archs, node.rdc, addresses, headers)


def _check_runtime_flag(nvcc_flags: Sequence[str], runtime: str) -> None:
    for asked in flags.values(flags.nvcc_options(nvcc_flags), "-cudart"):
        if asked != ("static" if runtime == "static" else "shared"):
            raise CudaError(
                f"it has `-cudart {asked}`, but the field `cuda_runtime` decides, and is"
                f' "{runtime}". Remove the flag, or make the two agree.'
            )


def _narrowed(node: Node, archs: Archs) -> Archs:
    if not archs:
        raise CudaError(
            f"{node.address} has CUDA sources, but the field `archs` is not set. List the SMs to"
            ' compile for, such as archs="80-real;90".'
        )
    narrowed = archs.narrow(parse_only_archs(node.only_archs)) if node.only_archs else archs
    if not narrowed:
        raise CudaError(
            f"{node.address}, field `only_archs`: {list(node.only_archs)} leaves none of"
            f" {archs.spelling}. To leave the library out of such builds, add a condition such as"
            ' when="sm>=90".'
        )
    return narrowed


def _check_distinct(first: Binary, second: Binary) -> None:
    if first == second:
        return
    file = posixpath.basename(first.path)
    if first.address != second.address:
        raise CudaError(
            f"{first.address} and {second.address} would both be {first.path}. Rename one, or use"
            " `when` to build only one of them."
        )
    if first.kind == EXTENSION:
        raise CudaError(
            f"{first.address}, field `module`: {file} uses CUDA, so it can't be built for several"
            " toolchains in one wheel. Move the CUDA code to a cuda_shared_library, or choose one"
            ' toolchain with a condition such as when="cuda==13".'
        )
    varies, mark = (
        ("CPU variants", "{cpu}") if first.cpu != second.cpu else ("toolchains", "{cuda}")
    )
    raise CudaError(
        f"{first.address}, field `library_name`: the builds for several {varies} would all be"
        f" named {file}. Put {mark} in the name."
    )


def _unique(items: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(items))
