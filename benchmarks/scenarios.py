"""The scenarios, in the order in which they run, each with its target."""

from __future__ import annotations

import json
import re
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import subjects
from bench import LIGHT_KERNELS, Bench, Cold
from llama import llama
from measure import library_in, machine_code
from ours import Run, remote_cache
from pants_cuda.facts.platforms import PLATFORMS
from peers import CCACHE, PLAIN, SCCACHE
from projects import project
from results import Row, ahead, middle
from sizes import big_wheel, python_files, tiny_files
from subjects import Subject
from torch_extension import header_heavy, pytorch, torch_scatter


def _sms(archs: str) -> str:
    return f"SMs {archs.replace('-real', '').replace(';', ', ')}"


def _cold_row(scenario: str, race: Cold, limit: float) -> Row:
    seconds, target = race.ours.seconds, f"at most {limit}x the fastest peer"
    met = seconds <= limit * min(race.builds.values())
    return Row(scenario, target, met, seconds, race.builds, _sms(race.subject.archs))


def _faster(scenario: str, run: Run, peers: dict[str, float], times: float, note: str = "") -> Row:
    met = times * run.seconds <= min(peers.values())
    return Row(scenario, f"{times}x faster than the fastest peer", met, run.seconds, peers, note)


def _shared(bench: Bench, subject: Subject) -> Run:
    return bench.pants.package(replace(subject, wheel_fields="share_ptx=True"))


def cold(bench: Bench) -> Iterator[Row]:
    yield _cold_row("Cold, the workload", bench.cold, 1.0)


def sharing(bench: Bench) -> Iterator[Row]:
    peers, subject = bench.cold.builds, bench.workload("sharing", bench.many_sms)
    yield _faster("Cold with share_ptx, the workload", _shared(bench, subject), peers, 1.5)


def ggml(bench: Bench) -> Iterator[Row]:
    race = bench.cold_ggml
    yield _cold_row("Cold, ggml's eight light kernels", race, 1.0)
    run = _shared(bench, bench.ggml("light_shared", bench.many_sms, LIGHT_KERNELS))
    yield _faster("Cold with share_ptx, ggml's eight light kernels", run, race.builds, 1.2)


def ggml_edit(bench: Bench) -> Iterator[Row]:
    subject = bench.ggml("heavy", "90-real", ["acc" if bench.smoke else "mmvf"])
    race, edited = bench.race(subject, (SCCACHE,)), subject.with_host_edit()
    # Neither Ninja nor ccache can keep anything of a source whose text has changed.
    peers = {SCCACHE: race.peers[SCCACHE].build(edited), PLAIN: bench.peer(PLAIN).build(edited)}
    yield _faster("Host-only header edit, ggml's mmvf.cu", bench.pants.package(edited), peers, 3)


def matrix(bench: Bench) -> Iterator[Row]:
    race, everywhere = bench.cold, f"platforms={list(PLATFORMS)}"

    def build(name: str, pythons: tuple[str, ...]) -> Run:
        subject = bench.workload(name, bench.many_sms, pythons)
        return bench.pants.package(replace(subject, wheel_fields=everywhere))

    starter = subjects.workload("everywhere", "75-real", bench.pythons, smoke=True)
    bench.pants.package(replace(starter, wheel_fields=everywhere))
    three, one = build("three", bench.pythons[:1]).seconds, race.ours.seconds
    target = "at most 1.6x our own time for one"
    yield Row("Three platforms", target, three <= 1.6 * one, three, {"pants-cuda, x86-64": one})

    run, later = build("fifteen", bench.pythons), replace(race.subject, pythons=bench.pythons[1:2])
    peers = {}
    for kind, peer in race.peers.items():
        first = sum(race.legs[kind])
        other = first if kind == PLAIN else peer.leg(later)
        peers[kind] = len(PLATFORMS) * (first + (len(bench.pythons) - 1) * other)
    yield Row(
        "Three platforms and five Pythons",
        "10x faster than CMake, and 3x faster than either cache",
        10 * run.seconds <= peers[PLAIN] and 3 * run.seconds <= min(peers.values()),
        run.seconds,
        peers,
        "a peer's time is scaled from its first leg and one later leg on x86-64",
    )


def advice(bench: Bench) -> Iterator[Row]:
    race, cmake = bench.cold, bench.cold.builds[PLAIN]
    printed = bench.pants.run("cuda-share-ptx", bench.pants.put(race.subject)).stdout
    advised = re.search(r"^archs=(.*)", printed, re.MULTILINE)
    archs = json.loads(advised[1]) if advised else race.subject.archs
    run = bench.pants.package(bench.workload("shared", archs))
    code = machine_code(library_in(run.wheels[0], "shared"))
    reference = machine_code(race.peers[PLAIN].library(race.subject))
    same = bool(code) and code == reference
    equal, total = sum((code & reference).values()), sum(reference.values())
    yield Row(
        "Cold, sharing PTX as the goal advises",
        "at least 1.4x faster, with the same machine code",
        same and 1.4 * run.seconds <= cmake,
        run.seconds,
        {PLAIN: cmake, "pants-cuda, not sharing": race.ours.seconds},
        f"`{archs}`; {equal} of {total} kernels, over all SMs, have CMake's instructions",
        {"kernels": total, "same_kernels": equal},
    )


def no_change(bench: Bench) -> Iterator[Row]:
    subject = bench.warm.subject
    runs = [bench.pants.package(subject) for _ in range(5)]
    seconds = statistics.median(run.seconds for run in runs)
    met = seconds <= 1.5 and not any(run.compilers for run in runs)
    note = f"the median of {len(runs)} runs, each for {len(subject.pythons)} wheels"
    yield Row("Nothing changed, pantsd up", "at most 1.5 s", met, seconds, note=note)


def pythons(bench: Bench) -> Iterator[Row]:
    warm = bench.warm
    later = [replace(warm.subject, pythons=(python,)) for python in warm.subject.pythons[1:]]
    peers = {
        kind: warm.first_leg[kind] + sum(map(peer.leg, later)) for kind, peer in warm.peers.items()
    }
    seconds = warm.ours.seconds
    yield Row(
        "Five Pythons",
        "at least 4x faster than five CMake builds, and ahead of ccache and sccache",
        4 * seconds <= peers[PLAIN] and ahead(seconds, peers),
        seconds,
        peers,
        f"{_sms(bench.few_sms)}; peers configure each leg anew, always in the same folder",
        {f"first leg, {kind}": first for kind, first in warm.first_leg.items()},
    )


def _edit_row(
    bench: Bench, scenario: str, change: Subject, new_sms: Sequence[str], times: float
) -> Row:
    run = bench.pants.package(change)
    # The closest rival goes next, since a shared machine's speed drifts within a minute.
    peers = {kind: bench.warm.peers[kind].build(change) for kind in (SCCACHE, CCACHE, PLAIN)}
    assembled = run.ran("Assemble ")
    again = [name for name in assembled if not any(f"sm_{sm} " in name for sm in new_sms)]
    return Row(
        scenario,
        f"no ptxas for PTX seen before, and {times}x faster than the fastest peer",
        bool(run.compilers) and not again and ahead(times * run.seconds, peers),
        run.seconds,
        peers,
        f"{_sms(change.archs)}; ptxas ran {len(assembled)} times, {len(again)} for an old SM",
        {"ptxas": len(assembled), "ptxas_again": len(again)},
    )


def edits(bench: Bench) -> Iterator[Row]:
    warm = bench.warm
    subject = replace(warm.subject, pythons=warm.subject.pythons[-1:])
    for peer in warm.peers.values():
        peer.build(subject)
    bench.pants.package(subject)
    edited, widened = [], []
    for sm in bench.added_sms:
        subject = subject.with_host_edit()
        edited.append(_edit_row(bench, "Host-only header edit", subject, (), 2.5))
        wider = replace(subject, archs=f"{subject.archs};{sm}-real")
        widened.append(_edit_row(bench, "One more SM", wider, (sm,), 1))
    for rounds in (edited, widened):
        row = middle(rounds)
        yield replace(row, met=row.met and not any(r.figures["ptxas_again"] for r in rounds))


def checkout(bench: Bench) -> Iterator[Row]:
    warm = bench.warm
    subject = replace(warm.subject, pythons=warm.subject.pythons[:1])
    with remote_cache() as options:
        first = bench.checkout("first", options)
        filled = first.package(subject).wheels[0].read_bytes()
        first.stop()
        downloads = f"--named-caches-dir={bench.scratch / 'second-downloads'}"
        second = bench.checkout("second", [*options, downloads])
        run = second.package(subject)
        second.stop()
    peers, untunable = {PLAIN: warm.first_leg[PLAIN]}, ""
    for kind in (CCACHE, SCCACHE):
        default = warm.peers[kind]
        if bench.tools.can_be_tuned(kind):
            peers[f"{kind}, tuned"] = warm.peers[kind].leg(subject, checkout=1)
            default = bench.peer(kind)
            default.leg(subject)
        else:
            untunable = f"; this {kind} has no base folder to tune"
        peers[kind] = default.leg(subject, checkout=1)
    fetches, same = run.ran("Fetch "), run.wheels[0].read_bytes() == filled
    stored = sum(f.stat().st_blocks * 512 for f in (bench.scratch / "second-store").rglob("*"))
    yield Row(
        "New checkout, other path, empty local caches, warm remote cache",
        "no compiler runs and no toolchain is downloaded",
        same and not run.compilers and not fetches and stored < 100e6,
        run.seconds,
        peers,
        f"{len(run.compilers)} compilers, {len(fetches)} fetches, {stored / 1e6:.0f} MB stored;"
        f" ours includes starting Pants; peers keep their local caches{untunable}",
        {"compilers": len(run.compilers), "fetches": len(fetches), "stored_mb": stored / 1e6},
    )


def rowops(bench: Bench) -> Iterator[Row]:
    race = bench.race(subjects.rowops(bench.many_sms, smoke=bench.smoke))
    yield _cold_row("Cold, src/rowops", race, 1.15)


SCENARIOS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    scenario.__name__.replace("_", "-"): scenario
    for scenario in (
        *(cold, sharing, advice, matrix, no_change, pythons, edits, checkout, rowops),
        *(ggml, ggml_edit, tiny_files, python_files, big_wheel, project),
        *(pytorch, header_heavy, torch_scatter, llama),
    )
}
ONLY_BY_NAME = ("llama",)
