"""Which of NVIDIA's wheels the binaries need, and the oldest releases that will do.

The floor is as low as the imported functions allow, because PyTorch pins these wheels exactly and
nothing that asks for a later release can be installed beside it.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable

from pants_cuda.model.dependency import NvidiaRequirement
from pants_cuda.wheel.audit.needs import BinaryNeeds
from pants_cuda.wheel.contents import NativeMember
from pants_cuda.wheel.job import NvidiaWheel

_Release = tuple[int, ...]


def nvidia_requirements(
    binaries: Iterable[NativeMember], needs: dict[str, BinaryNeeds], wheels: Iterable[NvidiaWheel]
) -> list[str]:
    suppliers: dict[str, list[NvidiaRequirement]] = {}
    for wheel in wheels:
        for file in wheel.files:
            suppliers.setdefault(file, []).append(wheel.requirement)
    # For each project, the floor that the binaries of each toolkit need.
    floors: dict[tuple[str, int], dict[object, _Release]] = {}
    for binary in binaries:
        offers = [r for file in needs[binary.path].nvidia for r in suppliers.get(file, ())]
        if not offers:
            continue
        imported = binary.imports()
        for key in {(offer.project, offer.major) for offer in offers}:
            floor = min(_oldest_release(r, imported) for r in offers if (r.project, r.major) == key)
            by_toolkit = floors.setdefault(key, {})
            by_toolkit[binary.cuda] = max(floor, by_toolkit.get(binary.cuda, ()))
    # Builds for several toolkits are alternatives, so it is enough that one of them loads.
    return [
        f"{project}>={'.'.join(map(str, min(by_toolkit.values())))},<{major + 1}"
        for (project, major), by_toolkit in sorted(floors.items())
    ]


def _oldest_release(wanted: NvidiaRequirement, imported: set[str]) -> _Release:
    releases, built = _releases(wanted), wanted.locked or (wanted.major,)
    if not releases or built > max(releases):
        # It may have functions that the table has never heard of.
        return built[:2]
    needed = [release for release, added in releases.items() if added & imported]
    if not needed:
        return min(built, *releases)[:2]
    return min(max(needed), built) if wanted.locked else max(needed)


def _releases(wanted: NvidiaRequirement) -> dict[_Release, set[str]]:
    """Each release of a library with the functions that it brought.

    build-support/write_cuda_symbols.py found them.
    """
    with open(os.path.join(os.path.dirname(__file__), "cuda_symbols.json"), "rb") as file:
        known = json.load(file)["projects"].get(f"{wanted.project} {wanted.major}", {})
    return {
        tuple(map(int, version.split(".")[:3])): set(names.split())
        for version, names in known.items()
    }
