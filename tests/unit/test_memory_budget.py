"""The memory budget, with the real tools and a shell script as a stand-in for a large compiler."""

import os
import select
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from pants_cuda.compile import command
from pants_cuda.errors import CudaError
from pants_cuda.facts.archs import parse_archs
from pants_cuda.facts.platforms import DEFAULT_PLATFORM, PLATFORMS
from pants_cuda.facts.toolkits import toolkit
from pants_cuda.model.nodes import Settings
from pants_cuda.sandbox import commands
from pants_cuda.sandbox.layout import GATE
from pants_cuda.sandbox.slots_tool import MemoryOptions, set_slots
from pants_cuda.sandbox.steps import Steps
from support.tools import install_launcher

GIB = 1 << 30


@pytest.fixture
def sandbox(tmp_path, monkeypatch):
    install_launcher(tmp_path)
    (tmp_path / GATE).mkdir()
    monkeypatch.chdir(tmp_path)
    return tmp_path


def step(script):
    return Steps((("/bin/sh", "-c", script),), env=(("PATH", "/usr/bin:/bin"),))


@pytest.mark.parametrize(("budget", "slots"), [(11 * GIB, 2), (GIB, 1)])
def test_no_more_compilers_run_than_the_budget_holds(sandbox, budget, slots):
    assert set_slots(MemoryOptions(budget, 5 * GIB)) == slots
    script = "echo 1 >> log; sleep 0.2; echo -1 >> log"
    with ThreadPoolExecutor(5) as pool:
        assert list(pool.map(commands.run_all, [step(script)] * 5)) == [""] * 5
    changes = list(map(int, (sandbox / "log").read_text().split()))
    assert len(changes) == 10
    assert max(sum(changes[:end]) for end in range(11)) <= slots


@pytest.mark.parametrize(
    "script",
    ["kill -9 $$", "echo 'g++: fatal error: Killed signal terminated program cc1plus'; exit 1"],
)
def test_a_killed_compiler_names_the_option_and_fails(sandbox, script):
    with pytest.raises(CudaError, match=r"sh ran out of memory.*\[cuda\]\.compile_memory"):
        commands.run_all(step(script))


def test_commands_run_in_order_until_one_fails(sandbox):
    echo = ("/bin/sh", "-c", 'echo "$0" >&2')
    assert commands.run_all(Steps(((*echo, "2"), (*echo, "a $b;")))) == "2\na $b;\n"
    with pytest.raises(CudaError, match=r"^1\n/no/gcc could not be started: [^\n]*$"):
        commands.run_all(Steps(((*echo, "1"), ("/no/gcc",), (*echo, "3"))))


def test_a_compiler_dies_once_nobody_reads_its_output(sandbox):
    steps = step("echo started; exec sleep 600")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    alive, held = os.pipe()
    launcher = subprocess.Popen(
        steps.argv, env=steps.environment, pass_fds=[held], start_new_session=True, **pipes
    )
    os.close(held)
    assert launcher.stdout.readline() == b"started\n"
    launcher.stdout.close()
    # The compiler inherited the other end of this pipe, and holds it for as long as it lives.
    assert select.select([alive], [], [], 120)[0]
    assert launcher.wait() == -signal.SIGKILL


@pytest.mark.parametrize("flags", [["--threads", "8"], ["--threads=0"], ["-t", "4"], ["-t4"]])
def test_nvcc_starts_no_threads_of_its_own(flags):
    def nvcc(flags):
        archs = parse_archs("80;90", toolkit("13.1"))
        settings = Settings(nvcc_flags=(*flags, "-time", "x"))
        unit = command.Unit("k.cu", "cuda", settings, (), archs, False, PLATFORMS[DEFAULT_PLATFORM])
        return command.nvcc_steps(unit).commands[0]

    assert nvcc(flags) == nvcc([])
    assert "-time" in nvcc(flags)
