"""Turning a part of a lock into a folder: finding, downloading and unpacking its packages."""

from __future__ import annotations

import hashlib
import importlib
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pants_cuda.errors import CudaError
from pants_cuda.facts.lock import CONDA, Package, Part
from pants_cuda.fetch.index import IndexLink, project_links
from pants_cuda.fetch.network import Client, TransferError, check_address
from pants_cuda.fetch.recipes import INTERPRETER, recipe, tool_part
from pants_cuda.fetch.redaction import url_origin
from pants_cuda.fetch.settings import Network
from pants_cuda.fetch.store import Store, exclusive, in_parallel
from pants_cuda.fetch.unpack import atomic_tree, compile_bytecode, lay_out

_CHANNEL_HOME = r'channel_alias: str = "(.+?)"'


def helper_folder(cache: Path, name: str, part: Part | None = None) -> Path:
    """Where a part that fetching itself runs is kept. Plugin versions may share a cache."""
    identity = json.dumps([(part or tool_part(name)).to_json(), recipe(name)])
    return cache / "helpers" / f"{name}-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"


def python_in(home: Path) -> Path:
    (program,) = (home / "bin").iterdir()
    return program


class Fetcher:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.cache = Path(network.cache).absolute()
        self.indexes = network.indexes
        self.mirror = network.conda_mirror or None
        for index in self.indexes:
            check_address(index, "[python-repos].indexes")
        if self.mirror:
            check_address(self.mirror, "[cuda].conda_mirror")
        self.client = Client(network)
        self.store = Store(self.cache / "downloads", self.client, self._locate)

    def fetch(self, part: Part, destination: Path) -> None:
        self._build(part, recipe(part.name), destination)

    def channel(self) -> str:
        """The address of the folder that holds `linux-64` and `noarch`."""
        if self.mirror:
            return self.mirror.rstrip("/")
        # py-rattler knows the address. It is read, since a free-threaded Python can't import it.
        source = (self.helper("rattler") / "rattler/channel/channel_config.py").read_text()
        return f"{re.findall(_CHANNEL_HOME, source)[0]}{CONDA}"

    def links(self, project: str, wanted: Callable[[IndexLink], bool]) -> list[IndexLink]:
        """The wanted files of the first index that has any. One that is down hides no other."""
        failure = None
        for index in self.indexes:
            try:
                if found := list(filter(wanted, project_links(self.client, index, project))):
                    return found
            except TransferError as error:
                failure = failure or error
        if failure:
            raise failure
        return []

    def _locate(self, package: Package) -> str:
        if package.source == CONDA:
            return f"{self.channel()}/{package.subdir}/{quote(package.file)}"
        for link in self.links(package.name, lambda link: link.file == package.file):
            return link.url
        indexes = ", ".join(map(url_origin, self.indexes)) or "an empty list of indexes"
        raise TransferError(f"from {indexes}: it isn't listed there.")

    def helper(self, name: str, part: Part | None = None) -> Path:
        folder = helper_folder(self.cache, name, part)
        with exclusive(folder):
            if not folder.exists():
                self._build(part or tool_part(name), {**recipe(name), "bytecode": None}, folder)
        return folder

    def _extract_conda(self, archive: Path, folder: Path) -> None:
        """Unpacks a conda package with py-rattler, since a Python before 3.14 can't read zstd."""
        if (library := str(self.helper("rattler"))) not in sys.path:
            sys.path.insert(0, library)
        try:
            importlib.import_module("rattler.package_streaming").extract(archive, folder)
        except ImportError as error:
            raise CudaError(
                f"py-rattler doesn't load here ({error}). "
                "pants-cuda needs x86-64 Linux with glibc 2.17 or newer."
            ) from None
        except Exception as error:  # py-rattler's errors share no narrower base.
            raise CudaError(f"{error}. Check that {folder.parent} has room.") from None

    def _build(self, part: Part, rules: dict[str, Any], destination: Path) -> None:
        archives = list(zip(part.packages, in_parallel(self.store.get, part.packages)))
        with atomic_tree(destination) as tree:
            lay_out(archives, rules, tree, self._extract_conda)
            if not any(tree.iterdir()):
                raise CudaError(
                    f"The packages locked for `{part.name}` hold none of its files. "
                    "Write the lock again with `pants cuda-lock`."
                )
            if rules["bytecode"]:
                home = tree if part.name in ("python", INTERPRETER) else self.helper("python")
                compile_bytecode(python_in(home), tree)
