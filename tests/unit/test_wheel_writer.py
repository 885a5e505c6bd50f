from __future__ import annotations

import ast
import base64
import csv
import hashlib
import io
import os
import random
import subprocess
import sys
import tracemalloc
import zipfile
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pytest

from pants_cuda.errors import CudaError
from pants_cuda.sandbox.tool import REFUSED
from pants_cuda.wheel import loaders, zip_writer
from pants_cuda.wheel.init_hook import with_hook
from pants_cuda.wheel.job import PlacedFile
from pants_cuda.wheel.loaders import FIND_DLLS
from pants_cuda.wheel.write_tool import WRITE_WHEEL
from support.native import make_dll, make_elf, make_entry, make_fatbin
from support.tools import run_tool
from support.wheel_requests import WheelRequest

PYPROJECT = """[project]
name = "My.Pkg"
version = "1.0+git5"
readme = {text = "Größe", content-type = "text/markdown"}
license = "MIT"
scripts = {go = "pkg:main"}
"""
SIDECAR = make_elf(
    versioned=[("libc.so.6", "GLIBC_2.28", "fcntl64")],
    fatbin=make_fatbin(cubins=["100", "80"], ptx=["80"]),
)
STEM = "my_pkg-1.0+git5.cu124"


def sample(folder: Path) -> WheelRequest:
    wheel = WheelRequest(folder, pyproject=PYPROJECT)
    project = replace(wheel.job.project, local_version="cu124")
    licenses = (PlacedFile(wheel.source(b"EULA"), "NVIDIA.txt"),)
    wheel.job = replace(wheel.job, project=project, licenses=licenses)
    wheel.file("pkg/__init__.py", b"def main(): pass\n").file("pkg/dätä, 1.txt", b"x")
    return wheel.binary("pkg/libk.so", SIDECAR, cuda=[12, 4], runtime="static")


def run(module: str, *arguments: object) -> str:
    command = [sys.executable, "-m", module, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_names_agree_and_record_verifies(tmp_path: Path) -> None:
    wheel = sample(tmp_path)
    assert asdict(wheel.write()) == {
        "file": f"{STEM}-py3-none-manylinux_2_28_x86_64.whl",
        "size": wheel.path.stat().st_size,
        "cubins": (
            "80",
            "100",
        ),
        "ptx": ("80",),
        "oldest_driver": "525.60.13",
        "warnings": (),
    }
    members = wheel.members()
    assert list(members)[-1] == f"{STEM}.dist-info/RECORD"
    assert b"Version: 1.0+git5.cu124\n" in members[f"{STEM}.dist-info/METADATA"]
    assert members[f"{STEM}.dist-info/licenses/NVIDIA.txt"] == b"EULA"
    *rows, own = csv.reader(members.pop(f"{STEM}.dist-info/RECORD").decode().splitlines())
    assert own == [f"{STEM}.dist-info/RECORD", "", ""]
    assert [row[0] for row in rows] == list(members)
    for path, digest, size in rows:
        expected = base64.urlsafe_b64encode(hashlib.sha256(members[path]).digest()).rstrip(b"=")
        assert (digest, int(size)) == (f"sha256={expected.decode()}", len(members[path]))


@pytest.mark.parametrize("zip64", [False, True])
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_installers_take_it_from_find_links(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, installer: str, zip64: bool
) -> None:
    if zip64:
        monkeypatch.setattr(zip_writer, "ZIP64_FROM", 2000)
    wheel = sample(tmp_path)
    wheel.write()
    command = {
        "pip": ["install", "--isolated", "--platform=manylinux_2_28_x86_64", "--no-deps"],
        "uv": ["pip", "install", "--no-cache", "--no-config", f"--python={sys.executable}"],
    }[installer]
    links = ["--no-index", "--find-links", wheel.path.parent, "--target", tmp_path / "site"]
    run(installer, *command, *links, "my.pkg==1.0")
    assert (tmp_path / "site/pkg/libk.so").read_bytes() == SIDECAR
    assert (tmp_path / "site/bin/go").exists()


def test_auditwheel_and_twine_accept_it(tmp_path: Path) -> None:
    wheel = sample(tmp_path)
    wheel.write()
    verdict = " ".join(run("auditwheel", "show", wheel.path).split())
    assert 'platform tag: "manylinux_2_28_x86_64"' in verdict
    assert "PASSED" in run("twine", "check", "--strict", wheel.path)


def test_libraries_are_the_linkers_bytes(tmp_path: Path) -> None:
    wheel = sample(tmp_path)
    wheel.write()
    assert wheel.members()["pkg/libk.so"] == SIDECAR
    assert Path(wheel.job.binaries[0].source).read_bytes() == SIDECAR


def test_bytes_ignore_folder_order_times_and_modes(tmp_path: Path) -> None:
    one, other = sample(tmp_path / "a"), sample(tmp_path / "b")
    other.job = replace(other.job, files=other.job.files[::-1])
    for path in other.folder.iterdir():
        os.utime(path, (1e9, 1e9))
        path.chmod(0o700)
    assert one.write() == other.write()
    assert one.path.read_bytes() == other.path.read_bytes()


def test_a_wheel_over_its_cap_is_refused(tmp_path: Path) -> None:
    cubin = make_entry("cubin", "90", random.Random(1).randbytes(50_000))
    wheel = WheelRequest(tmp_path).file("pkg/small.py")
    wheel.binary("pkg/libk.so", make_elf(fatbin=make_fatbin(cubin, ptx=["80"])))
    size = wheel.write().size
    assert wheel.write(max_size=size).size == size
    with pytest.raises(CudaError, match="`max_size`") as refusal:
        wheel.write(max_size=size - 1)
    lines = [line.split() for line in str(refusal.value).splitlines()]
    assert lines[2][-1] == "pkg/libk.so"
    assert ["50.0", "kB", "sm_90"] in lines and ["40", "B", "compute_80"] in lines
    assert not wheel.path.exists()


@pytest.mark.parametrize("size", [0, 1, 40_000, 40_001, 120_000, 500_000])
def test_blocks_join_alike_on_any_number_of_cores(
    monkeypatch: pytest.MonkeyPatch, size: int
) -> None:
    monkeypatch.setattr(zip_writer, "BLOCK", 40_000)
    data = (random.Random(1).randbytes(9_000) * 60)[:size]
    files = [io.BytesIO(), io.BytesIO()]
    for file, workers in zip(files, (1, 5)):
        writer = zip_writer.ZipWriter(file, workers)
        assert writer.add("a", data).compressed < 20_000
        writer.finish()
    assert files[0].getvalue() == files[1].getvalue()
    assert zipfile.ZipFile(files[0]).read("a") == data


def test_members_are_streamed(tmp_path: Path) -> None:
    with (tmp_path / "large").open("wb") as file:
        file.truncate(48 << 20)
    tracemalloc.start()
    try:
        stored = zip_writer.ZipWriter(io.BytesIO(), 2).add("a", str(tmp_path / "large"))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert stored.size == 48 << 20
    assert peak < 12 << 20


@pytest.fixture
def rendered(monkeypatch: pytest.MonkeyPatch) -> dict[str, Any]:
    """The arguments that each package's loader is rendered from."""
    calls: dict[str, Any] = {}
    render = loaders.render_loader

    def record(package: str, *arguments: Any, **options: Any) -> str:
        calls[package] = (*arguments, options["system_majors"])
        return render(package, *arguments, **options)

    monkeypatch.setattr(loaders, "render_loader", record)
    return calls


def test_the_loader_offers_sidecars_and_prebuilts(tmp_path: Path, rendered: dict[str, Any]) -> None:
    sidecar = make_elf(needed=["libcublas.so.13", "libcore.so"], rpath="$ORIGIN/..")
    core = make_elf(needed=["libcudart.so.13"], fatbin=make_fatbin(cubins=["50"]))
    wheel = WheelRequest(tmp_path).binary("pkg/libcore.so", core, "runtime", package="pkg")
    wheel.binary("pkg/gpu/libk131.so", sidecar, package="pkg.gpu", cuda=[13, 1], runtime="pip")
    wheel.binary("pkg/gpu/libk_rocm72.so", make_elf(), "prebuilt", package="pkg.gpu")
    nvidia = {f"lib{name}.so.13": ["nvidia/cu13/lib"] for name in ("cublas", "cudart", "cufft")}
    assert wheel.write(nvidia_libs=nvidia).cubins == ()
    assert list(rendered) == ["pkg.gpu"]
    builds, folders, libraries, _ = rendered["pkg.gpu"]
    assert [(b["name"], b["file"], b["backend"], b["version"], b["nvidia"]) for b in builds] == [
        ("k", "libk131.so", "cuda", [13, 1], ["libcudart.so.13", "libcublas.so.13"]),
        ("k_rocm", "libk_rocm72.so", "rocm", [7, 2], []),
    ]
    assert (folders, list(libraries)) == ([], ["libcublas.so.13", "libcudart.so.13"])
    assert b"libk131.so" in wheel.members()["pkg/gpu/_cuda_loader.py"]


def test_the_oldest_driver_is_that_of_the_oldest_choice(tmp_path: Path) -> None:
    wheel = WheelRequest(tmp_path).binary("pkg/libk131.so", SIDECAR, cuda=[13, 1])
    assert wheel.binary("pkg/libk124.so", SIDECAR, cuda=[12, 4]).write().oldest_driver < "530"
    only_ptx = make_elf(fatbin=make_fatbin(ptx=["90"]), exports=["PyInit__core"])
    wheel.binary("pkg/_core.so", only_ptx, "extension", cuda=[13, 1])
    assert wheel.write().oldest_driver == "590.44.01"


def test_a_users_loader_is_not_overwritten(tmp_path: Path) -> None:
    with pytest.raises(CudaError, match="would be overwritten"):
        sample(tmp_path).file("pkg/_cuda_loader.py", b"mine").write()


def extension(folder: Path, path: str, dll: str, **fields: Any) -> WheelRequest:
    wheel = WheelRequest(folder, "win_amd64").binary(dll, make_dll(), "runtime")
    return wheel.extension(path, ["rt.dll"], **fields)


@pytest.mark.parametrize("init", [None, b'"""Doc."""\nfrom . import _cuda_loader\n'])
def test_extensions_get_their_dll_folders_on_import(
    tmp_path: Path, rendered: dict[str, Any], init: bytes | None
) -> None:
    wheel = extension(tmp_path, "pkg/sub/_core.pyd", "pkg.libs/rt.dll")
    (wheel.file("pkg/__init__.py", init) if init else wheel).write()
    assert rendered["pkg"][:2] == ([], ["../pkg.libs", "sub"])
    assert b"add_dll_directories()" in wheel.members()["pkg/__init__.py"].splitlines()[0]
    code = "import sys, pkg; print('pkg._cuda_loader' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], env={"PYTHONPATH": wheel.path})
    assert output.strip() == b"True"


def test_an_extension_beside_its_dlls_needs_no_loader(tmp_path: Path) -> None:
    wheel = extension(tmp_path, "pkg/_core.pyd", "pkg/rt.dll")
    wheel.write()
    assert not any(name.endswith(".py") for name in wheel.members())


def test_an_extension_on_the_systems_runtime_gets_a_loader(
    tmp_path: Path, rendered: dict[str, Any]
) -> None:
    extension(tmp_path, "pkg/_core.pyd", "pkg/rt.dll", cuda=[13, 1], runtime="system").write()
    assert rendered["pkg"][3] == {13}


@pytest.mark.parametrize(
    ("code", "hooked"),
    [(b"ctypes.CDLL(path, winmode=0)", True), (b"from pkg._cuda_loader import load", False)],
)
def test_a_package_with_its_own_loader_gets_its_dll_folders_on_import(
    tmp_path: Path, code: bytes, hooked: bool
) -> None:
    wheel = WheelRequest(tmp_path, "win_amd64").file("pkg/__init__.py").file("pkg/ffi.py", code)
    wheel.binary("pkg/lib/k.dll", make_dll(imports=["cublas64_13.dll"]), package="pkg.lib")
    wheel.write(nvidia_libs={"cublas64_13.dll": ["nvidia/cu13/bin/x86_64"]})
    members = wheel.members()
    assert (b"add_dll_directories" in members["pkg/__init__.py"]) == hooked
    assert (b"extend_path=True" in members.get("pkg/_cuda_loader.py", b"")) == hooked


def test_a_resource_keeps_its_mode(tmp_path: Path) -> None:
    wheel = WheelRequest(tmp_path).file("pkg/data")
    wheel.write(
        files=(*wheel.job.files, PlacedFile(wheel.source(b"#!"), "pkg/tool", executable=True))
    )
    with zipfile.ZipFile(wheel.path) as opened:
        modes = [opened.getinfo(name).external_attr >> 16 for name in ("pkg/data", "pkg/tool")]
    assert modes == [0o100644, 0o100755]


def test_a_top_level_extension_cannot_look_elsewhere(tmp_path: Path) -> None:
    with pytest.raises(CudaError, match="dotted `module`"):
        extension(tmp_path, "_core.pyd", "libs/rt.dll").write()


@pytest.mark.parametrize(
    ("source", "position"),
    [
        (b"", 0),
        (b"# only a comment", 0),
        (b"#!/bin/python\n# coding: latin-1\n@print\ndef f(): '\xe9'\n", 0),
        (b"# coding: latin-1\n'\xe9\xe9'  # doc\nimport a\n", 1),
        ('\ufeff"""Größe\r\n\x0c"""\r\nimport a\r\n'.encode(), 1),
        (b'("doc"\n)\nfrom __future__ import (\n  annotations,\n); import a', 2),
        (b"from __future__ import annotations;\n'not a docstring'\n", 1),
    ],
)
def test_the_hook_follows_the_preamble_and_changes_nothing_else(
    source: bytes, position: int
) -> None:
    hooked = ast.parse(with_hook(source, "x.py", FIND_DLLS))
    compile(hooked, "x.py", "exec")
    assert "add_dll_directories" in ast.dump(hooked.body.pop(position))
    assert ast.dump(hooked) == ast.dump(ast.parse(source))


def test_a_broken_init_is_named() -> None:
    with pytest.raises(CudaError, match=r"x\.py isn't valid Python"):
        with_hook(b"def (", "x.py", FIND_DLLS)


def test_the_tool_refuses_without_a_traceback(tmp_path: Path) -> None:
    wheel = WheelRequest(tmp_path).binary("pkg/libk.so", SIDECAR[:200])
    result = run_tool(WRITE_WHEEL, wheel.job, tmp_path / "sandbox")
    assert result.returncode == REFUSED
    assert result.stderr.startswith("pkg/libk.so (from src:lib) is damaged or cut short")
