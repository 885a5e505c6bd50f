from __future__ import annotations

import io
import os
import tarfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pants_cuda.errors import CudaError
from pants_cuda.facts.lock import Package
from pants_cuda.fetch.recipes import recipe
from pants_cuda.fetch.unpack import atomic_tree, lay_out

LOCK = ".part.partial.lock"

GCC = "gcc14/manylinux_2_28_x86_64"
TRIPLE = "x86_64-conda-linux-gnu"
LIB = f"lib/gcc/{TRIPLE}/14.3.0"
LINKS = {"->": tarfile.SYMTYPE, "=>": tarfile.LNKTYPE}


def write_archive(path: Path, members: dict[str, str]) -> None:
    """In a tarball, `-> x` is a symbolic link and `=> x` a hard one."""
    if path.suffix == ".whl":
        with zipfile.ZipFile(path, "w") as wheel:
            for name, text in members.items():
                wheel.writestr(name, text)
        return
    with tarfile.open(path, "w:bz2") as tar:
        for name, text in members.items():
            entry = tarfile.TarInfo(name)
            if text[:2] in LINKS:
                entry.type, entry.linkname = LINKS[text[:2]], text[3:]
            else:
                entry.size, entry.mode = len(text), 0o4700 if "libexec" in name else 0o600
            tar.addfile(entry, io.BytesIO(text.encode()))


def no_conda(archive: Path, folder: Path) -> None:
    raise AssertionError(archive)


def unpack(folder: Path, part: str, packages: dict[str, dict[str, str]]) -> dict[str, str]:
    archives = []
    for file, members in packages.items():
        write_archive(folder / file, members)
        name, version, _ = file.rsplit("-", 2)
        archives.append((Package("", "", name, version, file, 1, ""), folder / file))
    root = folder / "part"
    with atomic_tree(root) as tree:
        lay_out(archives, recipe(part), tree, no_conda)
    assert all(any(path.iterdir()) for path in root.rglob("*") if path.is_dir())
    return {
        str(p.relative_to(root)): f"-> {os.readlink(p)}" if p.is_symlink() else p.read_text()
        for p in root.rglob("*")
        if p.is_symlink() or p.is_file()
    }


def test_gcc_loses_its_rpath_and_gains_the_old_libstdcxx_and_openmp(tmp_path: Path) -> None:
    cc1 = f"libexec/gcc/{TRIPLE}/14.3.0/cc1"
    packages = {
        "gcc_impl-14.3.0-0.tar.bz2": {
            f"{LIB}/specs": "%{T*} %{!static:-rpath /placeholder/lib} %(post_link)",
            f"{LIB}/libstdc++.so.6.0.33": "new",
            f"{LIB}/libstdc++.a": "new static",
            f"{LIB}/libasan.a": "unused",
            cc1: "compiler",
            f"{cc1}obj": "unused",
            f"{cc1}plus": f"=> {cc1}obj",
            "share/man/gcc.1": "unused",
        },
        "libstdcxx-devel-8.5.0-0.tar.bz2": {
            f"{TRIPLE}/lib/libstdc++.so.6.0.25": "old",
            f"{TRIPLE}/include/c++/vector": "old header",
        },
        "libgomp-14.3.0-0.tar.bz2": {
            "lib/libgomp.so.1.0.0": "gomp",
            "share/licenses/gcc-libs/RUNTIME.LIBRARY.EXCEPTION.gomp_copy": "terms",
        },
    }
    assert unpack(tmp_path, GCC, packages) == {
        f"{LIB}/specs": "%{T*}  %(post_link)",
        f"{LIB}/libstdc++.a": "new static",
        cc1: "compiler",
        f"{cc1}plus": "unused",
        "compat/libstdc++.so": "old",
        "openmp/libgomp.so.1": "gomp",
        "openmp/LICENSE": "terms",
        f"{TRIPLE}/lib/libgomp.so": "-> ../../openmp/libgomp.so.1",
    }
    assert (tmp_path / "part" / cc1).stat().st_mode & 0o7777 == 0o755
    assert (tmp_path / "part" / LIB / "specs").stat().st_mode & 0o7777 == 0o644


@pytest.mark.parametrize(
    ("library", "licence"),
    [
        ("nvidia/cuda_runtime/bin/cudart64.dll", "x.dist-info/License.txt"),
        ("nvidia/cu13/bin/x86_64/cudart64.dll", "x.dist-info/licenses/License.txt"),
    ],
)
def test_both_of_nvidias_layouts_give_one(tmp_path: Path, library: str, licence: str) -> None:
    wheel = {library: "dll", licence: "terms", "nvidia/cu13/include/cuda.h": "unused"}
    found = unpack(tmp_path, "runtime/win_amd64", {"runtime-1-0.whl": wheel})
    assert found == {"lib/cudart64.dll": "dll", "LICENSE": "terms"}


def test_only_links_that_end_inside_the_part_stay(tmp_path: Path) -> None:
    sound = {"bin/real": "program", "bin/alias": "-> real", "lib/gcc/tools": "-> ../../bin"}
    unsound = {
        "bin/absolute": f"-> {tmp_path}",
        "bin/absolute/below/link": "-> x",
        "bin/back-in": "-> ../../tree/bin/real",
        "bin/chained": "-> dangling",
        "bin/dangling": "-> absent",
        "bin/loop": "-> loop",
        "bin/parent": "-> .",
        "libexec/gcc/alone": "-> ../../..",
    }
    assert unpack(tmp_path, GCC, {"gcc-1-0.tar.bz2": {**sound, **unsound}}) == sound
    assert sorted(os.listdir(tmp_path)) == [LOCK, "gcc-1-0.tar.bz2", "part"]


@pytest.mark.parametrize("file", ["odd-1-0.tar.bz2", "odd-1-0.whl"])
def test_a_member_outside_the_package_is_refused(tmp_path: Path, file: str) -> None:
    with pytest.raises(CudaError, match=f"{file}: its member 'bin/../../x' points outside"):
        unpack(tmp_path, GCC, {file: {"bin/good": "", "bin/../../x": ""}})
    assert sorted(os.listdir(tmp_path)) == [LOCK, file]


def test_what_a_killed_run_left_is_cleared(tmp_path: Path) -> None:
    (tmp_path / ".part.partial/tree/stale").mkdir(parents=True)
    found = unpack(tmp_path, "patchelf", {"p-1-0.whl": {"p-1.data/scripts/patchelf": "program"}})
    assert found == {"bin/patchelf": "program"}
    assert os.access(tmp_path / "part/bin/patchelf", os.X_OK)
    assert sorted(os.listdir(tmp_path)) == [LOCK, "p-1-0.whl", "part"]


def test_two_runs_may_stage_one_part_at_once(tmp_path):
    def stage(_):
        with atomic_tree(tmp_path / "part") as tree:
            for name in "abc":
                (tree / name).write_text(name)
                time.sleep(0.01)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(stage, range(3)))
    assert sorted(os.listdir(tmp_path / "part")) == ["a", "b", "c"]
