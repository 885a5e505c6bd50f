"""The workload as a project that builds itself, beside `pip wheel`."""

from __future__ import annotations

import os
import statistics
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from bench import Bench
from measure import timed
from ours import Run
from pants_cuda.backend.cmake_pyproject import BACKEND, REQUIREMENT
from peers import PLAIN
from results import Row
from subjects import Subject, pyproject, write

PASS = "Run the build"


def _as_project(subject: Subject) -> dict[str, str]:
    files = subject.for_cmake()
    module = "find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)"
    lists = files["CMakeLists.txt"].replace("${PYTHON_HEADERS}", "${Python_INCLUDE_DIRS}")
    lists = lists.replace("add_library(_core", f"{module}\nPython_add_library(_core")
    system = f'[build-system]\nrequires = ["{REQUIREMENT}"]\nbuild-backend = "{BACKEND}"\n'
    return {
        **files,
        "CMakeLists.txt": f"{lists}install(TARGETS {subject.name} _core DESTINATION pk)\n",
        "pyproject.toml": system + pyproject(subject.name),
        "BUILD": "cuda_project(name='project')\n"
        "cuda_wheel(name='wheel', dependencies=[':project'], toolchains=['//:cuda'],"
        f" archs={subject.archs!r}, pythons={list(subject.pythons)})\n",
    }


def _package(bench: Bench, subject: Subject) -> Run:
    bench.pants.write(subject.name, _as_project(subject))
    return bench.pants.run("package", f"{subject.name}:wheel")


def _pip_wheel(bench: Bench, subject: Subject) -> float:
    """With the backend installed beforehand, as ours is."""
    peer = bench.peer(PLAIN)
    source, python = peer.checkouts[0], peer.home / "venv/bin/python"
    write(source, _as_project(subject))
    timed([sys.executable, "-m", "venv", python.parents[1]], source, os.environ)
    timed([python, "-m", "pip", "install", REQUIREMENT], source, os.environ)
    arguments = " ".join(f"-D{name}={value}" for name, value in peer.compilers().items())
    env = {
        **peer.env,
        "CMAKE_ARGS": arguments,
        "CUDAARCHS": subject.archs,
        "CMAKE_BUILD_PARALLEL_LEVEL": str(bench.cores),
    }
    options = ("--no-build-isolation", "--no-deps", "--no-index")
    return timed([python, "-m", "pip", "wheel", *options, "."], source, env).seconds


def project(bench: Bench) -> Iterator[Row]:
    ours = (f"3.{sys.version_info.minor}",)
    pythons = tuple(sorted({*bench.pythons, *ours}))
    starter = bench.workload("first_project", "75-real", pythons)
    light = {n: t for n, t in starter.sources.items() if n == "scale.cu" or not n.endswith(".cu")}
    _package(bench, replace(starter, sources=light))

    subject = bench.workload("cold_project", bench.many_sms, ours)
    theirs, run = _pip_wheel(bench, subject), _package(bench, subject)
    yield Row(
        "Cold, the workload as a scikit-build-core project",
        "at most 1.10x pip wheel",
        run.seconds <= 1.10 * theirs,
        run.seconds,
        {"pip wheel": theirs},
        f"{len(run.ran(PASS))} passes",
    )

    subject = bench.workload("five_projects", bench.few_sms, bench.pythons)
    run = _package(bench, subject)
    steps = Counter(name.partition(" (")[0] for name in run.compilers if ".cu" in name)
    note = f"{len(run.wheels)} wheels, {steps.total()} steps for kernels"
    once = max(steps.values()) == 1
    yield Row("That project, five Pythons", "kernels compile once", once, run.seconds, note=note)

    seconds = statistics.median(_package(bench, subject).seconds for _ in range(5))
    yield Row("That project, nothing changed", "at most 1.5 s", seconds <= 1.5, seconds)
