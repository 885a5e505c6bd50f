"""The licences of what is compiled into a wheel, and its bill of materials."""

import json
import re

from packageurl import PackageURL
from packaging.metadata import Metadata

from support.packages import KERNEL, members, metadata, one_library

PYPROJECT = '[project]\nname = "noted"\nversion = "1"\nlicense = "MIT OR Zlib"\n'
CUDA = 'toolchains=["toolchains:cu131"], archs="90-real"'


def notices(project, files, build, wheel):
    """The licence texts by their paths, and the wheel."""
    project.write(
        {**one_library("noted", files, build, wheel), "src/noted/pyproject.toml": PYPROJECT}
    )
    built = project.package("src/noted:wheel").wheel
    found = members(built)
    texts = {
        n.partition("/licenses/")[2]: t.decode() for n, t in found.items() if "/licenses/" in n
    }
    assert sorted(Metadata.from_email(metadata(built)).license_files) == sorted(texts)
    (sbom,) = (json.loads(text) for name, text in found.items() if name.endswith(".cdx.json"))
    for part in (*sbom["components"], *sbom["metadata"]["tools"]["components"]):
        assert PackageURL.from_string(part["purl"]).to_string() == part["purl"]
    return texts, built


def test_cub_has_a_notice_only_where_a_source_includes_it(project):
    build = 'cuda_shared_library(KS, sources=["k.cu"])'
    texts, _ = notices(project, {"k.cu": KERNEL}, build, CUDA)
    assert list(texts) == ["cuda-runtime/LICENSE"]
    texts, wheel = notices(project, {"k.cu": f"#include <cub/version.cuh>\n{KERNEL}"}, build, CUDA)
    assert "Duane Merrill" in texts["cccl/LICENSE"]
    assert re.search(r"Expression: \(MIT OR Zlib\) AND Apache-2.0 .* BSD-3-Clause", metadata(wheel))


def test_a_windows_wheel_has_mingws_notice_and_a_runtime_named_by_its_version(project):
    build = 'cuda_shared_library(KS, sources=["k.cu"])'
    texts, wheel = notices(project, {"k.cu": KERNEL}, build, f'{CUDA}, platforms=["win_amd64"]')
    assert "Zope Public License" in texts["mingw-w64/COPYING"] and "ZPL-2.1" in metadata(wheel)
    assert "noted/cudart64_13_1_80.dll" in members(wheel)


def test_build_requirements_bring_their_notices(project):
    source = "#include <Python.h>\nPyMODINIT_FUNC PyInit_m() { return 0; }"
    build = """cuda_extension(name="k", module="noted.m", sources=["m.cpp"],
        build_requirements=["nanobind==2.9.2", "pybind11==2.13.6"])"""
    texts, wheel = notices(project, {"m.cpp": source}, build, 'pythons=["3.12"]')
    assert "Wenzel Jakob" in texts["nanobind/LICENSE"] and "pybind11/LICENSE" in texts
    assert "Permission is hereby granted" in texts["robin-map/LICENSE"]
    assert "Expression: (MIT OR Zlib) AND BSD-3-Clause AND MIT\n" in metadata(wheel)


def test_nvjitlink_ships_with_a_text_that_lists_it(project):
    build = 'cuda_shared_library(KS, sources=["k.c"], cuda_libs=["nvjitlink"])'
    texts, _ = notices(project, {"k.c": "int f;"}, build, f'{CUDA}, bundle_libs=["nvjitlink"]')
    assert "libnvJitLink.so" in texts["nvjitlink/cuda-toolkit/LICENSE"]
