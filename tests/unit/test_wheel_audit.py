from __future__ import annotations

import _ctypes
import ctypes
import shutil
from pathlib import Path
from typing import Any

import pytest

from pants_cuda.binaries.elf_forwarder import forwarder
from pants_cuda.errors import CudaError
from support.native import AARCH64, make_cubin, make_dll, make_elf, make_fatbin
from support.wheel_requests import PYPROJECT, WheelRequest


@pytest.fixture
def linux(tmp_path: Path) -> WheelRequest:
    return WheelRequest(tmp_path)


@pytest.fixture
def windows(tmp_path: Path) -> WheelRequest:
    return WheelRequest(tmp_path, "win_amd64")


def refusal(wheel: WheelRequest, **fields: Any) -> str:
    with pytest.raises(CudaError) as error:
        wheel.write(**fields)
    assert not list(wheel.folder.glob("dist/*"))
    return str(error.value)


@pytest.mark.parametrize("as_resource", [False, True])
@pytest.mark.parametrize(
    "need",
    [
        ("libc.so.6", "GLIBC_2.32", "pthread_sigmask"),
        ("libstdc++.so.6", "GLIBCXX_3.4.26", "_ZNSt10filesystem6statusE"),
    ],
)
def test_symbols_too_new_for_the_policy_are_named(
    linux: WheelRequest, need: tuple[str, str, str], as_resource: bool
) -> None:
    data = make_elf(versioned=[("libc.so.6", "GLIBC_2.28", "fcntl64"), need])
    if as_resource:
        linux.file("pkg/libnew.so", data)
    else:
        linux.binary("pkg/libnew.so", data, "prebuilt")
    message = refusal(linux)
    assert all(word in message for word in ("pkg/libnew.so", "manylinux_2_28_x86_64", *need))
    assert "fcntl64" not in message


def test_what_the_system_driver_and_nvidia_supply(linux: WheelRequest) -> None:
    needed = ["ld-linux-x86-64.so.2", "libm.so.6", "libcuda.so.1", "libcublas.so.13", "libvk.so.1"]
    linux.binary("pkg/libk.so", make_elf(needed=needed))
    nvidia = {"libcublas.so.13": ["nvidia/cu13/lib"]}
    assert "libcublas.so.13" in refusal(linux, external=["libvk.so*"])
    message = refusal(linux, nvidia_libs=nvidia)
    assert all(word in message for word in ("libvk.so.1", "src:lib", "`external_libraries`"))
    assert linux.write(nvidia_libs=nvidia, external=["libvk.so*"]).warnings == ()


@pytest.mark.parametrize(
    ("path", "rpath"),
    [
        ("pkg/sub/libk.so", "$ORIGIN/../../pkg.libs"),
        ("pkg/libk.so", "$ORIGIN:${ORIGIN}/../pkg.libs/"),
        ("pkg.libs/libk.so", "$ORIGIN"),
        ("libk.so", "$ORIGIN/pkg.libs"),
    ],
)
def test_a_bundled_library_must_be_reachable(tmp_path: Path, path: str, rpath: str) -> None:
    def wheel(name: str, rpath: str) -> WheelRequest:
        request = WheelRequest(tmp_path / name).binary("pkg.libs/librt.so", make_elf(), "runtime")
        return request.binary(path, make_elf(needed=["librt.so"], rpath=rpath))

    assert wheel("good", rpath).write().warnings == ()
    advice = refusal(wheel("bad", "$ORIGIN/other")).split("'")[-2]
    assert wheel("advised", advice).write().warnings == ()


@pytest.mark.parametrize("rpath", ["/opt/gcc/lib", "$ORIGIN/stubs", "$ORIGIN:", "lib", "$ORIGINAL"])
def test_an_rpath_to_the_build_machine_or_to_stubs_is_refused(
    linux: WheelRequest, rpath: str
) -> None:
    assert "has the RPATH" in refusal(
        linux.binary("pkg/libk.so", make_elf(rpath=rpath), "prebuilt")
    )


@pytest.mark.parametrize(
    ("name", "soname"),
    [("libcuda.so", None), ("libcuda-0123abcd.so.1", None), ("libinnocent.so", "libcuda.so.1")],
)
def test_the_driver_never_ships(linux: WheelRequest, name: str, soname: str | None) -> None:
    assert "driver or its stub" in refusal(linux.file(f"pkg/{name}", make_elf(soname=soname)))


def test_the_windows_driver_never_ships(windows: WheelRequest) -> None:
    assert "driver or its stub" in refusal(windows.file("pkg/x.dll", make_dll(name="NVCUDA.dll")))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (make_elf(machine=AARCH64), "is ELF for aarch64"),
        (make_dll(), "is PE for x86_64"),
        (make_elf(needed=["/opt/libx.so"]), "by its path"),
        (make_elf(needed=["libpython3.12.so.1.0"]), "without libpython"),
        (make_elf(needed=["libz.so.1"], imports=["zcalloc"]), "zcalloc"),
        (make_elf(needed=["libk.so.1"], soname="libk.so.1"), "Name that file libk.so.1"),
    ],
    ids=["machine", "format", "path", "python", "banned", "soname"],
)
def test_other_elf_faults(linux: WheelRequest, data: bytes, message: str) -> None:
    assert message in refusal(linux.binary("pkg/libk.so", data))


def test_aarch64_has_its_own_policy(tmp_path: Path) -> None:
    data = make_elf(machine=AARCH64, versioned=[("ld-linux-aarch64.so.1", "GLIBC_2.17", "guard")])
    answer = WheelRequest(tmp_path, "manylinux_2_28_aarch64").binary("pkg/libk.so", data).write()
    assert answer.file == "pkg-1.0-py3-none-manylinux_2_28_aarch64.whl"


@pytest.mark.parametrize(
    ("data", "cure"),
    [
        (make_elf(executable_stack=True), "noexecstack"),
        (make_elf(executable_stack=None), "noexecstack"),
        (make_elf(page=16), "max-page-size=4096"),
        (make_elf(flags=0x40), "nodlopen"),
        (make_elf(flags=0x8000000), "is a program"),
    ],
    ids=["stack", "no stack header", "alignment", "nodlopen", "pie"],
)
def test_a_library_that_would_not_load_is_refused(
    linux: WheelRequest, data: bytes, cure: str
) -> None:
    assert cure in refusal(linux.binary("pkg/libk.so", data, "prebuilt"))


def test_aarch64_must_fit_pages_of_64_kib(tmp_path: Path) -> None:
    wheel = WheelRequest(tmp_path, "manylinux_2_28_aarch64")
    wheel.binary("pkg/libk.so", make_elf(machine=AARCH64, page=4096), "prebuilt")
    assert "max-page-size=65536" in refusal(wheel)


def test_a_bundled_library_has_the_versions_that_are_needed_of_it(linux: WheelRequest) -> None:
    linux.binary("pkg/libx.so", make_elf(defines=["libx.so", "X_1"]), "prebuilt")
    linux.binary("pkg/libk.so", make_elf(versioned=[("libx.so", "X_2", "f")], rpath="$ORIGIN"))
    assert "needs X_2 of pkg/libx.so" in refusal(linux)


@pytest.mark.parametrize(
    ("path", "function", "fits"),
    [
        ("pkg/_fast.abi3.so", "PyInit_fast", False),
        ("pkg/_fast.abi3.so", "PyInit__fast", True),
        ("pkg/sub/__init__.abi3.so", "PyInit_sub", True),
        ("pkg/lančmít.abi3.so", "PyInitU_lanmt_2sa6t", True),
    ],
)
def test_a_module_has_the_init_function_of_its_name(
    linux: WheelRequest, path: str, function: str, fits: bool
) -> None:
    linux.binary(path, make_elf(exports=[function]), "extension")
    if fits:
        assert linux.write(python_tag="cp310", abi_tag="abi3").warnings == ()
    else:
        assert "will call PyInit__fast, and it has PyInit_fast" in refusal(linux)


@pytest.mark.parametrize(
    ("minors", "tags", "required", "fits"),
    [
        (["11"], ("py3", "none"), "", False),
        (["11"], ("cp311", "abi3"), "", False),
        (["11"], ("cp312", "cp312"), "", False),
        (["11"], ("cp311", "cp311t"), "", False),
        (["11"], ("cp311", "cp311"), "", True),
        (["11", "12"], ("py3", "none"), ">=3.11", False),
        (["11", "12"], ("py3", "none"), ">=3.11.2,<3.13", True),
    ],
)
def test_a_module_for_one_python_serves_every_python_that_installs_the_wheel(
    tmp_path: Path, minors: list[str], tags: tuple[str, str], required: str, fits: bool
) -> None:
    wheel = WheelRequest(tmp_path, pyproject=f'{PYPROJECT}requires-python = "{required or ">=3"}"')
    for minor in minors:
        wheel.file(f"pkg/m.cpython-3{minor}-x86_64-linux-gnu.so", make_elf(exports=["PyInit_m"]))
    fields = {"python_tag": tags[0], "abi_tag": tags[1]}
    if fits:
        assert wheel.write(**fields).warnings == ()
    else:
        assert "for Python 3.11 alone" in refusal(wheel, **fields)


def test_a_module_that_names_no_python_is_refused(linux: WheelRequest) -> None:
    linux.file("pkg/m.so", make_elf(exports=["PyInit_m"]))
    assert "doesn't say for which Python" in refusal(linux)


@pytest.mark.parametrize(
    ("given", "needed", "shipped"),
    [
        (["libt.so", "libt.so.2", "libt.so.2.5"], ["libt.so.2"], "libt.so.2"),
        (["libt.so.2.5"], ["libt.so.2"], "libt.so.2"),
        (["libt.so", "libt.so.2", "libt.so.2.5"], [], "libt.so"),
    ],
)
def test_a_library_and_its_links_ship_once(
    linux: WheelRequest, given: list[str], needed: list[str], shipped: str
) -> None:
    for name in given:
        linux.binary(f"pkg/{name}", make_elf(soname="libt.so.2"), "prebuilt", package="pkg")
    linux.binary("pkg/libk.so", make_elf(needed=needed, rpath="$ORIGIN")).write()
    aliases = dict.fromkeys(given, forwarder(shipped, "x86_64"))
    files = {name[4:]: text for name, text in linux.members().items() if "libt" in name}
    assert files == {**aliases, shipped: make_elf(soname="libt.so.2")}
    assert f"file='{shipped}'".encode() in linux.members()["pkg/_cuda_loader.py"]


def test_two_libraries_with_one_soname_are_refused_if_both_are_needed(linux: WheelRequest) -> None:
    for folder in "ab":
        linux.binary(f"{folder}/libu.so", make_elf(soname="libu.so", exports=[folder]), "prebuilt")
    linux.binary("a/libk.so", make_elf(needed=["libu.so"], rpath="$ORIGIN"))
    (warning,) = linux.write().warnings
    assert "a/libu.so and b/libu.so are different builds" in warning
    shutil.rmtree(linux.folder / "dist")
    linux.binary("b/libo.so", make_elf(needed=["libu.so"], rpath="$ORIGIN"), load_name="other")
    assert "a/libu.so and b/libu.so are different builds" in refusal(linux)


def test_each_name_of_a_library_opens_the_one_copy(tmp_path) -> None:
    (tmp_path / "libt.so.2").symlink_to(_ctypes.__file__)
    (tmp_path / "libt.so").write_bytes(forwarder("libt.so.2", "x86_64"))
    opened = (ctypes.CDLL(str(tmp_path / name)).PyInit__ctypes for name in ("libt.so", "libt.so.2"))
    assert len({ctypes.cast(function, ctypes.c_void_p).value for function in opened}) == 1


def test_an_empty_wheel_is_refused(linux: WheelRequest) -> None:
    assert "would be empty" in refusal(linux)


@pytest.mark.parametrize(
    ("files", "root"),
    [
        (["python/native/__init__.py"], "python"),
        (["bindings/py/native/sub/a.py"], "bindings/py"),
        (["src/pkg/__init__.py"], "src"),
        (["native/__init__.py", "tools/native/a.py"], None),
        (["front/__init__.py", "front/native/a.py"], None),
        (["namespace/pkg/__init__.py"], None),
    ],
)
def test_a_package_below_a_missing_source_root_is_refused(
    linux: WheelRequest, files: list[str], root: str | None
) -> None:
    linux.binary("native/libk.so", make_elf(), package="native")
    for path in files:
        linux.file(path)
    if root:
        assert f"Make `{root}` a source root" in refusal(linux)
    else:
        assert linux.write().warnings == ()


def test_a_cubin_resource_is_only_data(linux: WheelRequest) -> None:
    linux.file("pkg/k.cubin", make_cubin()).write()
    assert linux.members()["pkg/k.cubin"] == make_cubin()


@pytest.mark.parametrize(
    ("asked", "missing"),
    [
        ({"cubins": ["90a", "100f", "103"], "ptx": ["80"]}, None),
        ({"cubins": ["90"]}, "sm_90"),
        ({"cubins": ["120f"]}, "sm_120f"),
        ({"cubins": ["80"]}, "sm_80"),
        ({"ptx": ["120"]}, "compute_120"),
    ],
)
def test_the_sms_asked_for_are_present(
    linux: WheelRequest, asked: dict[str, Any], missing: str | None
) -> None:
    cubins = ["90a", "100f", "103f", "120"]
    linux.binary("pkg/libk.so", make_elf(fatbin=make_fatbin(cubins=cubins, ptx=["80"])), **asked)
    if missing:
        assert f"code for {missing}, but has sm_90a, sm_100f" in refusal(linux)
    else:
        assert linux.write().cubins == tuple(cubins)


def test_dll_imports(windows: WheelRequest) -> None:
    system = ["KERNEL32.dll", "api-ms-win-crt-heap-l1-1-0.dll", "VCRUNTIME140.dll", "nvcuda.dll"]
    imports = [*system, "CORE.DLL", "cublas64_13.dll", "Vulkan-1.dll"]
    windows.binary("pkg/k.dll", make_dll(imports=imports)).file("pkg/core.dll", make_dll())
    nvidia = {"cublas64_13.dll": ["nvidia/cu13/bin/x86_64"]}
    assert "needs Vulkan-1.dll" in refusal(windows, nvidia_libs=nvidia)
    assert windows.write(nvidia_libs=nvidia, external=["vulkan-*.dll"]).warnings == ()


def test_a_bundled_dll_has_the_functions_that_are_imported(windows: WheelRequest) -> None:
    windows.binary("pkg/k.dll", make_dll(imports={"CORE.dll": ["old", "new", 7]}))
    windows.file("pkg/core.dll", make_dll(exports=["old"]))
    assert "needs new of pkg/core.dll" in refusal(windows)


def test_cpython_ships_no_cpp_library(windows: WheelRequest) -> None:
    message = refusal(windows.binary("pkg/k.dll", make_dll(delayed=["MSVCP140.dll"])))
    assert "Visual C++ Redistributable" in message


@pytest.mark.parametrize(
    ("kind", "abi", "dll", "fault"),
    [
        ("extension", "cp312", "python312.dll", None),
        ("extension", "cp313t", "python313t.dll", None),
        ("extension", "abi3", "python3.dll", None),
        ("extension", "abi3", "python312.dll", "against python3.dll"),
        ("extension", "cp313t", "python313.dll", "against python313t.dll"),
        ("sidecar", "none", "python3.dll", "isn't an extension module"),
    ],
)
def test_the_python_dll_matches_the_tag(
    windows: WheelRequest, kind: str, abi: str, dll: str, fault: str | None
) -> None:
    windows.binary("pkg/_core.pyd", make_dll(imports=[dll], exports=["PyInit__core"]), kind)
    if fault:
        assert fault in refusal(windows, abi_tag=abi)
    else:
        assert f"-{abi}-win_amd64" in windows.write(abi_tag=abi).file


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["pkg/a.py", "pkg/a.py"], "differ, but both would be pkg/a.py"),
        (["pkg/a.py", "pkg/A.py"], "ignores case"),
        (["pkg/a.py", "PKG/b.py"], "ignores case"),
        (["pkg/a", "pkg/a/b"], "both a file and a folder"),
        (["pkg/a/b", "pkg/a"], "both a file and a folder"),
        (["../a.py"], "can't be a path"),
        (["/a.py"], "can't be a path"),
        (["a\nb.py"], "can't be a path"),
        (["pkg/aux.py"], "Windows can't create"),
        (["other-1.dist-info/METADATA"], "dist-info"),
    ],
)
def test_bad_paths(windows: WheelRequest, paths: list[str], message: str) -> None:
    for index, path in enumerate(paths):
        windows.file(path, b"%d" % index)
    assert message in refusal(windows)


def test_equal_members_merge_and_case_matters_on_linux(linux: WheelRequest) -> None:
    linux.file("pkg/a.py", b"1").file("pkg/a.py", b"1").file("pkg/A.py", b"2").write()
    assert list(linux.members())[:3] == ["pkg/A.py", "pkg/a.py", "pkg-1.0.dist-info/METADATA"]
