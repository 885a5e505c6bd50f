"""The order of a target's sources, and their batches."""

import random

from pants_cuda.compile.batches import SourceWeight, in_batches


def small(names):
    return [SourceWeight(name, "c", 100, True) for name in sorted(names)]


def named(sources):
    return {tuple(sources[n].path for n in batch) for batch in in_batches(sources)}


def test_cuda_comes_first_and_then_the_largest():
    sources = [SourceWeight("", *rest, True) for rest in (("c", 9), ("c++", 99), ("cuda", 1))]
    assert in_batches(sources) == [(2,), (1,), (0,)]


def test_only_many_small_c_files_are_batched():
    assert len(in_batches(small(f"{n}.c" for n in range(63)))) == 63
    others = [
        SourceWeight("a", "c++", 1, True),
        SourceWeight("b", "c", 9000, True),
        SourceWeight("c", "c", 1, False),
    ]
    assert {("a",), ("b",), ("c",)} < named([*others, *small(f"{n}.c" for n in range(64))])


def test_each_source_is_in_one_batch_and_a_new_one_changes_few():
    rng = random.Random(16)
    for _ in range(50):
        names = [f"{rng.random()}.c" for _ in range(300)]
        before, after = named(small(names[1:])), named(small(names))
        assert sorted(name for batch in after for name in batch) == sorted(names)
        assert len(after) < 50 and len(after - before) <= 4


def test_groups_share_one_order_and_no_batch():
    groups = [w._replace(group=g) for g in (0, 1) for w in small(f"{n}.c" for n in range(70))]
    sources = [*groups, SourceWeight("k.cu", "cuda", 1, True, 2)]
    kernel, *batches = in_batches(sources)
    assert kernel == (140,) and len(batches) < 30
    assert all(len({sources[n].group for n in batch}) == 1 for batch in batches)
    assert len(in_batches(groups[10:-10])) == 120
