"""Real wheels, as pip, uv, auditwheel and twine see them."""

import base64
import hashlib
import re
import sys

import pytest

from support import packages
from support.packages import KERNEL, library_in, members, metadata, sidecar_package


@pytest.fixture(scope="module")
def rowops(project):
    project.copy("src/rowops")
    build = """
        cuda_wheel(
            pyproject="../src/rowops/pyproject.toml",
            dependencies=["src/rowops:python", "src/rowops:sidecar"],
            toolchains=["toolchains:cu131"],
            archs="90",
        )
    """
    project.write({"wheels/BUILD": build})
    return project.package("wheels:").wheel


def test_rowops_passes_the_usual_checks_and_explains_a_missing_gpu(rowops, tmp_path):
    wheel = rowops
    assert wheel.name == "rowops-0.1.0+cu131-py3-none-manylinux_2_28_x86_64.whl"
    earned = re.search(
        r'tag: "manylinux_2_(\d+)_x86_64"',
        " ".join(packages.tool("auditwheel", "show", wheel).split()),
    )
    assert int(earned[1]) <= 28
    assert "PASSED" in packages.tool("twine", "check", "--strict", wheel)
    code = f"""
        import ctypes, pathlib, sys
        sys.path += {sys.path!r}
        import numpy, rowops
        ctypes.CDLL(str(next(pathlib.Path(rowops.__file__).parent.glob("librowops*"))))
        try:
            rowops.softmax(numpy.ones((2, 2), "float32"))
        except OSError as error:
            print(error)
    """
    said = packages.python(
        packages.install(wheel, tmp_path), code, env={"CUDA_VISIBLE_DEVICES": ""}
    )
    assert "driver" in said or "GPU" in said


def test_the_runtime_is_bundled_under_a_private_name_with_its_licence(rowops):
    names = members(rowops)
    (runtime,) = (name for name in names if "cudart" in name)
    assert re.fullmatch(r"rowops/libprivate_cudart-\w{8}\.so\.13", runtime)
    assert runtime.partition("/")[2] in library_in(rowops, "rowops/librowops_cuda131.so").needed
    assert b"NVIDIA" in names["rowops-0.1.0+cu131.dist-info/licenses/cuda-runtime/LICENSE"]


def test_a_plain_and_a_specific_sm_both_give_cubins(project):
    project.write(sidecar_package("both", {"k.cu": KERNEL}, wheel={"archs": "10.0;10.0a"}))
    library = library_in(project.package("src/both:wheel").wheel, "both/libboth.so")
    assert (list(library.cubins), library.ptx) == (["100", "100a"], {})


def test_every_spelling_is_the_same_build(project):
    spellings = ["8.0+PTX;9.0a", "9.0a, 8.0+PTX;", ["SM_80", "compute_80", "sm_90a"], "90a-real 80"]
    wheels = set()
    for index, archs in enumerate(spellings):
        project.write(sidecar_package("spelt", {"k.cu": KERNEL}, wheel={"archs": archs}))
        run = project.package("src/spelt:wheel")
        assert not (index and run.compilers)
        wheels.add(run.wheel.read_bytes())
    library = library_in(run.wheel, "spelt/libspelt.so")
    assert (len(wheels), list(library.cubins), list(library.ptx)) == (1, ["80", "90a"], ["80"])


def test_a_virtual_arch_gives_ptx_and_no_cubin(project):
    project.write(sidecar_package("virtual", {"k.cu": KERNEL}, wheel={"archs": "90-virtual"}))
    library = library_in(project.package("src/virtual:wheel").wheel, "virtual/libvirtual.so")
    assert (library.cubins, list(library.ptx)) == ({}, ["90"])


def test_the_driver_is_needed_but_neither_shipped_nor_on_a_path(project):
    source = KERNEL + '#include <cuda.h>\nextern "C" int start() { return cuInit(0); }\n'
    project.write(sidecar_package("drv", {"k.cu": source}, library={"cuda_libs": ["cuda"]}))
    wheel = project.package("src/drv:wheel").wheel
    library = library_in(wheel, "drv/libdrv.so")
    assert "libcuda.so.1" in library.needed
    assert library.rpaths == ["$ORIGIN"]
    assert not [name for name in members(wheel) if "libcuda." in name or "stub" in name]


@pytest.mark.parametrize(
    ("version", "final"), [("1.0", "1.0+cu124"), ("1.0+git5", "1.0+git5.cu124")]
)
def test_names_and_versions_agree_and_install(project, version, final, tmp_path):
    files = sidecar_package("named", {"k.cu": KERNEL}, wheel={"toolchains": ["toolchains:cu124"]})
    files["src/named/pyproject.toml"] = f'[project]\nname = "My.Pkg"\nversion = "{version}"\n'
    project.write(files)
    wheel = project.package("src/named:wheel").wheel
    assert wheel.name == f"my_pkg-{final}-py3-none-manylinux_2_28_x86_64.whl"
    assert f"Name: My.Pkg\nVersion: {final}\n" in metadata(wheel)
    contents = members(wheel)
    record = contents.pop(f"my_pkg-{final}.dist-info/RECORD").decode()
    for name, content in contents.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
        assert f"{name},sha256={digest},{len(content)}" in record.splitlines()
    wanted = ("--no-index", "--find-links", wheel.parent, f"My.Pkg=={final}", "--target")
    packages.tool("pip", "install", *wanted, tmp_path / "pip")
    packages.tool(
        "uv", "pip", "install", "--no-cache", "-p", sys.executable, *wanted, tmp_path / "uv"
    )
    for site in ("pip", "uv"):
        assert (tmp_path / site / "named/libnamed.so").is_file()


def test_files_as_people_save_them_read_like_clean_ones(project):
    clean = {
        "k.CU": '#include "k.h"\n__global__ void k(int *out) { *out = VALUE; }\n',
        "k.h": '#include "deep/value.h"\n',
        "deep/value.h": "#define VALUE \\\n 3\n",
        "README.md": "# Größe ✓\n\nText.\n",
        "pyproject.toml": '[project]\nname = "saved"\nversion = "1"\nreadme = "README.md"\n',
    }
    options = {"library": {"sources": ["*.CU", "*.h"]}}
    project.write(sidecar_package("saved", clean, **options))
    expected = project.package("src/saved:wheel").wheel.read_bytes()
    saved = {name: ("\ufeff" + text.replace("\n", "\r\n")).encode() for name, text in clean.items()}
    project.write(sidecar_package("saved", saved, **options))
    wheel = project.package("src/saved:wheel").wheel
    assert "# Größe ✓" in metadata(wheel)
    assert wheel.read_bytes() == expected


def test_text_in_defines_and_flags_stays_text(project, tmp_path):
    text = "a, b; $(false) `false` 'q' \\\\ % é"
    sources = {
        "with space/k.cu": 'extern "C" const char *from_cuda() { return TEXT "|" FLAG; }\n',
        "h.cpp": 'extern "C" const char *from_cxx() { return TEXT "|" FLAG; }\n',
    }
    library = {
        "sources": ["**/*.cu", "*.cpp"],
        "defines": [f'TEXT="{text}"'],
        "host_flags": [f'-DFLAG="{text}"'],
    }
    project.write(sidecar_package("text", sources, library=library))
    for flag in ("--cuda-staged", "--no-cuda-staged"):
        site = packages.unpack(project.run(flag, "package", "src/text:wheel").wheel, tmp_path)
        code = """
            import ctypes
            library = ctypes.CDLL("text/libtext.so")
            for function in library.from_cuda, library.from_cxx:
                function.restype = ctypes.c_char_p
                print(function().decode())
        """
        said = text.replace("\\\\", "\\")
        assert packages.python(site, code).splitlines() == [f"{said}|{said}"] * 2


def test_python_sources_resources_and_scripts_are_in_the_wheel(project):
    files = sidecar_package(
        "full",
        {
            "h.c": "int h(void) { return 1; }\n",
            "data/table.json": "[]",
            "cli.py": "def main(): ...\n",
        },
        wheel={
            "dependencies": [":python", ":sidecar", ":data"],
            "local_version": "",
            "version": "2.0rc1",
            "output_path": "release",
        },
        more='resources(name="data", sources=["data/*"])\n',
    )
    files["src/full/pyproject.toml"] += (
        'dependencies = ["numpy>=1"]\nscripts = {go = "full.cli:main"}\n'
    )
    project.write(files)
    wheel = project.package("src/full:wheel").wheel
    assert wheel == project.root / "dist/release/full-2.0rc1-py3-none-manylinux_2_28_x86_64.whl"
    contents = members(wheel)
    assert {"full/cli.py", "full/data/table.json", "full/_cuda_loader.py"} < set(contents)
    assert b"go = full.cli:main" in contents["full-2.0rc1.dist-info/entry_points.txt"]
    assert "Requires-Dist: numpy>=1" in metadata(wheel)
