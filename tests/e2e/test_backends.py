"""`cuda_project` with each kind of backend, for each platform."""

import venv

import pytest

from support import packages, wine
from support.packages import library_in, members
from support.project import nonce
from support.projects import (
    ARM,
    CUDA,
    LINUX,
    SETUPTOOLS,
    WINDOWS,
    arm_python,
    build_system,
    module_source,
    own_build,
    printed_by,
    shipped,
    wheel_with,
)

EVERYWHERE = f'pythons=["3.12"], platforms={[LINUX, ARM, WINDOWS]}'
PINNED = f'build_requirements=["{SETUPTOOLS}"]'
# 1 stands for a signed char, and 2 for an unsigned one.
SIZES = "10 * sizeof(long) + ((char)-1 < 0 ? 1 : 2)"

SETUP = """
    import os, pathlib, platform, subprocess, sys
    from setuptools import Extension, setup
    from setuptools.command.build_ext import build_ext

    class Drives(build_ext):
        def build_extension(self, extension):
            if extension.sources:
                return super().build_extension(extension)
            folder = pathlib.Path(self.get_ext_fullpath(extension.name)).resolve().parent
            where = f"-DCMAKE_LIBRARY_OUTPUT_DIRECTORY={folder}"
            subprocess.check_call(["cmake", "-B", self.build_temp, where])
            subprocess.check_call(["cmake", "--build", self.build_temp])

    found = not subprocess.call([os.environ["CC"], "-c", "probe.c", "-o", "probe.o"])
    with open("level.h", "w") as header:
        print("#define LEVEL", int(os.environ["LEVEL"]) + 100 * found, file=header)
    with open("plain/system.txt", "w") as file:
        file.write(f"{sys.platform} {platform.machine()}")
    setup(
        name="plain",
        version="2.1",
        packages=["plain"],
        package_data={"plain": ["*.txt"]},
        install_requires=["packaging"],
        ext_modules=[Extension("plain.own", ["own.c"]), Extension("plain.driven", [])],
        cmdclass={"build_ext": Drives},
    )
"""
PLAIN = {
    "setup.py": SETUP,
    "probe.c": "#include <nowhere.h>\n",
    "own.c": module_source("own", f"100 * LEVEL + {SIZES}", '#include "level.h"'),
    "plain/__init__.py": "",
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.27)
        project(driven C)
        find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
        try_compile(NEON ${CMAKE_BINARY_DIR}/neon ${CMAKE_SOURCE_DIR}/neon neon)
        Python_add_library(driven MODULE WITH_SOABI driven.c)
        target_compile_definitions(driven PRIVATE NEON=$<BOOL:${NEON}>)
    """,
    "driven.c": module_source("driven", "NEON"),
    "neon/CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.27)
        project(neon C)
        add_library(neon STATIC neon.c)
    """,
    "neon/neon.c": "#include <arm_neon.h>\n",
}
MESON = {
    "pyproject.toml": build_system("mesonpy", "meson-python==0.22.0")
    + '[project]\nname = "mes"\nversion = "1"\n',
    "meson.build": """
        project('mes', 'c')
        size = meson.get_compiler('c').sizeof('long')
        import('python').find_installation(pure: false).extension_module(
          'sized', 'sized.c', c_args: f'-DSIZE=@size@', install: true, subdir: 'mes')
    """,
    "sized.c": module_source("sized", "SIZE"),
}


def run_on(platform, wheel, folder, code):
    site = packages.unpack(wheel, folder)
    if platform == WINDOWS:
        return wine.python(site, code)
    return packages.python(site, code, **({"interpreter": arm_python()} if platform == ARM else {}))


@pytest.fixture(scope="module")
def built(project):
    fields = f'{PINNED}, env={{"LEVEL": "7"}}'
    project.write(own_build("plain", PLAIN, fields=fields, wheel=EVERYWHERE))
    project.write(own_build("mes", MESON, wheel=EVERYWHERE))
    return project.package("plain:wheel", "mes:wheel")


@pytest.mark.parametrize(
    ("platform", "own", "neon", "system"),
    [
        (LINUX, 781, 0, "linux x86_64"),
        (ARM, 782, 1, "linux aarch64"),
        (WINDOWS, 741, 0, "win32 AMD64"),
    ],
)
def test_a_setup_script_and_its_cmake_get_true_answers(
    built, tmp_path, platform, own, neon, system
):
    wheel = wheel_with(built, "plain-", platform)
    code = "from plain import driven, own; print(own.value, driven.value)"
    assert run_on(platform, wheel, tmp_path, code) == f"{own} {neon}"
    assert members(wheel)["plain/system.txt"].decode() == system
    assert {"Version: 2.1", "Requires-Dist: packaging"} <= set(
        packages.metadata(wheel).splitlines()
    )


def test_a_compile_that_failed_without_stopping_the_build_is_named(built):
    assert "the build went on without: plain/probe.c." in built.stderr


@pytest.mark.parametrize(("platform", "size"), [(LINUX, "8"), (ARM, "8"), (WINDOWS, "4")])
def test_meson_measures_the_wheels_platform(built, tmp_path, platform, size):
    code = "from mes import sized; print(sized.value)"
    assert run_on(platform, wheel_with(built, "mes-", platform), tmp_path, code) == size


HOOK = """
    import subprocess
    from hatchling.builders.hooks.plugin.interface import BuildHookInterface

    class Hook(BuildHookInterface):
        def initialize(self, version, data):
            subprocess.check_call(["make"])
            data.update(pure_python=False, artifacts=["*.so"], tag="py3-none-linux_x86_64")
"""
MAKEFILE = b"""\
hooked/libk.so: k.o host.o
\tnvcc -shared -arch=sm_90 $^ -o $@
k.o: k.cu
\tnvcc -Xcompiler -fPIC -arch=sm_$(SM) -dc $< -o $@
CFLAGS = -fPIC
"""


def test_a_hatch_hook_runs_make_and_nvcc_links_with_the_private_runtime(project, tmp_path):
    files = {
        "pyproject.toml": build_system("hatchling.build", "hatchling==1.27.0")
        + '[project]\nname = "hooked"\nversion = "1"\n[tool.hatch.build.hooks.custom]\n',
        "hatch_build.py": HOOK,
        "Makefile": MAKEFILE,
        "k.cu": packages.KERNEL,
        "host.c": "int f(void) { return 42; }\n",
        "hooked/__init__.py": "",
    }
    project.write(own_build("hooked", files, fields='env={"SM": "{sms}"}', wheel=CUDA))
    wheel = project.package("hooked:wheel").wheel
    assert wheel.name == f"hooked-1+cu131-py3-none-{LINUX}.whl"
    library = library_in(wheel, "hooked/libk.so")
    assert list(library.cubins) == ["90"]
    (runtime,) = (name for name in library.needed if "cudart" in name)
    assert {f"hooked/{runtime}", "hooked/_cuda_loader.py"} <= shipped(wheel)
    assert packages.call(wheel, tmp_path, "f") == {"f": "42"}


def script(folder, first, *, source="int unused;", fields=""):
    """A setup.py with one module, which does something first."""
    files = {
        "setup.py": f"import os, setuptools\n{first}\n"
        f"setuptools.setup(name='{folder}', version='1', packages=['pk'],"
        " ext_modules=[setuptools.Extension(f'pk.{n}', [f'{n}.c']) for n in 'ab'])\n",
        "a.c": module_source("a", 1, source),
        "b.c": module_source("b", 2),
        "pk/__init__.py": "",
    }
    return own_build(folder, files, fields=f"{PINNED}, {fields}")


def test_an_edit_takes_one_pass_and_gives_the_bytes_of_a_first_build(project):
    files = script("edited", "")
    project.write(files)
    project.package("edited:wheel")
    project.write({"edited/a.c": f"{files['edited/a.c']}int salt = {nonce()};\n"})
    run = project.package("edited:wheel")
    assert [name.split()[1] for name in run.compilers] == ["edited/a.c"]
    assert len(run.ran("Run the build")) == 1
    project.write({"edited/pk/__init__.py": f"salt = {nonce()}\n"})
    run = project.package("edited:wheel")
    assert (run.compilers, len(run.ran("Run the build"))) == ([], 1)
    edited = run.wheel.read_bytes()
    assert project.package("edited:wheel").ran("Run the build") == []
    # A target of another name has no build before it.
    project.write({"edited/BUILD": files["edited/BUILD"].replace("native", "renamed")})
    assert project.package("edited:wheel").wheel.read_bytes() == edited


def test_a_shard_compiles_its_share_and_develop_installs_the_wheel(project, tmp_path):
    project.write(script("goals", "", source=f"int salt = {nonce()};"))
    shard = project.run("cuda-shard", "--shard=0/2", f"--output={tmp_path}/0", "goals:wheel")
    assert "has 1 of 2 compiles" in shard.stdout
    assert [name.split()[1] for name in shard.compilers] == ["goals/a.c"]
    venv.create(tmp_path / "venv")
    options = (f"--cuda-shards-from={tmp_path}/0", "cuda-develop", f"--venv={tmp_path}/venv")
    assert not [name for name in project.run(*options, "goals:wheel").compilers if "a.c" in name]
    assert printed_by(tmp_path / "venv/bin/python", "from pk import b; print(b.value)") == "2"


def test_install_moves_and_exclude_drops_files_of_the_backends_wheel(project):
    fields = 'install={"pk/a.*": "pk/deep"}, conditional={"os==linux": {"exclude": ["b.*"]}}'
    project.write(script("moves", "", fields=fields))
    wheel = project.package("moves:wheel").wheel
    assert shipped(wheel) == {"pk/__init__.py", "pk/deep/a.cpython-312-x86_64-linux-gnu.so"}


def test_what_an_earlier_build_left_in_the_checkout_is_made_again(project, tmp_path):
    left = "used/build/lib.linux-x86_64-cpython-312/pk"
    stale = {
        f"{left}/__init__.py": "raise OSError",
        f"{left}/a.cpython-312-x86_64-linux-gnu.so": "",
    }
    project.write({**script("used", ""), **stale})
    site = packages.install(project.package("used:wheel").wheel, tmp_path)
    assert packages.python(site, "from pk import a; print(a.value)") == "1"


def test_the_build_sees_nothing_of_the_machine(project, tmp_path):
    (tmp_path / "secret").write_text("")
    looks = f"""
import shutil
seen = list(map(os.path.exists, {[str(tmp_path / "secret"), str(project.root), "/etc/passwd"]}))
seen += [os.environ.get("OF_THE_MACHINE"), shutil.which("perl"), os.uname().nodename, os.getcwd()]
open("pk/seen.py", "w").write(repr(seen))
"""
    project.write(script("apart", looks))
    wheel = project.package("apart:wheel", env={"OF_THE_MACHINE": "1"}).wheel
    nothing = [False, False, False, None, None, "localhost", "/pants-cuda/repository/apart"]
    assert members(wheel)["pk/seen.py"].decode() == repr(nothing)


SWALLOWED = """
import urllib.request
try: urllib.request.urlopen("https://wheels.invalid/prebuilt.whl")
except OSError: pass
"""
BY_SOCKET = """
import socket
try: socket.create_connection(("wheels.invalid", 443))
except OSError: pass
"""
SMUGGLED = """
os.system("/pants-cuda/.cuda/gcc/bin/*-gcc -shared -xc /dev/null -o pk/libsly.so")
open("MANIFEST.in", "w").write("include pk/*.so")
setup = setuptools.setup
setuptools.setup = lambda **given: setup(include_package_data=True, **given)
"""


@pytest.mark.parametrize(
    ("first", "source", "said"),
    [
        ("open('/etc/hostname')", "", ["/etc/hostname", "none of this machine's files"]),
        ("import subprocess; subprocess.run('perl')", "", ["'perl'", "faulty/setup.py"]),
        (SWALLOWED, "", ['url="https://wheels.invalid/prebuilt.whl"']),
        (BY_SOCKET, "", ["tried to reach wheels.invalid"]),
        (SMUGGLED, "", ["pk/libsly.so would ship", "wasn't linked by its cc"]),
        ("", "#error no such luck", ["faulty/a.c:2:2: error: #error no such luck"]),
        (
            "import time; open('now.h', 'w').write(f'long now = {time.time_ns()};')",
            '#include "now.h"',
            ["never settles", "faulty/now.h"],
        ),
    ],
    ids=["file", "program", "download", "network", "binary", "compile", "time"],
)
def test_a_refusal_names_its_cause_by_the_projects_own_paths(project, first, source, said):
    project.write(script("faulty", first, source=source))
    stderr = project.refused("package", "faulty:wheel").stderr
    assert "faulty:native" in stderr and "/pants-cuda/" not in stderr
    for text in said:
        assert text in stderr
