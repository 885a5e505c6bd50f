"""Runs first in each Python of a project's build, and makes it describe the wheel's platform.

Its settings are in the file beside it, which `inside/environment.py` writes.
"""

from __future__ import annotations

import builtins
import importlib.machinery
import importlib.util
import itertools
import json
import os
import site
import sys
import sysconfig
import types
from collections.abc import Callable, Sequence
from typing import Any

with open(f"{__file__}.json") as _file:
    SETTINGS = json.load(_file)

_import = builtins.__import__
_WINDOWS: dict[str, dict[str, object]] = {
    "sys": {"platform": "win32"},
    "os": {"name": "nt"},
    "platform": {"system": lambda: "Windows", "machine": lambda: "AMD64"},
}


def describe_platform() -> None:
    paths, packages = sysconfig.get_paths, SETTINGS["paths"]["platlib"]
    sysconfig.get_config_vars().update(SETTINGS["variables"])
    sysconfig.get_paths = lambda *a, **k: {**paths(*a, **k), **SETTINGS["paths"]}
    site.getsitepackages = lambda prefixes=None: [packages]
    vars(importlib.machinery)["EXTENSION_SUFFIXES"] = SETTINGS["suffixes"]
    site.addsitedir(packages)


def count_temporary_names(tempfile: Any) -> None:
    """Has `tempfile` number its files.

    A random name would reach commands and files, and no two passes would agree.
    """
    names = map("{:08d}".format, itertools.count())
    tempfile._get_candidate_names = lambda: names


def store_wheels(zipfile: Any) -> None:
    """Has `zipfile` write wheels uncompressed.

    The backend's wheel is only unpacked again, and compressing it can take most of a pass.
    """
    write = zipfile.ZipFile._open_to_write

    def stored(archive: Any, info: Any, force_zip64: bool = False) -> Any:
        if str(archive.filename).endswith(".whl"):
            info.compress_type = zipfile.ZIP_STORED
        return write(archive, info, force_zip64)

    zipfile.ZipFile._open_to_write = stored


def fork_workers(multiprocessing: Any) -> None:
    """Has `multiprocessing` fork its workers.

    From 3.14 on they would come from a server, whose socket the build can't reach.
    """
    multiprocessing.context._default_context._default_context = multiprocessing.get_context("fork")


_ON_IMPORT: dict[str, Callable[[Any], None]] = {
    "tempfile": count_temporary_names,
    "zipfile": store_wheels,
    "multiprocessing": fork_workers,
}


class _AsOnWindows(types.ModuleType):
    """A module with Windows's answers. The standard library would crash on those."""

    def __getattr__(self, name: str) -> Any:
        return _WINDOWS[self.__name__].get(name) or getattr(sys.modules[self.__name__], name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(sys.modules[self.__name__], name, value)


def _chooses_by_platform(importer: dict[str, Any]) -> bool:
    file = os.path.abspath(importer.get("__file__") or "/")
    return file.startswith(SETTINGS["repository"]) or file.endswith("/skbuild_overrides.py")


def adapted_import(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> Any:
    module = _import(name, globals, locals, fromlist, level)
    if not level and (adapt := _ON_IMPORT.pop(name, None)):
        adapt(module)
    own = getattr(module, "__name__", None)
    if SETTINGS["windows"] and own in _WINDOWS and _chooses_by_platform(globals or {}):
        return _AsOnWindows(own)
    return module


def _ask(tool: str, path: str) -> bool:
    return not os.spawnv(os.P_WAIT, f"/usr/bin/{tool}", [tool, path])


class TwinFinder:
    """Imports a module that was built for another platform, by a twin that is for this one."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> Any:
        folders = (os.path.abspath(folder) for folder in path or sys.path)
        for folder in (f for f in folders if f.startswith(tuple(SETTINGS["written"]))):
            for suffix in SETTINGS["suffixes"]:
                if os.path.isfile(file := f"{folder}/{name.rpartition('.')[2]}{suffix}"):
                    if not _ask("import-built", file):
                        raise ImportError(f"{file} can't be loaded on this machine.")
                    # A twin has none of NVIDIA's libraries.
                    sys.setdlopenflags(os.RTLD_LAZY)
                    twin = f"{SETTINGS['twins']}{file}.so"
                    return importlib.util.spec_from_file_location(name, twin)
        return None


def report_loads(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "ctypes.dlopen" and arguments[0]:
        _ask("load-built", os.fspath(arguments[0]))


describe_platform()
builtins.__import__ = adapted_import
if SETTINGS["cross"]:
    sys.meta_path.insert(0, TwinFinder)
    sys.addaudithook(report_loads)


def tracked_files(folder: str = "") -> list[str]:
    """setuptools's `file_finders` hook, which setuptools-scm answers by asking git."""
    return [path for path in SETTINGS["tracked"] if path.startswith(folder)]
