"""Links NVIDIA's static CUDA runtime into a shared library that never mixes with another copy.

NVIDIA's shared runtime can't serve. Its licence forbids editing it, and unedited it has the soname
and symbol versions of PyTorch's copy, so whichever loads first would answer for both.

The static runtime's functions are hidden, and a linker never exports a hidden symbol. So each gets
a function of ours that jumps to it, exported under its name with a version that no other copy has.
NVIDIA's objects go into one ordinary link as they are.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from pants_cuda.binaries.elf import Elf
from pants_cuda.binaries.image import Image
from pants_cuda.sandbox import commands
from pants_cuda.sandbox.layout import WORK, gcc_program
from pants_cuda.sandbox.steps import Steps
from pants_cuda.sandbox.tool import Tool

_JUMPS = {"x86_64": "jmp", "aarch64": "b"}
_PUBLIC = re.compile(r"^((?:__)?cuda\w+) T ", re.MULTILINE)


@dataclass(frozen=True)
class PrivateRuntimeJob:
    archive: str
    soname: str  # Also the name of the file to write.
    triple: str
    machine: str


def link_private_runtime(job: PrivateRuntimeJob) -> None:
    gcc, nm = (gcc_program(job.triple, name) for name in ("gcc", "nm"))
    names = sorted(_PUBLIC.findall(commands.run((nm, "--portability", job.archive))))
    version = _version(job.soname)
    jumps = (
        f".globl to_{name}\n.type to_{name}, %function\n.p2align 2\n"
        f"to_{name}: {_JUMPS[job.machine]} {name}\n.size to_{name}, .-to_{name}\n"
        f".symver to_{name}, {name}@{version}\n"
        for name in names
    )
    source, exports = f"{WORK}/runtime.s", f"{WORK}/runtime.map"
    Path(source).write_text(f'{"".join(jumps)}.section .note.GNU-stack,"",%progbits\n')
    Path(exports).write_text(f"{version} {{ global: cuda*; __cuda*; local: *; }};\n")
    link = (
        *(gcc, "-no-canonical-prefixes", "-shared", "-s", source, job.archive, "-o", job.soname),
        f"-Wl,-soname,{job.soname}",
        f"-Wl,--version-script,{exports},-z,defs,-z,noexecstack,-z,relro,--build-id",
        *("-ldl", "-lrt", "-lpthread"),
    )
    commands.run_all(Steps((link,)))
    _make_versions_default(Path(job.soname))


def _make_versions_default(library: Path) -> None:
    """Lets a linker and `dlsym` find the jumps, by one bit each in the table of their versions.

    Within the link a default version would clash with NVIDIA's function of the same name.
    """
    data = bytearray(library.read_bytes())
    sections = Elf(Image.of(bytes(data), library.name)).sections
    (table,) = (section for section in sections if section.name == ".gnu.version")
    for high_byte in range(table.offset + 1, table.offset + table.size, 2):
        data[high_byte] &= 0x7F
    library.write_bytes(data)


def _version(soname: str) -> str:
    return re.sub(r"\W", "_", soname).upper()


LINK_PRIVATE_RUNTIME = Tool(link_private_runtime)
