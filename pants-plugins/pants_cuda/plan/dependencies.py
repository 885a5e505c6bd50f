"""Describes each kind of outside library as a `Dependency`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from pants_cuda.errors import CudaError
from pants_cuda.facts.cuda_libs import (
    CUDART,
    NVRTC_ARCHIVES,
    OF_THE_DRIVER,
    STATIC_LIBS,
    CudaLib,
    driver_file,
    with_needs,
)
from pants_cuda.facts.lock import Part, builtin_lock
from pants_cuda.facts.platforms import LINUX_X86_64, Platform
from pants_cuda.facts.pythons import Python
from pants_cuda.model.binary import Extension, folder_of
from pants_cuda.model.dependency import (
    AS_IS,
    PRIVATE,
    RELINKED,
    STUB,
    Dependency,
    Headers,
    InPlugin,
    InRepository,
    LinkInput,
    MatchingFiles,
    NvidiaRequirement,
    PipPackages,
)
from pants_cuda.model.nodes import Node
from pants_cuda.model.toolchain import HostCompiler, LocatedPart, Toolchain, locked_part
from pants_cuda.model.variant import Variant
from pants_cuda.plan.notices import WINPTHREADS_LICENSE, toolkit_license
from pants_cuda.sandbox.layout import CPYTHON_MOUNT, HEADERS, MOUNTS

_REQUIREMENTS = f"{MOUNTS}/requirements"
# As NVIDIA's own wheels spell it.
_NVIDIA_LICENSE = "LicenseRef-NVIDIA-Proprietary"
_CUTLASS_LICENSE = "BSD-3-Clause"
_GCC_LICENSE = "GPL-3.0-or-later WITH GCC-exception-3.1"


def prebuilt(node: Node, platform: Platform) -> Dependency:
    """Describes a `cuda_prebuilt_library`.

    Without a `package`, the libraries are linked against but not shipped.
    """
    origin, folder = InRepository(node.address), folder_of(node.package)
    files = [file for file in node.files if platform.is_library(file)]
    shipped = [f for f in files if node.package is not None and not f.lower().endswith(".a")]
    return Dependency(
        node.address,
        link=tuple(LinkInput(origin, file) for file in files),
        ship=tuple(MatchingFiles(origin, re.escape(file), folder) for file in shipped),
        package=node.package,
        folders=(folder,) if shipped else (),
    )


def openmp(host: HostCompiler, platform: Platform, folder: str) -> Dependency:
    gcc = host.part(platform)
    library, *needs = (f"openmp/{file}" for file in platform.openmp_files)
    return Dependency(
        "libgomp",
        link=(LinkInput(gcc, library, PRIVATE, needs=tuple(needs)),),
        licenses=(
            MatchingFiles(gcc, "openmp/LICENSE.*", "libgomp"),
            # Its package has only the exception, and not the licence that it is an exception to.
            MatchingFiles(InPlugin("link/licenses"), r".*\.txt", "libgomp"),
        ),
        # On Windows it takes winpthreads along.
        license=" AND ".join((_GCC_LICENSE, *([WINPTHREADS_LICENSE] if platform.windows else ()))),
        release=gcc.package("libgomp"),
        folders=(folder,),
    )


def cpython(extension: Extension, platform: Platform) -> Dependency:
    python = extension.python
    part = locked_part(builtin_lock("pythons"), f"python{python.name}/{platform.tag}")
    defines = [f"Py_LIMITED_API=0x03{python.minor:02X}0000"] if extension.abi3 else []
    if python.free_threaded:
        defines += ["Py_GIL_DISABLED=1", "NB_FREE_THREADED"]
    # On Linux the interpreter supplies its symbols, and an extension links nothing of it.
    library = LinkInput(part, f"lib/python{3 if extension.abi3 else python.digits}.lib")
    return Dependency(
        f"Python {python.name}",
        headers=(
            Headers(
                part, CPYTHON_MOUNT, defines=(*defines, *platform.python_defines), on_demand=True
            ),
        ),
        link=(library,) if platform.windows else (),
    )


def build_requirements(
    requirements: Iterable[str], python: Python, platform: Platform
) -> Dependency:
    origin = PipPackages(tuple(sorted(requirements)), python, platform, headers_only=True)
    # nanobind is not header-only: each module compiles its library in.
    sources = ("nanobind/src/nb_combined.cpp",)
    headers = Headers(origin, _REQUIREMENTS, folders=(), on_demand=True, sources=sources)
    return Dependency("build_requirements", headers=(headers,))


def cuda(
    names: Iterable[str], toolchain: Toolchain, variant: Variant, folder: str
) -> list[Dependency]:
    """The runtime and `cuda_libs`, for a binary in this folder of the wheel."""
    names = set(names)
    bundled = with_needs(names.intersection(variant.bundle_libs))
    version = toolchain.toolkit.version
    opened = {name for lib in bundled for name, since in lib.opens if version >= since}
    bundled = with_needs({*opened, *(lib.name for lib in bundled)})
    # The top folder, so that nested packages share one copy of a large library.
    home = folder.partition("/")[0]
    libs = (
        _cuda_lib(
            lib, toolchain, variant, linked=lib.name in names, home=home if lib in bundled else None
        )
        for lib in with_needs({*names, *opened})
    )
    driver = (_driver(name, toolchain, variant.platform) for name in OF_THE_DRIVER if name in names)
    return [_cudart(toolchain, variant, folder), *driver, *libs]


def static_library(name: str, toolchain: Toolchain, platform: Platform) -> Dependency | None:
    """Describes a key of `STATIC_LIBS`.

    None unless the lock has its archives, as it may of NVRTC.
    """
    part_name = f"static/{STATIC_LIBS[name]}/{platform.tag}"
    if not toolchain.find(part_name):
        return None
    part = toolchain.part(part_name)
    return Dependency(
        name,
        link=tuple(LinkInput(part, f"lib/lib{archive}.a") for archive in NVRTC_ARCHIVES),
        licenses=(MatchingFiles(part, "LICENSE", STATIC_LIBS[name]),),
        license=_NVIDIA_LICENSE,
        release=part.packages[0],
    )


def _cudart(toolchain: Toolchain, variant: Variant, folder: str) -> Dependency:
    platform = variant.platform
    part = toolchain.part(f"runtime/{platform.tag}")
    # CUB, Thrust and libcu++ moved to `cccl` in CUDA 13.
    folders = ("include", "include/cccl")
    headers = Headers(toolchain.part("headers"), HEADERS, folders, edit_for_mingw=platform.windows)
    runtime = Dependency(CUDART.name, headers=(headers,))
    major = toolchain.toolkit.major
    shared, static = f"lib/{CUDART.file_name('cudart', major, platform)}", "lib/libcudart_static.a"
    if variant.runtime in ("pip", "system"):
        runtime = replace(runtime, link=(LinkInput(part, shared),))
        return _not_shipped(runtime, CUDART, "runtime", toolchain, variant)
    if platform.machine == "aarch64" and (12, 0) <= toolchain.toolkit.version < (12, 9):
        # Older locks have no static runtime for aarch64, and this one serves all of CUDA 12.
        part = locked_part(builtin_lock("12.9.1"), part.name)
    runtime = replace(
        runtime,
        licenses=(MatchingFiles(part, "LICENSE.*", "cuda-runtime"),),
        license=_NVIDIA_LICENSE,
        release=part.package(CUDART.project_for(major)),
    )
    if variant.runtime == "static":
        return replace(runtime, link=(LinkInput(part, static),))
    private = LinkInput(part, static, RELINKED, f"libprivate_cudart.so.{major}")
    if platform.windows:
        # Windows knows a DLL by its file's name alone. NVIDIA's licence lets that name a version.
        version = runtime.release.version if runtime.release else toolchain.toolkit.label
        name = f"cudart64_{version.replace('.', '_')}.dll"
        private = LinkInput(part, shared, PRIVATE, name)
    return replace(runtime, link=(private,), folders=(folder,))


def _driver(name: str, toolchain: Toolchain, platform: Platform) -> Dependency:
    part, file = toolchain.part("headers"), driver_file(name, platform)
    return Dependency(name, link=(_stub(part, OF_THE_DRIVER[name], file, platform),))


def _stub(part: LocatedPart, file: str, name: str, platform: Platform) -> LinkInput:
    """The stub to link for one of NVIDIA's libraries.

    NVIDIA publishes stubs for x86-64 Linux alone. The other platforms' are made from those.
    """
    return LinkInput(part, f"stubs/lib{file}.so", AS_IS if platform == LINUX_X86_64 else STUB, name)


def _cuda_lib(
    lib: CudaLib, toolchain: Toolchain, variant: Variant, *, linked: bool, home: str | None
) -> Dependency:
    """Describes one of `cuda_libs`.

    `home` is the folder to ship it in, if any. It isn't linked if only another needs it.
    """
    platform, major = variant.platform, toolchain.toolkit.major
    if platform.windows and not lib.on_windows:
        raise CudaError(
            f"the field `cuda_libs` has {lib.name}, which is not offered for {platform.tag}. Apply"
            ' it only with conditional={"os==linux": ...}.'
        )
    part = toolchain.part(f"lib/{lib.name}")
    if lib.name == "nvjitlink" and linked and isinstance(part.source, Part):
        # NVIDIA publishes no stub of it, so one is made from its wheel.
        wheel = toolchain.part(f"{part.name}/{LINUX_X86_64.tag}").source
        assert isinstance(wheel, Part)
        part = replace(part, source=replace(wheel, name=part.name))
    headers = Headers(part, f"{MOUNTS}/lib/{lib.name}")
    if not lib.files:
        # Its code is compiled into the binary, so its licence goes with that.
        licenses, release = (MatchingFiles(part, "LICENSE", lib.name),), part.package(lib.project)
        return Dependency(
            lib.name, (headers,), licenses=licenses, license=_CUTLASS_LICENSE, release=release
        )
    stubs = (_stub(part, f, lib.file_name(f, major, platform), platform) for f in lib.files)
    others = (Headers(toolchain.part(f"lib/{n}"), f"{MOUNTS}/lib/{n}") for n in lib.includes)
    dependency = Dependency(lib.name, (headers, *others), tuple(stubs) if linked else ())
    if home is None:
        return _not_shipped(dependency, lib, part.name, toolchain, variant)
    real = toolchain.part(f"{part.name}/{platform.tag}")
    return replace(
        dependency,
        ship=(MatchingFiles(real, f"lib/{lib.shipped}", home),),
        licenses=(MatchingFiles(real, "LICENSE.*", lib.name), *toolkit_license(lib, toolchain)),
        license=_NVIDIA_LICENSE,
        release=real.package(lib.project_for(major)),
        folders=(home,),
    )


def _not_shipped(
    dependency: Dependency, lib: CudaLib, part: str, toolchain: Toolchain, variant: Variant
) -> Dependency:
    platform, major = variant.platform, toolchain.toolkit.major
    names = tuple(lib.file_name(file, major, platform) for file in lib.files)
    if variant.runtime == "system":
        return replace(dependency, from_system=names)
    project, locked = lib.project_for(major), toolchain.find(f"{part}/{platform.tag}")
    versions = [p.version for p in locked.packages if p.name == project] if locked else []
    release = tuple(int(number) for version in versions for number in version.split(".")[:3])
    return replace(
        dependency,
        folders=lib.wheel_folders(major, platform),
        from_wheels=names,
        # PyTorch requires exact releases of all those wheels, and ours could only disagree.
        requires=(NvidiaRequirement(project, release, lib.abi_for(major)),)
        * (not variant.torch_runtime),
    )
