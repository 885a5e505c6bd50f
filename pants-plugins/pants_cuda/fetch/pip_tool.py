"""Installs Python packages into a folder, for any Python and platform, with the pinned pip."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pants_cuda.errors import CudaError
from pants_cuda.fetch.recipes import TOOL_PYTHON
from pants_cuda.fetch.redaction import UNWRAPPED, redact
from pants_cuda.fetch.settings import FolderDownload, Network
from pants_cuda.sandbox.tool import Tool

# Headers may have any suffix or none. nanobind is compiled from its sources, and CMake's
# `find_package` reads the files beside a package's configuration.
_FOR_BUILDING = re.compile(
    r"(.*/)?(includes?|headers|cmake)/.*"
    r"|.*\.(h|hh|hpp|hxx|h\+\+|cuh|inl|inc|ipp|tpp|txx|tcc|def|c|cc|cpp|cxx|cu|cmake"
    r"|pxd|pxi)"
    # What the wheel must say of the code that it compiles in.
    r"|[^/]+\.dist-info/(METADATA|licenses/.*|(licen[cs]e|copying|notice)[^/]*)",
    re.IGNORECASE,
)


def run_pip(
    pip: Sequence[object],
    arguments: Sequence[object],
    network: Network,
    env: Mapping[str, str] | None = None,
) -> str | None:
    """Runs `pip install` on the user's indexes. Returns its complaint, redacted, if it fails."""
    from pants_cuda.fetch.tls import named_authorities

    first, *others = network.indexes or [None]
    certificate = next(iter(named_authorities(network).values()), None)
    argv = (
        *(
            *pip,
            "install",
            "--isolated",
            "--progress-bar=off",
            "--disable-pip-version-check",
            "--no-input",
        ),
        f"--index-url={first}" if first else "--no-index",
        *(f"--extra-index-url={index}" for index in others),
        *(f"--find-links={link}" for link in network.find_links),
        *([f"--cert={certificate}"] if certificate else []),
        f"--retries={network.attempts}",
        f"--cache-dir={Path(network.cache, 'pip').absolute()}",
        *arguments,
    )
    run = subprocess.run(
        list(map(str, argv)),
        env={**os.environ, **UNWRAPPED, **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    addresses = (*network.indexes, *network.find_links)
    return redact(run.stdout.rstrip(), addresses) if run.returncode else None


def keep_only_headers(tree: Path) -> None:
    for folder, _, files in os.walk(tree, topdown=False):
        for file in files:
            path = Path(folder, file)
            if not _FOR_BUILDING.fullmatch(path.relative_to(tree).as_posix()):
                path.unlink()
        if folder != str(tree) and not os.listdir(folder):
            os.rmdir(folder)


def advice_on(printed: str, python: str) -> str:
    if "Retrying" in printed or "Could not fetch" in printed:
        return (
            "pip could not reach an index. Check the network, `[python-repos].indexes` and"
            " `[GLOBAL].ca_certs_path`."
        )
    if "No matching distribution" in printed:
        return (
            f"pip found no wheels for Python {python}. Ask for a release that has one, or change"
            " the wheel's `pythons`."
        )
    return "pip failed."


@dataclass(frozen=True)
class PipJob:
    requirements: tuple[str, ...]
    python: str
    platforms: tuple[str, ...]
    headers_only: bool


def pip_install(request: FolderDownload[PipJob]) -> None:
    from pants_cuda.fetch.fetcher import Fetcher
    from pants_cuda.fetch.unpack import atomic_tree

    job, fetcher, python = request.job, Fetcher(request.network), request.job.python
    with atomic_tree(Path(request.destination).absolute()) as tree:
        pip = (fetcher.helper("python") / "bin" / TOOL_PYTHON, "-s", "-m", "pip")
        arguments = (
            *("--quiet", "--root-user-action=ignore", "--no-compile", "--only-binary=:all:"),
            *(f"--target={tree}", f"--python-version={python.rstrip('t')}"),
            f"--abi=cp{python.replace('.', '')}",
            *(f"--platform={tag}" for tag in job.platforms),
            *(["--no-deps"] if job.headers_only else []),
            *("--", *job.requirements),
        )
        env = {"PYTHONPATH": str(fetcher.helper("pip"))}
        if (complaint := run_pip(pip, arguments, request.network, env)) is not None:
            raise CudaError(f"{advice_on(complaint, python)}\n{complaint}")
        # Scripts name this machine's Python.
        shutil.rmtree(tree / "bin", ignore_errors=True)
        if job.headers_only:
            keep_only_headers(tree)
        (tree / "requirements.txt").write_text("\n".join(job.requirements))


PIP_INSTALL = Tool(pip_install, libraries=True, data=("facts/locks/tools.json",))
