"""The rules by which a Linux library earns a manylinux tag."""

from __future__ import annotations

import json
import os
import posixpath
import re
from importlib.util import find_spec
from typing import NamedTuple

from pants_cuda.binaries.elf import Elf
from pants_cuda.binaries.image import open_image
from pants_cuda.errors import CudaError
from pants_cuda.facts.schemes import in_site_packages, installed_at
from pants_cuda.wheel.audit.needs import BinaryNeeds, OutsideLibraries
from pants_cuda.wheel.contents import NativeMember

_DRIVER = ("libcuda.so.1", "libnvidia-ml.so.1")
_DYNAMIC_LINKERS = ("ld-linux-x86-64.so.2", "ld-linux-aarch64.so.1")
# The largest in use: Grace and RHEL run aarch64 with pages of 64 KiB.
_PAGE_SIZES = {"x86_64": 1 << 12, "aarch64": 1 << 16}
_ORIGIN = re.compile(r"\$(?:ORIGIN|\{ORIGIN\})(/.*)?")


class Policy(NamedTuple):
    name: str
    libraries: list[str]
    versions: dict[str, list[str]]
    banned_symbols: dict[str, list[str]]


def load_policy(platform: str, machine: str) -> Policy:
    # Importing auditwheel to ask it would take longer than auditing and writing a small wheel.
    spec = find_spec("auditwheel")
    assert spec and spec.origin, "auditwheel is pinned among the tools' libraries"
    path = os.path.join(os.path.dirname(spec.origin), "policy", "manylinux-policy.json")
    with open(path, encoding="utf-8") as file:
        policy = next(item for item in json.load(file) if f"{item['name']}_{machine}" == platform)
    libraries = [*policy["lib_whitelist"], *_DYNAMIC_LINKERS]
    return Policy(platform, libraries, policy["symbol_versions"][machine], policy["blacklist"])


def audit_elf(
    binary: NativeMember, wheel: dict[str, NativeMember], policy: Policy, outside: OutsideLibraries
) -> BinaryNeeds:
    """Checks a binary against the policy, and returns what it loads."""
    folders = [_searched_folder(binary, rpath) for rpath in _rpaths(binary)]
    installed = {installed_at(path): member for path, member in wheel.items()}
    needs = BinaryNeeds(driver=any(name in _DRIVER for name in binary.library.needed))
    for name in binary.library.needed:
        if "/" in name:
            raise CudaError(
                f"{binary.label} needs {name} by its path on the machine that built it. "
                "Give that library a soname, and link again."
            )
        paths = (posixpath.normpath(posixpath.join(folder, name)) for folder in folders)
        if found := next((installed[path] for path in paths if path in installed), None):
            needs.bundled.append(found)
        elif outside.from_nvidia(name) and in_site_packages(binary.path):
            needs.nvidia.append(name)
        elif not (name in policy.libraries or name in _DRIVER or outside.is_external(name)):
            raise _missing(binary, name, wheel, policy)
    with open_image(binary.source, binary.label) as image:
        elf = Elf(image)
        _check_versions(binary, elf, policy, {library.name for library in needs.bundled})
        _check_banned_symbols(binary, elf, policy)
        _check_bundled_versions(binary, elf, needs)
        _check_loadable(binary, elf)
    return needs


def _check_loadable(binary: NativeMember, elf: Elf) -> None:
    page = _PAGE_SIZES[elf.machine]
    if not elf.fits_pages(page):
        raise CudaError(
            f"{binary.label} has segments that aren't aligned to {page >> 10} KiB, so it won't "
            f"load where pages have that size. Link it with -Wl,-z,max-page-size={page}."
        )
    if binary.kind == "program" or (elf.is_program and not binary.target):
        return
    if elf.is_program:
        raise CudaError(
            f"{binary.label} is a program, which can't be loaded as a library. Link it with "
            "-shared, or ship it with `resources`."
        )
    if elf.forbids_dlopen:
        raise CudaError(
            f"{binary.label} forbids being opened at run time. Link it without -z nodlopen."
        )
    if elf.executable_stack:
        raise CudaError(
            f"{binary.label} asks for an executable stack, so glibc 2.41 and later won't load it. "
            "Link it with -Wl,-z,noexecstack, or run `patchelf --clear-execstack` on it."
        )


def _check_bundled_versions(binary: NativeMember, elf: Elf, needs: BinaryNeeds) -> None:
    for library in needs.bundled:
        wanted = {need.version for need in elf.version_needs if need.library == library.name}
        with open_image(library.source, library.label) as image:
            offered = Elf(image).version_definitions
        if offered and (lacking := sorted(wanted.difference(offered))):
            raise CudaError(
                f"{binary.label} needs {', '.join(lacking)} of {library.path}, which has no such "
                "version. Ship the release of that library that it was linked against."
            )


def _rpaths(binary: NativeMember) -> list[str]:
    """The folders that a binary searches, less the empty ones of NVIDIA's libraries.

    NVRTC 12.8 and 12.9 end their RUNPATH with a colon, and NVIDIA's files may not be edited.
    """
    return [rpath for rpath in binary.library.rpaths if rpath or binary.kind != "runtime"]


def _searched_folder(binary: NativeMember, rpath: str) -> str:
    if "stubs" in rpath.split("/"):
        raise CudaError(
            f"{binary.label} has the RPATH {rpath!r}, where it could find the driver's stub in "
            "place of the driver. Link it with -L for that folder, and no -rpath."
        )
    match = _ORIGIN.fullmatch(rpath)
    if not match:
        raise CudaError(
            f"{binary.label} has the RPATH {rpath!r}, which depends on the machine that built it "
            "or on the working folder. Link it with only paths that start with $ORIGIN."
        )
    return installed_at(binary.folder) + (match[1] or "")


def _missing(
    binary: NativeMember, name: str, wheel: dict[str, NativeMember], policy: Policy
) -> CudaError:
    for other in wheel.values():
        if other.name == name:
            route = posixpath.relpath(f"/{other.folder}", f"/{binary.folder}")
            rpath = "$ORIGIN" if route == "." else f"$ORIGIN/{route}"
            return CudaError(
                f"{binary.label} needs {name}, but none of its RPATHs leads to {other.path}. "
                f"Link it with -Wl,-rpath,'{rpath}'."
            )
    for other in wheel.values():
        if other.library.soname == name:
            return CudaError(
                f"{binary.label} needs {name}, which the wheel holds as {other.path}. "
                f"Name that file {name}."
            )
    if name.startswith("libpython"):
        return CudaError(
            f"{binary.label} needs {name}, which many Pythons lack. Link it without libpython: "
            "the interpreter supplies those symbols."
        )
    return CudaError(
        f"{binary.label} needs {name}, which is neither in the wheel nor part of {policy.name}. "
        "Add the library to the wheel's `dependencies` or, if your users' systems supply it, "
        "to the `external_libraries` field of the cuda_wheel."
    )


def _check_versions(binary: NativeMember, elf: Elf, policy: Policy, bundled: set[str]) -> None:
    faults = []
    for need in elf.version_needs:
        family, _, version = need.version.partition("_")
        allowed = policy.versions.get(family)
        if allowed is None or version in allowed or need.library in bundled:
            continue
        symbols = sorted(elf.symbols_needing(need))
        more = f" and {len(symbols) - 3} more" if len(symbols) > 3 else ""
        users = f" for {', '.join(symbols[:3])}{more}" if symbols else ""
        newest = next((f"{family}_{v}" for v in reversed(allowed) if v[0].isdigit()), "none")
        faults.append(f"\n  {need.version} of {need.library}{users} (newest allowed: {newest})")
    if faults:
        raise CudaError(
            f"{binary.label} is too new for {policy.name}. It needs:{''.join(sorted(faults))}\n"
            f"Build it from source with cuda_library, or in a {policy.name} image."
        )


def _check_banned_symbols(binary: NativeMember, elf: Elf, policy: Policy) -> None:
    for library in binary.library.needed:
        banned = policy.banned_symbols.get(library)
        if banned and (used := sorted(set(banned).intersection(elf.imports))):
            raise CudaError(
                f"{binary.label} takes {', '.join(used)} from {library}, which not every "
                f"{policy.name} system offers. Link that library statically."
            )
