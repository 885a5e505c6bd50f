"""The remote cache and remote execution, against a real BuildGrid."""

import re
import threading

import pytest

from support.balancer import balancer, steps_of_each_worker
from support.cache_server import cache_server, remote_worker
from support.packages import elf_in, members, sidecar_package
from support.project import VERSION, new_project, nonce

FIRST_STEP = "Preprocess src/far/k.cu (CUDA 13.1)"
ENVIRONMENTS = """
    local_environment(name="here")
    remote_environment(name="far", fallback_environment="here")
"""
FAR = "--environments-preview-names={'here': '//:here', 'far': '//:far'}"


def package(salt, **fields):
    sources = {
        "k.cu": f"__global__ void k(int *out) {{ *out = {salt}; }}\n",
        "h.cpp": f"#include <string>\nstd::string h() {{ return std::to_string({salt}); }}\n",
    }
    return sidecar_package("far", sources, **fields)


def counter(run, name):
    return int(re.search(rf"\b{name}: (\d+)", run.stderr + run.stdout)[1])


def build(root, salt, *flags, check=True, **wheel):
    with new_project(root) as project:
        project.write({**package(salt, wheel=wheel), "BUILD": ENVIRONMENTS})
        return project.run("--no-pantsd", *flags, "package", "src/far:wheel", check=check)


@pytest.fixture(scope="module")
def server():
    with cache_server() as server:
        yield server


@pytest.fixture(scope="module")
def filled(server, tmp_path_factory):
    """What the local cache serves is never uploaded, so the first leg goes without it."""
    salt = nonce()
    run = build(tmp_path_factory.mktemp("first"), salt, *server.options, "--no-local-cache")
    assert FIRST_STEP in run.compilers
    return salt, run


def test_two_bare_workers_share_a_build_and_give_the_same_bytes(server, filled, tmp_path):
    salt, first = filled
    with (
        remote_worker(server) as one,
        remote_worker(server) as other,
        balancer(tmp_path / "nginx", one, other) as both,
    ):
        # Only the toolchain, which is fetched here in any case, may come from a cache.
        flags = (*both.options, "--no-remote-cache-read", "--no-remote-cache-write", "--stats-log")
        run = build(tmp_path / "far", salt, *flags, FAR, environment="far")
    assert run.compilers == []
    assert run.wheel.read_bytes() == first.wheel.read_bytes()
    steps = steps_of_each_worker(tmp_path / "nginx")
    assert set(steps) == {one.execution, other.execution}
    assert steps.total() >= counter(run, "remote_execution_success") >= len(set(first.compilers))

    # A later Pants can't install any plugin unless environments say what is to run remotely.
    how, fields = ((), {}) if VERSION == "2.17.1" else ((FAR,), {"environment": "far"})
    lost = build(tmp_path / "without workers", nonce(), *flags, *how, check=False, **fields)
    assert lost.returncode
    assert "could not be run" in lost.stderr and "--no-remote-execution" in lost.stderr


@pytest.fixture(scope="module")
def new_checkout(server, filled, tmp_path_factory):
    """Another place, with empty caches. Its pantsd stays up, and so remembers the hits."""
    home = tmp_path_factory.mktemp("second")
    empty = (f"--local-store-dir={home}/store", f"--named-caches-dir={home}/named")
    with new_project(home / "other place") as project:
        project.write(package(filled[0]))

        def build_here():
            return project.run(*server.options, *empty, "package", "src/far:wheel")

        yield project, build_here, build_here(), home / "store"


def test_a_new_checkout_with_empty_caches_compiles_and_downloads_nothing(filled, new_checkout):
    _, _, run, store = new_checkout
    assert run.wheel.read_bytes() == filled[1].wheel.read_bytes()
    assert run.processes == [
        "Set the memory budget of compilers",
        "Download the files of src/far:wheel",
    ]
    assert (
        counter(run, "remote_cache_requests_cached") == counter(run, "remote_cache_requests") > 10
    )
    assert counter(run, "remote_cache_read_errors") == 0
    assert sum(file.stat().st_blocks * 512 for file in store.rglob("*")) < 30e6


def test_a_run_that_would_download_every_hit_says_how_to_stop_that(server, filled, tmp_path):
    run = build(tmp_path, filled[0], *server.options, "--cache-content-behavior=fetch")
    assert run.stderr.count('cache_content_behavior = "validate"') == 1
    assert "cache_content_behavior" not in filled[1].stderr


def test_what_only_a_server_that_dies_mid_build_had_is_made_again(server, filled, new_checkout):
    """The server stops while a new source compiles. The hits' files are then on no machine."""
    project, build_here, *_ = new_checkout
    done = threading.Event()

    def stop_at_the_first_compile():
        while not done.wait(0.01):
            if any(project.sandboxes.glob("*/src/extra/extra.cpp")):
                server.stop()
                return

    watcher = threading.Thread(target=stop_at_the_first_compile)
    project.write(
        {
            **package(filled[0], wheel={"dependencies": [":python", ":sidecar", "src/extra"]}),
            "src/extra/BUILD": 'cuda_shared_library(package="far", sources=["*.cpp"])',
            "src/extra/extra.cpp": f'#include <regex>\nstd::regex extra("{nonce()}");\n',
        }
    )
    watcher.start()
    try:
        run = build_here()
    finally:
        done.set()
        watcher.join()
    assert counter(run, "remote_cache_read_errors") > 0
    assert run.ran("Fetch nvcc") and FIRST_STEP in run.compilers
    assert len(run.ran("Compile src/extra/extra.cpp")) == 1
    assert members(run.wheel)["far/libfar.so"] == members(filled[1].wheel)["far/libfar.so"]
    assert list(elf_in(run.wheel, "far/libextra.so").exports) == ["_Z5extraB5cxx11"]
    assert build_here().compilers == []
