"""Small packages for end-to-end tests to build, and ways to look into and use their wheels."""

import subprocess
import sys
import textwrap
import zipfile

from pants_cuda.binaries.elf import Elf
from pants_cuda.binaries.image import Image
from pants_cuda.binaries.library import read_library
from pants_cuda.cli.launcher import cache_folder
from support.project import REPOSITORY

KERNEL = """
    __global__ void fill(int *out) { *out = 7; }
    extern "C" void launch(int *out) { fill<<<1, 1>>>(out); }
"""


def _arguments(fields):
    return ", ".join(f"{key}={value!r}" for key, value in fields.items() if value is not None)


def sidecar_package(name, sources, *, library=None, sidecar=None, wheel=None, more=""):
    """The files of `src/<name>`, whose target `:wheel` holds one sidecar made of `sources`."""
    library = {"name": "lib", **(library or {})}
    sidecar = {"name": "sidecar", "dependencies": [":lib"], "package": name, **(sidecar or {})}
    wheel = {
        "name": "wheel",
        "dependencies": [":python", ":sidecar"],
        "toolchains": ["toolchains:cu131"],
        "archs": "90-real",
        **(wheel or {}),
    }
    build = (
        'python_sources(name="python")\n'
        f"cuda_library({_arguments(library)})\n"
        f"cuda_shared_library({_arguments({'library_name': name, **sidecar})})\n"
        f"cuda_wheel({_arguments(wheel)})\n{textwrap.dedent(more)}"
    )
    files = {
        "BUILD": build,
        "pyproject.toml": f'[project]\nname = "{name}"\nversion = "1.0"\n',
        "__init__.py": "",
        **sources,
    }
    return {f"src/{name}/{path}": content for path, content in files.items()}


def members(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def metadata(wheel):
    return next(v for k, v in members(wheel).items() if k.endswith("/METADATA")).decode()


def library_in(wheel, path):
    """Its soname, needs, RPATHs, cubins and PTX."""
    return read_library(Image.of(members(wheel)[path], path))


def elf_in(wheel, path):
    return Elf(Image.of(members(wheel)[path], path))


def tool(*argv, **options):
    """Runs a module of the tests' own Python, such as pip, and returns what it printed."""
    done = subprocess.run(
        [sys.executable, "-m", *map(str, argv)], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(wheel, site):
    tool("pip", "install", "--quiet", "--no-index", "--no-deps", "--target", site, wheel)
    return site


def unpack(wheel, site):
    """For a wheel that the tests' own Python can't install."""
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    return site


def python(site, code, *, env=None, interpreter=(sys.executable,)):
    """Runs code that can import what is in `site`, with no LD_LIBRARY_PATH."""
    done = subprocess.run(
        [*interpreter, "-c", textwrap.dedent(code)],
        env={"PYTHONPATH": str(site), **(env or {})},
        cwd=site,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def conda_env(name, *specs, platform=None):
    """Programs from conda-forge, installed once for this user."""
    prefix = f"{cache_folder()}/tests/{name}"
    options = [f"--platform={platform}"] if platform else []
    script = REPOSITORY / "build-support/conda_env.py"
    subprocess.run([sys.executable, script, prefix, *specs, *options], check=True)
    return prefix


def call(wheel, site, *functions, text=False):
    """What each function of the wheel's `libk.so` returns, as text."""
    code = f"""
        import ctypes, glob
        (path,) = glob.glob("{site}/*/lib*k*.so")
        library = ctypes.CDLL(path)
        for name in {functions}:
            function = getattr(library, name)
            function.restype = ctypes.c_char_p if {text} else ctypes.c_int
            print(function().decode() if {text} else function(), end="|")
    """
    unpack(wheel, site)
    return dict(zip(functions, python(site, code).strip().split("|")))


def one_library(name, files, build, wheel=""):
    """The files of `src/<name>`. In `build`, `KS` stands for the name and package of `:k`."""
    return {
        **{f"src/{name}/{path}": text for path, text in files.items()},
        f"src/{name}/__init__.py": "",
        f"src/{name}/pyproject.toml": f'[project]\nname = "{name}"\nversion = "1"\n',
        f"src/{name}/BUILD": "\n".join(
            (
                'python_sources(name="py")',
                *(
                    line.strip()
                    for line in build.replace("KS", f'package="{name}", name="k"').splitlines()
                ),
                f'cuda_wheel(name="wheel", dependencies=[":py", ":k"], {wheel})',
            )
        ),
    }


def write_requirement(folder, name, version="1"):
    path = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        info, headers = f"{name}-{version}.dist-info", f"Name: {name}\nVersion: {version}\n"
        wheel.writestr(f"{name}.py", "")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\n{headers}")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        listed = (*wheel.namelist(), f"{info}/RECORD")
        wheel.writestr(f"{info}/RECORD", "".join(f"{member},,\n" for member in listed))
    return path
