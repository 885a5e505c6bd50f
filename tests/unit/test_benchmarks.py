"""The benchmarks' sources and verdicts. `benchmarks/run.py --smoke` runs the scenarios."""

import random

import subjects
from pants_cuda.compile.batches import LANES_PER_CORE
from results import Row, ahead, markdown, middle
from simulation import Build, Step, Task, makespan


def test_a_salt_changes_every_source_and_no_header():
    plain = subjects.Subject("s", {"a.cu": "", "b.c": "", "c.h": ""})
    first, second = plain.salted().sources, plain.salted().sources
    assert [name for name in first if first[name] != second[name]] == ["a.cu", "b.c"]
    device, host = first["a.cu"].splitlines()
    assert "__device__" in device and "__device__" not in host + first["b.c"]


def test_both_tools_get_the_same_sources():
    subject = subjects.tiny_c_files(3)
    for files in (subject.for_pants(), subject.for_cmake()):
        assert subject.sources.items() <= files.items()
    assert "SHARED f0.c f1.c f2.c)" in subject.for_cmake()["CMakeLists.txt"]


def test_verdicts():
    assert ahead(1, {"a": 2, "b": 3}) and not ahead(2, {"a": 2, "b": 3})


def test_a_repeated_race_is_judged_by_its_median_ratio_and_shows_them_all():
    times = ((9, 10), (30, 20), (44, 40))
    row = middle([Row("", "", a < b, a, {"quick": b, "slow": 99}, "note") for a, b in times])
    assert (row.seconds, row.met) == (44, False)
    assert row.note.startswith("note;") and row.note.endswith("0.90, 1.50, 1.10")


def test_the_table_marks_a_miss_and_gives_ratios():
    table = markdown([Row("Cold", "soon", False, 10, {"slow": 25, "quick": 5})])
    assert "**missed**" in table
    assert "slow: 25.0 s (we: 2.50x faster)<br>quick: 5.0 s (we: 2.00x as long)" in table


def test_a_simulated_schedule_lies_within_the_bounds_of_any_greedy_one():
    rng = random.Random(3)
    for _ in range(200):
        tasks, ends, cores = [], [], rng.randint(1, 6)
        for number in range(rng.randint(1, 30)):
            after = tuple(rng.sample(range(number), min(number, rng.randint(0, 2))))
            tasks.append(Task(rng.randint(1, 20), after))
            ends.append(tasks[-1].seconds + max((ends[n] for n in after), default=0))
        share, chain = sum(task.seconds for task in tasks) / cores, max(ends)
        assert max(share, chain) <= makespan(tasks, cores) <= share + chain
        assert makespan(tasks, len(tasks)) == chain
        assert makespan(tasks, cores, own_work=50) >= 50 * len(tasks)


def test_only_we_run_a_sources_host_code_beside_its_device_code():
    build = Build(
        Step(*step)
        for step in (
            ("Run the build of //:p (CUDA 13.1), pass 1", 10),
            ("Preprocess k.cu (CUDA 13.1)", 1),
            ("Preprocess k.cu (CUDA 13.1)", 2),
            ("Parse k.cu for compute_90 (CUDA 13.1)", 3),
            ("Compile k.cu for compute_90 (CUDA 13.1)", 20),
            ("Assemble k.cu for sm_90 (CUDA 13.1)", 10),
            ("Compile k.cu for the host (CUDA 13.1)", 25),
            ("Compile k.cu (CUDA 13.1)", 1),
            ("Compile cpu.c", 30),
            ("Compile cpu.c", 30),
            ("Run the build of //:p (CUDA 13.1), pass 2", 19),
            ("Audit and write p-1.whl", 4),
        )
    )
    assert build.ours(8, 0) == 10 + (1 + 2 + 3 + 20 + 10 + 1) + 19 + 4
    assert build.ninja(8) == (2 + 3 + 20 + 10 + 25 + 1) + 10
    assert build.ninja(1) == 61 + 60 + 10


def test_a_simulated_source_waits_for_the_one_before_it_in_its_lane():
    slow, quick = Step("Compile slow.c", 100), Step("Compile quick.c", 1)
    steps = [slow, *[quick] * (2 * LANES_PER_CORE - 1)]
    assert Build([*steps, slow]).ours(2, 0) == 200
    assert Build([*steps, quick, slow]).ours(2, 0) < 110
