"""From BUILD files to plans, through the real rules. Nothing is fetched or compiled."""

import json

import pytest

from support.project import SHOW_PLAN

LINUX, WINDOWS = "manylinux_2_28_x86_64", "win_amd64"


@pytest.fixture
def plan(project, request):
    folder = request.node.name

    def plan(build, **files):
        named = {name.replace("_", "."): text for name, text in files.items()}
        project.write(
            {f"{folder}/{name}": text for name, text in {"BUILD": build, **named}.items()}
        )
        run = project.run(*SHOW_PLAN, f"{folder}:wheel")
        assert run.processes == []
        return json.loads(run.stdout.replace(f"{folder}/", "").replace(f"{folder}:", ":"))

    return plan


def test_pythons_that_need_the_same_binaries_share_a_wheel(plan):
    build = """
        cuda_extension(name="m", sources=["m.c"], module="p.m", abi3={abi3})
        cuda_wheel(name="wheel", dependencies=[":m"], pythons=["3.12", "3.11", "3.13t"])
    """
    tags = [
        f"{tag}-{LINUX}" for tag in ("cp311-cp311", "cp312-cp312", "cp313-cp313t", "cp311-abi3")
    ]
    assert list(plan(build.format(abi3=False), m_c="")["wheels"]) == tags[:3]
    assert list(plan(build.format(abi3=True), m_c="")["wheels"]) == [tags[3], tags[2]]


def test_requires_python_is_read_from_any_valid_toml(plan):
    build = """
        cuda_extension(name="m", sources=["m.c"], module="p.m")
        cuda_wheel(name="wheel", dependencies=[":m"])
    """
    pyproject = """
        [project]
        name = "p"
        requires-python = "==3.12.*"
        [dependency-groups]
        test = ["pytest", { include-group = "lint" }]
    """
    planned = plan(build, m_c="", pyproject_toml=pyproject)
    assert list(planned["wheels"]) == [f"cp312-cp312-{LINUX}"]


def test_each_toolkit_and_platform_gets_its_own_sms_and_settings(plan):
    build = """
        cuda_shared_library(
            name="k", sources=["k.cu"], package="p", library_name="k{cuda}",
            conditional={"os==windows": {"defines": ["W"], "cuda_libs": ["cublas"]}},
        )
        cuda_wheel(
            name="wheel", dependencies=[":k"], toolchains=["toolchains:cu124", "toolchains:cu131"],
            archs={"cuda<13": "70", "cuda>=13": "90"},
            platforms=["manylinux_2_28_x86_64", "win_amd64"],
        )
    """
    planned = plan(build, k_cu="")
    linux, windows = (planned["wheels"][f"py3-none-{tag}"] for tag in (LINUX, WINDOWS))
    assert planned["labels"] == [None]
    assert {path: b["sms"] for path, b in linux.items()} == {
        "p/libk124.so": ["70"],
        "p/libk131.so": ["90"],
    }
    assert (linux["p/libk131.so"]["defines"], windows["p/k131.dll"]["defines"]) == ([], ["W"])
    assert windows["p/k131.dll"]["dependencies"] == ["cudart", "cublas"]


def test_an_included_header_links_its_library_unless_the_include_is_conditional(plan):
    build = """
        cuda_library(name="always", sources=["a.*"])
        cuda_library(name="maybe", sources=["b.*"])
        cuda_shared_library(name="top", sources=["top.c"], package="p")
        cuda_wheel(name="wheel", dependencies=[":top"], toolchains=["toolchains:cu131"], archs="90")
    """
    top = '#include "a.h"\n#ifdef GPU\n#include "b.h"\n#endif\n'
    planned = plan(build, top_c=top, a_h="", a_c="", b_h="", b_cu="")
    (binary,) = planned["wheels"][f"py3-none-{LINUX}"].values()
    assert (binary["sources"], binary["dependencies"], *planned["labels"]) == (
        ["top.c", "a.c"],
        [],
        "cu131",
    )
