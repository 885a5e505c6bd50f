"""Keeps of one of NVIDIA's wheels what a build needs: its headers, and stubs of its libraries."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from pants_cuda.binaries.elf import Elf
from pants_cuda.binaries.elf_stub import stub_of
from pants_cuda.binaries.image import open_image
from pants_cuda.fetch.fetch_tool import FETCH, PartJob, fetch
from pants_cuda.fetch.recipes import WHOLE
from pants_cuda.fetch.settings import FolderDownload
from pants_cuda.sandbox.tool import Tool


def fetch_library(request: FolderDownload[PartJob]) -> None:
    from pants_cuda.fetch.unpack import atomic_tree

    with atomic_tree(Path(request.destination).absolute()) as tree:
        unpacked = tree.with_name("unpacked")
        fetch(replace(request, destination=str(unpacked)))
        for kept in (path for path in unpacked.iterdir() if path.name != WHOLE):
            kept.rename(tree / kept.name)
        for library in (unpacked / WHOLE).glob("*"):
            (tree / "stubs").mkdir(exist_ok=True)
            with open_image(str(library)) as image:
                (tree / "stubs" / library.name).write_bytes(stub_of(Elf(image)))


FETCH_LIBRARY = Tool(fetch_library, libraries=True, data=FETCH.data)
