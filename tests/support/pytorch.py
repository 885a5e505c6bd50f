"""The real PyTorch, for running operators on the CPU.

Its wheel needs 2 GB of NVIDIA's libraries, none of which can run without a GPU. All but the CUDA
runtime are stand-ins here: libraries with the functions that PyTorch imports, all empty.
"""

import functools
import os
import re
import subprocess
import zipfile
from pathlib import Path

from pip._internal.models.index import PyPI

from pants_cuda.binaries.elf import Elf
from pants_cuda.binaries.image import open_image
from pants_cuda.cli.launcher import cache_folder
from pants_cuda.facts.torch_lock import shipped_torch_locks
from pants_cuda.fetch.fetcher import Fetcher
from pants_cuda.fetch.settings import Network
from pants_cuda.fetch.store import exclusive
from pants_cuda.fetch.unpack import atomic_tree
from support.packages import python, tool
from support.tools import plain_gcc

VERSION = "2.11.0"
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
_STOOD_IN_FOR = re.compile(r"lib(cu(?!dart)|nccl|nv)")
_UNUSED = re.compile(r"torch/(include|test)/|torch/lib/.*(linalg|test|nvrtc)")


def _write_stand_ins(site):
    libraries, unversioned = {}, set()
    for path in (site / "torch/lib").glob("*.so"):
        with open_image(str(path)) as image:
            elf = Elf(image)
            for name in filter(_STOOD_IN_FOR.match, elf.needed):
                libraries.setdefault(name, {})
            for need in (need for need in elf.version_needs if need.library in libraries):
                names = libraries[need.library].setdefault(need.version, set())
                names.update(elf.symbols_needing(need))
            unversioned.update(filter(re.compile(r"nccl|cusparseLt|cuFile").match, elf.imports))
    folder = site / "nvidia/cu13/lib"
    for name, versions in libraries.items():
        script = "".join(f"{v} {{ {'; '.join(names)}; }};" for v, names in versions.items())
        (folder / "versions").write_text(script or "{ global: *; };")
        source = "".join(f"void {f}(void) {{}}" for f in unversioned.union(*versions.values()))
        flags = ["-shared", "-nostdlib", f"-Wl,-soname,{name},--version-script,versions"]
        command = [plain_gcc(), *flags, "-xc", "-", "-o", name]
        subprocess.run(command, input=source, text=True, cwd=folder, check=True)


def fetcher():
    """It has the plugin's own downloads, so that a build and its test share one."""
    index = os.environ.get("PIP_INDEX_URL") or PyPI.simple_url
    return Fetcher(Network(str(_CACHE / "pants/named_caches/cuda_downloads"), (index,)))


def wheel():
    (lock,) = (lock for lock in shipped_torch_locks() if lock.version == VERSION)
    return zipfile.ZipFile(fetcher().store.get(lock.builds[0].package))


@functools.cache
def site_packages():
    """A folder to import it from, which is made once for this user."""
    destination = cache_folder() / f"tests/torch-{VERSION}"
    with exclusive(destination):
        if not destination.exists():
            with atomic_tree(destination) as site, wheel() as archive:
                archive.extractall(site, (n for n in archive.namelist() if not _UNUSED.match(n)))
                small = ("nvidia-cuda-runtime==13.0.96", "typing-extensions==4.16.0")
                tool("pip", "install", "--quiet", "--no-deps", "--target", site, *small)
                _write_stand_ins(site)
    return destination


def run_beside(site, code):
    """PyTorch is in another folder than `site`, where no RPATH leads."""
    return python(site, code, env={"PYTHONPATH": f"{site}:{site_packages()}"})
