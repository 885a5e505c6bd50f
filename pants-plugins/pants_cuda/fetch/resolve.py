"""Choosing the packages of a toolkit version.

NVIDIA's `cuda-toolkit` wheel says which version of each component a release holds. The libraries
that users run come from PyPI. The compiler, headers and stubs come from conda-forge, whose packages
are smaller, or else from PyPI too: from CUDA 13.0 on, it has them all.
"""

from __future__ import annotations

import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NoReturn

from packaging.utils import canonicalize_name

from pants_cuda.errors import CudaError
from pants_cuda.facts import toolkits
from pants_cuda.facts.cuda_libs import LIBS
from pants_cuda.facts.lock import Lock, Package, Part
from pants_cuda.facts.platforms import DEFAULT_PLATFORM, PLATFORMS
from pants_cuda.fetch.catalog import (
    Catalog,
    CondaRecord,
    OfferedWheel,
    requirements_of,
    version_numbers,
)
from pants_cuda.fetch.store import in_parallel

# Each conda package, with the component whose version it carries and whose wheel can replace it.
_COMPILER = {
    "cuda-nvcc-tools": "cuda-nvcc",
    "cuda-nvvm-tools": "nvvm",
    "cuda-crt-tools": "cuda-nvcc",
}
_HEADERS = {
    "cuda-nvcc-dev_linux-64": "cuda-nvcc",
    "cuda-crt-dev_linux-64": "cuda-crt",
    "cuda-cudart-dev_linux-64": "cuda-runtime",
    "cuda-cccl_linux-64": "cuda-cccl",
}
# No wheel has the stubs of the driver's libraries.
_DRIVER = {"cuda-driver-dev_linux-64": "cuda-runtime", "cuda-nvml-dev": "nvml-dev"}
_MORE_HEADERS = {"cuda-profiler-api": "cuda-profiler-api", "cuda-nvtx-dev": "nvtx"}
_STATIC_RUNTIME = {"cuda-cudart-static_linux-64": "cuda-runtime"}
_LIBRARIES = {
    "cublas": ("libcublas-dev", "cublas"),
    "cusparse": ("libcusparse-dev", "cusparse"),
    "curand": ("libcurand-dev", "curand"),
    "cufft": ("libcufft-dev", "cufft"),
    "cusolver": ("libcusolver-dev", "cusolver"),
    "nvrtc": ("cuda-nvrtc-dev", "cuda-nvrtc"),
    "nvjitlink": ("libnvjitlink-dev", "nvjitlink"),
}
# Static NVRTC needs the PTX compiler's archive, which nvcc's package held before CUDA 12.9.
_STATIC_NVRTC = {"cuda-nvrtc-static": "cuda-nvrtc", "libnvptxcompiler-dev_linux-64": "cuda-nvcc"}
_DISASSEMBLERS = {"cuda-cuobjdump": "cuda-cuobjdump", "cuda-nvdisasm": "cuda-nvdisasm"}
_COMPONENTS = {
    **_COMPILER,
    **_HEADERS,
    **_DRIVER,
    **_MORE_HEADERS,
    **_STATIC_RUNTIME,
    **_STATIC_NVRTC,
    **_DISASSEMBLERS,
    **dict(_LIBRARIES.values()),
    "cuda-sanitizer-api": "cuda-sanitizer-api",
    "cuda-nvvm-impl": "nvvm",
}
# Before CUDA 12.2, these were inside nvcc's own packages.
_SPLIT_OFF = ("cuda-nvvm-tools", "cuda-crt-tools", "cuda-crt-dev_linux-64")
_FIRST_SPLIT = (12, 2)
_OLD_NVVM = "cuda-nvcc-impl"
_FIRST_WHEEL_WITH_STATIC_RUNTIME = (12, 9)
_FIRST_WHEEL_WITH_COMPILER = (13, 0)

# NVIDIA's programs need these, and a worker may have only glibc.
_LIBGCC = "libgcc-15.2.0-he0feb66_18.conda"
_LIBSTDCXX = "libstdcxx-15.2.0-h934c35e_18.conda"


class _Release:
    """One toolkit version, and what the registries have of it."""

    def __init__(
        self, version: str, wheel: OfferedWheel, catalog: Catalog, records: list[CondaRecord]
    ) -> None:
        self.version = version
        self._catalog = catalog
        self._records = records
        self._projects: dict[str, str] = {}
        self._versions: dict[str, str] = {}
        with zipfile.ZipFile(catalog.fetcher.store.get(catalog.pin("cuda-toolkit", wheel))) as file:
            requirements = requirements_of(file)
        for requirement in requirements:
            component = re.sub(r"^nvidia-|-cu\d+$", "", canonicalize_name(requirement.name))
            # Where NVIDIA allows a range, as for nvJitLink, the release's own version starts it.
            for clause in requirement.specifier:
                if clause.operator in ("==", ">=", "~="):
                    self._projects[component] = requirement.name
                    self._versions[component] = clause.version.removesuffix(".*")
        for component in ("nvvm", "cuda-crt"):
            if "cuda-nvcc" in self._versions:
                self._versions.setdefault(component, self._versions["cuda-nvcc"])

    def conda(self, name: str) -> Package | None:
        """The release's own version, or the newest of its series where it names none."""
        wanted = self._versions.get(_COMPONENTS.get(name, ""))
        return (
            self._newest(name, lambda r: r.package.version == wanted)
            if wanted
            else self.of_series(name)
        )

    def of_series(self, name: str) -> Package | None:
        return self._newest(name, lambda record: record.series == self.version.rpartition(".")[0])

    def _newest(self, name: str, fits: Callable[[CondaRecord], bool]) -> Package | None:
        records = [
            record for record in self._records if record.package.name == name and fits(record)
        ]
        records.sort(
            key=lambda r: (version_numbers(r.package.version), r.build_number, r.package.file)
        )
        return records[-1].package if records else None

    def package(self, name: str) -> Package | None:
        """The conda package of this name, or else the wheel that holds the same."""
        found = self.conda(name)
        if found or version_numbers(self.version) < _FIRST_WHEEL_WITH_COMPILER:
            return found
        return self.wheel(_COMPONENTS[name], DEFAULT_PLATFORM)

    def driver_packages(self, name: str) -> list[Package | None]:
        """The packages with the driver's stub and header, or an older stub and a wheel.

        An older stub lacks only the newest functions. The wheel's header replaces its header.
        """
        if own := self.conda(name):
            return [own]
        series = version_numbers(self.version)[:2]
        older = self._newest(
            name, lambda record: version_numbers(record.package.version)[:2] <= series
        )
        return [older, self.package(name)]

    def wheel(self, component: str, platform: str) -> Package | None:
        if component not in self._projects:
            return None
        return self._catalog.wheel(self._projects[component], self._versions[component], platform)

    def missing(self) -> list[str]:
        absent = _SPLIT_OFF if version_numbers(self.version) < _FIRST_SPLIT else ()
        needed = (name for name in (*_COMPILER, *_HEADERS) if name not in absent)
        return [name for name in needed if self.package(name) is None]


def _part(name: str, packages: Iterable[Package | None]) -> Part:
    return Part(name, tuple(dict.fromkeys(filter(None, packages))))


def _toolkit_parts(release: _Release, libgcc: Package, libstdcxx: Package) -> Iterator[Part]:
    yield _part("nvcc", [*map(release.package, _COMPILER), libgcc, libstdcxx])
    driver = (package for name in _DRIVER for package in release.driver_packages(name))
    headers = (*map(release.package, _HEADERS), *driver, *map(release.package, _MORE_HEADERS))
    yield _part("headers", headers)
    for platform in PLATFORMS:
        if runtime := release.wheel("cuda-runtime", platform):
            old = version_numbers(release.version) < _FIRST_WHEEL_WITH_STATIC_RUNTIME
            static = _STATIC_RUNTIME if old and platform == DEFAULT_PLATFORM else {}
            yield _part(f"runtime/{platform}", [runtime, *map(release.conda, static)])
    for name, (development, component) in _LIBRARIES.items():
        # The headers of another update of the release serve, and save downloading the library.
        small = release.conda(development) or release.of_series(development)
        yield _part(f"lib/{name}", [small or release.package(development)])
        for platform in PLATFORMS:
            yield _part(f"lib/{name}/{platform}", [release.wheel(component, platform)])
    nvrtc, ptx_compiler = map(release.conda, _STATIC_NVRTC)
    if nvrtc and (ptx_compiler := ptx_compiler or release.conda("cuda-nvcc-dev_linux-64")):
        yield _part(f"static/nvrtc/{DEFAULT_PLATFORM}", [nvrtc, ptx_compiler])
    yield from _library_parts("cupti", lambda platform: release.wheel("cuda-cupti", platform))
    if tool := release.conda("cuda-sanitizer-api") or release.wheel(
        "cuda-sanitizer-api", DEFAULT_PLATFORM
    ):
        yield _part("sanitizer", [tool, libgcc])
    disassemblers = list(map(release.package, _DISASSEMBLERS))
    if all(disassemblers):
        yield _part("cuobjdump", [*disassemblers, libgcc])
    split = version_numbers(release.version) >= _FIRST_SPLIT
    yield _part("nvvm", [release.package("cuda-nvvm-impl") if split else release.conda(_OLD_NVVM)])


def _library_parts(name: str, wheel_for: Callable[[str], Package | None]) -> Iterator[Part]:
    """The parts of a library that only PyPI has."""
    yield _part(f"lib/{name}", [wheel_for(DEFAULT_PLATFORM)])
    for platform in PLATFORMS.values() if LIBS[name].files else ():
        if LIBS[name].on_windows or not platform.windows:
            yield _part(f"lib/{name}/{platform.tag}", [wheel_for(platform.tag)])


def resolve_libraries(versions: Mapping[str, str], major: int, catalog: Catalog) -> list[Part]:
    """The parts of libraries that have versions of their own, such as cuDNN."""
    parts: list[Part] = []
    for name, version in sorted(versions.items()):
        project = LIBS[name].project_for(major)
        found = list(_library_parts(name, partial(catalog.wheel, project, version)))
        if not found[0].packages:
            listed = dict.fromkeys(str(w.version) for w in catalog.wheels(project, lambda _: True))
            raise CudaError(
                f"The index has no {project} {version} for {DEFAULT_PLATFORM}. In the field"
                f" `libraries`, choose from {', '.join(listed) or 'another index'}."
            )
        parts += (part for part in found if part.packages)
    return parts


def _releases(catalog: Catalog) -> dict[str, OfferedWheel]:
    """The toolkit's releases, by three-part version: NVIDIA publishes some as 12.8.2.0."""
    wheels = catalog.wheels("cuda-toolkit", lambda wheel: not wheel.version.is_prerelease)
    return {".".join(map(str, wheel.version.release[:3])): wheel for wheel in wheels}


def _pinned(records: Sequence[CondaRecord], file: str) -> Package:
    for record in records:
        if record.package.file == file and record.package.subdir == "linux-64":
            return record.package
    raise CudaError(f"The conda channel has no {file}. Check `[cuda].conda_mirror`.")


def _is_known(version: str) -> bool:
    try:
        toolkits.toolkit(version)
    except CudaError:
        return False
    return True


def _refuse(
    problem: str, links: dict[str, OfferedWheel], catalog: Catalog, found: list[CondaRecord]
) -> NoReturn:
    known = sorted(filter(_is_known, links), key=version_numbers)
    releases = in_parallel(lambda version: _Release(version, links[version], catalog, found), known)
    whole = ", ".join(release.version for release in releases if not release.missing())
    if not whole:
        raise CudaError(f"{problem} Check `[cuda].conda_mirror` and `[python-repos].indexes`.")
    raise CudaError(f"{problem} These can be locked: {whole}.")


def resolve_toolkit(version: str, catalog: Catalog, host: Lock) -> Lock:
    """Makes the lock of a toolkit version.

    `host` offers the compilers, of which those that this nvcc accepts are copied in.
    """
    links = _releases(catalog)
    names = [*_COMPONENTS, _OLD_NVVM, "libgcc", "libstdcxx"]
    records = catalog.conda(names, ["linux-64", "noarch"])
    if version not in links:
        _refuse(f"The index lists no CUDA toolkit {version!r}.", links, catalog, records)
    if not _is_known(version):
        _refuse(f"This pants-cuda doesn't support CUDA {version}.", links, catalog, records)
    release = _Release(version, links[version], catalog, records)
    if missing := ", ".join(release.missing()):
        _refuse(f"conda-forge lacks CUDA {version}'s {missing}.", links, catalog, records)
    parts = _toolkit_parts(release, _pinned(records, _LIBGCC), _pinned(records, _LIBSTDCXX))
    ceiling = toolkits.toolkit(version).max_gcc
    compilers = (part for part in host.parts if version_numbers(part.name)[0] <= ceiling)
    return Lock(version, (*(part for part in parts if part.packages), *compilers))
