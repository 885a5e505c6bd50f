"""Writes the locks that the plugin ships. Run it with 3rdparty/requirements.txt installed:

PYTHONPATH=pants-plugins python build-support/lock_toolchains.py [--cache=FOLDER] [NAME...]

A name is that of a file below facts/locks, less `.json`, such as 13.1.1 or torch/2.11.0. With
none, all are written.
"""

from __future__ import annotations

import argparse
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from pip._internal.models.index import PyPI

from pants_cuda.errors import CudaError
from pants_cuda.facts.lock import Lock, Part, builtin_lock, dump_lock
from pants_cuda.facts.torch_lock import dump_torch_lock
from pants_cuda.fetch.catalog import Catalog
from pants_cuda.fetch.fetcher import Fetcher
from pants_cuda.fetch.resolve import resolve_libraries, resolve_toolkit
from pants_cuda.fetch.settings import Network
from pants_cuda.fetch.torch_resolve import resolve_torch

ROOT = Path(__file__).resolve().parent.parent
LOCKS = ROOT / "pants-plugins/pants_cuda/facts/locks"

TOOLKITS = (
    "12.1.1",
    "12.4.1",
    "12.6.3",
    "12.8.1",
    "12.9.1",
    "13.0.2",
    "13.1.1",
    "13.2.2",
    "13.5.1",
)
# For each CUDA major, those of the oldest PyTorch on PyPI, so that a wheel installs beside any.
LIBRARIES = {
    "libraries12": {"cudnn": "9.10.2.21", "nccl": "2.27.5", "cusparselt": "0.7.1"},
    "libraries13": {"cudnn": "9.19.0.56", "nccl": "2.28.9", "cusparselt": "0.8.0"},
}
CUTLASS = {"cutlass": "4.2.0.0"}
TORCHES = (
    "2.7.0 2.7.1 2.8.0 2.9.0 2.9.1 2.10.0 2.11.0 2.12.0 2.12.1 2.13.0 2.14.0 2.14.1 2.15.0 2.16.0"
)
X86_64, AARCH64, WINDOWS = "manylinux_2_28_x86_64", "manylinux_2_28_aarch64", "win_amd64"

# A pin is subdir/name-version-build. The bootstrap builds of binutils need no libzstd.
X86_64_BASE = [
    "linux-64/binutils_impl_linux-64-2.45.1-bootstrap_h59bd682_2",
    "linux-64/ld_impl_linux-64-2.45.1-bootstrap_ha15bf96_2",
    "noarch/sysroot_linux-64-2.28-h4ee821c_9",
    "noarch/kernel-headers_linux-64-4.18.0-he073ed8_9",
    "linux-64/libstdcxx-ng-8.5.0-hb70a093_19",
]
AARCH64_BASE = [
    "linux-64/binutils_impl_linux-aarch64-2.45-bootstrap_h09e39ce_5",
    "linux-64/ld_impl_linux-aarch64-2.45-bootstrap_h36a53d3_5",
    "noarch/sysroot_linux-aarch64-2.28-h585391f_9",
    "noarch/kernel-headers_linux-aarch64-4.18.0-h05a177a_9",
    "linux-64/libstdcxx-devel_linux-aarch64-8.5.0-hcdb563f_17",
    "linux-aarch64/libgomp-15.2.0-h8acb6b2_18",
]
MINGW = "12.0.0.r4.gg4f2fc60ca"
WINDOWS_BASE = [
    "linux-64/binutils_impl_win-64-2.45.1-bootstrap_h811da85_2",
    "linux-64/ld_impl_win-64-2.45.1-bootstrap_hbf97536_2",
    f"noarch/m2w64-sysroot_win-64-{MINGW}-h707e725_10",
    f"noarch/mingw-w64-ucrt-x86_64-crt-git-{MINGW}-h707e725_10",
    f"noarch/mingw-w64-ucrt-x86_64-headers-git-{MINGW}-h707e725_10",
    f"noarch/mingw-w64-ucrt-x86_64-winpthreads-git-{MINGW}-h707e725_10",
    "noarch/mingw-w64-ucrt-x86_64-windows-default-manifest-6.4-hd6d0fc0_7",
    "win-64/libgomp-15.2.0-h8ee18e1_18",
    "win-64/libgcc-15.2.0-h8ee18e1_18",
    f"win-64/libwinpthread-{MINGW}-h57928b3_10",
]


def gcc(target: str, version: str, builds: str) -> list[str]:
    names = ("linux-64/gcc_impl", "linux-64/gxx_impl", "noarch/libgcc-devel")
    pairs = zip((*names, "noarch/libstdcxx-devel"), builds.split())
    return [f"{name}_{target}-{version}-{build}" for name, build in pairs]


HOST = {
    f"gcc12/{X86_64}": [
        *gcc("linux-64", "12.4.0", "h26ba24d_2 h3ff227c_2 h1762d19_102 h1762d19_102"),
        "linux-64/libgomp-12.4.0-h767d61c_2",
        *X86_64_BASE,
    ],
    f"gcc13/{X86_64}": [
        *gcc("linux-64", "13.4.0", "he2fa53e_18 h6a38259_18 hd1d28cc_118 h6963c3b_118"),
        "linux-64/libgomp-13.4.0-he0feb66_18",
        *X86_64_BASE,
    ],
    f"gcc14/{X86_64}": [
        *gcc("linux-64", "14.3.0", "hbdf3cc3_18 h2185e75_18 hf649bbc_118 h9f08a49_118"),
        "linux-64/libgomp-14.3.0-he0feb66_18",
        *X86_64_BASE,
    ],
    f"gcc14/{AARCH64}": [
        *gcc("linux-aarch64", "14.3.0", "h5aab4ac_18 h584b346_18 h8c5ef91_18 h0da540a_18"),
        *AARCH64_BASE,
    ],
    f"gcc13/{WINDOWS}": [
        *gcc("win-64", "13.4.0", "hca7e0bd_18 hecd9d88_18 h49d8448_18 hf83c6e4_18"),
        *WINDOWS_BASE,
    ],
    f"gcc14/{WINDOWS}": [
        *gcc("win-64", "14.3.0", "h22572e9_18 h8d1ef71_18 hd2fb408_18 hd91c1df_18"),
        *WINDOWS_BASE,
    ],
}

# The release, then its builds for x86-64, aarch64 and Windows.
CPYTHON = {
    "3.10": ("3.10.20", "h3c07f61_0_cpython", "h28be5d3_0_cpython", "hc20f281_0_cpython"),
    "3.11": ("3.11.15", "hd63d673_0_cpython", "h91f4b29_0_cpython", "h0159041_0_cpython"),
    "3.12": ("3.12.13", "hd63d673_0_cpython", "h91f4b29_0_cpython", "h0159041_0_cpython"),
    "3.13": ("3.13.13", "h6add32d_100_cp313", "h11c0449_100_cp313", "h09917c8_100_cp313"),
    "3.13t": ("3.13.13", "h0c81058_0_cp313t", "h623184c_0_cp313t", "ha261ea0_0_cp313t"),
    "3.14": ("3.14.4", "habeac84_100_cp314", "hfd9ac0a_100_cp314", "h4b44e0e_100_cp314"),
    "3.14t": ("3.14.4", "hf9ea5aa_0_cp314t", "h99b46f0_0_cp314t", "h7c1dbca_0_cp314t"),
}
SUBDIRS = {X86_64: "linux-64", AARCH64: "linux-aarch64", WINDOWS: "win-64"}
PYTHONS = {
    f"python{name}/{platform}": [f"{subdir}/python-{release}-{build}"]
    for name, (release, *builds) in CPYTHON.items()
    for (platform, subdir), build in zip(SUBDIRS.items(), builds)
}

TOOL_PYTHON = [
    "linux-64/python-3.14.8-hcd007b5_102_cp314",
    "linux-64/bzip2-1.0.8-hda65f42_10",
    "linux-64/libexpat-2.8.5-hd2095e1_0",
    "linux-64/libffi-3.7.0-h81df57d_1",
    "linux-64/liblzma-5.8.3-hb03c661_1",
    "linux-64/libmpdec-4.0.0-hb03c661_2",
    "linux-64/libzlib-1.3.2-h25fd6f3_3",
    "linux-64/openssl-3.6.5-h781a0a9_0",
    "linux-64/zstd-1.5.7-hb78ec9c_7",
]
# The programs that a project's own build finds, and the libraries that those need.
UTILITIES = """
    bash-5.2.37-h4be8908_0 coreutils-9.11-h280c20c_0 diffutils-3.12-h73b1eb8_0
    findutils-4.10.0-h86094a7_1 gawk-5.4.1-h0a3468a_0 grep-3.12-hbe4e646_1 gzip-1.14-hb9d3cd8_0
    make-4.4.1-h1114479_4 pkg-config-0.29.2-h1114479_1013 sed-4.10-h19d0853_0 tar-1.35-h3b78370_0
    which-2.25-h171cf75_0 gmp-6.3.0-hfd2156b_3 libiconv-1.18-h0cb94f2_3 mpfr-4.2.2-ha2cb11d_1
    ncurses-6.6-hdb14827_1 pcre2-10.47-h8b3dc9c_1 readline-8.3-hd6e31c0_1
"""
QEMU = """
    qemu-execve-aarch64-10.2.2-h8ac8581_0 libcapstone-5.0.7-hb03c661_0 libglib-2.90.0-h569388d_0
    libiconv-1.18-h0cb94f2_3 libzlib-1.3.2-h25fd6f3_3 pcre2-10.47-h8b3dc9c_1
"""
GIT = """
    git-2.56.0-pl5440h3795e67_0 patch-2.8-h280c20c_1003 openssl-3.6.5-h781a0a9_0
    libiconv-1.18-h0cb94f2_3 libzlib-1.3.2-h25fd6f3_3 pcre2-10.47-h8b3dc9c_1
"""
TOOL_PROGRAMS = {
    "python": TOOL_PYTHON,
    "utilities": [f"linux-64/{pin}" for pin in UTILITIES.split()],
    "git": [f"linux-64/{pin}" for pin in GIT.split()],
    "qemu": [f"linux-64/{pin}" for pin in QEMU.split()],
}
# A project with no version has that of 3rdparty/requirements.txt, so tests run what users run.
TOOL_WHEELS = {
    "python-packages": "auditwheel lz4 packaging pathspec pyproject-metadata tomli webencodings",
    "setuptools": "setuptools",
    # These run on Pants's own Python, which may be 3.9, on any processor.
    "version-packages": "packaging==26.2 tomli typing-extensions vcs-versioning",
    "notices": "nvidia-cuda-cccl==13.3.5.0.6",
    "pip": "pip",
    "patchelf": "patchelf",
    "rattler": "py-rattler",
    "cmake": "cmake==4.5.1",
    "ninja": "ninja==1.13.2",
}


def conda_parts(catalog: Catalog, parts: dict[str, list[str]]) -> Iterator[Part]:
    pins = [pin for part in parts.values() for pin in part]
    names = [pin.split("/")[1].rsplit("-", 2)[0] for pin in pins]
    records = catalog.conda(names, sorted({pin.split("/")[0] for pin in pins}))
    found = {
        f"{package.subdir}/{package.file.removesuffix('.conda').removesuffix('.tar.bz2')}": package
        for package in (record.package for record in records)
    }
    if missing := [pin for pin in pins if pin not in found]:
        raise CudaError(f"conda-forge lacks {', '.join(missing)}. Choose other builds.")
    return (Part(name, tuple(found[pin] for pin in part)) for name, part in parts.items())


def wheel_parts(catalog: Catalog) -> Iterator[Part]:
    requirements = (ROOT / "3rdparty/requirements.txt").read_text()
    versions = dict(re.findall(r"(?m)^([\w-]+)==(\S+)", requirements))
    for name, pins in TOOL_WHEELS.items():
        wheels = []
        for project, _, version in (pin.partition("==") for pin in pins.split()):
            platform = None if name == "version-packages" else X86_64
            wheel = catalog.wheel(project, version or versions[project], platform)
            if wheel is None:
                raise CudaError(f"{project} has no wheel for the pinned Python on {X86_64}.")
            wheels.append(wheel)
        yield Part(name, tuple(wheels))


def resolve(name: str, catalog: Catalog) -> Lock:
    if name == "tools":
        return Lock("", (*conda_parts(catalog, TOOL_PROGRAMS), *wheel_parts(catalog)))
    if name in ("pythons", "host"):
        return Lock("", tuple(conda_parts(catalog, PYTHONS if name == "pythons" else HOST)))
    if name in LIBRARIES:
        major = int(name.removeprefix("libraries"))
        return Lock("", tuple(resolve_libraries({**LIBRARIES[name], **CUTLASS}, major, catalog)))
    return resolve_toolkit(name, catalog, builtin_lock("host"))


def lock_text(name: str, catalog: Catalog) -> str:
    if name.startswith("torch/"):
        return dump_torch_lock(resolve_torch(name.removeprefix("torch/"), catalog))
    return dump_lock(resolve(name, catalog))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", help="A folder in which to keep downloads for the next run.")
    torches = (f"torch/{version}" for version in TORCHES.split())
    names = ("tools", "pythons", "host", *LIBRARIES, *TOOLKITS, *torches)
    parser.add_argument("names", nargs="*", default=names)
    arguments = parser.parse_args()
    index = os.environ.get("PIP_INDEX_URL") or PyPI.simple_url
    mirror = os.environ.get("PANTS_CUDA_CONDA_MIRROR")
    with tempfile.TemporaryDirectory() as scratch:
        network = Network(arguments.cache or scratch, (index,), conda_mirror=mirror)
        catalog = Catalog(Fetcher(network))
        for name in arguments.names:
            (LOCKS / f"{name}.json").write_text(lock_text(name, catalog))
            print(f"Wrote {name}.json", flush=True)


if __name__ == "__main__":
    main()
