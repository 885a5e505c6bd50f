"""llama-cpp-python: edits to it, and its whole build on more cores than this machine has."""

from __future__ import annotations

import json
import os
import re
import uuid
from collections.abc import Iterator
from typing import Any

import sdists
import subjects
from bench import Bench
from measure import timed
from ours import Checkout, Run
from projects import PASS
from results import Row
from simulation import Build, Step

# With every CPU variant.
_BUILD = """\
cuda_toolchain(name="cu131", version="13.1.1")

cuda_cmake_project(
    name="native",
    sources=["CMakeLists.txt", "vendor/**", "!vendor/llama.cpp/docs/**", "!**/*.gguf"],
    cmake_args=[
        "-DGGML_CUDA=ON",
        "-DGGML_NATIVE=OFF",
        "-DGGML_BACKEND_DL=ON",
        "-DGGML_CPU_ALL_VARIANTS=ON",
    ],
    install={"ggml-cpu-*": "llama_cpp/lib"},
    exclude=["/bin/", "/include/", "/lib/"],
)
cuda_wheel(name="wheel", dependencies=[":native"], toolchains=[":cu131"], archs="90-real")
"""
_EDITS = (
    ("one source", "vendor/llama.cpp/src/llama-io.cpp", "int edit_{};\n", 1),
    ("a Python file", "llama_cpp/llama.py", "# {}\n", 0),
)
_TRACE = "dist/trace.json"


def _traced(pants: Checkout, target: str) -> tuple[Run, list[Step], float]:
    """Also returns all steps, whether they ran or not, and the CPU time of Pants itself."""
    run = pants.run(f"--cuda-trace={_TRACE}", "package", target)
    trace: dict[str, Any] = json.loads((pants.root / _TRACE).read_bytes())
    ran = (Step(event["name"], event["dur"] / 1e6) for event in trace["traceEvents"])
    cached = (Step(*step) for step in trace["otherData"]["cachedSteps"])
    return run, [*cached, *ran], trace["otherData"]["pantsCpuSeconds"]


def _cpu_to_run_a_step(bench: Bench) -> float:
    files = {f"k{n}.cu": f"__global__ void k{n}() {{}}\n" for n in range(3 if bench.smoke else 20)}
    subject = subjects.Subject("tiny_kernels", files, "90-real").salted()
    run, _, seconds = _traced(bench.pants, bench.pants.put(subject))
    return seconds / len(run.processes)


def _many_cores(bench: Bench, pants: Checkout) -> Iterator[Row]:
    pants.stop()
    pants.run("list", "//:wheel")
    # With every step in the cache, what is left is the plugin's own planning. None of it is
    # taken to overlap with a compile.
    _, steps, planning = _traced(pants, "//:wheel")
    build, each = Build(steps), _cpu_to_run_a_step(bench)
    for cores in (16, 64):
        ours, ninja = planning + build.ours(cores, each), build.ninja(cores)
        yield Row(
            f"llama-cpp-python on {cores} cores, simulated",
            "at most 1.15x Ninja",
            ours <= 1.15 * ninja,
            ours,
            {"CMake with Ninja": ninja},
            f"{len(steps)} steps, each with {1000 * each:.0f} ms of Pants's own;"
            f" {planning:.0f} s of planning, {build.before:.0f} s before the compiles"
            f" and {build.after:.0f} s after them",
        )


def llama(bench: Bench) -> Iterator[Row]:
    """The first build takes over an hour, so it is kept in the user's own Pants cache."""
    root = bench.scratch / "llama"
    timed(["cp", "-r", sdists.unpacked("llama-cpp-python"), root], bench.scratch, os.environ)
    pants = Checkout(root, None, bench.cores, ["--no-pants-ignore-use-gitignore"])
    bench.cleanup.callback(pants.stop)
    pants.write("", {"BUILD": _BUILD})
    pants.run("package", "//:wheel")
    yield from _many_cores(bench, pants)
    for what, path, line, compiles in _EDITS:
        pants.write("", {path: (root / path).read_text() + line.format(uuid.uuid4().hex)})
        run = pants.run("package", "//:wheel")
        compiling = sum(map(float, re.findall(rf"([\d.]+) s  {path}", run.stderr)))
        yield Row(
            f"llama-cpp-python, an edit to {what}",
            f"{compiles} compiled, and at most 20 s more",
            len(run.compilers) == compiles and run.seconds <= compiling + 20,
            run.seconds,
            note=f"{len(run.compilers)} compiled in {compiling} s; {len(run.ran(PASS))} pass",
        )
