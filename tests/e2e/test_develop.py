"""`cuda-develop`: the environment, the editable install, and the build for this machine's GPU."""

import subprocess
import sys

from support.built_driver import build_driver
from support.git import git
from support.packages import KERNEL, library_in, sidecar_package, unpack, write_requirement
from support.projects import SETUPTOOLS, module_source, own_build
from support.standin_driver import driver_environment

THIS_PYTHON = "{}.{}".format(*sys.version_info)


def printed_in(folder, venv, code):
    """With the folder first on `sys.path`, and bytecode written as usual."""
    argv = [venv / "bin/python", "-c", code]
    done = subprocess.run(argv, cwd=folder, env={}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_develop_never_replaces_pytorch(project, tmp_path):
    """The PyTorch here is a stand-in: an empty module, with a version."""
    build = """
        cuda_torch(name="torch", version="2.11.0")
        cuda_extension(name="full", module="keep._core", sources=["core.c"], torch_api="full")
        cuda_wheel(name="linked", dependencies=[":full"], torch=[":torch"], pythons=["3.12"])
        cuda_extension(name="plain", module="keep._core", sources=["core.c"])
        cuda_wheel(name="requiring", dependencies=[":plain"], pythons=["3.12"])
    """
    pyproject = '[project]\nname = "keep"\nversion = "1"\ndependencies = ["torch<2.12"]'
    files = {"BUILD": build, "pyproject.toml": pyproject, "core.c": module_source("_core", 1)}
    project.write({f"src/keep/{name}": text for name, text in files.items()})
    nightly, venv = "2.17.0.dev20261201+cu132", tmp_path / "venv"
    write_requirement(tmp_path, "torch", "2.11.0")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (site,) = venv.glob("lib/*/site-packages")
    unpack(write_requirement(tmp_path, "torch", nightly), site)

    for target, needed in (("linked", "torch==2.11.*"), ("requiring", "torch<2.12")):
        links = f"--python-repos-find-links={tmp_path}"
        refusal = project.refused(links, "cuda-develop", f"--venv={venv}", f"src/keep:{target}")
        assert f"has PyTorch {nightly}" in refusal.stderr and needed in refusal.stderr
        assert [path.name for path in site.glob("*.dist-info")] == [f"torch-{nightly}.dist-info"]


def test_develop_builds_one_leg_and_keeps_an_environment_current(project, tmp_path):
    build = f"""
        cuda_extension(name="ext", module="dev._core", sources=["core.c"])
        cuda_wheel(name="wheel", dependencies=[":ext"], pythons=["{THIS_PYTHON}", "3.14t"],
                   platforms=["manylinux_2_28_x86_64", "manylinux_2_28_aarch64"])
        cuda_wheel(name="other", dependencies=[":ext"], pythons=["3.14t"])
        cuda_extension(name="stable", module="dev._core", sources=["core.c"], abi3=True)
        cuda_wheel(name="abi3", dependencies=[":stable"], pythons=["3.10"])
    """
    pyproject = """
        [project]
        name = "dev"
        version = "1.0"
        dependencies = ["pants_cuda_needed"]
        optional-dependencies = {more = ["pants_cuda_extra"]}
    """
    project.write({"src/dev/BUILD": build, "src/dev/pyproject.toml": pyproject})
    write_requirement(tmp_path, "pants_cuda_needed")
    write_requirement(tmp_path, "pants_cuda_extra")
    venv = project.root / "dist/cuda-develop/venv"

    def develop(answer, *options, active=""):
        project.write({"src/dev/core.c": module_source("_core", answer)})
        links = f"--python-repos-find-links={tmp_path}"
        goal = ("cuda-develop", *options, "src/dev:wheel")
        return project.run(links, *goal, env={"VIRTUAL_ENV": str(active)}).stdout

    def answer(requirement):
        code = f"import dev._core, {requirement}; print(dev._core.value)"
        return int(subprocess.check_output([venv / "bin/python", "-I", "-c", code]))

    assert develop(1, f"--python={sys.executable}").startswith("Installed dev-1.0-cp")
    assert answer("pants_cuda_needed") == 1
    assert len(list(venv.parent.glob("dev-*.whl"))) == 1

    again = develop(1, "--extras=more", active=venv)
    assert again.startswith("Already installed") and f"in {venv}" in again
    assert answer("pants_cuda_extra") == 1

    assert develop(2, f"--venv={venv}").startswith("Installed")
    assert answer("pants_cuda_needed") == 2

    options = (f"--venv={tmp_path}/newer", f"--python={sys.executable}", "src/dev:abi3")
    newer = project.run(f"--python-repos-find-links={tmp_path}", "cuda-develop", *options)
    assert newer.stdout.startswith("Installed dev-1.0-cp310-abi3")

    refusal = project.refused("cuda-develop", f"--venv={venv}", "src/dev:other").stderr
    assert f"has Python {THIS_PYTHON}, which is not among 3.14t" in refusal
    refusal = project.refused("cuda-develop", "--venv=src", "src/dev:wheel").stderr
    assert "is not a virtual environment" in refusal


def test_a_flat_project_is_edited_in_place_and_git_sees_nothing(project):
    setup = (
        "from setuptools import Extension, setup\n"
        "setup(name='flat', version='1', packages=['pk', 'named'], package_dir={'named': 'lib'},"
        " ext_modules=[Extension('pk._C', ['c.c'])])\n"
    )
    files = {
        "setup.py": setup,
        "c.c": module_source("_C", 1),
        "pk/__init__.py": "",
        "pk/_C.so": "left by a build in place",
        "lib/__init__.py": "word = 'a'",
    }
    fields = f'build_requirements=["{SETUPTOOLS}"]'
    project.write(own_build("flat", files, fields=fields, wheel=f'pythons=["{THIS_PYTHON}"]'))
    git(project.root, "init")
    git(project.root, "add", "--", ".", ":!dist", ":!.pants.d", ":!.pids")
    git(project.root, "commit", "-m", "All but what Pants writes")
    folder, venv = project.root / "flat", project.root / ".venv"
    goal = ("cuda-develop", "--venv=.venv", f"--python={sys.executable}")

    def values(where=folder):
        return printed_in(where, venv, "import pk._C, named; print(pk._C.value, named.word)")

    assert "as editable" in project.run(*goal, "flat:wheel").stdout
    assert values() == "1 a"
    assert git(project.root, "status", "--porcelain") == ""

    project.write({"flat/lib/__init__.py": "from pk.new import *", "flat/pk/new.py": "word = 'b'"})
    assert values() == "1 b"
    plain = project.run(*goal, "--no-editable", "flat:wheel")
    assert plain.compilers == [] and "editable" not in plain.stdout
    project.write({"flat/pk/new.py": "word = 'c'", "flat/c.c": module_source("_C", 2)})
    assert values(venv) == "1 b"
    project.run(*goal, "flat:wheel")
    project.write({"flat/pk/new.py": "word = 'd'"})
    assert values() == "2 d"


def test_own_targets_are_live_and_built_for_this_machines_gpu(project, tmp_path):
    driver, venv = build_driver(project, tmp_path / "driver"), tmp_path / "an env"
    sources = {"a.cu": KERNEL, "__init__.py": "word = 'a'"}
    project.write(sidecar_package("mine", sources, wheel={"archs": "80-real;90"}))
    goal = ("cuda-develop", f"--venv={venv}", f"--python={sys.executable}", "src/mine:wheel")

    def machine(*capabilities):
        return driver_environment(driver, gpus=[("A GPU", found) for found in capabilities])

    def built():
        (wheel,) = project.root.glob("dist/cuda-develop/mine-*.whl")
        library = library_in(wheel, "mine/libmine.so")
        return list(library.cubins), list(library.ptx)

    run = project.run(*goal, env=machine((8, 6)))
    assert "A GPU (8.6): 80-real with CUDA 13.1" in run.stdout and built() == (["80"], [])
    project.write({"src/mine/__init__.py": "word = 'b'"})
    code = "import mine._cuda_loader as l, mine; l.load('mine').launch; print(mine.word)"
    assert printed_in(project.root / "src", venv, code) == "b"
    assert project.run(*goal, env=machine((8, 6))).compilers == []

    refusal = project.refused(*goal, env=machine((7, 5))).stderr
    assert "field `archs`: nothing in 80-real;90 runs on this machine's A GPU (7.5)" in refusal
    project.run(goal[0], "--archs=75-real", *goal[1:], env=machine((7, 5)))
    assert built() == (["75"], [])
    assert "sees no GPU" in project.run(*goal, env=machine()).stdout
    assert built() == (["80", "90"], ["90"])
