"""Makes what a binary links in place of one of PyTorch's libraries, from its list of symbols."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from pants_cuda.facts.platforms import Platform
from pants_cuda.sandbox import commands
from pants_cuda.sandbox.layout import WORK, gcc_program
from pants_cuda.sandbox.tool import Tool

GLUE_SOURCE = f"{WORK}/torch_glue.cpp"
_CUDA_LIBRARY = "libtorch_cuda.so"
# The functions that call MKL exist only on x86-64.
_C_INTERFACE = re.compile(r"(?!.*_mkl_)(aoti|torch)_\w+")
_REGISTERS = re.compile(r"(aoti_)?torch_library_impl(_v\d+)?")
_SECTIONS = {"function": ".text", "object": ".data", "tls_object": '.section .tdata,"awT"'}


@dataclass(frozen=True)
class TorchStubJob:
    symbols: str  # The folder of lists.
    library: str  # The name of one of them.
    stable: bool
    platform: Platform
    output: str
    source: str
    command: tuple[str, ...]  # Makes a library of the source.


def _symbols(job: TorchStubJob, library: str) -> list[tuple[str, str]]:
    """A library's symbols, each with its type. A PyTorch without CUDA lacks some libraries."""
    path = Path(job.symbols, library)
    lines = path.read_text().splitlines() if path.exists() else []
    pairs = ((kind, name) for kind, _, name in (line.partition(" ") for line in lines))
    return [(kind, name) for kind, name in pairs if not job.stable or _C_INTERFACE.fullmatch(name)]


def _is_wrapped(name: str) -> bool:
    return bool(_REGISTERS.fullmatch(name)) or name == "torch_parallel_for"


def make_torch_glue(job: TorchStubJob) -> None:
    always = [name for _, name in _symbols(job, job.library)]
    lines = [f"LAZY({name})\n" for _, name in _symbols(job, _CUDA_LIBRARY) if name not in always]
    lines += [f"REGISTERS({name})\n" for name in always if _REGISTERS.fullmatch(name)]
    Path(WORK, "functions.h").write_text("".join(lines))
    triple, compiled = job.platform.triple, f"{WORK}/torch_glue.o"
    flags = ("-O2", "-std=c++17", "-no-canonical-prefixes", *job.platform.host_flags)
    commands.run((gcc_program(triple, "g++"), *flags, "-c", GLUE_SOURCE, "-o", compiled))
    commands.run((gcc_program(triple, "ar"), "rcD", job.output, compiled))


def make_torch_stub(job: TorchStubJob) -> None:
    with open(job.source, "w") as source:
        for kind, name in _symbols(job, job.library):
            if not job.platform.windows:
                source.write(f"{_SECTIONS[kind]}\n.type {name}, %{kind}\n.size {name}, 4\n")
            elif _is_wrapped(name):
                continue
            else:
                source.write(f".text\n.def {name}; .scl 2; .type 32; .endef\n")
            source.write(f".globl {name}\n{name}: .long 0\n")
    commands.run(job.command)


MAKE_TORCH_GLUE = Tool(make_torch_glue)
MAKE_TORCH_STUB = Tool(make_torch_stub)
