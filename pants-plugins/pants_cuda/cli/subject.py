"""What is to be built, as the fields of its `cuda_project` and of each `cuda_source`."""

from __future__ import annotations

import os
import re
import sys
from argparse import Namespace
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pants_cuda.cli.launcher import OwnPants, cache_folder
from pants_cuda.cli.packages import KnownPackage, known_package
from pants_cuda.cli.peek_tool import PEEK
from pants_cuda.errors import CudaError, blaming
from pants_cuda.facts.build_scripts import BUILD_FILES, needs_torch
from pants_cuda.facts.sources import (
    GIT,
    GIT_ADDRESS,
    REVISION,
    SDIST,
    URL,
    Upstream,
    dump_source_lock,
    name_for,
)
from pants_cuda.fetch.settings import Network
from pants_cuda.fetch.source_tool import SourceLockJob

ORIGIN = "source"


@dataclass
class Subject:
    folder: Path | None = None
    known: KnownPackage | None = None
    needs_torch: bool = False
    project: dict[str, Any] = field(default_factory=dict)
    sources: dict[str, dict[str, str]] = field(default_factory=dict)  # By the target's name.
    locks: dict[str, str] = field(default_factory=dict)  # By the file's name.

    def pin(self, name: str, source: Upstream, pants: OwnPants) -> bool:
        """Adds a `cuda_source` for what is there now. Returns whether that needs PyTorch."""
        print(f"Pinning {name_for(source.address.partition('==')[0])}", file=sys.stderr, flush=True)
        network = Network(str(cache_folder()), pants.indexes)
        with blaming(source.address if source.kind == SDIST else name_for(source.address)):
            found = pants.ask(PEEK, SourceLockJob(source, network))
        if source.kind == GIT:
            self.sources[name] = {GIT: source.address, "rev": source.rev}
            self.locks[f"{name}.lock"] = dump_source_lock(source, found.pin)
        else:
            exact = f"{source.address.partition('==')[0]}=={found.pin.version}"
            address = exact if source.kind == SDIST else source.address
            self.sources[name] = {source.kind: address, "sha256": found.pin.sha256}
        return found.needs_torch

    def free_name(self, address: str) -> str:
        name = f"download_{name_for(address)}"
        return f"{name}_{len(self.sources)}" if name in self.sources else name


def _upstream_at(text: str) -> Upstream | None:
    """The source that a URL or a git address names, spelt as for pip. None for other text."""
    if text.startswith("git+"):
        address, _, rev = text.removeprefix("git+").rpartition("@")
        if not re.fullmatch(GIT_ADDRESS, address) or not re.fullmatch(REVISION, rev):
            raise CudaError("write a repository with its tag or commit, as git+https://…/x.git@v1.")
        return Upstream(GIT, address, rev)
    return Upstream(URL, text) if re.match(r"(https?|file)://", text) else None


def _holds_project(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("pyproject.toml", "setup.py"))


def _subject_of_folder(folder: Path) -> Subject:
    if not _holds_project(folder):
        fault = "has no pyproject.toml or setup.py" if folder.is_dir() else "doesn't exist"
        raise CudaError(f"{folder} {fault}. Name a project's folder, or a package on PyPI.")
    files = {
        name: (folder / name).read_bytes() for name in BUILD_FILES if (folder / name).is_file()
    }
    return Subject(folder.resolve(), needs_torch=needs_torch(files))


def _subject_of_package(requirement: str, pants: OwnPants) -> Subject:
    name, _, version = requirement.partition("==")
    if not re.fullmatch(r"\w[\w.-]*(==\d[\w.!+]*)?", requirement, re.ASCII):
        raise CudaError(f"{requirement!r} is no folder, NAME or NAME==VERSION. Correct it.")
    subject = Subject(known=(known := known_package(name)))
    if known and version in ("", known.version):
        subject.sources[ORIGIN] = {SDIST: f"{known.name}=={known.version}", "sha256": known.sha256}
    else:
        subject.needs_torch = subject.pin(ORIGIN, Upstream(SDIST, requirement), pants)
    if known:
        subject.needs_torch, subject.project = bool(known.torch), dict(known.project)
        for fields in known.downloads:
            subject.sources[subject.free_name(fields.get("stands_for") or fields[URL])] = fields
    return subject


def _find(text: str, pants: OwnPants) -> Subject:
    path = Path(text)
    is_path = text.startswith(".") or os.sep in text or text.endswith((".tar.gz", ".zip"))
    local = Upstream(URL, path.resolve().as_uri()) if is_path and os.path.isfile(path) else None
    if source := _upstream_at(text) or local:
        subject = Subject()
        subject.needs_torch = subject.pin(ORIGIN, source, pants)
        return subject
    return (
        _subject_of_folder(path)
        if is_path or _holds_project(path)
        else _subject_of_package(text, pants)
    )


def find_subject(options: Namespace, pants: OwnPants) -> Subject:
    """What the command line says to build.

    The flags add to a known package's settings, and replace their namesakes.
    """
    subject = _find(options.subject, pants)
    for text in options.download:
        if not (source := _upstream_at(text)):
            raise CudaError("--download takes a URL, or git+URL@REV. Correct it.")
        subject.pin(subject.free_name(source.address), source, pants)
    settings: dict[str, list[str]] = {}
    for key, value in options.config_setting:
        settings.setdefault(key, []).append(value)
    own = subject.project
    named = {re.split(r"[^\w.-]", line)[0].lower() for line in options.build_requirement}
    known = (
        r for r in own.get("build_requirements", ()) if re.split(r"[^\w.-]", r)[0] not in named
    )
    given = {
        "env": {**own.get("env", {}), **dict(options.env)},
        "config_settings": {
            **own.get("config_settings", {}),
            **{key: values if values[1:] else values[0] for key, values in settings.items()},
        },
        "build_requirements": [*known, *options.build_requirement],
        "cuda_libs": [*own.get("cuda_libs", ()), *options.cuda_lib],
        "downloads": [f":{name}" for name in subject.sources if name != ORIGIN],
    }
    own.update((name, value) for name, value in given.items() if value)
    return subject
