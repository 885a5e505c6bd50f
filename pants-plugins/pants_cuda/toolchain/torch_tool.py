"""Keeps of a PyTorch wheel what a build needs: its headers, and the names in its libraries.

It fills a folder with `full/` and `stable/`, which each hold an `include`, with `notices/`, with
the `package/` of `torch_package_files.py`, and with `symbols/`, which has a file for each library.
A line there is a symbol's type and its name.
"""

from __future__ import annotations

import os
import re
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path

from pants_cuda.binaries.elf import Elf
from pants_cuda.binaries.image import open_image
from pants_cuda.errors import CudaError
from pants_cuda.facts.lock import Package
from pants_cuda.fetch.settings import FolderDownload
from pants_cuda.sandbox.tool import Tool
from pants_cuda.toolchain.torch_package_files import keep_package_files

_LIBRARY = re.compile(r"torch/lib/(lib(c10|torch_cpu|(c10|torch)_cuda|torch_python|gomp)\.so[.1]*)")
# Some releases have their OpenMP runtime under a private name.
_PRIVATE_OPENMP = re.compile(r"torch[/.]libs?/libgomp-\w+\.so[.\d]*")
_NOTICE = re.compile(r"[^/]+-info/(?:licenses/)?((?:third_party/pybind11/)?(?:LICENSE|NOTICE))")
_STABLE_HEADER = re.compile(
    r"torch/(headeronly|csrc/stable|csrc/inductor/aoti_torch/(c|generated))/.*"
    r"|torch/csrc/api/include/torch/version\.h"
)
# PyTorch's libraries hold pieces of their compiler's runtime. An extension that took those from
# them would break with the next build of PyTorch, which holds other pieces.
_RUNTIME = re.compile(
    r"_Z(Z|GVZ?|GR|T[A-Z]Z?|T[hv][n0-9_]+)?P?(N?[KRO]*(S[abdiost]|9__gnu_cxx|10__cxxabiv1))"
    r"|_Z(n[wa]|d[la])|_Unwind|__cxa_|__gxx_|_(init|fini|end|edata)$|__bss_|\."
)


def _symbol_lines(library: Path) -> Iterator[str]:
    with open_image(str(library)) as image:
        symbols = Elf(image).symbols()
    for symbol in symbols:
        ours = not _RUNTIME.match(symbol.name) and re.fullmatch(r"[\w.$]+", symbol.name)
        if symbol.defined and not symbol.local and ours:
            kind = "tls_object" if symbol.thread_local else "object"
            yield f"{'function' if symbol.function else kind} {symbol.name}\n"


def _copy_stable_headers(every: Path, stable: Path) -> None:
    """Copies the stable API's headers, and those that they include.

    With nothing else in reach, inline code of the full API can't get into a stable build.
    """
    names = [path.relative_to(every).as_posix() for path in every.rglob("*.h")]
    queue = list(filter(_STABLE_HEADER.fullmatch, names))
    left = set(names).difference(queue)
    for name in queue:
        (stable / name).parent.mkdir(parents=True, exist_ok=True)
        os.link(every / name, stable / name)
        included = re.findall(r'#\s*include [<"](.+?)[">]', (every / name).read_text("latin-1"))
        queue += left.intersection(included)
        left.difference_update(included)


def _fix_pybind11_abi(include: Path, macros: dict[str, str]) -> None:
    """Defines the macros in pybind11's header.

    Every route then shares types with PyTorch's modules, as `cpp_extension`'s flags make it.
    """
    if macros:
        header = include / "pybind11/detail/internals.h"
        lines = (f'#ifndef {name}\n#define {name} "{v}"\n#endif\n' for name, v in macros.items())
        header.write_bytes("".join(lines).encode() + header.read_bytes())


def reduce_wheel(archive: Path, tree: Path) -> None:
    scratch = tree.with_name("scratch")
    (tree / "symbols").mkdir()

    def keep_symbols(member: str, library: str) -> None:
        path = Path(wheel.extract(member, scratch))
        with (tree / "symbols" / library).open("a") as file:
            file.writelines(sorted({*_symbol_lines(path)}))
        path.unlink()

    with zipfile.ZipFile(archive) as wheel:
        for name in wheel.namelist():
            if name.startswith("torch/include/"):
                wheel.extract(name, scratch)
            elif notice := _NOTICE.fullmatch(name):
                os.renames(wheel.extract(name, scratch), tree / "notices" / notice[1])
            elif library := _LIBRARY.fullmatch(name):
                keep_symbols(name, library[1])
            elif _PRIVATE_OPENMP.fullmatch(name):
                # The dynamic linker finds them in the library that this one needs.
                keep_symbols(name, "libtorch_cpu.so")
        macros = keep_package_files(wheel, wheel.namelist(), tree / "package")
    if not (scratch / "torch/include").is_dir() or not any((tree / "symbols").iterdir()):
        raise CudaError(f"{archive.name} lacks PyTorch's headers or libraries. Lock another.")
    (tree / "full").mkdir()
    shutil.move(scratch / "torch/include", tree / "full/include")
    _fix_pybind11_abi(tree / "full/include", macros)
    _copy_stable_headers(tree / "full/include", tree / "stable/include")


def fetch_torch(request: FolderDownload[Package]) -> None:
    from pants_cuda.fetch.fetcher import Fetcher
    from pants_cuda.fetch.unpack import atomic_tree

    try:
        archive = Fetcher(request.network).store.get(request.job)
        with atomic_tree(Path(request.destination).absolute()) as tree:
            reduce_wheel(archive, tree)
    except (KeyError, OSError, zipfile.BadZipFile) as error:
        raise CudaError(
            f"Could not unpack {request.job.file}: {error}. "
            "Check that Pants's cache folder is writable and has 2 GB of room."
        ) from None


FETCH_TORCH = Tool(fetch_torch, libraries=True)
