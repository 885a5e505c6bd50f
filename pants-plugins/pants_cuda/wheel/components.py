"""What a wheel was made with, and what it holds that isn't the project's own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from pants_cuda.facts.lock import Package
from pants_cuda.link.supply_rules import SuppliedDependency
from pants_cuda.model.binary import Binary
from pants_cuda.wheel.job import Component


def components_of(
    binaries: Iterable[Binary], supplies: Iterable[SuppliedDependency]
) -> tuple[Component, ...]:
    paths: dict[Component, set[str]] = {}
    for supply in supplies:
        dependency = supply.dependency
        if dependency.license or supply.ship:
            key = _component(dependency.name, dependency.release, dependency.license)
            paths.setdefault(key, set()).update(file.path for file in supply.ship)
    bundled = (replace(key, paths=tuple(sorted(files))) for key, files in paths.items())
    tools = {tool for binary in binaries for tool in _tools(binary)}
    return tuple(sorted((*tools, *bundled), key=lambda c: (c.name, c.version or "", c.purl or "")))


def _component(name: str, release: Package | None, license: str | None = None) -> Component:
    if release is None:
        return Component(name, None, license)
    return Component(name, release.version, license, purl=release.purl)


def _tools(binary: Binary) -> Iterator[Component]:
    packages = binary.host.part(binary.platform).packages
    gcc = next(package for package in packages if package.name.startswith("gcc_impl"))
    yield _component(f"{binary.platform.triple}-gcc", gcc)
    if toolchain := binary.toolchain:
        version = toolchain.toolkit.label if toolchain.installed else toolchain.lock.version
        yield Component("cuda-toolkit", version)
