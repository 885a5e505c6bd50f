"""Decides which files of the backend's wheel ship, and where."""

from __future__ import annotations

import fnmatch
import posixpath
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from pants_cuda.backend import paths
from pants_cuda.backend.inside import ninja
from pants_cuda.backend.inside.compiles import marks_in
from pants_cuda.backend.inside.links import LinkRecord
from pants_cuda.backend.inside.machine import BuildMachine
from pants_cuda.backend.inside.provenance import is_static_library
from pants_cuda.backend.inside.server import ShimServer
from pants_cuda.backend.job import CMakeRules, PassJob
from pants_cuda.errors import CudaError
from pants_cuda.facts.schemes import DATA, in_site_packages
from pants_cuda.sandbox.layout import WORK

GENERAL_FOLDERS = ("bin", "lib", "lib64")
_NEVER_SHIPPED = ("__pycache__/", "*.py[co]", "BUILD", "BUILD.pants", "!BUILD/")


def plain_name(path: str) -> str:
    return re.sub(r"(?<=\.so)[.\d]+$", "", posixpath.basename(path))


def unpack_backend_wheel(wheel: Path) -> dict[str, Path]:
    """The wheel's files by their paths. Those of its dist-info go to `paths.DIST_INFO`."""
    files = {}
    with zipfile.ZipFile(wheel) as archive:
        for number, info in enumerate(i for i in archive.infolist() if not i.is_dir()):
            top, _, rest = info.filename.partition("/")
            file = Path(WORK, "unpacked", str(number), posixpath.basename(info.filename))
            if ".." in info.filename.split("/") or not top:
                raise CudaError(f"its backend's wheel holds {info.filename}, which is outside it.")
            if top.endswith(".dist-info"):
                file = Path(paths.DIST_INFO, rest)
            elif top.endswith(".data"):
                files[re.sub(rf"^{DATA}/(pure|plat)lib/", "", f"{DATA}/{rest}")] = file
            else:
                files[info.filename] = file
            file.parent.mkdir(parents=True, exist_ok=True)
            with archive.open(info) as source, file.open("wb") as target:
                shutil.copyfileobj(source, target)
            file.chmod(0o755 if info.external_attr >> 16 & 0o100 else 0o644)
    return files


class WheelLayout:
    def __init__(
        self, job: PassJob, machine: BuildMachine, server: ShimServer, files: dict[str, Path]
    ) -> None:
        self._job, self._machine, self._server = job, machine, server
        self.files, self.notes = files, list[str]()
        self.makers = {p: link for p, f in files.items() if (link := self._binary_of(f))}
        if job.cmake:
            self._as_cmake_projects_ship(job.cmake)
        placed = dict(self._by_target() if job.cmake else self._by_path())
        self._remove(self._excluded())
        for path, (file, link) in placed.items():
            self._add(path, file, link)
        self._add_needed()

    def _binary_of(self, file: Path) -> LinkRecord | None:
        return None if is_static_library(file) else self._server.links.maker_of(file)

    def _add(self, path: str, file: Path, link: LinkRecord | None) -> None:
        self._remove([path])
        self.files[path] = file
        self.makers.update({path: link} if link else {})

    def _remove(self, unwanted: Iterable[str]) -> None:
        for path in list(unwanted):
            self.files.pop(path, None)
            self.makers.pop(path, None)

    def _built(self, link: LinkRecord) -> Path:
        """A copy of a link's result, as any step after the link has left it."""
        file = self._machine.real(link.output)
        copy = Path(tempfile.mkdtemp(dir=WORK), plain_name(link.output))
        return Path(shutil.copy(file if file.is_file() else link.copy, copy))

    def _excluded(self) -> Iterator[str]:
        try:
            spec = GitIgnoreSpec.from_lines((*_NEVER_SHIPPED, *self._job.tidying.exclude))
        except ValueError as error:
            raise CudaError(f"the field `exclude`: {error}. Write it as in a .gitignore.") from None
        return (path for path in self.files if spec.match_file(path))

    def _as_cmake_projects_ship(self, rules: CMakeRules) -> None:
        shipped = set(self.makers.values())
        for link in self._server.links.by_path.values():
            for package, source in rules.packages if link not in shipped else ():
                # A project with no install rules writes its libraries straight into its package.
                if rest := paths.part_below(link.output, f"{paths.REPOSITORY}/{source}"):
                    path = posixpath.join(package, posixpath.dirname(rest), plain_name(rest))
                    self._add(path, self._built(link), link)
        others = {path: file for path, file in self.files.items() if path not in self.makers}
        made = {posixpath.basename(path) for path in self._server.archives}
        if static := sorted(
            p for p, file in others.items() if file.name in made and is_static_library(file)
        ):
            self.notes.append(
                f"These are left out, as they serve only to link against: {', '.join(static)}."
            )
        self._remove(static)
        if rules.skipped:
            self._remove(p for p, f in others.items() if ninja.SKIPPED in marks_in(f.read_bytes()))

    def _by_path(self) -> Iterator[tuple[str, tuple[Path, LinkRecord | None]]]:
        for glob, folder in self._job.tidying.install:
            if not (found := fnmatch.filter(self.files, glob)):
                raise CudaError(
                    f"the field `install` has {glob!r}, which matches no path in the backend's"
                    f" wheel. Its binaries are {', '.join(sorted(self.makers)) or 'none'}."
                )
            for path in found:
                place = posixpath.join(folder, posixpath.basename(path))
                yield place, (self.files.pop(path), self.makers.pop(path, None))

    def _by_target(self) -> Iterator[tuple[str, tuple[Path, LinkRecord | None]]]:
        targets = self._server.targets
        for glob, folder in self._job.tidying.install:
            if not (names := fnmatch.filter(targets, glob)):
                raise CudaError(
                    f"the field `install` has {glob!r}, which matches no shared library, module or"
                    f" program. CMake has these: {', '.join(sorted(targets)) or 'none'}."
                )
            for link in (self._server.links.by_path[targets[name]] for name in names):
                copies = {p: self.files[p] for p, maker in self.makers.items() if maker is link}
                self._remove(copies)
                for path, file in (copies or {plain_name(link.output): self._built(link)}).items():
                    yield posixpath.join(folder, posixpath.basename(path)), (file, link)

    def best_first(self) -> list[str]:
        """The binaries' paths, with those that are best to keep first.

        A package's own loader looks in the package, and by the name that has no version.
        """
        packages = {p.partition("/")[0] for p in self.files if p.endswith("/__init__.py")}

        def rank(path: str) -> tuple[bool, bool, bool, int, str]:
            top = path.partition("/")[0]
            outside = (not in_site_packages(path), top not in packages, top in GENERAL_FOLDERS)
            return (*outside, len(posixpath.basename(path)), path)

        return sorted(self.makers, key=rank)

    def _add_needed(self) -> None:
        queue = self.best_first()
        for path in queue:
            for other in self.makers[path].linked:
                name = plain_name(other.output)
                external = any(fnmatch.fnmatch(name, glob) for glob in self._job.tidying.external)
                if not other.program and not external and other not in self.makers.values():
                    queue.append(posixpath.join(posixpath.dirname(path), name))
                    self._add(queue[-1], self._built(other), other)
                    self.notes.append(f"{name} ships too, since {path} needs it.")
