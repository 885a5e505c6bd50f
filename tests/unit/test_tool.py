"""The requests and answers of sandbox tools, and the code that goes into their cache keys."""

import random

import pytest

from pants_cuda.compile.nvcc.front_tool import PREPROCESS
from pants_cuda.engine.tool_code import behaviour_of, tool_files
from pants_cuda.facts.gpus import GpuModel
from pants_cuda.sandbox.slots_tool import MemoryOptions
from pants_cuda.sandbox.tool import decode, encode


def text(generator):
    letters = "".join(generator.choices('a "\\\n\0{é\U0001f600\udcff', k=generator.randrange(6)))
    return generator.choice([letters, "$type", "pairs"])


def value(generator, depth=0):
    choices = [None, True, generator.randrange(-(2**70), 2**70), text(generator)]
    if depth < 3:
        one, other = value(generator, depth + 1), value(generator, depth + 1)
        choices += [
            (),
            (one, other),
            {text(generator): one},
            MemoryOptions(one, other),
            GpuModel(one, other),
        ]
    return generator.choice(choices)


def test_a_value_comes_back_with_its_types():
    generator = random.Random(3)
    for _ in range(300):
        sent = value(generator)
        assert repr(decode(encode(sent))) == repr(sent)


@pytest.mark.parametrize("kind", ["subprocess:run", "pants_cuda.sandbox.commands:run"])
def test_an_answer_can_name_only_records(kind):
    with pytest.raises((AssertionError, ImportError, AttributeError)):
        decode(f'{{"$type": "{kind}", "args": ["true"]}}')


def test_prose_is_not_part_of_a_tools_key_and_code_is():
    source = b'"""Old."""\ndef f():\n    """Why."""\n    return 1  # One.\n'
    reworded = b'"""New."""\n\n# More.\ndef f():\n    return 1\n'
    assert (
        behaviour_of(source) == behaviour_of(reworded) != behaviour_of(source.replace(b"1", b"2"))
    )


def test_a_tools_sandbox_holds_only_what_it_imports():
    files = tool_files(PREPROCESS, [])
    assert "pants_cuda/compile/nvcc/nvcc_plan.py" in files
    assert not [path for path in files if "/wheel/" in path or "/engine/" in path]
