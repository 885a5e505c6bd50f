"""Keeps the installed files of an editable package in step with the checkout.

Python files are copies, so that `Path(__file__).resolve()` stays beside the native libraries. Data
files are links. Each is in RECORD with no hash, which tells it from a file that the build made.

This module is installed with the package, so it imports nothing from the plugin.
"""

from __future__ import annotations

import csv
import json
import os
import threading
from collections.abc import Iterator
from contextlib import suppress

MANIFEST = "editable.json"
MANIFEST_FORMAT = 1


def module_stem(path: str) -> str | None:
    """The path less its suffixes, if Python could import the file."""
    folder, name = os.path.split(path)
    return os.path.join(folder, name.partition(".")[0]) if name.endswith((".py", ".so")) else None


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


class Mirror:
    """A `path` is from site-packages, and a `source` is an absolute path in the checkout."""

    def __init__(self, dist_info: str) -> None:
        self.site, self._record = os.path.dirname(dist_info), f"{dist_info}/RECORD"
        with open(f"{dist_info}/{MANIFEST}", "rb") as file:
            self.manifest = json.load(file)
        self.checkout: str = self.manifest["checkout"]
        self._files: dict[str, str] = self.manifest["files"]
        self._folders: dict[str, list[str]] = self.manifest["folders"]
        shipped = {os.path.splitext(path)[1] for path in self._files}
        self._suffixes = (".py", *(shipped - {"", ".so", ".pyc"}))
        self._read_record()
        self._built_modules = set(map(module_stem, self.built))

    def _read_record(self) -> None:
        with open(self._record, newline="", encoding="utf-8") as file:
            rows = list(csv.reader(file))
        self.built = {path for path, digest, _ in rows if digest}
        self._mirrored = {
            path
            for path, digest, _ in rows
            if not digest and not path.endswith((".pyc", ".dist-info/RECORD"))
        }

    def _places(self, path: str) -> Iterator[str]:
        """Where the checkout could have a file or folder, through the nearest followed folder."""
        folder = path
        while folder and folder not in self._folders:
            folder = folder.rpartition("/")[0]
        for followed in self._folders.get(folder, ()):
            yield os.path.join(self.checkout, followed) + path[len(folder) :]

    def is_folder(self, path: str) -> bool:
        return any(map(os.path.isdir, self._places(path)))

    def source_of(self, path: str) -> str | None:
        if path in self._files and os.path.isfile(source := f"{self.checkout}/{self._files[path]}"):
            return source
        if path in self.built or path.removesuffix("/__init__.py") in self._built_modules:
            return None
        return next(filter(os.path.isfile, self._places(path)), None)

    def _paths_in(self, folder: str) -> Iterator[str]:
        """The checkout's files of the kinds that ship, with those of its new subpackages."""
        for place in self._places(folder):
            names = _names_in(place)
            for name in (name for name in names if not name.startswith(".")):
                path = f"{folder}/{name}"
                if name.endswith(self._suffixes):
                    yield path
                # The packages in a namespace may be those of other wheels.
                elif "__init__.py" in names and path not in self._folders and name.isidentifier():
                    is_package = os.path.isfile(f"{place}/{name}/__init__.py")
                    yield from self._paths_in(path) if is_package else ()

    def refresh_all(self) -> None:
        found = (path for folder in self._folders for path in self._paths_in(folder))
        for path in {*self._mirrored, *found}:
            self.refresh(path)

    def refresh(self, path: str) -> str | None:
        """Brings one installed file up to date, and returns its source if it has one."""
        installed, source = f"{self.site}/{path}", self.source_of(path)
        if path not in self._mirrored and not (source and self._claim(path)):
            return None
        if source is None:
            self._remove(installed)
        elif path.endswith(".py"):
            self._copy(source, installed)
        elif not (os.path.islink(installed) and os.readlink(installed) == source):
            os.symlink(source, staged := self._staged(installed))
            os.replace(staged, installed)
        return source

    def _claim(self, path: str) -> bool:
        """Lists a new file in RECORD, so that pip removes it. Another wheel's is left alone."""
        if os.path.lexists(f"{self.site}/{path}"):
            self._read_record()  # Another process may have listed it since.
            return path in self._mirrored
        with open(self._record, "a", newline="", encoding="utf-8") as file:
            csv.writer(file).writerow((path, "", ""))
        self._mirrored.add(path)
        return True

    @staticmethod
    def _staged(installed: str) -> str:
        """A name to write under before a rename, since many processes may start at once."""
        folder, name = os.path.split(installed)
        os.makedirs(folder, exist_ok=True)
        return f"{folder}/.{name}.{threading.get_native_id()}"

    def _copy(self, source: str, installed: str) -> None:
        # The copy is dated by its source's ctime, which no `cp -p` or `mv` carries over.
        status = os.stat(source)
        with suppress(FileNotFoundError):
            copy = os.stat(installed)
            if (copy.st_mtime_ns, copy.st_size) == (status.st_ctime_ns, status.st_size):
                return
        staged = self._staged(installed)
        with open(source, "rb") as original, open(staged, "wb") as file:
            file.write(original.read())
        # Read-only, so that an editor which was led here warns that this isn't the file to edit.
        os.chmod(staged, status.st_mode & 0o555)
        os.utime(staged, ns=(status.st_ctime_ns, status.st_ctime_ns))
        os.replace(staged, installed)

    @staticmethod
    def _remove(installed: str) -> None:
        """Its folder goes with its last file, or Python would import that as a namespace."""
        if not os.path.lexists(installed):
            return
        folder, name = os.path.split(installed)
        cache, prefix = f"{folder}/__pycache__", f"{os.path.splitext(name)[0]}."
        compiled = [f"{cache}/{file}" for file in _names_in(cache) if file.startswith(prefix)]
        for file in (installed, *compiled):
            with suppress(FileNotFoundError):
                os.remove(file)
        with suppress(OSError):
            os.removedirs(cache if os.path.isdir(cache) else folder)
