"""Reads a call of gcc or nvcc, and sorts it into compiles, a link, or a job for the real one."""

from __future__ import annotations

import os
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence

from pants_cuda.backend import paths
from pants_cuda.backend.inside.compiles import Compiles, key_of
from pants_cuda.backend.inside.detection import answer_detection, is_detection
from pants_cuda.backend.inside.device_links import DeviceLinks
from pants_cuda.backend.inside.links import Links
from pants_cuda.backend.inside.machine import COMPILERS, REAL_NVCC, BuildMachine
from pants_cuda.backend.inside.msvc import MsvcFlags
from pants_cuda.backend.inside.shim_call import UNDER_NVCC, ShimCall
from pants_cuda.errors import CudaError
from pants_cuda.facts import flags
from pants_cuda.facts.flags import Option
from pants_cuda.facts.languages import LANGUAGES
from pants_cuda.facts.platforms import LINUX_X86_64

_SOURCE = re.compile(r".*\.(c|cc|cp|cpp|cxx|c\+\+|cu|s|sx)", re.IGNORECASE)
_HEADER = re.compile(r".*\.(h|hh|hpp|hxx)")
_NO_OBJECT = ("-E", "-S", "-M", "-MM", "-fsyntax-only", "-r", "-cuda", "-dryrun", "-lib")
_DEVICE_FILES = ("-ptx", "-cubin", "-fatbin")
_OBJECT = ("-c", "--compile", "-dc", "-dw")
_DEPFILE = ("-MD", "-MMD", "--generate-dependencies-with-compile")
_ABOUT_RESULTS = (
    *("-o", "-odir", "-c", "--compile", *_DEPFILE, "-MF", "-MT", "-MQ", "-MP", "-ccbin"),
    *("--keep", "-keep", "-keep-dir", "--save-temps", "-save-temps"),
)
_FOR_LINKS = ("-l", "-L", "-Xlinker", "-shared", "-cudart", "-cudadevrt", "-rdynamic")
# The compilers come without the part that does this.
_HOST_LTO = re.compile(r"-flto.*|-f(no-)?fat-lto-objects|-fuse-linker-plugin")
_MSVC_OPENMP = re.compile(r"(^|[=, ])[/-]openmp\b")


def _is_file(option: Option) -> bool:
    return not option.words[0].startswith("-")


def _sources(shim: ShimCall, options: Sequence[Option]) -> list[Option]:
    named = set(flags.values(options, "-x")) - {"none"}
    files = (o for o in options if _is_file(o) and shim.real(o.words[0]).is_file())
    return [
        file
        for file in files
        if _SOURCE.fullmatch(file.words[0]) or (named and not file.words[0].endswith((".o", ".a")))
    ]


def _from_variables(shim: ShimCall, cxx: bool) -> Iterator[str]:
    own = "CPLUS_INCLUDE_PATH" if cxx else "C_INCLUDE_PATH"
    for name, option in (("CPATH", "-I"), (own, "-isystem")):
        for folder in filter(None, shim.env.get(name, "").split(":")):
            yield from (option, folder)


def _for_gcc(options: Sequence[Option], *, link: bool) -> Iterator[str]:
    """What nvcc would tell gcc, for a link or for a source that has no device code."""
    for option in options:
        items = flags.nvcc_lists([option], option.name)
        if option.name == "-Xcompiler":
            yield from (word for item in items for word in shlex.split(item))
        elif option.name in ("-O", "-std"):
            yield f"-O{option.value}" if option.name == "-O" else f"-std={option.value}"
        elif option.name in (("-l", "-L", "-Xlinker") if link else flags.FOR_PREPROCESSOR):
            yield from (word for item in items for word in (option.name, item))
        elif re.match(r"-g$|-shared$|-f[A-Za-z]\w\w|-pthread|-W[a-z]+,", option.name):
            yield from () if option.name.startswith(("-forward", "-fmad", "-ftz")) else option.words


class CompilerShims:
    def __init__(self, machine: BuildMachine, compiles: Compiles, links: Links) -> None:
        self._machine, self._compiles, self._links = machine, compiles, links
        self._device_links = DeviceLinks(machine, compiles, links)
        self._needs_openmp = False

    def _msvc(self, shim: ShimCall, words: Sequence[str]) -> MsvcFlags:
        trial = shim.is_trial(filter(_SOURCE.fullmatch, words))
        # With Microsoft's flag an object asks for its runtime by itself, so no link names that.
        self._needs_openmp |= not trial and any(map(_MSVC_OPENMP.search, words))
        return MsvcFlags(shim.is_path, strict=not trial)

    def _compile(
        self, shim: ShimCall, tool: str, options: Sequence[Option], source: str, output: str
    ) -> None:
        cxx = tool != "gcc" or not source.endswith((".c", ".S"))
        kept = [
            option
            for option in options
            if option.name not in (*_ABOUT_RESULTS, *_FOR_LINKS)
            and not option.words[0].startswith(("-Wl,", "-Wp,-M"))
            and not (_is_file(option) and shim.real(option.words[0]).is_file())
        ]
        words = flags.without(kept)
        if tool == "nvcc" and not source.endswith(".cu") and flags.values(kept, "-x") != ["cu"]:
            tool, cxx = ("gcc", False) if source.endswith(".c") else ("g++", True)
            words = [*_for_gcc(kept, link=False), "-D__NVCC__", f"-I{paths.TOOLKIT}/include"]
        native = self._machine.bench.cross and shim.tool.startswith(LINUX_X86_64.triple)
        words += _from_variables(shim, cxx)
        call = self._compiles.record(shim, tool, source, words, native=native)
        self._compiles.deliver(shim, call, output)
        if flags.values(options, *_DEPFILE):
            file = [f"{posixpath.splitext(output)[0]}.d", *flags.values(options, "-MF")][-1]
            target = [output.replace(" ", "\\ "), *flags.values(options, "-MT", "-MQ")][-1]
            self._machine.write(shim.absolute(file), f"{target}:\n")

    def _compile_each(
        self, shim: ShimCall, tool: str, options: Sequence[Option], suffix: str
    ) -> None:
        for source in (option.words[0] for option in _sources(shim, options)):
            name = posixpath.splitext(posixpath.basename(source))[0] + suffix
            output = [name, *flags.values(options, "-o")][-1]
            output = posixpath.join(*flags.values(options, "-odir")[-1:], output)
            self._compile(shim, tool, options, source, output)

    def _with_objects(self, shim: ShimCall, tool: str, options: Sequence[Option]) -> list[Option]:
        """A line that compiles and links, with an object in place of each source."""
        objects = {}
        for source in _sources(shim, options):
            output = f"{paths.OURS}/objects/{key_of(shim.folder, shim.words, source)}.o"
            self._compile(shim, tool, options, source.words[0], output)
            objects[source] = Option(output, "", (output,))
        return [objects.get(option, option) for option in options if option.name != "-x"]

    def gcc(self, shim: ShimCall) -> None:
        bench, tool = self._machine.bench, COMPILERS[shim.tool.rpartition("-")[2]]
        # nvcc can't drive mingw-w64, so its trials for Windows are Linux programs.
        under_nvcc = bench.platform.windows and UNDER_NVCC in shim.env
        native = under_nvcc or shim.tool.startswith(LINUX_X86_64.triple)
        platform = LINUX_X86_64 if native else bench.platform
        words = [word for word in shim.expanded(shim.words) if not _HOST_LTO.fullmatch(word)]
        if platform.windows:
            words = self._msvc(shim, words).for_gcc(words)
        options = flags.gcc_options((*(bench.cpu_flags * (platform == bench.platform)), *words))
        sources = [option.words[0] for option in _sources(shim, options)]
        files = [o.words[0] for o in options if _is_file(o) or o.name == "-"]
        languages = set(flags.values(options, "-x"))
        trial = shim.is_trial(sources or [f for f in files if f.endswith(".o")]) or "-" in files
        objects_only = bool(flags.values(options, "-c"))
        if (
            not trial
            and files
            and (any("header" in name for name in languages) or all(map(_HEADER.fullmatch, files)))
            and not flags.values(options, *_NO_OBJECT)
        ):
            # A precompiled header. Our compiles read the header itself.
            output = [f"{files[0]}.gch", *flags.values(options, "-o")][-1]
            self._machine.write(shim.absolute(output), "")
        elif (
            not files
            or flags.values(options, *_NO_OBJECT)
            or (objects_only and (trial or not sources or languages - {*LANGUAGES, "none"}))
        ):
            shim.run(self._machine.gcc(platform, tool), *flags.without(options))
        elif objects_only:
            self._compile_each(shim, tool, options, ".o")
        else:
            options = options if trial else self._with_objects(shim, tool, options)
            options += flags.gcc_options(["-fopenmp"] * self._needs_openmp)
            self._links.link(shim, tool, options, platform, trial=trial)

    def _real_nvcc(self, shim: ShimCall, options: Sequence[Option], *, trial: bool) -> None:
        words = ["-ccbin", "/usr/bin/g++", *flags.without(options, "-ccbin")]
        if trial and is_detection(shim, options):
            output = ["a.out", *flags.values(options, "-o")][-1]
            return answer_detection(self._machine, shim, (REAL_NVCC, *words), output)
        if not trial and not flags.values(options, "--keep", "-keep"):
            # Its own temporary names hold its process id.
            folder = f"{paths.OURS}/nvcc/{key_of(shim.folder, shim.words)}"
            os.makedirs(self._machine.real(folder), exist_ok=True)
            words += ("--keep", "--keep-dir", folder)
        shim.run(REAL_NVCC, *words, **{UNDER_NVCC: "1"})

    def nvcc(self, shim: ShimCall) -> None:
        before, after = (shim.env.get(f"NVCC_{end}_FLAGS", "") for end in ("PREPEND", "APPEND"))
        given = list(shim.expanded(shim.words))
        options = flags.nvcc_options((*shlex.split(before), *given, *shlex.split(after)))
        if self._machine.bench.platform.windows:
            options = list(self._msvc(shim, given).for_nvcc(options))
        sources = [option.words[0] for option in _sources(shim, options)]
        inputs = [o for o in options if _is_file(o) and shim.real(o.words[0]).is_file()]
        kinds = [o.name for o in options if o.name in (*_DEVICE_FILES, "-optix-ir", "-ltoir")]
        if shim.is_trial(sources) or not inputs:
            self._real_nvcc(shim, flags.nvcc_options(given), trial=True)
        elif flags.values(options, "-dlink"):
            output = ["a_dlink.o", *flags.values(options, "-o")][-1]
            options = self._with_objects(shim, "nvcc", [o for o in options if o.name != "-dlink"])
            self._device_links.link(shim, options, output, self._real_nvcc)
        elif flags.values(options, *_NO_OBJECT) or set(kinds) - set(_DEVICE_FILES):
            if self._machine.bench.platform.windows and not flags.values(options, "-M", "-MM"):
                raise CudaError(
                    f"for win_amd64, nvcc can make objects, PTX, cubins and fatbins, and not what"
                    f" `nvcc {shlex.join(given)}` asks for. Turn that part of the project off."
                )
            self._real_nvcc(shim, flags.nvcc_options(given), trial=False)
        elif kinds or flags.values(options, *_OBJECT):
            self._compile_each(shim, "nvcc", options, kinds[0].replace("-", ".") if kinds else ".o")
        else:
            self._link_by_nvcc(shim, self._with_objects(shim, "nvcc", options))

    def _link_by_nvcc(self, shim: ShimCall, options: Sequence[Option]) -> None:
        output = ["a.out", *flags.values(options, "-o")][-1]
        words = [
            word
            for option in options
            for word in (
                option.words
                if _is_file(option) and shim.real(option.words[0]).is_file()
                else _for_gcc([option], link=True)
            )
        ]
        if self._device_links.is_needed(shim, options):
            linked = f"{paths.OURS}/objects/{key_of(shim.absolute(output))}.o"
            shared = flags.nvcc_options(["-Xcompiler=-fPIC"])
            device = [*(o for o in options if o.name not in ("-shared", "-Xlinker")), *shared]
            self._device_links.link(shim, device, linked, self._real_nvcc)
            words += (linked, "-lcudadevrt")
        line = flags.gcc_options((*words, f"-L{paths.TOOLKIT}/lib", "-lcudart", "-o", output))
        self._links.link(shim, "g++", line, self._machine.bench.platform, trial=False)
