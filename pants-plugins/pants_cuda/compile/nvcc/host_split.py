"""Splits nvcc's last two steps, so that host code is compiled without waiting for machine code.

nvcc writes the fatbin into a C file, which the host code includes. Here the host code is compiled
to assembly around an empty fatbin, and the real one goes in when that is assembled. The object is
the same. The slow half then runs beside ptxas, and its key doesn't hold the list of SMs.
"""

from __future__ import annotations

from pants_cuda.compile.nvcc.nvcc_plan import NvccPlan
from pants_cuda.sandbox.layout import WORK
from pants_cuda.sandbox.steps import Steps

ASSEMBLY = f"{WORK}/host.s"
FATBIN = f"{WORK}/code.fatbin"
ARCH_LIST = "__CUDA_ARCH_LIST__"

_POISON = f"{WORK}/no-arch-list.h"


def _fatbinary(plan: NvccPlan, left_out: str) -> tuple[str, ...]:
    return tuple(
        f"--create={FATBIN}" if word.startswith("--create=") else word
        for word in plan.finish[0]
        if not word.startswith(left_out)
    )


def _gcc(plan: NvccPlan, changes: dict[str, tuple[str, ...]]) -> tuple[str, ...]:
    words = (word for word in plan.finish[1] if not word.startswith(f"-D{ARCH_LIST}="))
    return tuple(new for word in words for new in changes.get(word, (word,)))


def can_split(plan: NvccPlan) -> bool:
    fatbinary, gcc = plan.finish
    options = {word.partition("=")[0] for word in fatbinary}
    return {"--create", "--embedded-fatbin"} <= options and gcc.count("-c") == 1 and gcc[-2] == "-o"


def assembly_steps(plan: NvccPlan, texts: tuple[tuple[str, str], ...]) -> Steps:
    """Compiles the host code to assembly, without the list of architectures.

    The source's own uses of that list are expanded by now. Any other use stops the compile.
    """
    gcc = _gcc(plan, {"-c": ("-S", "-include", _POISON), plan.finish[1][-1]: (ASSEMBLY,)})
    poison = (_POISON, f"#pragma GCC poison {ARCH_LIST}\n")
    return Steps((_fatbinary(plan, "--image"), gcc), (*texts, poison), (plan.front.host_source,))


def joining_steps(plan: NvccPlan, texts: tuple[tuple[str, str], ...]) -> Steps:
    gcc = _gcc(plan, {plan.front.host_source: ("-x", "assembler", ASSEMBLY)})
    return Steps((_fatbinary(plan, "--embedded-fatbin"), gcc), texts, (ASSEMBLY,))
