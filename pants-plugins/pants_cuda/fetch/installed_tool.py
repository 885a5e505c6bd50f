"""Identifies an installed toolkit, or copies a part of it into the layout of a downloaded one."""

from __future__ import annotations

import hashlib
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from pants_cuda.errors import CudaError
from pants_cuda.facts.cuda_libs import LIBS
from pants_cuda.facts.platforms import DEFAULT_PLATFORM
from pants_cuda.fetch.settings import FolderDownload
from pants_cuda.sandbox.layout import DOWNLOADS
from pants_cuda.sandbox.tool import Tool

_PROGRAMS = ("nvcc", "nvcc.profile", "ptxas", "cudafe++", "nvlink", "fatbinary", "bin2c", "crt/*")


def _find(folder: Path, to: str, *patterns: str) -> dict[str, Path]:
    found = (path for pattern in patterns for path in folder.glob(pattern) if path.is_file())
    return {f"{to}{path.relative_to(folder)}": path for path in found}


def installed_files(root: Path, part: str) -> dict[str, Path]:
    """Each file of the part, by its path there."""
    target = root / "targets/x86_64-linux"
    target = target if target.is_dir() else root
    lib = target / "lib64" if (target / "lib64").is_dir() else target / "lib"
    licence = dict(zip(["LICENSE"], _find(root, "", "EULA.txt", "LICENSE").values()))
    kind, *rest = part.split("/")
    if kind == "nvcc":
        programs = (f"bin/{name}" for name in _PROGRAMS)
        runtimes = ("lib/libgcc_s.so.1", "lib/libstdc++.so.6")
        return _find(root, "", *programs, "nvvm/bin/cicc", "nvvm/libdevice/*", *runtimes)
    if kind == "headers":
        headers = _find(target / "include", "include/", "**/*")
        stubs = _find(lib, "", "stubs/libcuda.so", "stubs/libnvidia-ml.so")
        return {**headers, **stubs, **_find(lib, "lib/", "cmake/*/*.cmake")}
    if kind == "nvvm":
        return _find(root / "nvvm", "", "lib64/libnvvm.so")
    if kind == "sanitizer":
        return _find(root / "compute-sanitizer", "bin/", "*")
    if part == f"runtime/{DEFAULT_PLATFORM}":
        archives = ("libcudart_static.a", "libcudadevrt.a")
        return {**_find(lib, "lib/", "libcudart.so.??", *archives), **licence}
    if kind == "lib" and not rest[1:]:
        names = tuple(f"lib{file}.so" for file in LIBS[rest[0]].files)
        return {**_find(lib, "stubs/", *names), **_find(lib / "stubs", "stubs/", *names)}
    if kind == "lib" and rest[1] == DEFAULT_PLATFORM:
        names = tuple(f"lib{file}.so.??" for file in LIBS[rest[0]].files)
        return {**_find(lib, "lib/", *names, f"lib{rest[0]}-builtins.so.??.?"), **licence}
    raise CudaError(
        f"An installed toolkit builds only for {DEFAULT_PLATFORM}, and has no `{part}`. Use a"
        " cuda_toolchain with a `version`."
    )


def _version(root: Path) -> str:
    try:
        run = subprocess.run([root / "bin/nvcc", "--version"], capture_output=True, text=True)
    except OSError as error:
        raise CudaError(
            f"{root}/bin/nvcc can't be run: {error.strerror}. Give the folder that holds bin/nvcc."
        ) from None
    match = re.search(r"release (\d+\.\d+)", run.stdout)
    if not match:
        raise CudaError(f"{root}/bin/nvcc --version names no release: {run.stdout}{run.stderr}")
    return match[1]


def identity(root: Path, memory: Path) -> str:
    """A hash of the files' contents, which is worked out again only once they have been touched."""
    libs = (f"lib/{lib.name}" for lib in LIBS.values() if not lib.own_version)
    parts = ("nvcc", "nvvm", "headers", f"runtime/{DEFAULT_PLATFORM}", *libs)
    files = sorted(item for part in parts for item in installed_files(root, part).items())
    stats = ((path, path.stat()) for _, path in files)
    signature = repr([(str(path), s.st_size, s.st_ctime_ns, s.st_ino) for path, s in stats])
    remembered = memory / hashlib.sha256(signature.encode()).hexdigest()
    if not remembered.is_file() or remembered.stat().st_size != 64:
        content = hashlib.sha256()
        for name, path in files:
            content.update(f"{name} {path.stat().st_size}\n".encode())
            with path.open("rb") as file:
                while block := file.read(1 << 20):
                    content.update(block)
        memory.mkdir(parents=True, exist_ok=True)
        remembered.write_text(content.hexdigest())
        return content.hexdigest()
    return remembered.read_text()


@dataclass(frozen=True)
class IdentifiedToolkit:
    version: str
    identity: str


def identify(path: str) -> IdentifiedToolkit:
    root = Path(path)
    if not root.is_absolute():
        raise CudaError(f"{path!r} is relative. Give a path such as /usr/local/cuda.")
    return IdentifiedToolkit(_version(root), identity(root, Path(DOWNLOADS, "installed")))


@dataclass(frozen=True)
class CopyJob:
    part: str
    path: str
    identity: str


def copy_part(request: FolderDownload[CopyJob]) -> None:
    from pants_cuda.fetch.unpack import atomic_tree

    root, part = Path(request.job.path), request.job.part
    files = installed_files(root, part)
    if not files:
        raise CudaError(f"{root} has no `{part}`. Install it, or use `version` instead.")
    with atomic_tree(Path(request.destination).absolute()) as tree:
        for name, path in files.items():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, tree / name)


IDENTIFY_TOOLKIT = Tool(identify)
COPY_PART = Tool(copy_part, libraries=True)
