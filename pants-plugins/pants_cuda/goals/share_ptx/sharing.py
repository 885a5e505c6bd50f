"""Decides which SMs can be made from one virtual architecture, from the PTX of a real build."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from pants_cuda.facts.archs import Archs, CubinTarget

# From here on threads are scheduled independently. PTX for an older target turns that off, so the
# same text would give other machine code.
_VOLTA = 70
_NAMES_SHOWN = 3


@dataclass(frozen=True)
class PtxEvidence:
    """One compiled source. Both maps are by virtual architecture, and empty for plain nvcc."""

    source: str
    virtuals: tuple[str, ...]
    fingerprints: Mapping[str, str]  # Of the PTX, without the SM in its `.target`.
    milliseconds: Mapping[str, int]
    list_in_symbols: bool = False
    list_readers: tuple[str, ...] = ()  # Its files that ask which architectures were compiled.


@dataclass(frozen=True)
class PtxAdvice:
    cuda: str
    platform: str
    before: Archs
    evidence: tuple[PtxEvidence, ...]
    moved: Mapping[str, str]  # Each virtual architecture that goes, with the one that serves.
    kept: Mapping[str, str]  # Each that stays although there is an older one, with the reason.

    @property
    def after(self) -> Archs:
        cubins = (
            CubinTarget(self.moved.get(c.virtual, c.virtual), c.real) for c in self.before.cubins
        )
        return Archs(tuple(cubins), self.before.ptx)

    def seconds(self, virtuals: Iterable[str]) -> float:
        return sum(e.milliseconds.get(v, 0) for v in virtuals for e in self.evidence) / 1000


def advise(cuda: str, platform: str, archs: Archs, evidence: Sequence[PtxEvidence]) -> PtxAdvice:
    moved: dict[str, str] = {}
    kept: dict[str, str] = {}
    bases: list[str] = []
    for virtual in archs.virtuals:
        reals = [code.real for code in archs.cubins if code.virtual == virtual]
        if not all(map(str.isdigit, (virtual, *reals))):
            kept[virtual] = "an `a` or `f` suffix needs PTX of its own"
        elif bases:
            objections = {base: _objection(base, virtual, evidence) for base in bases}
            if virtual in archs.ptx:
                kept[virtual] = "its PTX is in the wheel"
            elif base := next((base for base in bases if not objections[base]), None):
                moved[virtual] = base
            else:
                kept[virtual] = objections[bases[-1]]
        if virtual.isdigit() and virtual not in moved:
            bases.append(virtual)
    return PtxAdvice(cuda, platform, archs, tuple(evidence), moved, kept)


def _objection(base: str, virtual: str, evidence: Sequence[PtxEvidence]) -> str:
    if int(base) < _VOLTA <= int(virtual):
        return f"compute_{base} would turn off independent thread scheduling"
    users = [e for e in evidence if virtual in e.virtuals]
    if unseen := [e.source for e in users if virtual not in e.fingerprints]:
        return f"plain nvcc keeps no PTX to compare for {_first_few(unseen)}"
    if narrowed := [e.source for e in users if base not in e.fingerprints]:
        return f"`only_archs` leaves compute_{base} out for {_first_few(narrowed)}"
    if other := [e.source for e in users if e.fingerprints[base] != e.fingerprints[virtual]]:
        return f"its PTX differs from compute_{base}'s in {_first_few(other)}"
    return ""


def _first_few(names: Iterable[str]) -> str:
    unique = sorted(set(names))
    more = len(unique) - _NAMES_SHOWN
    return ", ".join(unique[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def archs_value(legs: Sequence[PtxAdvice]) -> str:
    """The advised `archs`, as Python source.

    It has conditions only for what the legs' lists differ by.
    """
    if len({leg.after for leg in legs}) == 1:
        return json.dumps(legs[0].after.spelling)
    by_platform = len({(leg.cuda, leg.after) for leg in legs}) > len({leg.cuda for leg in legs})
    values = {
        f"cuda=={leg.cuda}" + f" and platform=={leg.platform}" * by_platform: leg.after.spelling
        for leg in legs
    }
    return json.dumps(values, indent=4)


def report(address: str, legs: Sequence[PtxAdvice]) -> str:
    blocks = ["\n".join(_leg_lines(address, leg)) for leg in legs]
    if changed := [evidence for leg in legs if leg.moved for evidence in leg.evidence]:
        blocks += [f"To share, set this on {address}:\narchs={archs_value(legs)}"]
        blocks += ["\n".join(_cautions(changed))]
        blocks += [
            "Or set share_ptx=True, which decides for each source, and again after each edit."
        ]
    return "\n\n".join(blocks)


def _leg_lines(address: str, leg: PtxAdvice) -> Iterator[str]:
    yield f"{address} (CUDA {leg.cuda}, {leg.platform})"
    for virtual in leg.before.virtuals:
        if virtual in leg.moved:
            verdict = f"same PTX as compute_{leg.moved[virtual]}"
        else:
            verdict = f"stays: {leg.kept[virtual]}" if virtual in leg.kept else "stays"
        yield f"  compute_{virtual:<5}{leg.seconds([virtual]):8.1f} s  {verdict}"
    if leg.moved:
        saved, total = leg.seconds(leg.moved), leg.seconds(leg.before.virtuals)
        yield f"Sharing saves {saved:.1f} s of the {total:.1f} s spent in cicc, over all cores."
    else:
        yield "No SMs can share more than they do."


def _cautions(evidence: Sequence[PtxEvidence]) -> Iterator[str]:
    yield (
        "Shared SMs see the older __CUDA_ARCH__, so ask again after you add code that tests it or"
        " change toolkits."
    )
    if named := [e.source for e in evidence if e.list_in_symbols]:
        yield (
            "Sharing shortens __CUDA_ARCH_LIST__, which CUB and Thrust put in the symbol names of"
            f" {_first_few(named)}. Prebuilt code that passes their types to yours needs the same"
            " list."
        )
    if readers := [file for e in evidence for file in e.list_readers]:
        yield (
            "Host code is not compared, and may choose other kernels once __CUDA_ARCH_LIST__ and"
            f" ptxVersion change. Check their use in {_first_few(readers)}."
        )
