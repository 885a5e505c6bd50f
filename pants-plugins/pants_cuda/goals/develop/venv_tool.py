"""Finds or makes a virtual environment, and installs a wheel in it with the pinned pip."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pants_cuda.errors import CudaError
from pants_cuda.fetch.pip_tool import run_pip
from pants_cuda.fetch.settings import Network
from pants_cuda.loader.builds import parse_version
from pants_cuda.sandbox.tool import Tool

_PRINT_VERSION = """\
import sys, sysconfig
print("%d.%d" % sys.version_info[:2] + "t" * bool(sysconfig.get_config_var("Py_GIL_DISABLED")))
"""
_PRINT_TORCH = """\
import runpy
from importlib.metadata import distributions
for found in list(distributions(name="torch"))[:1]:
    facts = found.locate_file("torch/version.py")
    print(found.version, facts.is_file() and runpy.run_path(str(facts)).get("cuda") or "")
"""


def _run(*argv: object) -> str:
    try:
        done = subprocess.run(list(map(str, argv)), capture_output=True, text=True)
    except OSError as error:
        raise CudaError(f"{argv[0]} could not be started: {error.strerror}.") from None
    if done.returncode:
        raise CudaError(f"{argv[0]} failed:\n{done.stdout}{done.stderr}".rstrip())
    return done.stdout


def _version(python: object) -> str:
    return _run(python, "-I", "-c", _PRINT_VERSION).strip()


def _base_python(chosen: str | None, versions: Sequence[str]) -> str:
    names = [chosen] if chosen else ["python3", *(f"python{v}" for v in reversed(versions))]
    for path in filter(None, map(shutil.which, names)):
        try:
            version = _version(path)
        except CudaError:
            continue  # Version managers put a shim on PATH for Pythons that they won't run.
        if not versions or version in versions:
            return path
    needed = f"Python {' or '.join(versions)}" if versions else "Python"
    raise CudaError(f"No {needed} was found as {', '.join(names)}. Name one with `--python`.")


@dataclass(frozen=True)
class VenvJob:
    venv: str
    python: str | None
    versions: tuple[str, ...]  # The wheel needs one of these, if there are any.


def prepare_venv(job: VenvJob) -> str:
    """Makes the environment if it is missing, and gives its Python, such as `3.12` or `3.13t`."""
    venv = Path(job.venv)
    if not (venv / "pyvenv.cfg").is_file():
        if venv.is_file() or (venv.is_dir() and any(venv.iterdir())):
            raise CudaError(
                f"{venv} is not a virtual environment. Give `--venv` one, or a new folder."
            )
        python = _base_python(job.python, job.versions)
        # Debian's Python has no ensurepip until another package is installed.
        _run(python, "-I", "-m", "venv", "--without-pip", venv)
        hide_from_git([job.venv])
    elif job.python:
        wanted = _version(_base_python(job.python, []))
        if wanted != _version(venv / "bin/python"):
            raise CudaError(
                f"{venv} exists, and its Python is not {wanted}. Delete it, or name another folder"
                " with `--venv`."
            )
    return _version(venv / "bin/python")


@dataclass(frozen=True)
class TorchInVenv:
    version: str | None
    cuda: tuple[int, int] | None


def installed_torch(venv: str) -> TorchInVenv:
    """The one that the environment's Python sees, which may be its base Python's."""
    printed = _run(Path(venv, "bin/python"), "-I", "-c", _PRINT_TORCH)
    version, _, cuda = printed.strip().partition(" ")
    return TorchInVenv(version or None, parse_version(cuda))


def hide_from_git(folders: Sequence[str]) -> None:
    """Has each folder ignore itself, so that the repository needs no `.gitignore` for it."""
    for file in (Path(folder, ".gitignore") for folder in folders):
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text("*\n")


def dist_info_of(venv: Path, wheel: Path) -> Path | None:
    name = "-".join(wheel.name.split("-")[:2])
    return next(venv.glob(f"lib/*/site-packages/{name}.dist-info"), None)


def _holds(venv: Path, wheel: Path, sha256: str) -> bool:
    """Whether the environment has this very wheel.

    pip records the hash of a wheel that it installs from a file. An editable one has none.
    """
    dist_info = dist_info_of(venv, wheel)
    records = dist_info.glob("direct_url.json") if dist_info else ()
    return any(sha256 in record.read_text() for record in records)


@dataclass(frozen=True)
class InstallJob:
    venv: str
    wheel: str
    sha256: str
    extras: tuple[str, ...]
    network: Network
    torch: str | None = None  # The PyTorch that is installed, and must stay.


def install_in_venv(job: InstallJob) -> bool:
    """Installs the wheel, and says whether the environment had it already."""
    from pants_cuda.fetch.fetcher import Fetcher

    venv, wheel, sha256 = Path(job.venv), Path(job.wheel), job.sha256
    pip = (venv / "bin/python", "-I", Fetcher(job.network).helper("pip") / "pip")
    constraints = Path("constraints.txt")
    constraints.write_text(f"torch=={job.torch}" if job.torch else "")

    def install(*arguments: object) -> None:
        complaint = run_pip(pip, (f"--constraint={constraints}", *arguments), job.network)
        if complaint is None:
            return
        if "(constraint) torch" in complaint:
            complaint += (
                f"\n{venv} has PyTorch {job.torch}, which is never replaced. If the requirements"
                " rule it out, install one that they allow, or name another `--venv`."
            )
        raise CudaError(f"pip could not install {wheel.name}:\n{complaint}")

    was_current = _holds(venv, wheel, sha256)
    install(f"{wheel}[{','.join(job.extras)}]" if job.extras else wheel)
    # That brought the requirements, but pip leaves alone another build of the same version.
    if not _holds(venv, wheel, sha256):
        install("--force-reinstall", "--no-deps", wheel)
    return was_current


PREPARE_VENV = Tool(prepare_venv)
FIND_TORCH = Tool(installed_torch)
HIDE_FROM_GIT = Tool(hide_from_git)
INSTALL_IN_VENV = Tool(install_in_venv, libraries=True, data=("facts/locks/tools.json",))
