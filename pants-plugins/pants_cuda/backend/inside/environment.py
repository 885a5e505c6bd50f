"""What a project's build is told: its variables, and what Python, CMake and Meson each read."""

from __future__ import annotations

import glob
import json
import posixpath
import re
from collections.abc import Iterable, Mapping

from pants_cuda.backend import paths
from pants_cuda.backend.inside.machine import DATA, RUN_BUILT, BuildMachine
from pants_cuda.backend.job import BackendCall
from pants_cuda.facts.platforms import LINUX_X86_64
from pants_cuda.sandbox.layout import GCC, LOCKED_MOUNTS, TORCH_MOUNT
from pants_cuda.sandbox.steps import ENVIRONMENT

VENV = f"{paths.OURS}/venv"
PYTHON = f"{VENV}/bin/python"
SITE_PACKAGES = f"{VENV}/lib/python{{}}/site-packages"
TWINS = f"{paths.OURS}/twins"
PROBING = "PANTS_CUDA_PROBING"  # Set while CMake configures, when each compile is a question.

_PACKAGES, _CPYTHON = paths.seen_by_build(paths.REQUIREMENTS), paths.seen_by_build(paths.CPYTHON)
_PROXIES, _PROXY = (
    ("http_proxy", "https_proxy", "ftp_proxy"),
    f"http://127.0.0.1:{paths.PROXY_PORT}",
)
_MESON_FILE = f"{paths.OURS}/cross.ini"

# CMake includes a toolchain file several times, and again for each trial compile.
_ON_CONFIGURE = f"""\
set(ENV{{{PROBING}}} 1)
get_property(_trial GLOBAL PROPERTY IN_TRY_COMPILE)
if(NOT _trial AND NOT COMMAND _pants_cuda_list_missing)
  function(_pants_cuda_list_missing)
    get_property(missing GLOBAL PROPERTY PACKAGES_NOT_FOUND)
    foreach(name IN LISTS missing)
      message(STATUS "Could NOT find ${{name}}")
    endforeach()
  endfunction()
  cmake_language(DEFER DIRECTORY "${{CMAKE_SOURCE_DIR}}" CALL _pants_cuda_list_missing)
endif()
unset(_trial)
"""
_MESON_CROSS = """\
[binaries]
c = 'gcc'
cpp = 'g++'
cuda = 'nvcc'
ar = 'ar'
strip = 'strip'
windres = 'windres'
pkg-config = 'pkg-config'
cmake = 'cmake'
{wrapper}
[host_machine]
system = '{platform.os}'
cpu_family = '{platform.machine}'
cpu = '{platform.machine}'
endian = 'little'
"""


def _python_library(machine: BuildMachine) -> str:
    """The path of Python's library.

    On Linux the interpreter supplies its symbols, and a link drops this file.
    """
    python = machine.bench.python
    if machine.bench.platform.windows:
        return f"{_CPYTHON}/lib/python{python.digits}.lib"
    return f"{VENV}/lib/libpython{python.name}.so"


def _python_variables(machine: BuildMachine) -> dict[str, object]:
    platform, python = machine.bench.platform, machine.bench.python
    suffix = platform.module_file("", python, abi3=False)
    folder, library = posixpath.split(_python_library(machine))
    flags = f"{'-fwrapv' if python.minor < 12 else '-fno-strict-overflow'} -DNDEBUG -O3 -Wall"
    return {
        "CC": "gcc",
        "CXX": "g++",
        "AR": "ar",
        "LINKCC": "gcc",
        "CCSHARED": "-fPIC",
        "LDSHARED": "gcc -shared",
        "BLDSHARED": "gcc -shared",
        "LDCXXSHARED": "g++ -shared",
        "CFLAGS": flags,
        "OPT": flags,
        "CPPFLAGS": "",
        "LDFLAGS": "",
        "LIBPYTHON": "",
        "EXT_SUFFIX": suffix,
        "SOABI": suffix.split(".")[1],
        "Py_ENABLE_SHARED": 0,
        **dict.fromkeys(("INCLUDEPY", "CONFINCLUDEPY"), f"{_CPYTHON}/include"),
        "LIBDIR": folder,
        "LIBPL": folder,
        "LDLIBRARY": library,
        "LIBRARY": library,
        "LIBPC": "",
        "MULTIARCH": f"{platform.machine}-linux-gnu",
        "SIZEOF_LONG": 4 if platform.windows else 8,
    }


def add_startup_module(machine: BuildMachine, name: str, settings: object) -> None:
    """Has each Python of the build import a file of `data` first."""
    stem = f"{SITE_PACKAGES.format(machine.bench.python.name)}/_pants_cuda_{name}"
    machine.write(f"{stem}.py", (DATA / f"{name}.py").read_bytes())
    machine.write(f"{stem}.py.json", json.dumps(settings))
    machine.write(f"{stem}.pth", f"import _pants_cuda_{name}\n")


def add_python(machine: BuildMachine, call: BackendCall) -> None:
    """Makes a virtual environment with the build's requirements."""
    platform, python = machine.bench.platform, machine.bench.python
    (program,) = machine.real(paths.seen_by_build(paths.INTERPRETER)).glob("bin/*")
    for name in ("python", "python3", f"python{python.name}"):
        machine.link(f"{VENV}/bin/{name}", program)
        machine.write(f"/usr/bin/{name}", f'#!/bin/sh\nexec {PYTHON} "$@"\n').chmod(0o755)
    for script in machine.real(_PACKAGES).glob("bin/*"):
        machine.link(f"{VENV}/bin/{script.name}", machine.real(f"/usr/bin/{script.name}"))
    machine.write(f"{VENV}/pyvenv.cfg", f"home = {paths.seen_by_build(paths.INTERPRETER)}/bin\n")
    if not platform.windows:
        machine.write(_python_library(machine), paths.PLACEHOLDER + b"%-32s" % b"libpython")
    suffixes = [platform.module_file("", python, abi3=stable) for stable in (False, True)]
    settings = {
        "variables": _python_variables(machine),
        "paths": {
            **dict.fromkeys(("include", "platinclude"), f"{_CPYTHON}/include"),
            **dict.fromkeys(("purelib", "platlib"), _PACKAGES),
        },
        "suffixes": suffixes if platform.windows else [*suffixes, ".so"],
        "windows": platform.windows,
        "cross": machine.bench.cross,
        "repository": paths.REPOSITORY,
        "written": (paths.REPOSITORY, paths.TEMPORARY, paths.CMAKE_BUILD, "/tmp"),
        "twins": TWINS,
        "tracked": call.tracked,
    }
    add_startup_module(machine, "site_hook", settings)
    if call.tracked:
        site = SITE_PACKAGES.format(python.name)
        finder = "[setuptools.file_finders]\ntracked = _pants_cuda_site_hook:tracked_files\n"
        machine.write(f"{site}/tracked-1.dist-info/entry_points.txt", finder)
        machine.write(f"{site}/tracked-1.dist-info/METADATA", "Name: tracked\nVersion: 1\n")


def _cache_lines(values: Mapping[str, str]) -> str:
    """Sets the values in CMake's cache.

    Unlike arguments, these yield to the project's own, and draw no warning if unread.
    """
    return "".join(f'set({name} "{value}" CACHE STRING "")\n' for name, value in values.items())


def _cmake_variables(machine: BuildMachine) -> dict[str, str]:
    bench, platform = machine.bench, machine.bench.platform
    cache = {"CMAKE_CXX_SCAN_FOR_MODULES": "OFF", "PYBIND11_FINDPYTHON": "ON"}
    if bench.archs:
        cache["CMAKE_CUDA_ARCHITECTURES"] = bench.archs
    if machine.real(paths.TOOLKIT).exists():
        cache |= {"CUDA_TOOLKIT_ROOT_DIR": paths.TOOLKIT, "CUDA_HOST_COMPILER": "/usr/bin/g++"}
    python = {"INCLUDE_DIR": f"{_CPYTHON}/include", "EXECUTABLE": PYTHON}
    lines = [_ON_CONFIGURE]
    # Only a true cross build is declared one: projects turn features off when they see it.
    if bench.cross:
        processor = "AMD64" if platform.windows else platform.machine
        lines += (
            f"set(CMAKE_SYSTEM_NAME {platform.os.capitalize()})\n",
            f"set(CMAKE_SYSTEM_PROCESSOR {processor})\n",
            f"set(CMAKE_CROSSCOMPILING_EMULATOR /usr/bin/{RUN_BUILT})\n",
        )
        # The interpreter runs here, and describes the wheel's platform.
        python["CROSSCOMPILING_EMULATOR"] = "env"
        cache["CMAKE_POLICY_DEFAULT_CMP0190"] = "NEW"
    if platform.windows:
        stable = f"{_CPYTHON}/lib/python3{'t' * bench.python.free_threaded}.lib"
        python |= {"LIBRARY": _python_library(machine), "SABI_LIBRARY": stable}
    cache |= {f"{p}_{k}": v for p in ("Python", "Python3") for k, v in python.items()}
    machine.write(f"{paths.OURS}/cache.cmake", _cache_lines(cache))
    machine.write(f"{paths.OURS}/toolchain.cmake", "".join((*lines, _cache_lines(cache))))
    system = f"{paths.seen_by_build(GCC)}/{platform.triple}/sysroot/usr"
    prefixes = [
        paths.seen_by_build(m) for m in bench.mounts if m.startswith((LOCKED_MOUNTS, TORCH_MOUNT))
    ]
    return {
        "CMAKE_TOOLCHAIN_FILE": f"{paths.OURS}/toolchain.cmake",
        "CMAKE_ARGS": f"-C{paths.OURS}/cache.cmake",
        "CMAKE_POLICY_VERSION_MINIMUM": "3.5",
        "CMAKE_PREFIX_PATH": ":".join(prefixes),
        "CMAKE_INCLUDE_PATH": f"{system}/include:{paths.TOOLKIT}/include",
        "CMAKE_LIBRARY_PATH": ":".join(machine.library_folders),
        "PKG_CONFIG_LIBDIR": ":".join(f"{prefix}/lib/pkgconfig" for prefix in prefixes),
    }


def _reacts_to_fixed_time(machine: BuildMachine, sources: Iterable[str]) -> bool:
    """Whether the project's CMake files test for `SOURCE_DATE_EPOCH`.

    ggml, for one, takes that variable for a distribution's build, and turns its SIMD off.
    """
    lists = (path for path in sources if path.endswith(("/CMakeLists.txt", ".cmake")))
    asks = re.compile(rb"DEFINED\s+ENV\{SOURCE_DATE_EPOCH\}")
    return any(asks.search(machine.real(path).read_bytes()) for path in lists)


def variables(machine: BuildMachine, call: BackendCall, sources: Iterable[str]) -> dict[str, str]:
    bench, platform = machine.bench, machine.bench.platform
    env = {
        "PATH": f"{VENV}/bin:/usr/bin:{paths.TOOLKIT}/bin",
        "HOME": paths.HOME,
        "TMPDIR": paths.TEMPORARY,
        "LC_ALL": "C",
        "TZ": "UTC",
        "PYTHONHASHSEED": "0",
        "PYTHONUTF8": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        "CC": "gcc",
        "CXX": "g++",
        "MAKEFLAGS": "-k",
        "NO_COLOR": "1",
        "LD_PRELOAD": f"{paths.seen_by_build(paths.HELPERS)}/looks",
        # One question at a time, which is how `confine.c` can read it.
        "RES_OPTIONS": "single-request",
        **dict.fromkeys((*_PROXIES, *map(str.upper, _PROXIES)), _PROXY),
        **dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"), paths.CERTIFICATES),
        **_cmake_variables(machine),
    }
    if bench.cross:
        tag = "win-amd64" if platform.windows else f"linux-{platform.machine}"
        native = {f"{k}_FOR_BUILD": f"{LINUX_X86_64.triple}-{env[k]}" for k in ("CC", "CXX")}
        env |= {"_PYTHON_HOST_PLATFORM": tag, **native}
    if machine.real(paths.TOOLKIT).exists():
        env |= dict.fromkeys(("CUDA_PATH", "CUDA_HOME", "CUDA_TOOLKIT_ROOT"), paths.TOOLKIT)
        env |= {"CUDAHOSTCXX": "/usr/bin/g++", "CUDAARCHS": bench.archs}
    if bench.torch and bench.torch.arch_list:
        env["TORCH_CUDA_ARCH_LIST"] = bench.torch.arch_list
    if bench.locked_headers:
        found = (
            f for each in bench.locked_headers for f in sorted(glob.glob(each, recursive=True))
        )
        folders = ":".join(map(paths.seen_by_build, found))
        env |= dict.fromkeys(("C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"), folders)
    if not _reacts_to_fixed_time(machine, sources):
        env["SOURCE_DATE_EPOCH"] = ENVIRONMENT["SOURCE_DATE_EPOCH"]
    own = dict(call.env)
    if "CMAKE_ARGS" in own:
        own["CMAKE_ARGS"] = f"{env['CMAKE_ARGS']} {own['CMAKE_ARGS']}"
    return {**env, **own}


def config_settings(machine: BuildMachine, call: BackendCall) -> dict[str, str | list[str]]:
    platform = machine.bench.platform
    given = {key: list(values) for key, values in call.config_settings}
    if call.backend == "scikit_build_core.build":
        # A folder that is named after the Python would be in the key of each kernel.
        given.setdefault("build-dir", [paths.CMAKE_BUILD])
    if call.backend == "mesonpy":
        given.setdefault("build-dir", [f"{paths.TEMPORARY}/meson"])
    if call.backend == "mesonpy" and machine.bench.cross:
        wrapper = "" if platform.windows else f"exe_wrapper = '{RUN_BUILT}'"
        machine.write(_MESON_FILE, _MESON_CROSS.format(platform=platform, wrapper=wrapper))
        given.setdefault("setup-args", []).insert(0, f"--cross-file={_MESON_FILE}")
    return {key: values[0] if len(values) == 1 else values for key, values in given.items()}
