"""The count of sources, and the trace."""

import json

from pants_cuda.engine.progress import Tally


def test_a_source_counts_as_compiled_if_any_of_its_steps_ran():
    tally = Tally()
    assert tally.so_far() is tally.summary() is None
    tally.expect("abc")
    tally.note_run(1, "Parse a.cu", "a.cu", 500)
    tally.note_run(2, "Compile a.cu", "a.cu", 1000)
    tally.finish("a", "a.cu")
    tally.finish("b", "b.cu")
    assert tally.so_far() == "Sources: 2 of 3, 1 from the cache."
    assert tally.summary().startswith("Sources: 1 compiled, 1 from the cache.")
    assert tally.summary().endswith("1.5 s  a.cu")


def test_steps_that_overlap_get_rows_of_their_own():
    tally = Tally()
    for name in ("first", "second"):
        tally.note_run(name, name, "", 60_000)
    events = json.loads(tally.trace())["traceEvents"]
    assert [(e["name"], e["tid"], e["dur"]) for e in events] == [
        ("first", 1, 6e7),
        ("second", 2, 6e7),
    ]


def test_the_trace_also_has_the_times_of_steps_from_a_cache():
    tally = Tally()
    tally.note_run(1, "ran", "", 1000)
    for step, name in ((1, "ran, and asked for again"), (2, "cached"), (2, "cached")):
        tally.note_cache_hit(step, name, 2500)
    assert json.loads(tally.trace())["otherData"]["cachedSteps"] == [["cached", 2.5]]
