"""Keeps of a PyTorch wheel what a build needs: its headers, and the names in its libraries.

It fills a folder with `full/` and `stable/`, which each hold an `include`, with `notices/`, and
with `symbols/`, which has a file for each library. A line there is a symbol's type and its name.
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
from pants_cuda.fetch.settings import Staging
from pants_cuda.sandbox.tool import Tool

_LIBRARY = re.compile(r"torch/lib/(lib(c10|torch_cpu|(c10|torch)_cuda|torch_python|gomp)\.so[.1]*)")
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
    """With nothing else in reach, inline code of the full API can't get into a stable build."""
    names = [path.relative_to(every).as_posix() for path in every.rglob("*.h")]
    queue = list(filter(_STABLE_HEADER.fullmatch, names))
    left = set(names).difference(queue)
    for name in queue:
        (stable / name).parent.mkdir(parents=True, exist_ok=True)
        os.link(every / name, stable / name)
        included = re.findall(r'#\s*include [<"](.+?)[">]', (every / name).read_text("latin-1"))
        queue += left.intersection(included)
        left.difference_update(included)


def reduce_wheel(archive: Path, tree: Path) -> None:
    scratch = tree.with_name("scratch")
    (tree / "symbols").mkdir()
    with zipfile.ZipFile(archive) as wheel:
        for name in wheel.namelist():
            if name.startswith("torch/include/"):
                wheel.extract(name, scratch)
            elif notice := _NOTICE.fullmatch(name):
                os.renames(wheel.extract(name, scratch), tree / "notices" / notice[1])
            elif library := _LIBRARY.fullmatch(name):
                path = Path(wheel.extract(name, scratch))
                (tree / "symbols" / library[1]).write_text("".join(sorted({*_symbol_lines(path)})))
                path.unlink()
    if not (scratch / "torch/include").is_dir() or not any((tree / "symbols").iterdir()):
        raise CudaError(f"{archive.name} lacks PyTorch's headers or libraries. Lock another.")
    (tree / "full").mkdir()
    shutil.move(scratch / "torch/include", tree / "full/include")
    _copy_stable_headers(tree / "full/include", tree / "stable/include")


def fetch_torch(request: Staging[Package]) -> None:
    from pants_cuda.fetch.fetcher import Fetcher
    from pants_cuda.fetch.unpack import staged

    try:
        archive = Fetcher(request.network).store.get(request.job)
        with staged(Path(request.destination).absolute()) as tree:
            reduce_wheel(archive, tree)
    except (OSError, zipfile.BadZipFile) as error:
        raise CudaError(
            f"Could not unpack {request.job.file}: {error}. "
            "Check that Pants's cache folder is writable and has 2 GB of room."
        ) from None


FETCH_TORCH = Tool(fetch_torch, libraries=True)
