"""From shards to a published wheel, by the commands of the workflow that users copy."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support import packages, workflow
from support.loopback import index_server
from support.packages import one_library, sidecar_package
from support.project import REPOSITORY, new_project, nonce

SPECS = ("src/parted::",)
TAKEN = "Take from a shard: "
OWN_TWINE = """\
pip_version = "latest"
enable_resolves = true
resolves = { python-default = "3rdparty/twine.txt" }
resolves_generate_lockfiles = false
invalid_lockfile_behavior = "ignore"

[twine]
install_from_resolve = "python-default"
interpreter_constraints = ["CPython==3.12.*"]
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with new_project(tmp_path_factory.mktemp("project"), config=OWN_TWINE) as project:
        project.write(
            {
                "3rdparty/twine.txt": (REPOSITORY / "3rdparty/requirements.txt").read_text(),
                "3rdparty/BUILD": 'python_requirement(name="twine", requirements=["twine"])\n',
            }
        )
        yield project


@pytest.fixture(scope="module")
def built(project, tmp_path_factory):
    """The runners' temporary folder, the run of each shard, and the assembling run."""
    salt, temp = nonce(), tmp_path_factory.mktemp("runner")
    sources = {f"{name}.c": f"int {name}(void) {{ return {salt}; }}\n" for name in "abc"}
    sources["k.cu"] = f"__global__ void k(int *out) {{ *out = {salt}; }}\n"
    # Pants stores a file of more than 512 KiB in another way, and real objects are that large.
    sources["a.c"] += "char large[1 << 20] = {1};\n"
    project.write(sidecar_package("parted", sources))
    shards = []
    for n in range(3):
        words = workflow.pants_arguments("Compile a share", SPECS, RUNNER_TEMP=temp, SHARD=f"{n}/3")
        shards.append(project.run(*words))
        os.renames(temp / "shard", temp / f"artifacts/shard-{n}")
    os.rename(temp / "artifacts", temp / "parts")
    words = workflow.pants_arguments("Build every wheel", SPECS, RUNNER_TEMP=temp)
    return temp, shards, project.run(*words)


def taken(run):
    return {name.removeprefix(TAKEN) for name in run.ran(TAKEN)}


def test_shards_share_the_compiles_and_the_last_job_takes_them_all(project, built):
    _, shards, last = built
    compiled = [
        name for shard in shards for name in shard.ran("Preprocess", "Compile src", "Assemble")
    ]
    assert [shard.stdout.split()[3] for shard in shards] == ["1", "2", "1"]
    assert len(compiled) == len(set(compiled)) > 5 and set(compiled) <= taken(last)
    assert last.compilers == ["Link libparted.so (CUDA 13.1)"]
    assert last.wheel.read_bytes() == project.package(*SPECS).wheel.read_bytes()


def load_job(folder, **env):
    script = workflow.script_of("Install and load each wheel that suits this machine")
    env = {**os.environ, "UV_PYTHON_DOWNLOADS": "never", "UV_NO_CACHE": "1", **env}
    env["PATH"] = f"{sys.base_prefix}/bin:{env['PATH']}"
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, env=env, capture_output=True)
    return done.returncode, (done.stdout + done.stderr).decode()


def rewritten(wheel, folder, changes):
    """Each change is for the member whose name ends in that way."""
    (folder / "dist").mkdir(parents=True)
    with zipfile.ZipFile(folder / "dist" / wheel.name, "w") as archive:
        for name, content in packages.members(wheel).items():
            changed = (new for end, new in changes.items() if name.endswith(end))
            archive.writestr(name, next(changed, content))
    return folder


def test_the_load_job_imports_modules_with_the_pytorch_that_they_were_built_for(project, tmp_path):
    source = """
        #include <Python.h>
        static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "m", 0, -1};
        PyMODINIT_FUNC PyInit_m(void) { return PyModule_Create(&definition); }
    """
    build = 'cuda_extension(name="k", module="only.m", sources=["m.c"])'
    project.write(one_library("only", {"m.c": source}, build, 'pythons=["3.12"]'))
    wheel = Path(shutil.move(project.package("src/only:wheel").wheel, tmp_path))
    status, printed = load_job(rewritten(wheel, tmp_path / "whole", {}))
    assert status == 0 and "Loaded only/m.cpython-312" in printed, printed
    status, printed = load_job(rewritten(wheel, tmp_path / "text", {".so": "text " * 100}))
    assert status == 1 and "invalid ELF header" in printed

    # Stand-ins for two releases of PyTorch, of which an installer would take the newer.
    for version in ("2.11.0", "2.12.0"):
        packages.write_requirement(tmp_path, "torch", version)
    sbom = json.dumps({"components": [{"name": "torch", "version": "2.11.0"}]})
    folder = rewritten(wheel, tmp_path / "with_torch", {".cdx.json": sbom})
    status, printed = load_job(folder, UV_FIND_LINKS=str(tmp_path), UV_OFFLINE="1")
    assert status == 0 and "+ torch==2.11.0" in printed, printed


def test_the_wheel_is_loaded_indexed_and_released(project, built, tmp_path):
    _, _, last = built
    status, printed = load_job(project.root)
    assert status == 0 and "The check passed." in printed, printed
    assert "Loaded parted/libprivate_cudart" in printed
    workflow.shell_step("Check the sizes", project.root, os.environ)

    # A bare repository stands in for GitHub, and a script for its client.
    client = 'case "$2 $4" in "view ") exit 1;; view*) echo "$PUBLISHED";; *) echo "$@";; esac'
    (tmp_path / "gh").write_text(f"#!/bin/sh\n{client}\n")
    (tmp_path / "gh").chmod(0o755)
    subprocess.run(["git", "init", "--quiet", "--bare", tmp_path / "origin"], check=True)
    for tag in ("v1", "v1-again"):
        runner = tmp_path / tag
        subprocess.run(
            ["git", "clone", "--quiet", tmp_path / "origin", runner / "repo"], check=True
        )
        env = {"RUNNER_TEMP": runner, "GH_REPO": "us/it", "GITHUB_REF_NAME": tag}
        with_tools = {**env, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
        with_tools["PUBLISHED"] = "" if tag == "v1" else last.wheel.name
        workflow.shell_step("Check out the index", runner / "repo", with_tools)
        indexed = project.run(*workflow.pants_arguments("Add the wheels to the index", **env))
        assert indexed.stdout.startswith("Added" if tag == "v1" else "Already has")
        calls = workflow.shell_step("Attach the wheels to the release", project.root, with_tools)
        assert calls.splitlines() == [
            f"release create {tag} --draft --verify-tag --generate-notes",
            *[f"release upload --clobber {tag} dist/{last.wheel.name}"] * (tag == "v1"),
            f"release edit {tag} --draft=false",
        ]
        workflow.shell_step("Publish the index", runner / "repo", with_tools)
    show = ["git", "-C", tmp_path / "origin", "show", "gh-pages:cu131/parted/index.html"]
    link = "https://github.com/us/it/releases/download/v1/parted-1.0%2Bcu131-py3-none-"
    assert link in subprocess.check_output(show, text=True)


def test_publish_uploads_to_an_index_server_that_pip_installs_from(project, built, tmp_path):
    with index_server(tmp_path) as address:
        wheel = {"toolchains": None, "archs": None, "repositories": [address]}
        sources = {"a.c": "int a(void) { return 1; }\n", "LICENSE": "Free.\n"}
        project.write(sidecar_package("sent", sources, wheel=wheel))
        project.write(sidecar_package("kept", sources, wheel={**wheel, "skip_twine": True}))
        login = {"TWINE_USERNAME": "anyone", "TWINE_PASSWORD": "unchecked"}
        project.run("publish", "src::", env=login)
        assert [file.name.split("-")[0] for file in tmp_path.iterdir()] == ["sent"]
        options = ("--index-url", f"{address}/simple", "--target", tmp_path / "site")
        packages.tool("pip", "--isolated", "install", "--no-cache-dir", *options, "sent")
    code = "from sent._cuda_loader import load; print(load('sent').a())"
    assert packages.python(tmp_path / "site", code) == "1"


def test_a_job_that_runs_out_of_time_keeps_what_it_finished(project, built, tmp_path):
    options = ("--shard=0/1", "--minutes=0", f"--output={tmp_path}")
    # Each core compiles one source however late it is, so with four none would be left.
    run = project.run("--process-execution-local-parallelism=1", "cuda-shard", *options, *SPECS)
    assert "has 1 of 4 compiles" in run.stdout
    assert "Time was up with 3 of its share left" in run.stdout
    again = project.run(f"--cuda-shards-from={tmp_path}", "package", *SPECS)
    assert "Compile src/parted/k.cu (CUDA 13.1)" in taken(again)


def test_stale_damaged_and_foreign_results_are_passed_over(project, built, tmp_path):
    # pantsd remembers what it has taken from the first folder.
    temp = tmp_path / "runner"
    shutil.copytree(built[0] / "parts", temp / "parts")

    def holding(source):
        files = (temp / "parts").glob("*/*.zip")
        (file,) = (f for f in files if source.encode() in packages.members(f)["step.json"])
        return file

    damaged, foreign, other = holding("parted/a.c"), holding("parted/b.c"), holding("parted/c.c")
    damaged.write_bytes(damaged.read_bytes()[:-1])
    foreign.unlink()
    foreign.with_name(foreign.name[:-68] + other.name[-68:]).write_bytes(other.read_bytes())
    (temp / "parts/notes.txt").touch()
    project.write({"src/parted/c.c": "int c(void) { return 3; }\n"})
    run = project.run(f"--cuda-shards-from={temp}/parts", "package", *SPECS)
    assert "its sha256 isn't the one in its name" in run.stderr
    assert "it holds another step's files" in run.stderr and "notes.txt" in run.stderr
    assert "c.c (CUDA 13.1)` is from other inputs" in run.stderr
    code = "import ctypes; l = ctypes.CDLL('parted/libparted.so'); print(l.a() == l.b(), l.c())"
    assert packages.python(packages.unpack(run.wheel, tmp_path), code) == "True 3"
