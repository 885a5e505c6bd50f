"""One pass: the backend builds its wheel, and what it lacked is reported."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

from pants_cuda.backend import paths
from pants_cuda.backend.inside import environment, output, pytorch, switches
from pants_cuda.backend.inside.machine import DATA, RUN_BUILT, BuildMachine
from pants_cuda.backend.inside.provenance import Provenance, is_among
from pants_cuda.backend.inside.proxy import DownloadProxy
from pants_cuda.backend.inside.server import ShimServer
from pants_cuda.backend.inside.tidy import Tidier
from pants_cuda.backend.inside.tree import LOG, WatchedTree
from pants_cuda.backend.inside.unpinned import how_to_pin
from pants_cuda.backend.inside.wheel_layout import WheelLayout, unpack_backend_wheel
from pants_cuda.backend.job import PassJob, PassResult, TidyWheel
from pants_cuda.errors import CudaError

_ANSWERS = f"{paths.OURS}/answers"


def _packages() -> Iterator[tuple[str, str]]:
    for found in metadata.distributions(path=[paths.REQUIREMENTS]):
        release = f"{found.metadata['Name']}=={found.version}"
        yield from ((file.parts[0], release) for file in found.files or ())


class OnePass:
    def __init__(self, job: PassJob) -> None:
        self._job, self._machine = job, BuildMachine(job.bench)
        self._sources = self._machine.take_sources()
        self._script = self._machine.real(f"./{job.call.folder}/setup.py", paths.REPOSITORY)
        self._tree = WatchedTree(self._machine, self._sources)
        self._server = ShimServer(job, self._machine, self._tree)
        self._proxy = DownloadProxy(self._machine, job.downloads)

    def _call_backend(self) -> tuple[int, str]:
        machine, call = self._machine, self._job.call
        environment.add_python(machine, call)
        if machine.bench.torch:
            pytorch.add_torch(machine, machine.bench.torch)
        machine.real(_ANSWERS).mkdir()
        script = f"{paths.OURS}/call_backend.py"
        machine.write(script, (DATA / "call_backend.py").read_bytes())
        orders = {
            "backend": call.backend,
            "backend_path": call.backend_path,
            "config_settings": environment.config_settings(machine, call),
            "requirements": call.requirements,
            "answers": _ANSWERS,
            "hidden": (paths.seen_by_build(".cuda"), "<frozen"),
        }
        confine = (
            *(os.path.abspath(f"{paths.HELPERS}/confine"), os.path.abspath(LOG)),
            *(machine.bench.platform.machine, f"/usr/bin/{RUN_BUILT}"),
            *(str(self._proxy.server_port), *machine.confine_arguments),
        )
        self._server.start()
        env = environment.variables(machine, call, self._sources)
        done = subprocess.run(
            (
                *confine,
                "--",
                "/usr/bin/env",
                *map("=".join, env.items()),
                environment.PYTHON,
                script,
                json.dumps(orders),
            ),
            cwd=machine.real(call.folder or ".", paths.REPOSITORY),
            env={},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            umask=0o022,
        )
        self._tree.catch_up()
        return done.returncode, done.stdout

    def _answer(self, hook: str) -> Any:
        file = self._machine.real(f"{_ANSWERS}/{hook}")
        return json.loads(file.read_bytes()) if file.exists() else None

    def _refuse_downloads(self, printed: str) -> None:
        """Refuses a build that tried to reach the network.

        It does so even if the build went on, since its wheel may then lack a part.
        """
        hosts = ", ".join(dict.fromkeys((*self._tree.hosts, *self._proxy.unreached)))
        if cure := how_to_pin(self._proxy.unpinned, self._server.git.unpinned):
            fault = "its build tried to download what isn't pinned."
        elif hosts:
            fault = f"its build tried to reach {hosts}, and has no network."
            cure = (
                "The field `downloads` answers git, and clients that take a proxy and certificates"
                " from the environment. Give the project a copy of what it fetches, or turn that"
                f" part off.\n\n{output.failure_in(printed)}"
            )
        else:
            return
        if likely := switches.switches_in(self._script, switches.NO_DOWNLOAD):
            fault += (
                " If it looks for a ready wheel, the field `env` can likely stop that: its"
                f" setup.py reads {', '.join(likely)}."
            )
        raise CudaError(f"{fault} {cure}")

    def _refuse_what_it_may_not_do(self, status: int, printed: str) -> None:
        if status == paths.CANNOT_TRACE:
            raise CudaError(
                "a project's build is kept apart from this machine with ptrace and seccomp, and one"
                " of them is forbidden here. Run Pants outside any debugger or emulator, with"
                " kernel.yama.ptrace_scope at 0 or 1."
            )
        self._refuse_downloads(printed)
        if names := ", ".join(pytorch.unknown_names(self._machine)):
            raise CudaError(
                f"its build uses {names}, which needs the real PyTorch. A build has only"
                " `torch.utils.cpp_extension`, and answers about the release and the GPUs. Turn"
                " that step off with the field `env`, or describe the build with cuda_extension."
                + (f"\n\n{output.failure_in(printed)}" if status else "")
            )
        for refusal in self._server.refusals:
            raise CudaError(output.with_own_paths(refusal))

    def _tidy(self, wheel: str) -> tuple[TidyWheel, set[str]]:
        """Tidies the backend's wheel. Also returns the keys of the objects that its files lack."""
        machine, links, learnt = self._machine, self._server.links, self._job.learnt
        files = unpack_backend_wheel(machine.real(wheel, _ANSWERS))
        # Installing a file reads it, which shows no use for one that is then left out.
        self._server.read -= {
            frozenset(links.missing_objects_in(file) or ()) for file in files.values()
        }
        # Ours ship where they are needed, with their licences.
        names = (file for library in learnt.libraries if library.ships for file in library.files)
        ours = [machine.real(name, paths.LIBRARIES) for name in names]
        files = {path: file for path, file in files.items() if not is_among(file, ours)}
        layout = WheelLayout(self._job, machine, self._server, files)
        lacking = [
            keys
            for keys in map(links.missing_objects_in, layout.files.values())
            if keys is not None
        ]
        if not lacking:
            provenance = Provenance(machine, self._sources, self._job.downloads)
            for path in sorted(layout.files.keys() - layout.makers.keys()):
                provenance.check(path, layout.files[path])
        if self._job.cmake and self._server.targets and not layout.makers:
            raise CudaError(
                "no library or program of the project would ship, since no install rule puts one"
                ' in the wheel. Place them with the field `install`, such as {"mylib": "mypkg"}.'
                f" CMake has these: {', '.join(sorted(self._server.targets))}."
            )
        tidier = Tidier(layout)
        tidy = tidier.wheel()
        if not lacking:
            tidier.write()
        return tidy, set[str]().union(*lacking)

    def run(self) -> PassResult:
        status, printed = self._call_backend()
        self._refuse_what_it_may_not_do(status, printed)
        server, compiles = self._server, self._server.compiles
        asked = tuple(sorted(self._answer("get_requires_for_build_wheel") or ()))
        if not set(asked) <= set(self._job.call.requirements):
            return PassResult(requirements=asked)
        built = None if status else self._answer("build_wheel")
        wheel, needed = self._tidy(built) if built else (None, set())
        # A `cuda_cmake_project` doesn't compile a target that neither ships nor is read.
        needed |= server.read_in_build | server.twins.awaited
        needed = needed if compiles.failed else needed.union(*server.read)
        unused = (compiles.missing & compiles.optional) - needed if self._job.cmake else set()
        calls = sorted(
            (c for c in compiles.calls.values() if c.key not in unused), key=lambda c: c.key
        )
        states = list(self._tree.changes)
        used = list(dict.fromkeys(call.changes for call in calls))
        kept = {content for number in used for _, content in states[number].written}
        for file in Path(paths.CHANGED).iterdir():
            if file.name not in kept:
                file.unlink()
        return PassResult(
            calls=tuple(replace(call, changes=used.index(call.changes)) for call in calls),
            changes=tuple(states[number] for number in used),
            to_run=tuple(sorted(server.twins.awaited)),
            libraries=tuple(sorted(server.links.wanted)),
            requirements=asked,
            packages=tuple(sorted(set(_packages()))),
            wheel=wheel,
            failure=None if wheel else output.failure_in(printed),
            not_found=output.not_found_in(printed),
            switches=switches.switches_in(self._script, switches.ABOUT_CUDA),
            names_torch=switches.imports_torch(self._script),
            imported_torch=pytorch.was_imported(self._machine),
        )
