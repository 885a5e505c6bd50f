"""The link line for manylinux_2_28, which needs nothing newer than the policy allows."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator

from pants_cuda.facts.cuda_libs import NVRTC_ARCHIVES
from pants_cuda.facts.platforms import Platform
from pants_cuda.facts.schemes import rpath
from pants_cuda.link.job import LinkJob, version_script
from pants_cuda.model.nodes import EXTENSION, PROGRAM
from pants_cuda.sandbox.layout import GCC, WORK, gcc_program
from pants_cuda.sandbox.steps import Steps

# Since gcc 13, <iostream> leaves setting up the standard streams to a symbol that GCC 8's
# libstdc++ lacks. Taken from the static library, it would bring private copies of the streams.
_STREAMS = """\
extern void _ZNSt8ios_base4InitC1Ev(void *);
__attribute__((visibility("hidden"))) void _ZSt21ios_base_library_initv(void) {}
__attribute__((constructor(101))) static void set_up_streams(void) {
    static char init;
    _ZNSt8ios_base4InitC1Ev(&init);
}
"""
# `std::random_device::entropy` is the one function of GCC 8's libstdc++ that manylinux_2_28 doesn't
# promise. The static library's would misread a device that the shared one has opened. So the shared
# one is asked at run time, and where it is too old the answer is 0, as it was there.
_ENTROPY = """\
extern void *dlsym(void *, const char *);
__attribute__((visibility("hidden"))) double _ZNKSt13random_device13_M_getentropyEv(void *device) {
    double (*shared)(void *) = dlsym(0, "_ZNKSt13random_device13_M_getentropyEv");
    return shared ? shared(device) : 0;
}
"""
BRIDGES = {"streams": _STREAMS, "entropy": _ENTROPY}
RUNTIME_ARCHIVES = (
    *("libstdc++.a", "libgcc.a", "libatomic.a", "libcudart_static.a", "libcudadevrt.a"),
    *(f"lib{name}.a" for name in NVRTC_ARCHIVES),
)


def stub_command(platform: Platform, source: str, name: str) -> tuple[str, ...]:
    flags = ("-shared", "-fPIC", "-nostdlib", "-w", f"-Wl,-soname,{name}")
    return (gcc_program(platform.triple, "gcc"), *flags, source, "-o", name)


def bridge_commands(gcc: str, ar: str, folder: str) -> Iterator[tuple[str, ...]]:
    """Make `bridges.a` of the `BRIDGES`, which lie in that folder as C files."""
    stems = [f"{folder}/{stem}" for stem in BRIDGES]
    yield from ((gcc, "-O2", "-fPIC", "-c", f"{stem}.c", "-o", f"{stem}.o") for stem in stems)
    yield (ar, "rcD", f"{folder}/bridges.a", *(f"{stem}.o" for stem in stems))


def link_steps(job: LinkJob) -> Steps:
    gcc, bridges = job.program("gcc"), f"{WORK}/bridges.a"
    return Steps(
        commands=(
            *bridge_commands(gcc, job.program("ar"), WORK),
            (gcc, *_link_arguments(job, bridges)),
        ),
        texts=(
            *((f"{WORK}/{stem}.c", text) for stem, text in BRIDGES.items()),
            (f"{WORK}/exports", version_script(job.binary)),
        ),
    )


def _link_arguments(job: LinkJob, bridges: str) -> Iterator[str]:
    binary = job.binary
    yield from ("-o", job.output, "-no-canonical-prefixes")
    if not job.asks_for("-static-libgcc"):
        yield "-shared-libgcc"
    if binary.kind != PROGRAM:
        yield from ("-shared", f"-Wl,-soname,{binary.file}", "-Wl,-z,defs")
        yield from job.export_arguments()
    if binary.kind == EXTENSION:
        # Python's own symbols come from the interpreter. `diagnosis` refuses any others.
        yield "-Wl,--warn-unresolved-symbols"
    yield "-Wl,-z,noexecstack,-z,relro,--build-id,--allow-shlib-undefined"
    yield f"-Wl,--exclude-libs,{':'.join(RUNTIME_ARCHIVES)}"
    # Of several such options the linker obeys the last, and gcc puts the user's `-s` first.
    if not job.debug and not job.asks_for("-s"):
        yield "-Wl,--strip-debug"
    if job.folders:
        # An RPATH, unlike a RUNPATH, wins over LD_LIBRARY_PATH and serves what we load too.
        yield f"-Wl,--disable-new-dtags,-rpath,{rpath(binary.folder, job.folders)}"
    yield from job.objects
    yield from binary.link_flags
    keeps = job.asks_for("--no-as-needed") and not job.asks_for("--as-needed")
    yield "-Wl,--start-group" if keeps else "-Wl,--as-needed,--start-group"
    for library in job.libraries:
        # Found by name, a library with no soname is needed by its name and not by its path.
        yield from (
            f"-L{posixpath.dirname(library) or '.'}",
            f"-l:{posixpath.basename(library)}",
        )
    yield "-Wl,--end-group,--as-needed"
    if job.binary.cxx and job.asks_for("-static-libstdc++"):
        yield "-l:libstdc++.a"
    elif job.binary.cxx:
        # The old shared library gives all that it has; the new static one fills the gaps.
        yield from (bridges, "-Wl,--no-as-needed", f"{GCC}/compat/libstdc++.so", "-Wl,--as-needed")
        yield "-l:libstdc++.a"
    yield from ("-lgcc", "-lm", "-ldl", "-lrt", "-lpthread")
