"""Logins and tokens in addresses reach neither the console nor Pants's log."""

import pytest

from support.loopback import broken_server
from support.packages import sidecar_package
from support.project import VERSION, nonce

SECRET = "s3cret-token"


@pytest.fixture(scope="module")
def project(project):
    build = f"""
        cuda_extension(name="m", module="leak.m", sources=["m.c"],
                       build_requirements=["absent==1.{nonce()}"])
        cuda_wheel(name="module", dependencies=[":m"], pythons=["3.12"])
        cuda_locked_library(name="locked", conda=["zlib==1.3.1"], license="Zlib")
    """
    sources = {"k.c": "int f;", "m.c": "void PyInit_m(void) {}"}
    settings = {"wheel": {"toolchains": []}, "library": {"sources": ["k.c"]}, "more": build}
    project.write(sidecar_package("leak", sources, **settings))
    project.package("src/leak:wheel")  # It fetches the tools, while the indexes work.
    return project


def printed(project, *arguments, **env):
    """Addresses come in variables, since pantsd itself logs each command line."""
    run = project.refused("--cuda-download-attempts=1", *arguments, env=env)
    logs = (path.read_text() for path in project.root.glob(".pants.d/**/*.log"))
    return "\n".join((run.stdout, run.log, *logs))


@pytest.mark.skipif(
    VERSION != "2.17.1", reason="a newer Pants asks that index for our requirements"
)
def test_an_index_that_hangs_up(project):
    with broken_server() as host:
        index = f"['http://me:{SECRET}@{host}/{SECRET}/simple']"
        text = printed(project, "package", "src/leak:module", PANTS_PYTHON_REPOS_INDEXES=index)
    assert "pip could not reach an index" in text and SECRET not in text


def test_a_conda_mirror_that_hangs_up(project):
    with broken_server() as host:
        mirror = f"http://me:{SECRET}@{host}/t/{SECRET}/conda-forge"
        text = printed(project, "cuda-lock", "src/leak:locked", PANTS_CUDA_CONDA_MIRROR=mirror)
    assert f"index from http://{host}" in text and SECRET not in text


def test_a_proxy_that_hangs_up(project):
    with broken_server() as host:
        env = {"http_proxy": f"http://me:{SECRET}@{host}", "no_proxy": ""}
        mirror = f"--cuda-conda-mirror=http://{host}/conda-forge"
        text = printed(project, mirror, "cuda-lock", "src/leak:locked", **env)
    assert "Could not read" in text and SECRET not in text
