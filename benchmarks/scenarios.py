"""The scenarios, in the order in which they run, each with its target."""

from __future__ import annotations

import json
import os
import re
import shutil
import statistics
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import subjects
from bench import Bench, Cold
from measure import library_in, machine_code, watching
from ours import remote_cache
from peers import CCACHE, PLAIN, SCCACHE
from results import Row, ahead, grows_within, middle
from subjects import Subject


def _sms(archs: str) -> str:
    return f"SMs {archs.replace('-real', '').replace(';', ', ')}"


def _cold_row(bench: Bench, scenario: str, race: Cold, limit: float) -> Row:
    met = race.ours.seconds <= limit * race.cmake
    target, peers = f"at most {limit}x {PLAIN}", {PLAIN: race.cmake}
    return Row(scenario, target, met, race.ours.seconds, peers, _sms(bench.many_sms))


def cold(bench: Bench) -> Iterator[Row]:
    yield middle([_cold_row(bench, "Cold, one leg", race, 1.05) for race in bench.cold])


def sharing(bench: Bench) -> Iterator[Row]:
    race = bench.cold[-1]
    advice = bench.pants.run("cuda-share-ptx", bench.pants.put(race.subject)).stdout
    advised = re.search(r"^archs=(.*)", advice, re.MULTILINE)
    archs = json.loads(advised[1]) if advised else race.subject.archs
    run = bench.pants.package(bench.workload("shared", archs))
    code = machine_code(library_in(run.wheels[0], "shared"))
    reference = machine_code(race.cmake_library)
    same = bool(code) and code == reference
    equal, total = sum((code & reference).values()), sum(reference.values())
    yield Row(
        "Cold, sharing PTX as the goal advises",
        "at least 1.4x faster, with the same machine code",
        same and 1.4 * run.seconds <= race.cmake,
        run.seconds,
        {PLAIN: race.cmake, "pants-cuda, not sharing": race.ours.seconds},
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


def _edit_row(bench: Bench, scenario: str, change: Subject, new_sms: Sequence[str]) -> Row:
    run = bench.pants.package(change)
    # The closest rival goes next, since a shared machine's speed drifts within a minute.
    peers = {kind: bench.warm.peers[kind].build(change) for kind in (SCCACHE, CCACHE, PLAIN)}
    assembled = run.ran("Assemble ")
    again = [name for name in assembled if not any(f"sm_{sm} " in name for sm in new_sms)]
    return Row(
        scenario,
        "no ptxas for PTX seen before, and ahead of all three peers",
        bool(run.compilers) and not again and ahead(run.seconds, peers),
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
        edited.append(_edit_row(bench, "Host-only header edit", subject, ()))
        wider = replace(subject, archs=f"{subject.archs};{sm}-real")
        widened.append(_edit_row(bench, "One more SM", wider, (sm,)))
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
    yield _cold_row(bench, "Cold, src/rowops", race, 1.15)


def scale(bench: Bench) -> Iterator[Row]:
    counts = (2, 20) if bench.smoke else (150, 1500)
    overhead, memory = [], []
    for count in counts:
        subject = subjects.tiny_c_files(count)
        compilers = bench.peer(PLAIN).build(subject)
        pants = bench.restarted_pants()
        with watching(pants.pantsd, children=False) as used:
            run = pants.package(subject)
        overhead.append(run.seconds - compilers)
        memory.append(used)
    small, large = memory
    yield Row(
        f"{counts[1]:,} sources against {counts[0]}",
        "our own overhead and memory grow at most 12x",
        grows_within(overhead[0], overhead[1], 12) and grows_within(small.peak, large.peak, 12),
        run.seconds,
        {PLAIN: compilers},
        f"time beyond Ninja's: {overhead[0]:.1f} s, then {overhead[1]:.1f} s; pantsd's peak:"
        f" {small.peak:.0f} MB, then {large.peak:.0f} MB, from {large.before:.0f} MB at rest",
        {
            **{f"overhead_s_{count}": seconds for count, seconds in zip(counts, overhead)},
            **{f"pantsd_mb_{count}": used.peak for count, used in zip(counts, memory)},
        },
    )


def big_wheel(bench: Bench) -> Iterator[Row]:
    size, member = (5_000_000, 8_000_000) if bench.smoke else (2_500_000_000, 2**32 + 1)
    pants = bench.restarted_pants()
    # Made outside the repository, since pantsd would hear of every write.
    data = bench.scratch / "data.bin"
    with data.open("wb") as file:
        # Deflate looks back only 32 KiB, so one block can repeat. The zeros after it need zip64.
        block = os.urandom(1_000_000)
        file.writelines(block for _ in range(size // len(block)))
        file.truncate(member)
    build = "resource(name='data', source='data.bin')\n"
    build += "cuda_wheel(name='wheel', dependencies=[':data'])\n"
    subjects.write(
        pants.root / "big", {"BUILD": build, "pyproject.toml": subjects.pyproject("big")}
    )
    data.rename(pants.root / "big/data.bin")
    with watching(pants.pantsd, children=True) as used:
        run = pants.run("package", "big:wheel")
    (wheel,) = run.wheels
    with zipfile.ZipFile(wheel) as archive:
        whole = archive.getinfo("big/data.bin").file_size == member and not archive.testzip()
    written = wheel.stat().st_size
    wheel.unlink()
    shutil.rmtree(pants.root / "big")
    yield Row(
        f"A {written / 1e9:.2f} GB wheel",
        "written in under 500 MB of memory",
        whole and written >= size and used.children + used.growth < 500,
        run.seconds,
        note=f"one member of {member / 1e9:.2f} GB; the writer's peak is {used.children:.0f} MB,"
        f" and pantsd grows by {used.growth:.0f} MB from {used.before:.0f} MB",
        figures={"bytes": written, "writer_mb": used.children, "pantsd_growth_mb": used.growth},
    )


SCENARIOS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    scenario.__name__.replace("_", "-"): scenario
    for scenario in (cold, sharing, no_change, pythons, edits, checkout, rowops, scale, big_wheel)
}
