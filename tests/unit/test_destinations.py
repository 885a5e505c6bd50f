"""How a PEX's platforms are read, and its wheels' requirements joined."""

import json
import random
import sys

import pytest
from packaging import tags
from packaging.requirements import Requirement

from pants_cuda.dependents import destinations
from pants_cuda.dependents.destinations import Destination
from pants_cuda.errors import CudaError
from pants_cuda.facts.pythons import parse_python


@pytest.mark.parametrize(
    ("text", "system", "machine", "python"),
    [
        ("manylinux_2_28_x86_64-cp-312-cp312", "linux", "x86_64", "3.12"),
        ("manylinux2014_aarch64-cp-3.10.4-cp310", "linux", "aarch64", "3.10"),
        ("linux-x86_64-cp-313-cp313t", "linux", "x86_64", "3.13t"),
        ("win_amd64-cp-311-cp311", "windows", "x86_64", "3.11"),
        ("musllinux_1_2_x86_64-cp-312-cp312", "musllinux", "x86_64", "3.12"),
        ("macosx-11.0-arm64-cp-312-cp312", "macosx", "arm64", "3.12"),
    ],
)
def test_an_abbreviated_platform_names_a_machine_and_a_python(text, system, machine, python):
    expected = Destination(system, machine, parse_python(python))
    assert destinations.of_abbreviated_platform(text) == expected


def test_the_tags_of_this_python_name_this_machine():
    content = json.dumps({"compatible_tags": list(map(str, tags.sys_tags()))}).encode()
    here = Destination("linux", "x86_64", parse_python(f"3.{sys.version_info.minor}"))
    assert destinations.of_complete_platform("here.json", content) == here


@pytest.mark.parametrize(
    "content", ["", "[]", "{}", '{"compatible_tags": [1]}', '{"compatible_tags": ["py3-none-any"]}']
)
def test_a_file_that_is_no_complete_platform_is_refused(content):
    with pytest.raises(CudaError, match=r"odd\.json has no `compatible_tags`"):
        destinations.of_complete_platform("odd.json", content.encode())


@pytest.mark.parametrize("text", ["", "linux", "linux_x86_64-pp-310-pypy310_pp73"])
def test_a_text_that_is_no_platform_is_refused(text):
    with pytest.raises(CudaError, match="names no CPython"):
        destinations.of_abbreviated_platform(text)


def test_each_destination_gets_its_own_requirements_and_no_others():
    places = {
        Destination("linux", "x86_64", parse_python("3.12")): ("linux", "x86_64", "3.12"),
        Destination("linux", "aarch64", parse_python("3.12")): ("linux", "aarch64", "3.12"),
        Destination("linux", "x86_64", parse_python("3.13")): ("linux", "x86_64", "3.13"),
        Destination("windows", "x86_64", parse_python("3.13")): ("win32", "AMD64", "3.13"),
    }
    lines = ("a>=1", "b[x]", "c @ file:///c.whl", 'd; python_version < "3.13" or os_name == "os2"')
    lines += ('e @ file:///e.whl ; sys_platform == "linux"',)

    def applying(requirements, where):
        names = ("sys_platform", "platform_machine", "python_version")
        facts = dict(zip(names, places[where]))
        return {r.name for r in requirements if not r.marker or r.marker.evaluate(facts)}

    rng = random.Random(0)
    for _ in range(100):
        wanted = {
            where: list(map(Requirement, rng.sample(lines, rng.randint(0, len(lines)))))
            for where in rng.sample(list(places), rng.randint(1, len(places)))
        }
        joined = list(map(Requirement, destinations.for_each(wanted)))
        for where, own in wanted.items():
            assert applying(joined, where) == applying(own, where)
