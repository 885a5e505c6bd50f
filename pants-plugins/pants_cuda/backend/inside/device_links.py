"""Runs the build's links of relocatable device code."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from pants_cuda.backend import paths
from pants_cuda.backend.inside.compiles import Compiles
from pants_cuda.backend.inside.links import Links
from pants_cuda.backend.inside.machine import BuildMachine
from pants_cuda.backend.inside.shim_call import ShimCall, ShimExit
from pants_cuda.backend.job import DEVICE_OPTIMISER
from pants_cuda.binaries.static_library import objects_in
from pants_cuda.compile import command
from pants_cuda.compile.mingw.device_link_tool import DeviceLinkJob, device_link_for_windows
from pants_cuda.errors import CudaError
from pants_cuda.facts import flags
from pants_cuda.facts.archs import Archs
from pants_cuda.facts.flags import Option
from pants_cuda.facts.languages import CUDA
from pants_cuda.model.nodes import Settings
from pants_cuda.sandbox.layout import HEADERS, WORK

_RELOCATABLE = b"__nv_relfatbin"


class DeviceLinks:
    def __init__(self, machine: BuildMachine, compiles: Compiles, links: Links) -> None:
        self._machine, self._compiles, self._links = machine, compiles, links
        self._lock = threading.Lock()

    def _relocatable(self, shim: ShimCall, options: Sequence[Option]) -> list[bytes]:
        files = self._links.read(shim, options).files
        archives = (file for file in files if file.suffix in (".o", ".obj", ".a"))
        return [each for file in archives for each in objects_in(file) if _RELOCATABLE in each]

    def is_needed(self, shim: ShimCall, options: Sequence[Option]) -> bool:
        return bool(self._relocatable(shim, options))

    def link(
        self, shim: ShimCall, options: Sequence[Option], output: str, nvcc: Callable[..., None]
    ) -> None:
        line = self._links.read(shim, options)
        if gencodes := [flag for file in line.files for flag in self._compiles.gencodes_of(file)]:
            others = flags.without(options, *flags.CHOOSE_SMS)
            options = flags.nvcc_options((*others, *dict.fromkeys(gencodes)))
        if flags.wants_device_lto(flags.without(options)):
            line.libraries[DEVICE_OPTIMISER] = None
        if self._links.must_wait(line, [DEVICE_OPTIMISER] * (DEVICE_OPTIMISER in line.libraries)):
            self._links.write_placeholder(shim, line, self._machine.bench.platform, output)
        elif self._machine.bench.platform.windows:
            self._machine.write(shim.absolute(output), self._for_windows(shim, options))
        else:
            own = flags.without((o for o in options if o not in line.ours), "-o")
            nvcc(shim, flags.nvcc_options((*own, "-dlink", "-o", output)), trial=False)

    def _for_windows(self, shim: ShimCall, options: Sequence[Option]) -> bytes:
        """Links device code for Windows as for a native target, and returns the object.

        It runs in this tool's own sandbox, which has the same mounts.
        """
        words = flags.without(options)
        archs = flags.without(o for o in options if o.name in flags.CHOOSE_SMS)
        settings = Settings(nvcc_flags=(*flags.for_device_link([words]), *archs))
        folders = (f"{HEADERS}/include", f"{HEADERS}/include/cccl")
        unit = command.Unit(
            "", CUDA, settings, folders, Archs(), True, self._machine.bench.platform
        )
        objects = {f"{WORK}/{n}.o": each for n, each in enumerate(self._relocatable(shim, options))}
        if not objects:
            empty = f"{paths.OURS}/empty.o"
            gcc = self._machine.gcc(unit.platform, "gcc")
            shim.run(gcc, "-c", "-x", "c", "/dev/null", "-o", empty)
            return self._machine.real(empty).read_bytes()
        steps = command.device_link_steps(unit, objects, ())
        with self._lock:
            for path, content in (*objects.items(), *((p, t.encode()) for p, t in steps.texts)):
                Path(path).write_bytes(content)
            try:
                device_link_for_windows(DeviceLinkJob(steps.commands[0], tuple(objects)))
            except CudaError as error:
                raise ShimExit(1, f"{error}\n") from None
            return Path(command.OBJECT).read_bytes()
