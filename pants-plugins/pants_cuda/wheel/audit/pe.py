"""The rules by which a DLL is known to load on a bare Windows with CPython."""

from __future__ import annotations

import posixpath
import re

from pants_cuda.binaries.image import open_image
from pants_cuda.binaries.pe import Pe
from pants_cuda.errors import CudaError
from pants_cuda.wheel.audit.needs import BinaryNeeds, OutsideLibraries
from pants_cuda.wheel.contents import NativeMember

_DRIVER = ("nvcuda.dll", "nvml.dll")
_WITH_CPYTHON = ("vcruntime140.dll", "vcruntime140_1.dll")
_WINDOWS = re.compile(
    r"""(api-ms-win-.*|ext-ms-win-.*|advapi32|avrt|bcrypt|bcryptprimitives|cabinet|cfgmgr32|combase
    |comctl32|comdlg32|crypt32|d2d1|d3d9|d3d11|d3d12|d3dcompiler_47|dbghelp|dnsapi|dwmapi|dwrite
    |dxcore|dxgi|gdi32|gdiplus|glu32|hid|imagehlp|imm32|iphlpapi|kernel32|kernelbase|mpr|msimg32
    |msvcrt|mswsock|ncrypt|netapi32|normaliz|ntdll|ole32|oleaut32|opengl32|pdh|powrprof|propsys
    |psapi|rpcrt4|secur32|setupapi|shcore|shell32|shlwapi|ucrtbase|user32|userenv|uxtheme|version
    |winhttp|wininet|winmm|wintrust|wldap32|ws2_32|wsock32|wtsapi32)\.dll""",
    re.VERBOSE,
)
_PYTHON = re.compile(r"python3\d*t?(_d)?\.dll")
_VISUAL_CPP = re.compile(r"(msvcp|vcomp|concrt)140")


def audit_pe(
    binary: NativeMember, wheel: dict[str, NativeMember], abi_tag: str, outside: OutsideLibraries
) -> BinaryNeeds:
    needs = BinaryNeeds(driver=any(name.lower() in _DRIVER for name in binary.library.needed))
    for name in binary.library.needed:
        folded = name.lower()
        if folded in _DRIVER or _WINDOWS.fullmatch(folded):
            continue
        if _PYTHON.fullmatch(folded):
            _check_python(binary, folded, abi_tag)
        elif copies := [other for other in wheel.values() if other.name.lower() == folded]:
            needs.bundled.append(max(copies, key=lambda other: _nearness(binary, other)))
        elif nvidia := outside.from_nvidia(name):
            needs.nvidia.append(nvidia)
        elif folded not in _WITH_CPYTHON and not outside.is_external(name):
            redistributable = _VISUAL_CPP.match(folded)
            note = " It is part of the Visual C++ Redistributable." if redistributable else ""
            raise CudaError(
                f"{binary.label} needs {name}, which is in neither the wheel, Windows nor "
                f"CPython.{note} Add the DLL to the wheel's `dependencies` or, if your users' "
                "systems supply it, to the `external_libraries` field of the cuda_wheel."
            )
    _check_bundled_functions(binary, needs)
    return needs


def _check_bundled_functions(binary: NativeMember, needs: BinaryNeeds) -> None:
    with open_image(binary.source, binary.label) as image:
        imports = {dll.lower(): names for dll, names in Pe(image).imports.items()}
    for library in needs.bundled:
        with open_image(library.source, library.label) as image:
            offered = set(Pe(image).exports)
        by_name = (name for name in imports[library.name.lower()] if not name.startswith("#"))
        if offered and (lacking := sorted(set(by_name) - offered)):
            raise CudaError(
                f"{binary.label} needs {', '.join(lacking[:3])} of {library.path}, which lacks it. "
                "Ship the release of that DLL that it was linked against."
            )


def _nearness(binary: NativeMember, other: NativeMember) -> tuple[int, int, str]:
    shared = posixpath.commonpath([f"/{binary.folder}", f"/{other.folder}"])
    return len(shared), -len(other.folder), other.path


def _check_python(binary: NativeMember, name: str, abi_tag: str) -> None:
    if binary.kind != "extension":
        raise CudaError(
            f"{binary.label} needs {name}, but isn't an extension module. "
            "Build it with cuda_extension, or link it without Python."
        )
    allowed = ["python3t.dll" if abi_tag.endswith("t") else "python3.dll"]
    if abi_tag.startswith("cp"):
        allowed.insert(0, f"python{abi_tag[2:]}.dll")
    if name not in allowed:
        raise CudaError(
            f"{binary.label} needs {name}, but the wheel's ABI tag is {abi_tag}. "
            f"Link it against {allowed[0]}."
        )
