"""Installs a project's build requirements, with pip running on the Python that will use them."""

from __future__ import annotations

import re
import shutil
import zipfile
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from pants_cuda.errors import CudaError
from pants_cuda.facts.lock import Part
from pants_cuda.fetch.pip_tool import advice_on, run_pip
from pants_cuda.fetch.settings import FolderDownload
from pants_cuda.sandbox.tool import Tool

# In a cross build, a library that this machine also has lies beside that one, with this suffix.
FOR_TARGET = ".target"

_HEADER = re.compile(r".*\.(h|hh|hpp|hxx|cuh|inl|inc)")
_LIBRARY = re.compile(r"(?!.*\.(cpython-|abi3\.)).*\.(a|lib|dll|so[.\d]*)")
# pip writes the second form where the interpreter's path is long.
_SHEBANG = re.compile(rb"\A#!(/bin/sh\n'''exec'.*\n' '''|.*python.*)")


@dataclass(frozen=True)
class EnvironmentJob:
    requirements: tuple[str, ...]
    interpreter: Part
    python: str
    cross_platforms: tuple[str, ...]  # The tags of the wheel's platform, if that isn't this one.
    torch: str | None = None  # The release that counts as installed.


def _empty_wheel(folder: Path, name: str, version: str) -> Path:
    """Writes a wheel with nothing in it.

    It keeps pip from installing the real package for another that requires it.
    """
    path, info = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"
        )
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr(f"{info}/RECORD", "")
    return path


def _forget_this_machine(tree: Path) -> None:
    for script in tree.glob("bin/*"):
        script.write_bytes(_SHEBANG.sub(b"#!/usr/bin/python3", script.read_bytes()))
    for record in tree.glob("*.dist-info/RECORD"):
        record.write_bytes(re.sub(rb"(?m)^\.\./.*\n", b"", record.read_bytes()))


def _with_native_headers(tree: Path) -> list[str]:
    """The packages whose headers may differ between platforms, as NumPy's do."""
    return [
        f"{found.metadata['Name']}=={found.version}"
        for found in metadata.distributions(path=[str(tree)])
        if "-none-any" not in (found.read_text("WHEEL") or "")
        and found.metadata["Name"] != "cmake"
        and any(_HEADER.fullmatch(file.name) for file in found.files or ())
    ]


def _take_for_target(foreign: Path, tree: Path) -> None:
    for file in sorted(foreign.rglob("*.*")):
        place = tree / file.relative_to(foreign)
        if _LIBRARY.fullmatch(file.name) and place.exists():
            place = place.with_name(place.name + FOR_TARGET)
        if _HEADER.fullmatch(file.name) or _LIBRARY.fullmatch(file.name):
            place.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, place)


def install_environment(request: FolderDownload[EnvironmentJob]) -> None:
    from pants_cuda.fetch.fetcher import Fetcher, python_in
    from pants_cuda.fetch.unpack import atomic_tree, compile_bytecode

    job, fetcher = request.job, Fetcher(request.network)
    python = python_in(fetcher.helper(job.interpreter.name, job.interpreter))

    def install(folder: Path, *arguments: str) -> None:
        options = ("--quiet", "--root-user-action=ignore", "--no-compile", "--only-binary=:all:")
        pip, env = (python, "-s", "-m", "pip"), {"PYTHONPATH": str(fetcher.helper("pip"))}
        complaint = run_pip(pip, (*options, f"--target={folder}", *arguments), request.network, env)
        if complaint is not None:
            raise CudaError(f"{advice_on(complaint, job.python)}\n{complaint}")

    with atomic_tree(Path(request.destination).absolute()) as tree:
        given = [str(_empty_wheel(tree.parent, "torch", job.torch))] if job.torch else []
        install(tree, "--", *job.requirements, *given)
        if given:
            shutil.rmtree(tree / f"torch-{job.torch}.dist-info")
        _forget_this_machine(tree)
        if job.cross_platforms and (native := _with_native_headers(tree)):
            foreign = tree.with_name("foreign")
            install(
                foreign, "--no-deps", *(f"--platform={t}" for t in job.cross_platforms), *native
            )
            _take_for_target(foreign, tree)
        # Packages hold templates and test data that are no valid Python.
        compile_bytecode(python, tree, strict=False)
        (tree / "requirements.txt").write_text("\n".join(job.requirements))


INSTALL_ENVIRONMENT = Tool(install_environment, libraries=True, data=("facts/locks/tools.json",))
