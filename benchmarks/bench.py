"""What scenarios share. Each build here is made once, when the first scenario asks for it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import sdists
import subjects
from ours import Checkout, Run
from peers import CCACHE, PLAIN, SCCACHE, Leg, Peer, Tools, install_programs
from subjects import Subject

EIGHT_SMS = "75-real;80-real;86-real;87-real;89-real;90-real;100-real;120-real"
# Five Pythons, the edits and the new checkout take some twenty builds, so they have fewer SMs.
FEW_SMS = "80-real;90-real"
LIGHT_KERNELS = ("acc", "concat", "im2col", "norm", "pad", "rope", "scale", "unary")
PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14")
# Each round of the edits adds another SM, twice as the newest.
ADDED_SMS = ("86", "120", "89", "100", "87")


@dataclass(frozen=True)
class Cold:
    """Every tool has built `subject` once, with an empty cache."""

    subject: Subject
    ours: Run
    peers: dict[str, Peer]
    legs: dict[str, Leg]

    @property
    def builds(self) -> dict[str, float]:
        return {kind: leg.build for kind, leg in self.legs.items()}


@dataclass(frozen=True)
class Warm:
    """Every tool has built `subject`, and keeps its cache and build folder."""

    subject: Subject
    ours: Run
    peers: dict[str, Peer]
    first_leg: dict[str, float]


class Bench:
    def __init__(
        self, scratch: Path, cleanup: ExitStack, *, smoke: bool, sccache: Path | None, rounds: int
    ) -> None:
        self.scratch, self.cleanup, self.smoke = scratch, cleanup, smoke
        self.cores = len(os.sched_getaffinity(0))
        self.many_sms = "80-real;86-real" if smoke else EIGHT_SMS
        self.few_sms = "80-real" if smoke else FEW_SMS
        self.pythons = PYTHONS[:2] if smoke else PYTHONS
        self.added_sms = ADDED_SMS[:rounds]
        self.programs = install_programs(scratch / "programs", sccache)
        self._peers = 0

    def checkout(self, name: str, options: Sequence[str] = ()) -> Checkout:
        store = self.scratch / f"{name}-store"
        checkout = Checkout(self.scratch / name, store, self.cores, options)
        self.cleanup.callback(checkout.stop)
        return checkout

    def workload(self, name: str, archs: str, pythons: tuple[str, ...] = ("3.11",)) -> Subject:
        return subjects.workload(name, archs, pythons, smoke=self.smoke)

    @cached_property
    def pants(self) -> Checkout:
        """With the toolchain fetched and pantsd up."""
        pants = self.checkout("pants")
        pants.package(subjects.workload("starter", "75-real", self.pythons, smoke=True))
        return pants

    @cached_property
    def tools(self) -> Tools:
        for python in self.pythons:
            self.pants.run("cuda-compile-commands", f"--python={python}", "starter:wheel")
        return Tools(self.programs, self.pants.root / "dist/cuda-toolchains", self.cores)

    def restarted_pants(self) -> Checkout:
        """A new pantsd, holding only what one tiny build leaves in its memory."""
        self.pants.stop()
        self.pants.package(subjects.tiny_c_files(1))
        return self.pants

    def peer(self, kind: str, *, tuned: bool = False) -> Peer:
        self._peers += 1
        peer = Peer(self.tools, kind, self.scratch / f"peer{self._peers}", tuned=tuned)
        self.cleanup.callback(peer.close)
        return peer

    def race(self, subject: Subject, kinds: Sequence[str] = (PLAIN,)) -> Cold:
        peers = {kind: self.peer(kind, tuned=True) for kind in kinds}
        ours = self.pants.package(subject)
        return Cold(subject, ours, peers, {kind: p.cold(subject) for kind, p in peers.items()})

    def ggml(self, name: str, archs: str, kernels: Sequence[str]) -> Subject:
        """With cuBLAS's headers fetched, and where the peers find them."""
        sdist = sdists.unpacked("llama-cpp-python")
        subject = subjects.ggml(sdist, name, archs, kernels[:1] if self.smoke else kernels)
        self.pants.run("cuda-compile-commands", self.pants.put(subject))
        return subject

    @cached_property
    def cold(self) -> Cold:
        subject = self.workload("cold", self.many_sms, self.pythons[:1])
        return self.race(subject, (PLAIN, SCCACHE, CCACHE))

    @cached_property
    def cold_ggml(self) -> Cold:
        return self.race(self.ggml("light", self.many_sms, LIGHT_KERNELS))

    @cached_property
    def warm(self) -> Warm:
        subject = self.workload("warm", self.few_sms, self.pythons)
        # In one folder, tuning changes nothing. The tuned caches later serve the new checkout.
        peers = {kind: self.peer(kind, tuned=True) for kind in (PLAIN, CCACHE, SCCACHE)}
        ours = self.pants.package(subject)
        one = replace(subject, pythons=self.pythons[:1])
        return Warm(subject, ours, peers, {kind: peer.leg(one) for kind, peer in peers.items()})
