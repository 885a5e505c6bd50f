"""Chooses the SMs of a compile that names its own, from those and the wheel's `archs`."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from pants_cuda.facts.archs import Archs, CubinTarget, parse_archs
from pants_cuda.facts.sm import covers, sort_key
from pants_cuda.facts.toolkits import Toolkit


class OwnArchs(NamedTuple):
    """What a call of nvcc names."""

    archs: Archs = Archs()
    lost: tuple[int, ...] = ()  # The SMs that this toolkit doesn't have.

    @property
    def numbers(self) -> frozenset[int]:
        return frozenset((*self.archs.numbers, *self.lost))


def own_archs(entries: Iterable[str], toolkit: Toolkit) -> OwnArchs:
    """Reads the SMs that a call names.

    An SM that the toolkit lacks is no fault, as long as it needn't be built.
    """
    known, lost = [], []
    for entry in entries:
        named = re.findall(r"(?:^|_)(\d+)", entry)
        if missing := [int(number) for number in named if number not in toolkit.targets]:
            lost += missing
        else:
            known.append(entry)
    return OwnArchs(parse_archs(known, toolkit) if known else Archs(), tuple(lost))


def _runs_on(arch: str, number: int, *, ptx: bool) -> bool:
    return covers(arch, divmod(number, 10), ptx=ptx)


def serves(archs: Archs, number: int) -> bool:
    kinds = ((archs.sms, False), (archs.ptx, True))
    return any(_runs_on(arch, number, ptx=ptx) for names, ptx in kinds for arch in names)


def _number(arch: str) -> int:
    return sort_key(arch)[0]


def _archs_serving(own: Archs, numbers: Iterable[int]) -> Archs:
    """The part of a list that the driver would pick from on these GPUs."""
    kept: set[int] = set()
    for number in numbers:
        cubins = [_number(sm) for sm in own.sms if _runs_on(sm, number, ptx=False)]
        ptx = [_number(arch) for arch in own.ptx if _runs_on(arch, number, ptx=True)]
        kept.update(sorted(cubins or ptx)[-1:])
    return own.narrow(lambda arch: _number(arch) in kept)


def _wheel_archs_in_place_of(own: OwnArchs, wanted: Archs) -> Archs:
    """The wheel's SMs from the project's oldest plain one on, with its `a` and `f` SMs kept."""
    archs = own.archs
    special = _archs_serving(archs.narrow(lambda arch: not arch.isdigit()), wanted.numbers)
    plain = (*own.lost, *(int(arch) for arch in archs.virtuals if arch.isdigit()))
    oldest = min(plain, default=None)

    def can_compile(arch: str) -> bool:
        return oldest is not None and _number(arch) >= oldest

    def is_wanted(code: CubinTarget) -> bool:
        if any(_runs_on(sm, _number(code.real), ptx=False) for sm in special.sms):
            return code in archs.cubins
        return can_compile(code.real)

    # `-arch=sm_90a` has the plain PTX too.
    beside = (arch for arch in archs.ptx if _number(arch) in special.numbers)
    return Archs(
        (*special.cubins, *filter(is_wanted, wanted.cubins)),
        (*beside, *filter(can_compile, wanted.ptx)),
    )


def chosen_archs(own: OwnArchs, whole: Collection[int], wanted: Archs) -> Archs:
    """The SMs to compile a call for. `whole` has every SM that the project names anywhere.

    A list that reaches from the first of those to the last is the project's own, and gives way to
    the wheel's. A narrower one is for a module's particular code, and only loses the SMs that no
    GPU of the wheel's would use.
    """
    spans = {min(whole), max(whole)} <= own.numbers
    if spans or own.numbers == frozenset(wanted.numbers):
        return _wheel_archs_in_place_of(own, wanted) or own.archs
    return _archs_serving(own.archs, wanted.numbers) or own.archs
