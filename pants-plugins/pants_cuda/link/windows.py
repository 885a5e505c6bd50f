"""The link line for win_amd64, with mingw-w64, which needs none of its runtime DLLs."""

from __future__ import annotations

import re
from collections.abc import Iterator

from pants_cuda.facts.platforms import Platform
from pants_cuda.link.job import LinkJob, version_script
from pants_cuda.model.nodes import PROGRAM
from pants_cuda.sandbox.layout import WORK, gcc_program
from pants_cuda.sandbox.steps import Steps

RUNTIME_ARCHIVES = (
    *("libstdc++.a", "libgcc.a", "libgcc_eh.a", "libwinpthread.a", "libpthread.a"),
    *("libmingw32.a", "libmingwex.a", "libmsvcrt.a", "libucrt.a", "libatomic.a"),
)
# What mingw's and CUDA's headers define inline, and so leave in the user's objects.
_INLINE_RUNTIME = (
    *("_Zn[wa]yPv", "_Z*__gthread_*", "__gthread_*", "_ZN12__pants_cuda*", "_Interlocked*"),
    *("_ZN4cuda3std*", "nvtx*_v3*", "_ZZ*nvtx*_v3*"),
    *("_ZT[IS]N9__gnu_cxx*", "_ZT[IS]N10__cxxabiv1*", "_ZGVZNSt*", "__emutls_[vt]._ZSt*"),
    *(f"_Z{len(name)}{name}P*" for name in ("printf", "sprintf", "snprintf", "fprintf", "sscanf")),
    *(f"_Z{len(name)}{name}P*" for name in ("vprintf", "vsprintf", "vsnprintf", "vfprintf")),
    *(f"_Z{len(name)}{name}P*" for name in ("swprintf", "vswprintf", "strtod", "strtof")),
)
_ADVICE = {
    "export ordinal too large": (
        "A DLL can export 65,535 symbols at most. List those that callers need in `exports`."
    ),
    r"Undefined reference to '(__cudaCDP|cudaLaunchDevice|cudaGetParameterBuffer)": (
        "Launching kernels from device code needs NVIDIA's cudadevrt, which only Microsoft's linker"
        ' can use. Leave this library out of win_amd64 with when="os==linux".'
    ),
    r"undefined reference to `__imp__?Py": (
        "This Python doesn't export that function. With `abi3`, use only the limited API."
    ),
}


def link_advice(output: str) -> str:
    return next((text for sign, text in _ADVICE.items() if re.search(sign, output)), "")


def stub_command(platform: Platform, source: str, name: str) -> tuple[str, ...]:
    flags = ("-shared", "-nostdlib", "-w", "-fno-builtin", "-s")
    link = "-Wl,--export-all-symbols,--no-insert-timestamp,--entry=0"
    return (gcc_program(platform.triple, "gcc"), *flags, link, source, "-o", name)


def link_steps(job: LinkJob) -> Steps:
    suffix, commands = "", []
    if job.binary.exports is not None:
        # The linker obeys an object's `dllexport`s before any list of ours.
        suffix = "bj"
        objcopy = (job.program("objcopy"), "--remove-section=.drectve")
        commands = [(*objcopy, path, path + suffix) for path in job.objects]
    driver = job.program("g++" if job.binary.cxx else "gcc")
    return Steps(
        (*commands, (driver, *_link_arguments(job, suffix))),
        ((f"{WORK}/exports", version_script(job.binary, _INLINE_RUNTIME)),),
    )


def _link_arguments(job: LinkJob, suffix: str) -> Iterator[str]:
    yield from ("-o", job.output, "-no-canonical-prefixes", "-static")
    yield "-Wl,--no-insert-timestamp,--dynamicbase,--high-entropy-va,--nxcompat"
    if job.binary.kind != PROGRAM:
        yield from ("-shared", "-Wl,--disable-auto-image-base,--image-base=0x180000000")
        yield from ("-Wl,--export-all-symbols", *job.export_arguments())
        yield f"-Wl,--exclude-libs,{':'.join(RUNTIME_ARCHIVES)}"
    if not job.debug:
        yield "-s"
    yield from (*(path + suffix for path in job.objects), *job.binary.link_flags, *job.libraries)
