"""What `pants-cuda` makes of its flags, of an environment and of a folder. Pants isn't started."""

import io
import os
import pty
import random
import re
import runpy
import subprocess
import sys
import venv
from pathlib import Path

import pytest
import tomllib

from pants_cuda.cli import wheels
from pants_cuda.cli.arguments import parser
from pants_cuda.cli.build_files import files_for
from pants_cuda.cli.display import show_output
from pants_cuda.cli.environment import Environment
from pants_cuda.cli.launcher import installation_folder
from pants_cuda.cli.packages import known_packages
from pants_cuda.cli.subject import find_subject
from pants_cuda.cli.workspace import copy_project
from pants_cuda.errors import CudaError
from pants_cuda.facts.build_scripts import needs_torch
from pants_cuda.facts.lock import shipped_versions
from pants_cuda.facts.torch_lock import shipped_torch_locks
from pants_cuda.loader.driver import Driver, Gpu
from support.git import git, repository
from support.project import REPOSITORY

KINDS = ("cuda_toolchain", "cuda_torch", "cuda_source", "cuda_project", "cuda_wheel")


@pytest.fixture
def targets(tmp_path, monkeypatch):
    """The BUILD file for these arguments, in a bare environment on a machine with no GPU."""
    real = wheels.read_environment
    bare = Environment("3.11")
    monkeypatch.setattr(
        wheels, "read_environment", lambda p: bare if p == sys.executable else real(p)
    )
    monkeypatch.setattr(wheels, "probe_driver", Driver)
    monkeypatch.chdir(tmp_path)

    def targets(*arguments):
        options, found = parser().parse_args(["build", *arguments]), {}
        subject = find_subject(options, None)
        chosen = wheels.choose_wheels(options, subject)
        text = files_for(tmp_path, subject, chosen, {}, ".", filtered=True)["BUILD"]
        exec(text, dict.fromkeys(KINDS, lambda name, **fields: found.update({name: fields})))
        return found

    return targets


def environment(folder, files):
    venv.create(folder)
    for name, text in files.items():
        file = next(folder.glob("lib/*/site-packages")) / name
        file.parent.mkdir()
        file.write_text(text)
    return str(folder)


def with_torch(version, cuda):
    text = f"__version__ = {version!r}\ndebug = False\ncuda: Optional[str] = {cuda!r}\n"
    return {"torch/version.py": text}


def test_a_known_package_needs_no_flag_on_a_machine_with_gpus(targets, monkeypatch):
    gpus = tuple(Gpu("", capability, "") for capability in ((9, 0), (8, 6), (9, 0)))
    monkeypatch.setattr(wheels, "probe_driver", lambda: Driver((13, 0), gpus))
    found, known = targets("Flash_Attn"), known_packages()["flash-attn"]
    assert found["source"] == {"pypi": f"flash-attn=={known.version}", "sha256": known.sha256}
    assert found["project"] == {"origin": ":source", "env": {"FLASH_ATTENTION_FORCE_BUILD": "TRUE"}}
    assert found["wheel"] == {
        "dependencies": [":project"],
        "toolchains": [":cu130"],
        "torch": [":torch211"],
        "archs": "86-real;90-real",
        "pythons": ["3.11"],
    }


@pytest.mark.parametrize(("driver", "capability"), [((12, 6), (8, 0)), ((13, 0), (7, 0))])
def test_an_older_driver_or_gpu_gets_cuda_12(targets, monkeypatch, driver, capability):
    monkeypatch.setattr(wheels, "probe_driver", lambda: Driver(driver, (Gpu("", capability, ""),)))
    assert targets("xgboost")["wheel"]["toolchains"] == [":cu128"]


def test_with_no_gpu_it_asks_on_a_terminal_and_else_names_the_flag(targets, monkeypatch):
    with pytest.raises(CudaError, match="--archs"):
        targets("xgboost")
    user, terminal = pty.openpty()
    os.write(user, b'"80;90"\n')
    with open(terminal) as given, open(os.dup(terminal), "w") as shown, monkeypatch.context() as m:
        m.setattr(sys, "stdin", given)
        m.setattr(sys, "stderr", shown)
        assert targets("xgboost")["wheel"]["archs"] == "80;90"
        printed = b""
        while b"?" not in printed:
            printed += os.read(user, 1000)
    assert b"Which SMs?" in printed


def test_each_release_of_pytorch_takes_its_own_cuda_or_each_one_of_its_major(targets):
    def pairs(*more):
        found = targets("gsplat", "--archs=90", "--torch=2.9", "--torch=2.11", *more)
        assert found["torch29"] == {"version": "2.9.1"}
        return {t["toolchains"][0]: t["torch"] for t in found.values() if "toolchains" in t}

    assert pairs() == {":cu128": [":torch29"], ":cu130": [":torch211"]}
    assert pairs("--cuda=12.6", "--cuda=13.1") == {":cu126": [":torch29"], ":cu131": [":torch211"]}


@pytest.mark.parametrize(
    ("installed", "cuda", "torch"),
    [
        ("2.10.0+cu128", "12.8", "2.10.0"),
        ("2.9.0+cu126", "12.6", "2.9.0"),
        ("2.10.0+cu130", "13.0", "2.10.0+cu130"),
    ],
)
def test_like_takes_an_environments_python_pytorch_and_cuda(
    targets, tmp_path, installed, cuda, torch
):
    found = targets(
        "gsplat", "--archs=90", "--like", environment(tmp_path / "v", with_torch(installed, cuda))
    )
    wheel = found["wheel"]
    assert found[wheel["toolchains"][0][1:]]["version"].startswith(f"{cuda}.")
    assert found[wheel["torch"][0][1:]] == {"version": torch}
    assert wheel["pythons"] == [f"3.{sys.version_info.minor}"]


def test_like_gives_other_packages_its_cuda_and_no_pytorch(targets, tmp_path):
    runtime = {"r-1.dist-info/METADATA": "Name: nvidia-cuda-runtime-cu12\nVersion: 12.4.127\n"}
    for name, files in (("a", runtime), ("b", with_torch("2.7.0", "12.4"))):
        wheel = targets("xgboost", "--archs=90", "--like", environment(tmp_path / name, files))[
            "wheel"
        ]
        assert wheel["toolchains"] == [":cu124"] and "torch" not in wheel


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({}, "has none"),
        (with_torch("2.11.0+cpu", None), "no release for CUDA"),
        (None, "doesn't run"),
    ],
)
def test_an_environment_that_cannot_be_matched_is_refused(targets, tmp_path, files, said):
    place = str(tmp_path) if files is None else environment(tmp_path / "v", files)
    with pytest.raises(CudaError, match=said):
        targets("gsplat", "--archs=90", "--like", place)


def test_flags_stay_text_and_add_to_the_known_settings(targets):
    rng = random.Random(1)
    for _ in range(50):
        text = "".join(rng.choices("a\"'\\\n=)#%é😀\u2028", k=8))
        flags = (
            "--archs=90",
            f"--env=A={text}",
            f"-Ck={text}",
            "-Ck=2",
            "-Ccmake.define.USE_NCCL=0",
        )
        project = targets("xgboost", *flags)["project"]
        assert project["env"] == {"A": text} and project["config_settings"]["k"] == [text, "2"]
        assert project["config_settings"]["cmake.define.USE_CUDA"] == "ON"
        assert project["config_settings"]["cmake.define.USE_NCCL"] == "0"


@pytest.mark.parametrize(
    ("subject", "said"),
    [
        ("./none", "doesn't exist"),
        (".", "no pyproject.toml"),
        ("a>=1", "NAME==VERSION"),
        ("git+https://x.org/a", "@v1"),
    ],
)
def test_what_is_no_project_is_refused(targets, subject, said):
    with pytest.raises(CudaError, match=said):
        targets(subject, "--archs=90")


@pytest.mark.parametrize(
    ("name", "text", "needed"),
    [
        ("setup.py", "\ufeffimport torch\r\n", True),
        ("setup.py", "def f():\n    from torch.utils import cpp_extension", True),
        ("setup.py", "# import torch\nimport torchy\ninstall_requires = ['torch']", False),
        ("pyproject.toml", 'requires = [\n  "a[b]",\n  "torch>=2",\n]', True),
        ("pyproject.toml", 'requires = ["torch-tools"]\ndependencies = ["torch"]', False),
        ("CMakeLists.txt", "find_package(Torch REQUIRED)", True),
    ],
)
def test_whether_a_build_needs_pytorch(name, text, needed):
    assert needs_torch({name: text.encode()}) is needed


def test_a_build_file_that_exists_is_left_to_its_owner(targets, tmp_path):
    options = parser().parse_args(["init", "xgboost", "--archs=90"])
    subject = find_subject(options, None)
    (tmp_path / "BUILD").touch()
    files = files_for(
        tmp_path, subject, wheels.choose_wheels(options, subject), {}, ".", filtered=False
    )
    assert set(files) == {"pants.toml", "BUILD.pants"}
    assert tomllib.loads(files["pants.toml"])["GLOBAL"]["build_patterns"] == ["BUILD.pants"]


def files_of(folder):
    return sorted(
        str(p.relative_to(folder))
        for p in folder.rglob("*")
        if p.is_file() and ".git" not in p.parts
    )


def test_a_checkouts_copy_has_its_history_its_edits_and_nothing_that_git_ignores(tmp_path):
    top, copy = tmp_path / "top", tmp_path / "work/copy"
    repository(tmp_path / "inner", {"kept.log": "", "deep.h": ""})
    repository(
        top, {"python/setup.py": "", "old.log": "", "gone": ""}, submodules={"sub": "../inner"}
    )
    (top / "link").symlink_to("python/setup.py")
    repository(top, {".gitignore": "*.log\n"}, "v1")
    copy_project(top, tmp_path / "clean/copy", tmp_path)
    assert git(tmp_path / "clean/copy", "describe", "--tags", "--dirty") == "v1"
    for name in ("new.c", "new.log", "env/pyvenv.cfg", "env/a.py", "out/a.whl"):
        (top / name).parent.mkdir(exist_ok=True)
        (top / name).touch()
    (top / "gone").unlink()
    (top / "far").symlink_to(tmp_path / "inner/deep.h")
    before = {path: path.lstat().st_mtime_ns for path in top.rglob("*")}
    assert copy_project(top / "python", copy, top / "out") == "python"
    expected = (
        ".gitignore .gitmodules far link new.c old.log python/setup.py sub/deep.h sub/kept.log"
    )
    assert files_of(copy) == expected.split() and not (copy / "far").is_symlink()
    assert git(copy, "describe", "--tags", "--dirty") == "v1-dirty"
    assert {path: path.lstat().st_mtime_ns for path in top.rglob("*")} == before


def test_any_other_folder_is_copied_whole_but_for_environments_and_circles(tmp_path):
    top = tmp_path / "top"
    repository(tmp_path, {".gitignore": "top\n"})
    for name in ("setup.py", ".gitignore", "a/b.log", ".venv/pyvenv.cfg"):
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text("*.log")
    (top / "a/up").symlink_to(top)
    assert copy_project(top, tmp_path / "work/copy", top) == "."
    assert files_of(tmp_path / "work/copy") == [".gitignore", "a/b.log", "setup.py"]


PRINTED = """\
10:00:00.00 [INFO] Starting: Compile a.cu
10:00:01.00 [INFO] Completed: Compile a.cu
10:00:02.00 [INFO] Sources: 1 of 4, 0 from the cache.
10:00:03.00 [WARN] Mind this.
10:00:04.00 [INFO] Wrote dist/a.whl
""".splitlines(keepends=True)


def test_a_terminal_gets_a_bar_in_place_of_the_steps_and_a_log_gets_lines():
    user, terminal = pty.openpty()
    with open(terminal, "w") as stream:
        show_output(PRINTED, stream, {"dist/": "out/"})
        print("end", file=stream, flush=True)
        shown = b""
        while b"end" not in shown:
            shown += os.read(user, 9999)
    assert b"[######------------------] 1/4 Compile a.cu" in shown
    left = [line.rpartition("\x1b[K")[2] for line in shown.decode().split("\r\n")]
    assert left == ["[WARN] Mind this.", "Wrote out/a.whl", "end", ""]
    show_output(PRINTED, log := io.StringIO(), {"dist/": "out/"})
    assert "\x1b" not in log.getvalue() and "Sources: 1 of 4" in log.getvalue()


def test_the_command_and_the_launcher_share_one_installation_of_pants():
    lines = [
        line
        for line in (REPOSITORY / "pants").read_text().splitlines()
        if re.match("(cli|pins|home)=", line)
    ]
    script = "\n".join((f"here={REPOSITORY}", *lines, "echo $home"))
    assert (
        Path(subprocess.check_output(["bash", "-c", script], text=True).strip())
        == installation_folder()
    )


def test_the_known_packages_are_pinned_and_their_table_is_up_to_date(monkeypatch):
    torches = {None, *(lock.version for lock in shipped_torch_locks())}
    for name, package in known_packages().items():
        assert re.fullmatch("[a-z0-9-]+", name) and package.torch in torches
        assert any(version.startswith(package.cuda or "") for version in shipped_versions())
        for sha256 in (package.sha256, *(download["sha256"] for download in package.downloads)):
            assert re.fullmatch("[0-9a-f]{64}", sha256)
    monkeypatch.setattr(sys, "path", [str(REPOSITORY / "build-support"), *sys.path])
    check = runpy.run_path(str(REPOSITORY / "build-support/check_packages.py"))
    results = check["read_results"]()
    assert results.keys() == known_packages().keys()
    assert check["page_with"](results) == check["PAGE"].read_text()
