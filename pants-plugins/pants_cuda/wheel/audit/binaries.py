"""Check every binary of a wheel. Nothing is repaired: patching libraries has corrupted kernels."""

from __future__ import annotations

import re

from pants_cuda.errors import CudaError
from pants_cuda.facts.platforms import Platform
from pants_cuda.wheel.audit.elf import audit_elf, load_policy
from pants_cuda.wheel.audit.needs import BinaryNeeds, OutsideLibraries
from pants_cuda.wheel.audit.pe import audit_pe
from pants_cuda.wheel.contents import NativeMember

# Repair tools add a hash to the names of the libraries that they bundle.
_DRIVER = re.compile(
    r"(libcuda|libnvidia-(ml|ptxjitcompiler|nvvm)|nvcuda(64)?|nvml)(-[0-9a-f]{6,})?"
    r"\.(so(\.\d+)*|dll)",
    re.IGNORECASE,
)


def audit(
    binaries: dict[str, NativeMember], platform: Platform, abi_tag: str, outside: OutsideLibraries
) -> dict[str, BinaryNeeds]:
    """Checks every binary, and returns what each loads, by its path."""
    file_format, machine = "PE" if platform.windows else "ELF", platform.machine
    ordered = dict(sorted(binaries.items()))
    for binary in ordered.values():
        _refuse_driver(binary)
        if (binary.library.format, binary.library.machine) != (file_format, machine):
            raise CudaError(
                f"{binary.label} is {binary.library.format} for {binary.library.machine}, but "
                f"{platform.tag} takes {file_format} for {machine}. Leave it out of this "
                "platform's wheel, or use a build for that platform."
            )
        _check_device_code(binary)
    if platform.windows:
        return {path: audit_pe(b, ordered, abi_tag, outside) for path, b in ordered.items()}
    policy = load_policy(platform.tag, machine)
    return {path: audit_elf(b, ordered, policy, outside) for path, b in ordered.items()}


def _refuse_driver(binary: NativeMember) -> None:
    for name in (binary.name, binary.library.soname):
        if name and _DRIVER.fullmatch(name):
            raise CudaError(
                f"{binary.label} is NVIDIA's driver or its stub ({name}). It must match the "
                "user's machine, so it is never shipped. Remove it from the wheel's "
                '`dependencies`, and link against the driver with cuda_libs=["cuda"].'
            )


def _check_device_code(binary: NativeMember) -> None:
    held = binary.library
    # sm_103 made from compute_100f is labelled 103f, and runs wherever 103 does.
    missing = [f"sm_{sm}" for sm in binary.cubins if not {sm, f"{sm}f"}.intersection(held.cubins)]
    missing += [f"compute_{sm}" for sm in binary.ptx if sm not in held.ptx]
    if missing:
        found = [*(f"sm_{sm}" for sm in held.cubins), *(f"compute_{sm}" for sm in held.ptx)]
        raise CudaError(
            f"{binary.label} should have code for {', '.join(missing)}, but has "
            f"{', '.join(found) or 'no device code'}. Check that its sources define a kernel "
            "and that no flag overrides `archs`."
        )
