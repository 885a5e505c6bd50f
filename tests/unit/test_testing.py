"""The logic behind `pants test`: needs, the choice of a wheel, and the sharing of GPUs."""

import inspect
import os
import subprocess
import sys
import zipfile

import coverage  # pants: no-infer-dep
import pytest
from packaging.requirements import Requirement

from pants_cuda.dependents.wheel_names import versions_in
from pants_cuda.errors import CudaError
from pants_cuda.facts.gpus import GpuModel, GpuNeeds, Machine, parse_capability, shortfall
from pants_cuda.facts.pythons import parse_python
from pants_cuda.plan.tags import Tags, serves
from pants_cuda.testing import choosing, files_tool
from pants_cuda.testing.files_tool import FolderFiles
from pants_cuda.testing.runner import pool, sitecustomize
from pants_cuda.testing.runner.coverage_paths import counterparts, credit_sources
from pants_cuda.testing.runner.install import install
from pants_cuda.testing.runner.layout import SITE
from pants_cuda.testing.runner.orders import (
    SANITIZER_FOUND,
    GpuOrder,
    notice,
    skips_in,
    under_sanitizer,
)
from pants_cuda.testing.this_machine import why_it_cannot_run
from support.packages import python

LINUX = "manylinux_2_28_x86_64"
MARKERS = {"python_full_version": "3.12.0rc1", "python_version": "3.12", "sys_platform": "linux"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [("8.6", (8, 6)), (9.0, (9, 0)), ("10.3", (10, 3)), (120, (12, 0)), ("SM_75", (7, 5))],
)
def test_capabilities_are_read_in_each_spelling(text, expected):
    assert parse_capability(text) == expected


@pytest.mark.parametrize("text", ["", "8", 10, "9.0a", "8.10", "hopper", True, "-8.0", [8, 0]])
def test_other_capabilities_are_refused(text):
    with pytest.raises(CudaError, match="not a compute capability"):
        parse_capability(text)


def test_only_suitable_gpus_count():
    machine = Machine((13, 0), "580", (GpuModel("T4", (7, 5)), GpuModel("B200", (10, 0))), None)
    assert (
        shortfall(machine, GpuNeeds(2, (7, 5))) is shortfall(machine, GpuNeeds(1, (9, 0))) is None
    )
    assert shortfall(machine, GpuNeeds(2, (8, 0))) == (
        "it needs 2 GPUs of compute capability 8.0 or more, and this machine has"
        " 1 x B200 (10.0), 1 x T4 (7.5)"
    )
    assert shortfall(Machine(None, "", (), "no driver"), GpuNeeds()) == "no driver"


def test_a_skip_is_read_back_from_output_and_a_failure_is_not():
    skip = GpuOrder("a/test b.py:c@x=1", shortfall="no GPU: (none)")
    failure = skip._replace(address="d:e", required=True)
    assert skips_in(f"...\n{notice(skip)}\n{notice(failure)}\n") == {skip.address: skip.shortfall}


@pytest.mark.parametrize(
    ("sanitizer", "test", "status"),
    [
        ('"$@"', "exit 0", 0),
        ('"$@"; exit 0', "exit 3", 3),
        ('"$@"; exit 0', "kill -SEGV $$", 139),
        ('"$@"; exit $found', "exit 0", SANITIZER_FOUND),
        ("exit 0", "exit 0", 1),
    ],
)
def test_a_sanitized_test_passes_only_if_both_do(tmp_path, sanitizer, test, status):
    standin = tmp_path / ".cuda-test/standin sanitizer"
    write(tmp_path, {standin: f"#!/bin/sh\nfound=$4\nshift 10\n{sanitizer}\n"})
    standin.chmod(0o755)
    prefix = under_sanitizer(str(standin), "memcheck", ["--leak-check", "full"])
    assert subprocess.run([*prefix, "/bin/sh", "-c", test], cwd=tmp_path).returncode == status


@pytest.mark.parametrize(
    ("tags", "served"),
    [
        (("py3", "none"), ["3.10", "3.13", "3.13t"]),
        (("cp311", "abi3"), ["3.13"]),
        (("cp313", "cp313"), ["3.13"]),
        (("cp313", "cp313t"), ["3.13t"]),
    ],
)
def test_which_pythons_a_wheel_serves(tags, served):
    names = ("3.10", "3.13", "3.13t")
    assert [name for name in names if serves(Tags(*tags), parse_python(name))] == served


@pytest.mark.parametrize(
    ("version", "local", "expected"),
    [
        ("1.0", "cu131", "1.0+cu131"),
        ("v1.0", None, "1.0"),
        ("1.0+git5", "cu131", "1.0+git5.cu131"),
        ("1.0+cu131", "CU131", "1.0+cu131"),
        ("1.0", "cu131-avx2", "1.0+cu131.avx2"),
    ],
)
def test_the_one_matching_wheel_is_taken_from_a_folder(version, local, expected):
    versions = ("1.0", "1.0+cu124", "1.0+cu131", "1.0+git5.cu131", "1.0+cu131.avx2", "0.9", "?")
    tails = (f"py3-none-{LINUX}", "py3-none-win_amd64", f"cp312-cp312-{LINUX}")
    files = [f"{n}-{v}-{t}.whl" for n in ("my_pkg", "my") for v in versions for t in tails]
    wanted = choosing.WantedWheel("My.Pkg", version, local, Tags("py3", "none"), LINUX, "")
    chosen = choosing.choose_file([*files, "odd.whl"], wanted, "dist")
    assert chosen == f"my_pkg-{expected}-py3-none-{LINUX}.whl"


@pytest.mark.parametrize(
    ("machine", "test_from", "reason"),
    [
        (("darwin", "arm64"), "dist", "and this is darwin on arm64"),
        (("linux", "aarch64"), None, "only x86-64 Linux can build it"),
        (("linux", "aarch64"), "dist", None),
    ],
)
def test_a_machine_that_cannot_build_tests_only_what_it_is_given(machine, test_from, reason):
    found = why_it_cannot_run([LINUX, "manylinux_2_28_aarch64"], machine, test_from)
    assert reason in found if reason else found is None


def test_the_output_path_settles_wheels_of_one_name():
    files = [f"{folder}/a-1-py3-none-{LINUX}.whl" for folder in ("new", "old")]
    wanted = choosing.WantedWheel("a", "1", None, Tags("py3", "none"), LINUX, "old/")
    assert choosing.choose_file(files, wanted, "dist") == files[1]
    with pytest.raises(CudaError, match="twice"):
        choosing.choose_file(files, wanted._replace(folder=""), "dist")
    with pytest.raises(CudaError, match=r"no wheel of a 2 .* It has new/a-1"):
        choosing.choose_file(files, wanted._replace(version="2"), "dist")


def test_only_requirements_that_apply_and_are_missing_get_installed():
    lines = ("Num.Py>=2", "six; python_version>'3'", "a; os_name=='nt'", "b; extra=='dev'")
    metadata = "Requires-Python: >=3.12\n" + "".join(f"Requires-Dist: {x}\n" for x in lines)
    needed = choosing.requirements_of(metadata.encode(), MARKERS, Requirement)
    supplied = versions_in(["num_py-2.1rc1-py3-none-any.whl"])
    assert choosing.not_supplied(needed, supplied) == ["six"]
    with pytest.raises(CudaError, match=r"requires Num.Py>=2, and the test's resolve has 1.26"):
        choosing.not_supplied(needed, {"num-py": "1.26"})
    with pytest.raises(CudaError, match=r"requires Python >=3.13"):
        choosing.requirements_of(b"Requires-Python: >=3.13\n", MARKERS, Requirement)


def test_idle_gpus_go_first_and_a_partial_lease_is_given_back(tmp_path):
    def take(count):
        return pool.try_lease(tmp_path, ["a", "b"], count, tests_per_gpu=2)

    held = [take(1), take(1), take(1)]
    assert [list(lease) for lease in held] == [["a"], ["b"], ["a"]]
    assert take(2) == {}
    os.close(held.pop(0)["a"])
    held.append(take(2))
    assert sorted(held[-1]) == ["a", "b"]
    assert take(1) == {}
    for lease in held:
        for descriptor in lease.values():
            os.close(descriptor)


def test_a_test_finds_the_pool_of_its_own_run(tmp_path):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        pool.publish(tmp_path, other.pid, pool.Pool({"GPU-other": "T4"}, 1, None))
        with pytest.raises(CudaError, match="where Pants runs"):
            pool.find(tmp_path)
        other.communicate(b"\n")
    ours = pool.Pool({"GPU-ours": "T4"}, 2, "/driver")
    pool.publish(tmp_path, os.getppid(), ours)
    assert pool.find(tmp_path) == ours
    assert len(list(tmp_path.iterdir())) == 1


def test_damaged_and_changing_files_are_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wheel = tmp_path / "a.whl"
    zipfile.ZipFile(wheel, "w").close()
    hashes = files_tool.hash_files(FolderFiles(str(tmp_path), ("a.whl",)))
    for _ in ("no metadata", "no archive"):
        with pytest.raises(CudaError, match=r"a\.whl is damaged"):
            files_tool.install_wheel_file(str(wheel))
        wheel.write_bytes(b"PK")
    with pytest.raises(CudaError, match=r"a\.whl changed"):
        files_tool.copy_files(hashes)
    with pytest.raises(CudaError, match="not a folder"):
        files_tool.list_files(str(wheel))


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def test_nvidias_libraries_are_where_rpaths_lead_with_the_resolves_first(tmp_path, monkeypatch):
    folder = "nvidia/cu13/lib"
    write(tmp_path, {f"resolve/{folder}/a.so": "resolve", f"wheel/{SITE}/x.py": ""})
    write(tmp_path, {f"wheel/requirements/1/{folder}/{n}.so": "pip" for n in "ab"})
    monkeypatch.setattr(sys, "path", [str(tmp_path / "resolve")])
    install(str(tmp_path / "wheel"), [], [])
    found = {path.name: path.read_text() for path in (tmp_path / "wheel" / SITE / folder).iterdir()}
    assert found == {"a.so": "resolve", "b.so": "pip"}


def test_a_wheels_pth_files_run_as_they_do_once_it_is_installed(tmp_path):
    write(tmp_path, {f"{SITE}/early.py": "print('ran')", f"{SITE}/early.pth": "import early"})
    (tmp_path / "sitecustomize.py").write_text(inspect.getsource(sitecustomize))
    variables = {**install(str(tmp_path), [], []), "PYTHONPATH": str(tmp_path)}
    assert python(tmp_path, "", env=variables) == "ran"


def test_coverage_goes_only_to_sources_with_the_wheels_text(tmp_path):
    site, roots = ".cuda-test/site", [str(tmp_path / "src")]
    write(tmp_path, {f"{site}/p/{name}.py": "x = 1" for name in ("same", "edited", "generated")})
    write(tmp_path, {"src/p/same.py": "x = 1", "src/p/edited.py": "x = 2"})
    measured = [str(tmp_path / "src/p"), "p.same", True]
    assert counterparts(measured, str(tmp_path / site), roots) == [str(tmp_path / site / "p")]

    data = coverage.CoverageData(str(tmp_path / "data"))
    data.add_arcs({f"{site}/p/{name}.py": {(-1, 1)} for name in ("same", "edited", "generated")})
    data.touch_files(["src/p/same.py", "src/p/edited.py", "tests/_pants_cuda/errors.py"])
    credit_sources(str(tmp_path / "data"), str(tmp_path), str(tmp_path / site), roots)
    data = coverage.CoverageData(str(tmp_path / "data"))
    data.read()
    arcs = {file: data.arcs(file) for file in data.measured_files()}
    assert arcs == {"src/p/same.py": [(-1, 1)], "src/p/edited.py": []}
