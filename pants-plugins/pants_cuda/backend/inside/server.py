"""Answers the shims of one pass, and keeps track of which objects the build has a use for."""

from __future__ import annotations

import fnmatch
import io
import os
import socketserver
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from pants_cuda.backend import paths
from pants_cuda.backend.inside import ninja
from pants_cuda.backend.inside.compilers import CompilerShims
from pants_cuda.backend.inside.compiles import Compiles
from pants_cuda.backend.inside.git import PinnedGit
from pants_cuda.backend.inside.links import Links
from pants_cuda.backend.inside.machine import (
    BINUTILS,
    IMPORT_BUILT,
    LOAD_BUILT,
    REAL_NINJA,
    RUN_BUILT,
    BuildMachine,
)
from pants_cuda.backend.inside.shim_call import ShimCall, ShimExit
from pants_cuda.backend.inside.tree import RUN, WRITTEN, WatchedTree
from pants_cuda.backend.inside.twins import Twins
from pants_cuda.backend.job import PassJob
from pants_cuda.errors import CudaError

# What these make of a placeholder is still known for one.
_KEEP_MARKS = ("-ar", "-ranlib", "-strip", "/ld", "-ld", "/collect2")


class ShimServer:
    def __init__(self, job: PassJob, machine: BuildMachine, tree: WatchedTree) -> None:
        self._job, self._machine, self._tree = job, machine, tree
        self.compiles = Compiles(machine, tree, job.learnt)
        self.links = Links(machine, tree, self.compiles, job.learnt)
        self.twins = Twins(machine, self.compiles, self.links)
        self._compilers = CompilerShims(machine, self.compiles, self.links)
        self.git = PinnedGit(machine, job.downloads)
        self._building = False
        self.targets: dict[str, str] = {}  # The files of CMake's targets.
        self.archives: set[str] = set()  # The static and import libraries that it made.
        # The objects of the placeholders that were read as CMake built, and of each that ever was.
        self.read_in_build: set[str] = set()
        self.read: set[frozenset[str]] = set()
        self.refusals: list[str] = []
        tree.on_use = self._note_use

    def _note_use(self, kind: str, program: str, path: str) -> None:
        if kind == WRITTEN and path.endswith((".a", ".lib")) and program.endswith(_KEEP_MARKS):
            self.archives.add(path)
        if kind == WRITTEN or not self.compiles.missing or program.endswith(_KEEP_MARKS):
            return
        link, file = self.links.by_path.get(path), self._machine.real(path)
        keys = link.waits_for if link else None
        if not link and (".so" in file.name or file.suffix in (".a", ".o", ".obj")):
            with suppress(OSError, CudaError):
                keys = self.links.missing_objects_in(file)
        self.read.add(frozenset(keys or ()))
        self.read_in_build |= keys if keys and self._building else set()
        self.twins.awaited |= keys if keys and kind == RUN else set()

    def _set_building(self, building: bool) -> None:
        with self.compiles.lock:
            self._tree.catch_up()
            self._building = building

    def _ninja(self, shim: ShimCall) -> None:
        """Runs the real ninja.

        It goes on after a failure, so that one pass finds all the compiles that it can.
        """
        rules, words = self._job.cmake, shim.words
        top = shim.folder == paths.CMAKE_BUILD and not {"-t", "--version"} & set(words)
        if not rules or not top:
            raise ShimExit(shim.status_of(REAL_NINJA, "-k0", *words), "")
        file = shim.real("build.ninja")
        text = os.fsdecode(file.read_bytes())
        if rules.skipped:
            file.write_bytes(os.fsencode(ninja.without_commands(text, rules.skipped)))
        self.targets = {name: shim.absolute(f) for name, f in ninja.targets_in(text).items()}
        globs = (glob for glob, _ in self._job.tidying.install)
        chosen = [name for glob in globs for name in fnmatch.filter(self.targets, glob)]
        default = ["all"] * all(word.startswith("-") or word.isdigit() for word in words)
        self._set_building(True)
        status = shim.status_of(REAL_NINJA, "-k0", *words, *default, *chosen)
        self._set_building(False)
        raise ShimExit(status, "")

    def _dispatch(self, shim: ShimCall) -> None:
        if (tool := shim.tool.removeprefix("gcc-")) in BINUTILS:
            return shim.run(self._machine.gcc(self._machine.bench.platform, tool), *shim.words)
        handlers: dict[str, Callable[[ShimCall], None]] = {
            "nvcc": self._compilers.nvcc,
            "ninja": self._ninja,
            "git": self.git,
            RUN_BUILT: self.twins.run,
            IMPORT_BUILT: self.twins.import_module,
            LOAD_BUILT: self.twins.load,
        }
        return handlers.get(shim.tool, self._compilers.gcc)(shim)

    def _answer(self, stream: io.BufferedRWPair) -> None:
        shim, status, text = ShimCall(self._machine, stream), 0, ""
        try:
            self._dispatch(shim)
        except ShimExit as end:
            status, text = end.args
        except ConnectionError:
            raise
        except Exception as error:
            # The build may swallow the failure of a tool, and must not get away with it.
            status, text = 1, str(error) if isinstance(error, CudaError) else traceback.format_exc()
            self.refusals.append(text)
        shim.send("exit", str(status), text)

    def start(self) -> None:
        answer = self._answer

        class _Handler(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                with suppress(ConnectionError), self.request.makefile("rwb") as stream:
                    answer(cast(io.BufferedRWPair, stream))

        class _Server(socketserver.ThreadingUnixStreamServer):
            daemon_threads, request_queue_size = True, 1024

        server = _Server(f"{paths.ROOT}/{paths.SOCKET}", _Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
