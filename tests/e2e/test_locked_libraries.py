"""Libraries from conda-forge and PyPI, by `cuda_locked_library`."""

import json
import re

import pytest

from support.packages import call, library_in, members, metadata, one_library, python, tool, unpack
from support.projects import cmake_project, module_source, own_build

LIBRARIES = """
    cuda_locked_library(
        name="zlib", conda=["zlib==1.3.1", "libzlib==1.3.1"], libraries=["z"], license="Zlib"
    )
    cuda_locked_library(
        name="openssl", conda=["openssl==3.5.4"], libraries=["ssl", "crypto"], license="Apache-2.0"
    )
    cuda_locked_library(
        name="eigen", conda=["eigen==3.4.0"], header_dirs=["include/eigen3"], license="MPL-2.0"
    )
    cuda_locked_library(name="nvtx", pypi=["nvidia-nvtx-cu12==12.4.127"], libraries=["nvToolsExt"])
"""
SOURCES = {
    "sum.c": '#include <zlib.h>\nint sum(void) { return adler32(1, (const Bytef *)"a", 1); }\n',
    "tls.c": "#include <openssl/ssl.h>\nint tls(void) { return !!SSL_CTX_new(TLS_method()); }\n",
    "dot.cpp": """
        #include <Eigen/Core>
        extern "C" int dot() { return Eigen::Vector2i(3, 4).squaredNorm(); }
    """,
}
VALUES = {"sum": str(0x620062), "tls": "1", "dot": "25"}


@pytest.fixture(scope="module", autouse=True)
def locks(project):
    project.write({"third/BUILD": LIBRARIES})
    assert project.run("cuda-lock", "third:").stdout.count("Wrote") == 4
    assert "://" not in (project.root / "third/zlib.lock").read_text()


def test_condas_libraries_ship_under_private_names_with_their_licences(project, tmp_path):
    build = """cuda_shared_library(
        KS, sources=["*.c", "*.cpp"], dependencies=["third:zlib", "third:openssl", "third:eigen"]
    )"""
    project.write(one_library("bundled", SOURCES, build))
    wheel = project.package("src/bundled:wheel").wheel
    assert call(wheel, tmp_path, *VALUES) == VALUES
    shipped = re.findall(r"bundled/lib(\w+)-[0-9a-f]{8}\.so", " ".join(members(wheel)))
    assert sorted(shipped) == ["crypto", "ssl", "z"]
    (ssl,) = (name for name in members(wheel) if "libssl" in name)
    assert "libcrypto.so.3" not in library_in(wheel, ssl).needed
    licensed = set(re.findall(r"/licenses/(\w+)/", " ".join(members(wheel))))
    assert licensed >= {"zlib", "openssl", "eigen"}


@pytest.mark.parametrize("by_cmake", [False, True])
def test_an_external_library_is_needed_and_not_shipped(project, by_cmake):
    lists = """
        cmake_minimum_required(VERSION 3.24)
        project(zuser C)
        find_package(ZLIB REQUIRED)
        add_library(k SHARED sum.c)
        target_link_libraries(k ZLIB::ZLIB)
        install(TARGETS k DESTINATION zuser)
    """
    target = 'cuda_cmake_project(name="k"' if by_cmake else "cuda_shared_library(KS"
    build = f'{target}, sources=["*.c", "*.txt"], dependencies=["third:zlib"])'
    files = {"sum.c": SOURCES["sum.c"], "CMakeLists.txt": lists}
    project.write(one_library("zuser", files, build, 'external_libraries=["libz.so.1"]'))
    wheel = project.package("src/zuser:wheel").wheel
    assert "libz.so.1" in library_in(wheel, "zuser/libk.so").needed
    assert not [name for name in members(wheel) if name.startswith("zuser/libz")]


def test_the_build_is_the_one_that_conda_prefers_or_the_one_that_is_named(project):
    build = """
        cuda_locked_library(name="best", conda=["libblas==3.9.0"], license="BSD-3-Clause")
        cuda_locked_library(name="named", conda=["libblas==3.9.0=*_blis"], license="BSD-3-Clause")
    """
    project.write({"blas/BUILD": build})
    project.run("cuda-lock", "blas:")
    files = [
        json.loads((project.root / f"blas/{name}.lock").read_text())["parts"][0]["packages"][0][
            "file"
        ]
        for name in ("best", "named")
    ]
    assert files[0].endswith("_openblas.conda") and files[1].endswith("_blis.conda")


def test_a_wheels_library_is_required_and_found_where_it_is_installed(project, tmp_path):
    source = '#include <nvToolsExt.h>\nint mark(void) { nvtxMarkA("a"); return 1; }\n'
    build = 'cuda_shared_library(KS, sources=["*.c"], dependencies=["third:nvtx"])'
    project.write(one_library("required", {"a.c": source}, build))
    wheel = project.package("src/required:wheel").wheel
    assert "Requires-Dist: nvidia-nvtx-cu12==12.4.127" in metadata(wheel)
    tool("pip", "install", "--quiet", "--target", tmp_path, "nvidia-nvtx-cu12==12.4.127")
    assert "libnvToolsExt.so.1" in library_in(wheel, "required/libk.so").needed
    assert call(wheel, tmp_path, "mark") == {"mark": "1"}


def test_a_project_that_searches_for_nothing_has_them_as_if_they_were_installed(project, tmp_path):
    setup = """
        from setuptools import Extension, setup
        setup(name="plain", version="1", ext_modules=[Extension("m", ["m.c"], libraries=["z"])])
    """
    source = module_source("m", 'adler32(1, (const Bytef *)"a", 1)', "#include <zlib.h>")
    files, fields = {"setup.py": setup, "m.c": source}, 'dependencies=["third:zlib"]'
    project.write(own_build("plain", files, fields=fields))
    site = unpack(project.package("plain:wheel").wheel, tmp_path)
    assert python(site, "import m; print(m.value)") == VALUES["sum"]
    assert len(list(site.glob("libz-*"))) == 1


def test_cmake_finds_them(project, tmp_path):
    lists = """
        cmake_minimum_required(VERSION 3.24)
        project(found C CXX)
        find_package(ZLIB REQUIRED)
        find_package(OpenSSL REQUIRED)
        find_package(Eigen3 CONFIG REQUIRED)
        add_library(k SHARED sum.c tls.c dot.cpp)
        target_link_libraries(k ZLIB::ZLIB OpenSSL::SSL Eigen3::Eigen)
        # The project puts a copy of one beside its own library.
        install(TARGETS k RUNTIME_DEPENDENCIES PRE_INCLUDE_REGEXES libz PRE_EXCLUDE_REGEXES .*
                LIBRARY DESTINATION found)
    """
    build = """cuda_cmake_project(name="k", sources=["*.c", "*.cpp", "*.txt"],
        dependencies=["third:zlib", "third:openssl", "third:eigen"])"""
    project.write(one_library("found", {**SOURCES, "CMakeLists.txt": lists}, build))
    assert call(project.package("src/found:wheel").wheel, tmp_path, *VALUES) == VALUES


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ('conda=["zlib==1.3.2"], license="Zlib"', "is for other packages than the target names"),
        ('conda=["zlib==1.3.1", "libzlib==1.3.1"], license="BSD"', "field `license`: 'BSD' isn't"),
        ('conda=["zlib==1.3.1=x", "libzlib==1.3.1"], license="Zlib"', "is for other packages"),
        ('conda=["zlib"], license="Zlib"', "field `conda`: 'zlib' is not of the form"),
        ('conda=["zlib==1.3.1", "libzlib==1.3.1"]', "needs the field `license`"),
        (
            'conda=["zlib==1.3.1", "libzlib==1.3.1"], license="Zlib", libraries=["zlib"]',
            "there is no library `zlib`",
        ),
    ],
)
def test_a_mistake_is_named(project, fields, said):
    build = f"""
        cuda_locked_library(name="z", {fields})
        cuda_shared_library(KS, sources=["*.c"], dependencies=[":z"])
    """
    files = {"sum.c": SOURCES["sum.c"], "z.lock": (project.root / "third/zlib.lock").read_bytes()}
    project.write(one_library("wrong", files, build))
    try:
        assert said in project.refused("package", "src/wrong:wheel").stderr
    finally:
        project.write({"src/wrong/BUILD": ""})


def test_a_library_that_is_a_link_in_its_package_is_found_and_ships(project, tmp_path):
    locked = """
        cuda_locked_library(
            name="blas",
            conda=[
                "openblas==0.3.30=pthreads*",
                "libopenblas==0.3.30=pthreads*",
                "libgfortran5==15.2.0",
                "libgcc==15.2.0",
            ],
            libraries=["openblas", "gfortran", "quadmath"],
            license="BSD-3-Clause",
        )
    """
    cmake = """
        project(dots C)
        find_package(BLAS REQUIRED)
        add_library(dots SHARED dots.c)
        target_link_libraries(dots PRIVATE BLAS::BLAS)
        install(TARGETS dots DESTINATION dots)
    """
    source = """
        double ddot_(int *, double *, int *, double *, int *);
        int square(int n) { int one = 1; double x = n; return ddot_(&one, &x, &one, &x, &one); }
    """
    files = cmake_project("dots", cmake, {"dots.c": source}, fields='dependencies=["blas"]')
    project.write({"blas/BUILD": locked, **files})
    project.run("cuda-lock", "blas")
    site = unpack(project.package("dots:wheel").wheel, tmp_path)
    assert (
        python(site, f"import ctypes; print(ctypes.CDLL('{site}/dots/libdots.so').square(7))")
        == "49"
    )
    assert len(list(site.glob("dots/libopenblas*"))) == 1
