"""The goals for developing: sharing PTX, inspecting, clangd's database, and help."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from support.packages import KERNEL, conda_env, sidecar_package
from support.project import REPOSITORY, VERSION

MODULE = """
    #include <Python.h>
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_core"};
    PyMODINIT_FUNC PyInit__core(void) {
        PyObject *made = PyModule_Create(&module);
        PyModule_AddIntConstant(made, "answer", %d);
        return made;
    }
"""


def test_sharing_is_advised_only_where_the_ptx_is_the_same(project):
    source = """
        __global__ void fill(int *out) {
        #if __CUDA_ARCH__ >= 890
            *out = 2;
        #else
            *out = 1;
        #endif
        }
        extern "C" const int compiled[] = {__CUDA_ARCH_LIST__};
    """
    files = sidecar_package("share", {"a.cu": source}, wheel={"archs": "8.0;8.6;8.9"})
    project.write(files)
    report = project.run("cuda-share-ptx", "src/share:wheel").stdout
    assert re.search(r"compute_86 .* same PTX as compute_80", report)
    assert re.search(r"compute_89 .* differs from compute_80's in src/share/a.cu", report)
    assert float(re.search(r"Sharing saves ([\d.]+) s", report)[1]) > 0
    assert "Check their use in src/share/a.cu" in report
    assert (project.root / "src/share/BUILD").read_text() == files["src/share/BUILD"]

    archs = json.loads(re.search(r"^archs=(.*)", report, re.MULTILINE)[1])
    assert archs == "arch=compute_80,code=[sm_80,sm_86];89-real"
    project.write(sidecar_package("share", {"a.cu": source}, wheel={"archs": archs}))
    assert "SMs 80, 86, 89" in project.package("src/share:wheel").stderr
    assert "No SMs can share more" in project.run("cuda-share-ptx", "src/share:wheel").stdout


def test_targets_ignored_files_and_outside_files_are_inspected_alike(project, tmp_path):
    project.write(sidecar_package("look", {"a.cu": KERNEL}))
    wheel = project.package("src/look:wheel").wheel
    outside = shutil.copy(wheel, tmp_path)
    run = project.run(
        "cuda-inspect", "--json", f"--file={outside}", "src/look:wheel", f"dist/{wheel.name}"
    )
    first, *others = json.loads(run.stdout)
    assert list(first["cubins"]) == ["90"] and others == [first, first]

    table = project.run("cuda-inspect", "dist/look-*.whl").stdout
    assert "look/liblook.so" in table and "H100" in table

    wheel.write_bytes(b"no zip")
    assert "can't be read as a wheel" in project.refused("cuda-inspect", wheel).stderr
    assert "There is no file" in project.refused("cuda-inspect", "dist/absent.whl").stderr


@pytest.mark.parametrize(
    "goal", ["cuda-inspect", "cuda-share-ptx", "cuda-develop", "cuda-compile-commands"]
)
def test_a_goal_given_no_wheel_says_how_to_name_one(project, goal):
    assert f"`pants {goal} //:wheel`" in project.refused(goal, "toolchains:cu131").stderr


def test_clangd_reads_every_file_without_an_error(project):
    sources = {
        "a.cu": '#include <cuda_fp16.h>\n#include <vector>\n#include "tile.cuh"\n' + KERNEL,
        "tile.cuh": "#include <size.h>\n__device__ inline int lane() { return threadIdx.x; }\n",
        "include/size.h": 'static_assert(TILE == 32 && FROM_NVCC, "");\n',
        "host.cpp": "#include <cuda_runtime.h>\n#include <span>\nstd::span<dim3> shapes;\n",
        "plain.c": "#include <stdio.h>\nint class = TILE + EOF;\n",
        "core.c": MODULE % 1,
    }
    library = {
        "sources": ["*.cu", "*.cuh", "include/*", "host.cpp", "plain.c"],
        "include_dirs": ["include"],
        "defines": ["TILE=32"],
        "nvcc_flags": ["--use_fast_math", "-Xptxas", "-v", "-DFROM_NVCC"],
        "host_flags": ["-std=c++20", "-fno-gnu-unique"],
    }
    project.write(
        sidecar_package(
            "edit",
            sources,
            library=library,
            wheel={"dependencies": [":sidecar", ":ext"]},
            more='cuda_extension(name="ext", module="edit._core", sources=["core.c"])',
        )
    )
    options = ("--output=build/compile_commands.json", "--python=3.12", "--cuda=13.1")
    assert project.run("cuda-compile-commands", *options, "src/edit:wheel").compilers == []
    entries = json.loads((project.root / "build/compile_commands.json").read_text())
    files = [entry["file"] for entry in entries]
    assert files == sorted(f"src/edit/{name}" for name in sources if name != "include/size.h")
    (version,) = project.root.glob("dist/cuda-toolchains/cpython-*/include/patchlevel.h")
    assert '"3.12.' in version.read_text()

    # clang's own headers, which clangd needs, are in the second package.
    clangd = f"{conda_env('clangd', 'clang-tools=22', 'clang-22')}/bin/clangd"
    for file in files:
        check = [clangd, f"--check={file}", "--check-locations=false", "--log=verbose"]
        done = subprocess.run(check, cwd=project.root, capture_output=True, text=True)
        assert "Compile command from CDB" in done.stderr and done.returncode == 0, done.stderr
        assert "Dropped diagnostic" not in done.stderr, done.stderr

    refusal = project.refused("cuda-compile-commands", "--cuda=12.4", "src/edit:wheel").stderr
    assert "choose from [13.1]" in refusal


def test_everything_has_help_and_the_reference_is_current(project, tmp_path):
    help_all, reference = tmp_path / "help.json", tmp_path / "reference.md"
    help_all.write_text(project.run("help-all").stdout)
    script = REPOSITORY / "build-support/write_reference.py"
    # It fails, naming them, if a target, field, option or goal has no help.
    subprocess.run([sys.executable, script, "--help-all", help_all, reference], check=True)
    for entry in ("### `cuda_wheel`", "`requires_gpu`", "`memory_budget`", "### `cuda-lock`"):
        assert entry in reference.read_text()
    # Other releases word the types and the inherited fields in their own ways.
    if VERSION == "2.17.1":
        written = (REPOSITORY / "docs/reference.md").read_text()
        assert written == reference.read_text(), "Run `python3 build-support/write_reference.py`."
