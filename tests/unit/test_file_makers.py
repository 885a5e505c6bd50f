import random

from pants_cuda.engine.remote import file_makers


def test_a_file_is_credited_to_the_first_step_that_gave_it():
    file_makers.remember("compile", ["object of this test"])
    file_makers.remember("link", ["object of this test", "library of this test"])
    assert file_makers.makers_of(["object of this test", "a source"]) == {"compile"}
    assert file_makers.makers_of(["library of this test"]) == {"link"}


def test_each_step_runs_once_and_as_soon_as_its_inputs_are_there():
    generator = random.Random(5)
    for _ in range(200):
        count = generator.randrange(12)
        steps = generator.sample(range(count), count)
        needs = {n: {m for m in range(n + 1) if generator.random() < 0.3} for n in steps}
        waves = list(file_makers.in_waves(needs))
        assert sorted(step for wave in waves for step in wave) == sorted(steps)
        place = {step: index for index, wave in enumerate(waves) for step in wave}
        for step in steps:
            assert place[step] == 1 + max((place[n] for n in needs[step] - {step}), default=-1)


def test_steps_that_need_each_other_still_run():
    assert list(file_makers.in_waves({"a": {"b"}, "b": {"a"}, "c": set()})) == [["c"], ["a", "b"]]
