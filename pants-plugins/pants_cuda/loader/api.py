"""What a package calls."""

from __future__ import annotations

import ctypes
import os
import re
import sys
import threading
import warnings
from typing import NamedTuple

from pants_cuda.loader.builds import BACKEND_LABELS, Build, parse_version, version_label
from pants_cuda.loader.choice import Verdict, Wanted, judge_variants, judge_versions
from pants_cuda.loader.cpu import CPU_VARIANTS
from pants_cuda.loader.driver import Driver
from pants_cuda.loader.linker import Linker, Packaged
from pants_cuda.loader.system import System


class LoadError(OSError):
    """No packaged library suits this machine."""


class LoadWarning(RuntimeWarning):
    """The library that was loaded isn't the one that was wanted."""


class _Outcome(NamedTuple):
    library: ctypes.CDLL | None
    explanation: str
    warning: str | None


class Loader:
    def __init__(self, contents: Packaged, system: System) -> None:
        self.contents = contents
        self._system = system
        self._linker = Linker(contents, system)
        self._loaded: dict[tuple[str, str | None, bool, int], ctypes.CDLL] = {}
        self._lock = threading.RLock()

    def load(
        self,
        name: str,
        *,
        fallback: str | None = None,
        require_gpu: bool = False,
        mode: int = ctypes.DEFAULT_MODE,
    ) -> ctypes.CDLL:
        """Load the build of `name` that suits this machine, or raise LoadError.

        `fallback` names a CPU library to load when no build can use a GPU. `require_gpu` makes
        that an error instead. With neither, a machine with no GPU still gets a GPU build.
        """
        key = (name, fallback, require_gpu, mode)
        with self._lock:
            if key in self._loaded:
                return self._loaded[key]
            outcome = self._resolve(name, fallback, require_gpu, mode)
            if outcome.library is None:
                raise LoadError(outcome.explanation)
            self._loaded[key] = outcome.library
        # Not under the lock: showing a warning may take other locks that a fork takes too.
        if outcome.warning:
            try:
                warnings.warn(outcome.warning, LoadWarning, stacklevel=2)
            except LoadWarning:
                self._loaded.pop(key, None)
                raise
        return outcome.library

    def guard_forks(self) -> None:
        """Make a fork wait for a load in another thread, which the child could never finish."""
        if sys.platform != "win32":
            release = self._lock.release
            os.register_at_fork(
                before=self._lock.acquire, after_in_parent=release, after_in_child=release
            )

    def unloadable(self, *, require_gpu: bool) -> dict[str, str]:
        """The names for which `load` fails, with its errors."""
        failed = {}
        for name in self._names():
            on_gpu = self._builds(name, on_gpu=True)[0].backend != "cpu"
            try:
                self.load(name, require_gpu=require_gpu and on_gpu)
            except LoadError as error:
                failed[name] = str(error)
        return failed

    def report(self) -> str:
        """Try to load every packaged library, and say what happened and why."""
        sections = []
        with self._lock:
            for name in self._names():
                try:
                    sections.append(
                        self._resolve(name, None, False, ctypes.DEFAULT_MODE).explanation
                    )
                except LoadError as error:
                    sections.append(str(error))
        return "\n\n".join(sections) or f"{self.contents.package} has no libraries to load."

    def add_dll_directories(self) -> None:
        """On Windows, let extension modules find the DLLs that they need. Elsewhere, do nothing."""
        with self._lock:
            self._linker.add_dll_directories()

    def _resolve(self, name: str, fallback: str | None, require_gpu: bool, mode: int) -> _Outcome:
        builds = self._builds(name, on_gpu=True)
        # Looked up first, so that a misspelt name also fails on the developer's GPU machine.
        spares = None if fallback is None else self._builds(fallback, on_gpu=False)
        if require_gpu and builds[0].backend == "cpu":
            raise LoadError(f"{name!r} is a CPU library, so require_gpu=True can't be met.")
        first = self._attempt(builds, require_gpu or spares is not None, mode)
        if first.library is not None or spares is None or require_gpu:
            return first
        second = self._attempt(spares, False, mode)
        warning = first.warning and f"Using {fallback!r} instead of {name!r}. {first.warning}"
        explanation = f"{first.explanation}\n\n{second.explanation}"
        return _Outcome(second.library, explanation, warning or second.warning)

    def _attempt(self, builds: list[Build], need_gpu: bool, mode: int) -> _Outcome:
        name, backend = builds[0].name, builds[0].backend
        variants = self._system.cpu_variants() if any(build.cpu for build in builds) else ()
        verdicts = judge_variants(builds, variants, self._cpu_override() if variants else None)
        facts = [f"Processor supports: {', '.join(variants)}"] if variants else []
        driver, wanted = Driver(), None
        if backend != "cpu":
            driver = self._system.driver(backend)
            wanted = self._wanted(backend, driver)
            verdicts = judge_versions(verdicts, wanted, driver, need_gpu=need_gpu)
            facts = [self._wanted_line(backend, wanted), *_driver_lines(backend, driver), *facts]

        library, chosen, listing = self._open_first(verdicts, mode)
        lines = [*facts, "Packaged:", *listing]
        package = self.contents.package
        if chosen is None:
            lines.append(f"What to do: {self._advice(verdicts, wanted, driver)}")
            text = "\n  ".join([f"{package} can't load {name!r}.", *lines])
            # A machine that simply has no GPU is what a fallback is for, and needs no warning.
            return _Outcome(None, text, None if driver.problem and not driver.broken else text)
        text = "\n  ".join([f"{package} loaded {name!r} from {chosen.build.file}.", *lines])
        warning = (
            f"{package} loaded {chosen.build.describe()}, but {'; '.join(chosen.caveats)}. "
            f"For details, run: python -m {package}._cuda_loader"
        )
        return _Outcome(library, text, warning if chosen.caveats else None)

    def _open_first(
        self, verdicts: list[Verdict], mode: int
    ) -> tuple[ctypes.CDLL | None, Verdict | None, list[str]]:
        """The first build that opens, its verdict, and lines that give the fate of each build."""
        library, chosen = None, None
        listing: list[str] = []
        failures: list[str] = []
        for verdict in verdicts:
            fate = f"passed over: {verdict.refusal or 'another suits better'}"
            if chosen is None and not verdict.refusal:
                try:
                    library = self._linker.open(verdict.build, mode)
                except OSError as error:
                    fate = f"failed to load: {error}"
                    failures.append(f"{verdict.build.file} {fate}")
                else:
                    chosen = verdict._replace(caveats=(*verdict.caveats, *failures))
                    fate = "; ".join(["loaded", *verdict.caveats])
            listing += [f"  {verdict.build.describe()}", f"    {fate}"]
        return library, chosen, listing

    def _builds(self, name: str, *, on_gpu: bool) -> list[Build]:
        """The builds of `name`. If it has both GPU and CPU builds, `on_gpu` says which."""
        builds = [build for build in self.contents.builds if build.name == name]
        if not builds and self._system.windows:
            # A DLL built elsewhere may keep the "lib" that its Linux twin's name loses.
            builds = [build for build in self.contents.builds if build.name == f"lib{name}"]
        if not builds:
            raise LoadError(
                f"{self.contents.package} has no library named {name!r}. "
                f"It has: {', '.join(self._names()) or 'none'}."
            )
        backend = min(builds, key=lambda build: (build.backend == "cpu") == on_gpu).backend
        return [build for build in builds if build.backend == backend]

    def _names(self) -> list[str]:
        return sorted({build.name for build in self.contents.builds})

    def _variable(self, suffix: str) -> str:
        return f"{self.contents.package.partition('.')[0]}_{suffix}".upper()

    def _wanted(self, backend: str, driver: Driver) -> Wanted | None:
        variable = self._variable(f"{backend}_VERSION")
        text = self._system.environ.get(variable, "").strip()
        if text:
            version = parse_version(text)
            if version is None:
                raise LoadError(f"{variable}={text!r} is not a version. Write it like 12.8.")
            return Wanted(version, "override")
        version = self._system.torch_version(backend)
        if version:
            return Wanted(version, "PyTorch")
        return Wanted(driver.version, "the driver") if driver.version else None

    def _cpu_override(self) -> str | None:
        variable = self._variable("CPU_VARIANT")
        text = self._system.environ.get(variable, "").strip().lower()
        if text and text not in CPU_VARIANTS:
            raise LoadError(f"{variable}={text!r} is not one of {', '.join(CPU_VARIANTS)}.")
        return text or None

    def _wanted_line(self, backend: str, wanted: Wanted | None) -> str:
        if wanted is None:
            return "Wanted: the newest, since no override, PyTorch or driver names a version"
        overridden = wanted.source == "override"
        source = self._variable(f"{backend}_VERSION") if overridden else wanted.source
        return f"Wanted: {version_label(backend, wanted.version)}, following {source}"

    def _advice(self, verdicts: list[Verdict], wanted: Wanted | None, driver: Driver) -> str:
        backend = verdicts[0].build.backend
        if not all(verdict.refusal for verdict in verdicts):
            return "mend the fault that is given above for the library that failed to load."
        if backend == "cpu":
            return (
                "install a wheel built for this processor. "
                f"{self._variable('CPU_VARIANT')} overrides the choice of variant."
            )
        if driver.broken:
            return "repair the driver."
        variable = self._variable(f"{backend}_VERSION")
        steps = []
        if driver.problem:
            steps.append("run where there is a GPU and its driver")
        elif driver.version and any((v.build.version or (0, 0)) > driver.version for v in verdicts):
            steps.append("update the driver")
        if wanted and wanted.source == "override":
            steps.append(f"set {variable} to a packaged version")
        if wanted and wanted.source == "PyTorch":
            steps.append(f"install a PyTorch for a packaged {BACKEND_LABELS[backend]} version")
        steps.append("install a wheel built for this machine")
        return f"{', or '.join(steps)}. {variable} overrides the choice of version."


def _driver_lines(backend: str, driver: Driver) -> list[str]:
    supports = driver.version and f"supports {version_label(backend, driver.version)}"
    return [
        f"Driver: {'; '.join(filter(None, [supports, driver.problem])) or 'present'}",
        *(f"GPU: {gpu.name} (sm_{gpu.capability[0]}{gpu.capability[1]})" for gpu in driver.gpus),
    ]


def allow_run_as_module(module: str) -> None:
    """Spare `python -m` the warning that it gives when the package has imported the module."""
    if getattr(sys, "argv", [])[:1] == ["-m"]:
        message = re.escape(f"{module!r} found in sys.modules")
        warnings.filterwarnings("ignore", message, RuntimeWarning, "runpy")
