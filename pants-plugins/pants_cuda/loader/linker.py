"""Open a build, with the libraries that it needs, and with no help from search-path variables."""

from __future__ import annotations

import ctypes
import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pants_cuda.loader.builds import Build
from pants_cuda.loader.system import System
from pants_cuda.loader.torch_check import import_torch
from pants_cuda.loader.zipped import unpack_package

_STATIC_TLS = (
    "; the libraries loaded before it, such as other packages' copies of libgomp, have used up that"
    " block. Load this one earlier, or set GLIBC_TUNABLES=glibc.rtld.optional_static_tls=16384"
)


class Packaged(NamedTuple):
    """What the wheel put in one package, and what it expects from outside."""

    package: str
    folder: str
    builds: Sequence[Build]
    dll_folders: Sequence[str]
    nvidia_libs: Mapping[str, Sequence[str]]
    system_majors: Sequence[int] = ()
    """The CUDA majors whose runtime comes from a toolkit installed on the machine."""
    extend_path: bool = False
    """Whether DLL folders also go on PATH, for code that calls LoadLibrary in the old way."""
    modules: Sequence[str] = ()
    """The extension modules, for the self-check."""
    need_driver: Mapping[str, Sequence[str]] = {}
    """The libraries and modules that can't load without NVIDIA's driver, with their files."""
    archive: str | None = None
    """The zip file that `folder` is in, if the package was imported from one."""


class Linker:
    def __init__(self, contents: Packaged, system: System) -> None:
        self._contents = contents
        self._system = system
        self._dll_directories: set[str] = set()

    def add_dll_directories(self) -> None:
        if not self._system.windows:
            return
        own = [self._in_package(folder) for folder in self._contents.dll_folders]
        found = filter(None, map(self._find_nvidia, self._contents.nvidia_libs))
        folders = dict.fromkeys((*own, *map(os.path.dirname, found), *self._toolkit_folders()))
        new = [f for f in folders if f not in self._dll_directories and os.path.isdir(f)]
        for folder in new:
            self._system.add_dll_directory(folder)
            self._dll_directories.add(folder)
        if new and self._contents.extend_path:
            self._system.prepend_to_path(new)

    def open(self, build: Build, mode: int) -> ctypes.CDLL:
        contents = self._contents
        if contents.archive:
            folder = unpack_package(contents.archive, contents.folder, contents.package)
            self._contents = contents._replace(folder=folder, archive=None)
        path = self._in_package(build.file)
        if not os.path.isfile(path):
            raise OSError(f"{path} is missing, so reinstall the package")
        if build.torch:
            try:
                import_torch("it", build.torch)
            except ImportError as error:
                raise OSError(error) from None
        self.add_dll_directories()
        absent = [name for name in build.nvidia if not self._preload(name)]
        try:
            return self._system.open(path, mode)
        except OSError as error:
            # Windows doesn't say which DLL it couldn't find, so name the likely ones.
            hint = ""
            if "static TLS" in str(error):
                hint = _STATIC_TLS
            elif absent:
                hint = f"; install NVIDIA's wheels for {', '.join(absent)}, as none is on sys.path"
            elif build.runtime == "system" and build.version:
                variable = "CUDA_PATH" if self._system.windows else "LD_LIBRARY_PATH"
                hint = f"; it needs CUDA {build.version[0]} installed, and named in {variable}"
            raise OSError(f"{error}{hint}") from None

    def _preload(self, file_name: str) -> bool:
        # PyTorch may have loaded its own copy, and a second one would split the library's state.
        if self._system.is_loaded(file_name):
            return True
        path = self._find_nvidia(file_name)
        if path is None:
            return False
        if "nvrtc" in file_name:
            # NVRTC opens these by name at its first compile, and has no search path of its own.
            folder = glob.escape(os.path.dirname(path))
            for pattern in ("libnvrtc-builtins.so.*", "nvrtc-builtins64_*.dll"):
                for builtins in sorted(glob.glob(os.path.join(folder, pattern))):
                    self._system.open(builtins, ctypes.RTLD_LOCAL)
        self._system.open(path, ctypes.RTLD_LOCAL)
        return True

    def _find_nvidia(self, file_name: str) -> str | None:
        # The package's own site-packages is first, since that is where its RPATHs lead.
        site = self._in_package("/".join(".." for _ in self._contents.package.split(".")))
        for root in (site, *self._system.import_path()):
            for folder in self._contents.nvidia_libs.get(file_name, ()):
                path = os.path.join(root, *folder.split("/"), file_name)
                if os.path.isfile(path):
                    return path
        return None

    def _toolkit_folders(self) -> Iterator[str]:
        """For each major, the first installed toolkit that really has its runtime."""
        environ = self._system.environ
        roots = [environ[key] for key in sorted(environ) if key.startswith("CUDA_PATH")]
        folders = [os.path.join(root, *sub) for root in roots for sub in (["bin"], ["bin", "x64"])]
        folders += environ.get("PATH", "").split(";")
        for major in self._contents.system_majors:
            runtime = "cudart64_110.dll" if major == 11 else f"cudart64_{major}.dll"
            for folder in folders:
                if os.path.isabs(folder) and os.path.isfile(os.path.join(folder, runtime)):
                    yield folder
                    break

    def _in_package(self, relative: str) -> str:
        return os.path.normpath(os.path.join(self._contents.folder, relative))
