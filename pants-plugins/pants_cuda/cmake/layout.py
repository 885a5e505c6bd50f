"""Decides what ships and where, from what the install rules did."""

from __future__ import annotations

import fnmatch
import posixpath
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field

from pants_cuda.cmake import paths
from pants_cuda.cmake.install_tool import InstalledFile
from pants_cuda.cmake.link_line import linked_targets
from pants_cuda.cmake.project import EXECUTABLE, STATIC, CMakeProject, CMakeTarget
from pants_cuda.errors import CudaError


@dataclass(frozen=True)
class LayoutRules:
    stem: str  # The wheel's name and version, as its `.data` folder has them.
    programs_folder: str
    packages: tuple[tuple[str, str], ...]  # Each folder in the wheel, with its source.
    install: tuple[tuple[str, str], ...]

    def in_package(self, path: str) -> str | None:
        """Where a file of the source tree is in the wheel, if a package holds it."""
        for package, source in self.packages:
            if (rest := paths.below(path, source)) is not None:
                return posixpath.join(package, rest).rstrip("/")
        return None


@dataclass
class Layout:
    targets: dict[str, str] = field(default_factory=dict)  # By name, each with its path.
    files: dict[str, int] = field(default_factory=dict)  # By path, each with its installed index.
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def candidates(
    project: CMakeProject, installed: Sequence[InstalledFile], rules: LayoutRules
) -> set[str]:
    """The paths in the wheel that `lay_out_wheel` fills unless they are excluded."""
    found = [_in_wheel(file.path, rules) for file in installed]
    return set(filter(None, (*found, *(_built_in_place(t, rules) for t in project.targets))))


def lay_out_wheel(
    project: CMakeProject,
    installed: Sequence[InstalledFile],
    rules: LayoutRules,
    excluded: Container[str] = (),
) -> Layout:
    layout = Layout()
    owners = {path: t for t in project.targets for path in (t.file, *t.aliases)}
    places: dict[str, list[str]] = {}
    outside: list[tuple[str, CMakeTarget | None]] = []
    for_linking: set[str] = set()
    for index, file in enumerate(installed):
        path, target = _in_wheel(file.path, rules), owners.get(file.stands_for or "")
        if path is None and not paths.inside(file.path, f"{paths.WHEEL}/null"):
            outside.append((file.path, target))
        if path is None or path in excluded:
            continue
        if file.stands_for is None:
            layout.files.setdefault(path, index)
        elif target and (target.kind == STATIC or path.endswith((".dll.a", ".lib"))):
            for_linking.add(path)
        elif target:
            if target.kind == EXECUTABLE and paths.inside(file.path, f"{paths.WHEEL}/scripts"):
                # There it could not find its libraries, so a command of that name starts it.
                path = posixpath.join(rules.programs_folder, posixpath.basename(path))
            places.setdefault(target.name, []).append(path)
    if for_linking:
        names = ", ".join(sorted(for_linking))
        layout.notes.append(f"These are left out, as they serve only to link against: {names}.")
    for target in project.targets:
        # A project with no install rules writes its libraries straight into its package.
        path = _built_in_place(target, rules)
        if path and path not in excluded and target.name not in places:
            places[target.name] = [path]
    for name, found in places.items():
        layout.targets[name] = path = min(found, key=lambda path: _rank(path, rules))
        for folder in sorted({*map(posixpath.dirname, found)} - {posixpath.dirname(path)}):
            layout.notes.append(f"{name} ships once, so its copy in {folder}/ is left out.")
    layout.targets.update(_chosen(project, rules, layout.targets))
    _add_needed(project, layout)
    layout.warnings += (
        f"{path} is installed outside the wheel, and is left out."
        for path, target in outside
        if not target or target.name not in layout.targets
    )
    return layout


def _in_wheel(path: str, rules: LayoutRules) -> str | None:
    tree, _, rest = (paths.below(path, paths.WHEEL) or "").partition("/")
    if tree == "platlib":
        return rest
    if tree in ("data", "headers", "scripts"):
        return f"{rules.stem}.data/{tree}/{rest}"
    return rules.in_package(path)


def _built_in_place(target: CMakeTarget, rules: LayoutRules) -> str | None:
    if not target.in_all or target.kind == STATIC or paths.inside(target.file, paths.BUILD):
        return None
    return _in_wheel(posixpath.join(posixpath.dirname(target.file), _plain_name(target)), rules)


def _rank(path: str, rules: LayoutRules) -> tuple[bool, bool, int, str]:
    """A package's own loader looks in the package, and by the name that has no version."""
    in_package = any(paths.inside(path, package) for package, _ in rules.packages)
    general = path.partition("/")[0] in ("bin", "lib", "lib64")
    return (not in_package, general, len(posixpath.basename(path)), path)


def _plain_name(target: CMakeTarget) -> str:
    return min(map(posixpath.basename, (target.file, *target.aliases)), key=len)


def _chosen(project: CMakeProject, rules: LayoutRules, placed: Mapping[str, str]) -> dict[str, str]:
    shippable = {t.name: t for t in project.targets if t.kind != STATIC}
    chosen = {}
    for glob, folder in rules.install:
        names = [name for name in shippable if fnmatch.fnmatchcase(name, glob)]
        if not names:
            raise CudaError(
                f"the field `install` has {glob!r}, which matches no shared library, module or"
                f" program. CMake has these: {', '.join(sorted(shippable)) or 'none'}."
            )
        for name in names:
            file = posixpath.basename(placed.get(name, "")) or _plain_name(shippable[name])
            chosen[name] = posixpath.join(folder, file)
    return chosen


def _add_needed(project: CMakeProject, layout: Layout) -> None:
    queue = list(layout.targets)
    for name in queue:
        for needed in linked_targets(project, project.target(name)):
            if needed.kind not in (STATIC, EXECUTABLE) and needed.name not in layout.targets:
                folder = posixpath.dirname(layout.targets[name])
                layout.targets[needed.name] = posixpath.join(folder, _plain_name(needed))
                layout.notes.append(f"{needed.name} ships too, since {name} needs it.")
                queue.append(needed.name)
