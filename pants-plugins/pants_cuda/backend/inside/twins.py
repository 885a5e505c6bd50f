"""Runs what a cross build has made and wants to run here, or refuses to by its name.

A program for aarch64 runs under qemu. For Windows, and for a Python module, there is no emulator.
The same compiles are then made for this machine too, and linked into a twin.
"""

from __future__ import annotations

import posixpath
import threading
from collections.abc import Iterator

from pants_cuda.backend import paths
from pants_cuda.backend.inside.compiles import Compiles
from pants_cuda.backend.inside.environment import TWINS
from pants_cuda.backend.inside.links import LinkRecord, Links
from pants_cuda.backend.inside.machine import BuildMachine
from pants_cuda.backend.inside.shim_call import ShimCall, ShimExit
from pants_cuda.errors import CudaError
from pants_cuda.facts import flags
from pants_cuda.facts.cuda_libs import CUDART
from pants_cuda.facts.platforms import LINUX_X86_64


def _with_libraries(link: LinkRecord) -> Iterator[LinkRecord]:
    queue = [link]
    for member in queue:
        yield member
        queue += [other for other in member.linked if other not in queue]


class Twins:
    def __init__(self, machine: BuildMachine, compiles: Compiles, links: Links) -> None:
        self._machine, self._compiles, self._links = machine, compiles, links
        self._lock = threading.Lock()
        self.awaited: set[str] = set()  # The keys of the objects that something was run without.

    def _cannot(self, verb: str, path: str, cure: str) -> CudaError:
        return CudaError(
            f"the build {verb} {posixpath.basename(path)}, which is for"
            f" {self._machine.bench.platform.tag}, and this machine could give the wrong answer for"
            f" it. {cure}"
        )

    def _stop_if_placeholder(self, shim: ShimCall, path: str) -> None:
        if (keys := self._links.missing_objects_in(shim.real(path))) is not None:
            self.awaited |= keys
            raise ShimExit(1, f"{path} isn't built yet.\n")

    def _twin_of(self, shim: ShimCall, path: str) -> str:
        self._stop_if_placeholder(shim, path)
        link = self._links.maker_of(shim.real(path))
        name = posixpath.basename(path).partition(".")[0]
        members = list(_with_libraries(link)) if link else []
        objects = {key: archived for member in members for key, archived in member.objects}
        if not link or not objects:
            raise self._cannot(
                "runs",
                path,
                "If that is a trial, give its answer in `config_settings` or `cmake_args`, as"
                " NAME_EXITCODE does for CMake's try_run.",
            )
        twin = f"{TWINS}{shim.absolute(path)}{'' if link.program else '.so'}"
        with self._lock:
            if self._machine.real(twin).exists():
                return twin
            calls = {key: self._compiles.twin(key, name) for key in objects}
            for key, call in calls.items():
                self._compiles.deliver(shim, call, f"{twin}.objects/{key}.o")
            if missing := {call.key for call in calls.values()} & self._compiles.missing:
                self.awaited |= missing
                raise ShimExit(1, f"{path} isn't built yet.\n")
            words = [f"{twin}.objects/{key}.o" for key in objects if not objects[key]]
            if archived := [f"{twin}.objects/{key}.o" for key in objects if objects[key]]:
                shim.run(self._machine.gcc(LINUX_X86_64, "ar"), "qc", f"{twin}.a", *archived)
                words.append(f"{twin}.a")
            named = {name for member in members for name in member.line.libraries}
            words += ["-lcudart"] * (CUDART.name in named) + ["-fopenmp"] * ("libgomp" in named)
            words += ("-Wl,-z,muldefs", *["-shared"] * (not link.program), "-o", twin)
            self._links.run_linker(shim, "g++", flags.gcc_options(words), LINUX_X86_64)
        return twin

    def run(self, shim: ShimCall) -> None:
        program, *arguments = shim.words
        platform = self._machine.bench.platform
        gcc = self._machine.gcc(self._machine.bench.platform)
        if not self._machine.bench.cross:
            raise CudaError(f"the build runs {program}, which is not for x86-64 Linux.")
        if platform.windows:
            raise ShimExit(shim.status_of(self._twin_of(shim, program), *arguments), "")
        self._stop_if_placeholder(shim, program)
        runtimes = (f"{paths.OURS}/runtime-{platform.tag}", f"{gcc}/{platform.triple}/lib")
        folders = (shim.env.get("LD_LIBRARY_PATH"), paths.LIBRARIES, *runtimes)
        qemu = (
            f"{paths.seen_by_build(paths.QEMU)}/bin/qemu-execve-{platform.machine}",
            *("-U", "LD_PRELOAD", "-L", f"{gcc}/{platform.triple}/sysroot"),
            *("-E", f"LD_LIBRARY_PATH={':'.join(filter(None, folders))}"),
        )
        raise ShimExit(shim.status_of(*qemu, program, *arguments), "")

    def import_module(self, shim: ShimCall) -> None:
        self._twin_of(shim, shim.words[0])

    def load(self, shim: ShimCall) -> None:
        file = shim.real(shim.words[0])
        if file.is_file() and self._links.maker_of(file):
            raise self._cannot("loads", shim.words[0], "Turn that step off for this platform.")
