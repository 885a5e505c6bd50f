"""Which SMs are built where a project names its own."""

import random

import pytest

from pants_cuda.backend.sm_choice import chosen_archs, own_archs, serves
from pants_cuda.facts.archs import parse_archs
from pants_cuda.facts.toolkits import toolkit

CUDA = toolkit("13.0")
NINE = "75 80 87 90 100 103 110 120 121"


def own(text):
    """As `-gencode` names them, with `+` for the PTX too."""
    entries = []
    for arch in text.split():
        name = arch.rstrip("+")
        entries.append(f"arch=compute_{name},code=sm_{name}")
        entries += [f"arch=compute_{name},code=compute_{name}"] * (name != arch)
    return own_archs(entries, CUDA)


def chosen(named, wanted, others=""):
    whole = own(f"{named} {others}").numbers
    return chosen_archs(own(named), whole, parse_archs(wanted, CUDA))


@pytest.mark.parametrize(
    ("named", "wanted", "built"),
    [
        (NINE, "90-real", "90-real"),
        (NINE, "86-real;89", "86-real;89"),
        (NINE, "90a-real;100f-real;120-virtual", "90a-real;100f-real;120-virtual"),
        ("60 70", "90-real", "90-real"),
        ("80 90", "75-real;80-real", "80-real"),
        ("80 90a 100a", "80-real;90;120-real", "80-real;90-virtual;90a-real;120-real"),
        ("90a", "90", "90a-real"),
        ("90 90a", "90-real", "90-real;90a-real"),
        ("80 100f", "103-real", "100f-real"),
    ],
)
def test_a_projects_own_list_gives_way_to_the_wheels(named, wanted, built):
    assert chosen(named, wanted).spelling == built


@pytest.mark.parametrize(
    ("named", "wanted", "built"),
    [
        ("80", "80;86;90", "80-real"),
        ("80 86", "89;90", "86-real"),
        ("75 80+", "90", "80"),
        ("90a 100a", "80;90", "90a-real"),
        ("90a", "80", "90a-real"),
        ("80 90", "80-real;90-virtual", "80-real;90-virtual"),
    ],
)
def test_a_module_keeps_those_of_its_narrower_sms_that_the_wheels_gpus_use(named, wanted, built):
    assert chosen(named, wanted, others=NINE).spelling == built


def test_no_gpu_of_the_wheels_loses_code_that_the_project_had_for_it():
    chance, sms = random.Random(5), [*NINE.split(), "86", "89", "90a", "100a", "120a"]
    for _ in range(500):
        named = " ".join(sm + chance.choice(["", "+"]) for sm in chance.sample(sms, 3))
        wanted = [sm + chance.choice(["", "-real"]) for sm in chance.sample(sms, 3)]
        built = chosen(named, wanted, others=chance.choice(["", NINE]))
        assert parse_archs(built.spelling, CUDA) == built
        for number in parse_archs(wanted, CUDA).numbers:
            assert serves(built, number) >= serves(own(named).archs, number), (named, wanted)


@pytest.mark.parametrize(
    ("archs", "spelling"),
    [("80-real;90", "8.0;9.0+PTX"), ("90a-real;100f-real;120-virtual", "9.0a;10.0;12.0+PTX")],
)
def test_pytorch_is_told_the_sms_in_its_own_spelling(archs, spelling):
    assert parse_archs(archs, CUDA).torch_spelling == spelling
