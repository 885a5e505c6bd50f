"""Runs the build's own link lines, with what makes their results fit for a wheel."""

from __future__ import annotations

import os
import posixpath
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pants_cuda.backend import paths
from pants_cuda.backend.inside.compiles import Compiles, key_of, marks_in
from pants_cuda.backend.inside.link_line import LinkLine, read_link_line
from pants_cuda.backend.inside.machine import BuildMachine
from pants_cuda.backend.inside.shim_call import ShimCall
from pants_cuda.backend.inside.tree import WatchedTree
from pants_cuda.backend.job import OPENMP, TORCH, PassKnowledge
from pants_cuda.binaries import elf, pe
from pants_cuda.binaries.image import open_image
from pants_cuda.binaries.static_library import objects_in
from pants_cuda.facts import flags
from pants_cuda.facts.cuda_libs import CUDART
from pants_cuda.facts.flags import Option
from pants_cuda.facts.platforms import LINUX_X86_64, Platform
from pants_cuda.fetch.environment_tool import FOR_TARGET
from pants_cuda.link import linux, windows
from pants_cuda.sandbox.layout import TORCH_MOUNT

# What a placeholder keeps of a line, so that the build can install it as it would the real thing.
_SHAPE = ("-soname", "-h", "-rpath", "--rpath", "-R", "--out-implib")


@dataclass(eq=False)
class LinkRecord:
    output: str
    program: bool
    cxx: bool
    line: LinkLine
    linked: list[LinkRecord] = field(default_factory=list)  # The build's other links that it names.
    objects: list[tuple[str, bool]] = field(default_factory=list)  # Key, and if archived.
    waits_for: set[str] | None = None  # For a placeholder, the keys of the objects that it lacks.
    copy: Path = Path()  # It outlasts the build's own folder.


def build_id_of(file: Path) -> bytes | None:
    """What tells a link's result, even once that is stripped and installed."""
    with open_image(str(file)) as image:
        if elf.is_host_code(image):
            return elf.Elf(image).build_id
        return pe.Pe(image).build_id if pe.is_pe(image) else None


def _linker_options(options: Iterable[Option], *names: str) -> Iterator[tuple[str, str]]:
    words = iter(flags.linker_words(flags.without(options)))
    for word in words:
        name, equals, value = word.partition("=")
        if name in names:
            yield name, value if equals else next(words, "")


class Links:
    def __init__(
        self, machine: BuildMachine, tree: WatchedTree, compiles: Compiles, learnt: PassKnowledge
    ) -> None:
        self._machine, self._tree, self._compiles, self._learnt = machine, tree, compiles, learnt
        self._supplied = {library.name: library for library in learnt.libraries}
        self._runtimes: set[Platform] = set()
        self._lock = threading.Lock()
        self._placeholders: dict[str, set[str]] = {}
        self.by_path: dict[str, LinkRecord] = {}  # Also by the path of an import library.
        self.by_id: dict[bytes, list[LinkRecord]] = {}
        self.wanted: set[str] = set()
        for file in list(machine.real(paths.LIBRARIES).iterdir()):
            with open_image(str(file)) as image:
                if soname := elf.is_host_code(image) and elf.Elf(image).soname:
                    # A program that the build runs finds them in the loader's own folders.
                    system = () if machine.bench.cross else ("/usr/lib", "/usr/lib64")
                    for folder in (paths.LIBRARIES, *system):
                        machine.link(f"{folder}/{soname}", file)

    def read(self, shim: ShimCall, options: Sequence[Option]) -> LinkLine:
        return read_link_line(self._machine, shim, options)

    def maker_of(self, file: Path) -> LinkRecord | None:
        """The link that made a file, if any did.

        Links with equal inputs have one id, and are told apart by the file's name.
        """
        if (link := self.by_path.get(self._machine.seen(file))) and file.name.endswith(
            (".a", ".lib")
        ):
            return link
        links = self.by_id.get(build_id_of(file) or b"", [])
        return max(
            links, key=lambda it: (it.output.endswith(f"/{file.name}"), it.output), default=None
        )

    def missing_objects_in(self, file: Path) -> set[str] | None:
        """The keys of the objects that a placeholder waits for. None if the file is real."""
        if not self._placeholders and not self._compiles.missing:
            return None
        if link := self.maker_of(file):
            return link.waits_for
        marks = {mark for each in objects_in(file) for mark in marks_in(each)}
        marks &= {*self._placeholders, *self._compiles.missing}
        return (
            {k for mark in marks for k in self._placeholders.get(mark, [mark])} if marks else None
        )

    def _waits_for(self, line: LinkLine) -> list[set[str]]:
        return [keys for keys in map(self.missing_objects_in, line.files) if keys is not None]

    def must_wait(self, line: LinkLine, libraries: Iterable[str]) -> bool:
        """Whether an input isn't real yet. The next pass gets the libraries."""
        self.wanted.update(libraries := set(libraries))
        return bool(libraries - self._supplied.keys() or self._waits_for(line))

    def write_placeholder(
        self, shim: ShimCall, line: LinkLine, platform: Platform, path: str
    ) -> set[str]:
        key, keys = key_of(shim.folder, shim.words, path), set[str]().union(*self._waits_for(line))
        self._placeholders[key] = keys
        self._machine.write(shim.absolute(path), self._compiles.placeholder(shim, platform, key))
        return keys

    def _runtime_folder(self, shim: ShimCall, platform: Platform) -> str:
        """A folder to search first, in which the compiler's runtimes are the ones for a wheel."""
        machine, folder = self._machine, f"{paths.OURS}/runtime-{platform.tag}"
        gcc = machine.real(machine.gcc(platform))
        with self._lock:
            if platform in self._runtimes:
                return folder
            if platform.windows:
                for name in ("libpthread.a", "libwinpthread.a"):
                    machine.link(f"{folder}/{name}", next(gcc.glob(f"*/sysroot/usr/lib/{name}")))
            else:
                for stem, text in linux.BRIDGES.items():
                    machine.write(f"{folder}/{stem}.c", text)
                compiler, archiver = (machine.gcc(platform, name) for name in ("gcc", "ar"))
                for command in linux.bridge_commands(compiler, archiver, folder):
                    shim.run(*command)
                machine.link(f"{folder}/libstdc++.so.6", gcc / "compat/libstdc++.so")
                # The old shared library gives all that it has; the new static one fills the gaps.
                inputs = "bridges.a libstdc++.so.6 -l:libstdc++.a AS_NEEDED(-ldl -lpthread -lrt)"
                machine.write(f"{folder}/libstdc++.so", f"INPUT({inputs})\n")
            self._runtimes.add(platform)
        return folder

    def _inputs(
        self, shim: ShimCall, options: Sequence[Option], platform: Platform, *, trial: bool
    ) -> Iterator[str]:
        """The line's own words, with our files in place of the libraries that we supply."""
        native, system = platform != self._machine.bench.platform, self._machine.gcc(platform)
        line = self.read(shim, options)
        for option in options:
            word, name = option.words[0], line.ours.get(option)
            if name is None:
                if self._machine.bench.cross and shim.real(word + FOR_TARGET).is_file():
                    yield word + FOR_TARGET
                elif option.name == "-l" and platform.windows and not native:
                    # Windows ignores case, and mingw-w64 spells its libraries in lower case.
                    lower = (
                        f"{system}/{platform.triple}/sysroot/usr/lib/lib{option.value.lower()}.a"
                    )
                    yield f"-l{option.value.lower() if shim.real(lower).exists() else option.value}"
                elif not (platform.windows and paths.NATIVE_GCC in option.value):
                    yield from option.words
            elif native and name == CUDART.name:
                yield f"{paths.seen_by_build(paths.NATIVE_RUNTIME)}/lib/libcudart_static.a"
            elif name == OPENMP and (native or trial):
                yield from option.words
            elif name and not native:
                yield from self._supplied_files(name)

    def _supplied_files(self, name: str) -> Iterator[str]:
        files = (f"{paths.LIBRARIES}/{file}" for file in self._supplied[name].files)
        yield from ("-Wl,--push-state,--as-needed", *files, "-Wl,--pop-state")

    def _with_runtimes(
        self, shim: ShimCall, options: Sequence[Option], platform: Platform, inputs: Iterable[str]
    ) -> Iterator[str]:
        folder = self._runtime_folder(shim, platform)
        yield f"-L{folder}"
        if platform.windows:
            python, libraries = (
                self._machine.bench.python,
                f"{paths.seen_by_build(paths.CPYTHON)}/lib",
            )
            names = [f"python3{'t' * python.free_threaded}.lib", f"python{python.digits}.lib"]
            names = names[::-1] if ".cp3" in "".join(flags.values(options, "-o")) else names
            yield from ("-static-libgcc", "-Wl,--dynamicbase,--high-entropy-va,--nxcompat", *inputs)
            yield from (f"-L{libraries}", *(f"{libraries}/{name}" for name in names))
            yield f"-Wl,--no-insert-timestamp,--exclude-libs,{':'.join(windows.RUNTIME_ARCHIVES)}"
            return
        yield from ("-Wl,-z,noexecstack,-z,relro", *inputs)
        yield f"-Wl,-rpath-link,{folder}:{paths.LIBRARIES}"
        yield f"-Wl,--exclude-libs,{':'.join(linux.RUNTIME_ARCHIVES)}"
        if not flags.values(options, "-nostdlib", "-static"):
            # A newer glibc has all these in libc, so projects have stopped naming them.
            yield "-Wl,--push-state,--as-needed,-lm,-ldl,-lrt,-lpthread,--pop-state"

    def run_linker(
        self,
        shim: ShimCall,
        tool: str,
        options: Sequence[Option],
        platform: Platform,
        *first: str,
        trial: bool = False,
    ) -> None:
        words = self._with_runtimes(
            shim, options, platform, self._inputs(shim, options, platform, trial=trial)
        )
        shim.run(self._machine.gcc(platform, tool), *first, *words)

    def _for_a_wheel(self, link: LinkRecord, platform: Platform) -> Iterator[str]:
        if platform.windows and not link.program:
            yield "-Wl,--disable-auto-image-base,--image-base=0x180000000"
        if not self._learnt.debug:
            yield "-s" if platform.windows else "-Wl,--strip-debug"
        # Before the project's own, since CMake's install rewrites the end of the list.
        if not platform.windows and (rpath := dict(self._learnt.rpaths).get(link.output)):
            yield from ("-Wl,--disable-new-dtags", "-Xlinker", "-rpath", "-Xlinker", rpath)

    def link(
        self,
        shim: ShimCall,
        tool: str,
        options: Sequence[Option],
        platform: Platform,
        *,
        trial: bool,
    ) -> None:
        bench, options = self._machine.bench, list(options)
        shared = bool(flags.values(options, "-shared", "--shared"))
        if shared and not trial and TORCH_MOUNT in bench.mounts:
            options += flags.gcc_options([f"-l{TORCH}"])
        line = self.read(shim, options)
        objects = [file for file in line.files if file.suffix in (".o", ".obj")]
        if platform.windows and objects and objects[0].read_bytes().startswith(elf.MAGIC):
            platform = LINUX_X86_64
        output = ["a.exe" if platform.windows else "a.out", *flags.values(options, "-o")][-1]
        if platform.windows and not posixpath.splitext(output)[1]:
            output += ".exe"
        link = LinkRecord(shim.absolute(output), not shared, tool == "g++", line)
        self._tree.ignored.add(link.output)
        # A trial can do with gcc's own OpenMP.
        libraries = [
            n for n in line.libraries if platform == bench.platform and (n, trial) != (OPENMP, True)
        ]
        if self.must_wait(line, libraries):
            stand_in = f"{paths.OURS}/objects/{key_of(link.output)}.o"
            link.waits_for = self.write_placeholder(shim, line, platform, stand_in)
            shape = (f"-Xlinker={n}={v}" for n, v in _linker_options(options, *_SHAPE))
            words = (word for option in shape for word in option.split("=", 1))
            gcc = self._machine.gcc(platform, "gcc")
            kind = ["-shared"] * shared + ["-nostdlib"] * (shared or platform.windows)
            shim.run(gcc, *kind, *words, stand_in, "-Wl,--build-id", "-o", output)
        elif trial or platform != bench.platform:
            self.run_linker(shim, tool, options, platform, trial=trial)
        else:
            whole = [*options, *flags.gcc_options(["-Wl,--build-id"])]
            self.run_linker(shim, tool, whole, platform, *self._for_a_wheel(link, platform))
        if not trial and shim.real(output).is_file():
            self._remember(
                link, [shim.absolute(p) for _, p in _linker_options(options, "--out-implib")]
            )

    def _remember(self, link: LinkRecord, import_libraries: Sequence[str]) -> None:
        for file in link.line.files:
            if other := self.maker_of(file):
                link.linked += [other] * (other.output != link.output)
            elif re.search(r"\.(o|obj|a)$", file.name):
                archived = file.suffix == ".a"
                link.objects += ((key, archived) for key in self._compiles.keys_in(file))
        made = self._machine.real(link.output)
        link.copy = self._machine.real(f"{paths.OURS}/linked-{key_of(link.output)}")
        link.copy.unlink(missing_ok=True)
        os.link(made, link.copy)
        self.by_id.setdefault(build_id_of(made) or b"none", []).append(link)
        for path in (link.output, *import_libraries):
            self.by_path[self._machine.seen(self._machine.real(path))] = link
