"""Runs cudafe++, and makes the host code refuse a kernel for which cicc has made no code.

cicc sees less host code than the host compiler does, and so might miss an instance of a kernel's
template. cudafe++ gives each such template a stub that launches nothing, which cicc's stubs replace
for the instances that it knows. Here that stub gets a body that can't be assembled.
"""

from __future__ import annotations

import re
from pathlib import Path

from pants_cuda.compile.nvcc.nvcc_plan import CudafeStep
from pants_cuda.errors import CudaError
from pants_cuda.sandbox import commands
from pants_cuda.sandbox.steps import Steps
from pants_cuda.sandbox.tool import Tool

# Up to the end of a declaration, or the start of a definition's body.
_STUB = re.compile(rb"(__wrapper__device_stub_\w+\s*\([^;{]*)(;|\{[^}]*)")
_LAUNCHES_NOTHING = b"::cudaLaunchKernel(0, 0, 0, 0, 0, 0);"
_REFUSES = rb'__asm__(".error \"a kernel has no device code\"");'


def _refusing_stub(stub: re.Match[bytes]) -> bytes:
    if stub[2] != b";" and _LAUNCHES_NOTHING not in stub[2]:
        raise CudaError(
            f"cudafe++ has written a kernel's stub in an unknown form: {stub[0]!r:.400}"
        )
    return stub[1] + stub[2].replace(_LAUNCHES_NOTHING, _REFUSES)


def with_refusing_stubs(host_source: bytes) -> bytes:
    checked = _STUB.sub(_refusing_stub, host_source)
    if _LAUNCHES_NOTHING in checked:
        raise CudaError("cudafe++ has written a kernel's stub under an unknown name")
    return checked


def split_off_host_code(front: CudafeStep) -> str:
    printed = commands.run_all(Steps((front.argv,), packed=(front.input,)))
    host_source = with_refusing_stubs(Path(front.host_source).read_bytes())
    commands.write_packed(front.host_source, host_source)
    return printed


SPLIT_OFF_HOST_CODE = Tool(split_off_host_code)
