"""One library under several names, and several libraries under one.

A wheel can't hold links. `libx.so`, `libx.so.2` and `libx.so.2.5` would be three files, and a
process that opened two of them would have the library's state twice.
"""

from __future__ import annotations

import filecmp
import posixpath
import re

from pants_cuda.binaries.elf_forwarder import forwarder
from pants_cuda.errors import CudaError
from pants_cuda.facts.schemes import rpath
from pants_cuda.wheel.audit.needs import BinaryNeeds
from pants_cuda.wheel.contents import Contents, Member, NativeMember
from pants_cuda.wheel.loaders import identify


def keep_one_copy(contents: Contents) -> None:
    """Keeps each prebuilt library under the name that others need. Its other names lead there."""
    needed = {name for binary in contents.binaries.values() for name in binary.library.needed}
    for copies in _copies(contents):
        kept = [copy for copy in copies if copy.name in needed] or copies[:1]
        for copy in copies:
            if copy not in kept:
                contents.remove(copy.path)
        soname, paths = kept[0].library.soname, [copy.path for copy in kept]
        present = {binary.name for binary in contents.binaries.values()}
        if soname and soname in needed - present and kept[0].name not in needed:
            paths[0] = posixpath.join(kept[0].folder, soname)
            contents.move_binary(kept[0], paths[0])
        for copy in copies:
            if copy.path not in paths:
                alias = forwarder(posixpath.basename(paths[0]), copy.library.machine)
                contents.add(Member(copy.path, alias, executable=True))


def add_aliases(contents: Contents) -> None:
    for binary in list(contents.binaries.values()):
        for alias in binary.aliases:
            folder = rpath(posixpath.dirname(alias), [binary.folder])
            # By a bare name, the linker could take a namesake in another folder for the library.
            name = binary.name if folder == "$ORIGIN" else f"{folder}/{binary.name}"
            contents.add(Member(alias, forwarder(name, binary.library.machine), executable=True))


def _copies(contents: Contents) -> list[list[NativeMember]]:
    """Groups of equal files whose paths differ only after `.so`, the shortest name first."""
    groups: dict[str, list[list[NativeMember]]] = {}
    for path, binary in sorted(contents.binaries.items()):
        if binary.kind == "prebuilt" and binary.library.format == "ELF":
            alike = groups.setdefault(re.sub(r"(\.\d+)+$", "", path), [])
            same = next((group for group in alike if _same(group[0], binary)), None)
            if same is None:
                alike.append([binary])
            else:
                same.append(binary)
    return [group for alike in groups.values() for group in alike]


def check_namesakes(contents: Contents, needs: dict[str, BinaryNeeds]) -> list[str]:
    """Returns warnings of libraries in different places that the dynamic linker can't tell apart.

    Different builds are refused, unless their users are alternatives of which one is loaded.
    """
    needed = {name.lower() for b in contents.binaries.values() for name in b.library.needed}
    by_name: dict[str, list[NativeMember]] = {}
    for _, binary in sorted(contents.binaries.items()):
        name = (binary.library.soname if binary.library.format == "ELF" else None) or binary.name
        if name.lower() in needed and binary.kind != "runtime":
            by_name.setdefault(name, []).append(binary)

    def users(library: NativeMember) -> set[str]:
        paths = (path for path in needs if library in needs[path].bundled)
        return {identify(contents.binaries[path])[0] for path in paths}

    warnings = []
    for name, (one, *others) in by_name.items():
        for other in others:
            same = _same(one, other)
            text = (
                f"{one.path} and {other.path} are {'copies' if same else 'different builds'} of"
                f" {name}. A library that needs it gets whichever was loaded first. Ship one of"
                " them, or give them different names."
            )
            if not same and users(one) and users(other) and users(one) != users(other):
                raise CudaError(text)
            warnings.append(text)
    return warnings


def _same(one: NativeMember, other: NativeMember) -> bool:
    return filecmp.cmp(one.source, other.source, shallow=False)
