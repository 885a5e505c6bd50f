"""Turns a wheel that pip has installed into an editable install of the checkout."""

from __future__ import annotations

import base64
import csv
import hashlib
import json
import posixpath
import re
import zipfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from pants_cuda.binaries.elf import MAGIC
from pants_cuda.goals.develop import finder, mirror
from pants_cuda.goals.develop.matching import CheckoutFiles, Matches, match_files
from pants_cuda.goals.develop.venv_tool import dist_info_of
from pants_cuda.sandbox.tool import Tool

_GUARD = "_torch_guard"
_OUR_MODULES = re.compile(rf"(.*/)?_cuda_loader\.py|.*{_GUARD}\.py|_\w+_programs/__init__\.py")


@dataclass(frozen=True)
class EditableJob:
    venv: str
    wheel: str
    target: str
    root: str  # Of the repository.
    project: str  # The folder of its pyproject.toml.
    checkout: CheckoutFiles


@dataclass(frozen=True)
class EditableReport:
    live: int  # How many files are read from the checkout.
    changed: tuple[str, ...]  # The checkout's files whose edits take a build.
    generated: tuple[str, ...]  # The wheel's Python files that have no source.


def _hooks_in(path: str, text: bytes, paths: Collection[str]) -> list[str]:
    """The statements that the wheel's writer has put in an `__init__.py`."""
    folder, name = posixpath.split(path)
    if name != "__init__.py":
        return []
    hooks = [f"import {p[:-3]}" for p in paths if p.endswith(f"{_GUARD}.py") and "/" not in p]
    hooks += [f"from . import {_GUARD}"] * (f"{folder}/{_GUARD}.py" in paths)
    return [hook for hook in hooks if hook.encode() in text]


def texts_before_hooks(text: bytes, hooks: Collection[str]) -> set[bytes]:
    """All that `with_hook` could have made this text from."""
    texts = {text}
    for hook in hooks:
        forms = [form.encode() for form in (f"; {hook}", f"{hook}\n", f"\n{hook}\n")]
        texts = {text.replace(form, b"", 1) for text in texts for form in forms if form in text}
    return texts


def _read_wheel(wheel: str) -> tuple[dict[str, set[str]], dict[str, list[str]], list[str]]:
    """The sha256s that each file's source may have, the hooks, and the names of plain scripts."""
    shipped, hooks, scripts = {}, {}, []
    with zipfile.ZipFile(wheel) as archive:
        paths = set(archive.namelist())
        for path in sorted(paths):
            top, _, rest = path.partition("/")
            if rest and top.endswith((".dist-info", ".data")):
                scripts += [posixpath.basename(path)] * rest.startswith("scripts/")
                continue
            with archive.open(path) as file:
                start = file.read(len(MAGIC))
                if start == MAGIC:
                    shipped[path] = set[str]()
                    continue
                text = start + file.read()
            if found := _hooks_in(path, text, paths):
                hooks[path] = found
            shipped[path] = {hashlib.sha256(t).hexdigest() for t in texts_before_hooks(text, found)}
    return shipped, hooks, scripts


def _in_checkout(job: EditableJob) -> CheckoutFiles:
    """Without the files that other targets have generated for a project."""
    files = job.checkout
    present = {s: sha256 for s, sha256 in files.of_projects.items() if Path(job.root, s).is_file()}
    return CheckoutFiles(files.own, files.of_targets, present)


def _distinct_rivals(matches: Matches, root: str) -> set[str]:
    """Without those that are a live file by another path, through a link."""
    live = {Path(root, source).resolve() for source in matches.files.values()}
    return {rival for rival in matches.rivals if Path(root, rival).resolve() not in live}


def _top_names(matches: Matches) -> dict[str, list[str]]:
    """The top-level packages and modules that come from the checkout, and where each is in it."""
    names: dict[str, list[str]] = {}
    for path, source in (*matches.files.items(), *matches.changed.items()):
        top = (mirror.module_stem(path) or path).partition("/")[0]
        if top.isidentifier():
            names[top] = matches.folders.get(top) or [*names.get(top, ()), source]
    return names


def _import_code(name: str, dist_info: str) -> dict[str, str]:
    """The files that put the finder in place when Python starts."""
    finder_name, mirror_name = f"_{name}_editable", f"_{name}_editable_mirror"
    finder_text, mirror_text = (Path(str(m.__file__)).read_text("utf-8") for m in (finder, mirror))
    return {
        f"{mirror_name}.py": mirror_text,
        f"{finder_name}.py": finder_text.replace(mirror.__name__, mirror_name),
        f"{finder_name}.pth": f"import {finder_name}; {finder_name}.start({dist_info!a})\n",
    }


def _write_files(dist_info: Path, added: Mapping[str, str], live: Collection[str]) -> None:
    with (dist_info / "RECORD").open(newline="", encoding="utf-8") as file:
        rows = {row[0]: row for row in csv.reader(file)}
    rows.update((path, [path, "", ""]) for path in live)
    for path, text in added.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).rstrip(b"=")
        rows[path] = [path, f"sha256={digest.decode()}", str(len(text.encode()))]
    with (dist_info / "RECORD").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows.values())
    for path, text in added.items():
        (dist_info.parent / path).write_bytes(text.encode())


def make_editable(job: EditableJob) -> EditableReport:
    shipped, hooks, scripts = _read_wheel(job.wheel)
    checkout = _in_checkout(job)
    matches = match_files(shipped, checkout)
    copied = {source for source in checkout.of_projects if posixpath.basename(source) in scripts}
    changed = {*matches.changed.values(), *copied.difference(matches.files.values())}
    generated = (p for p in shipped if p not in matches.files and p not in matches.changed)
    report = EditableReport(
        len(matches.files),
        tuple(sorted(changed)),
        tuple(p for p in generated if p.endswith(".py") and not _OUR_MODULES.fullmatch(p)),
    )
    hashes = {**checkout.of_projects, **checkout.of_targets}
    watched = sorted({*changed, *_distinct_rivals(matches, job.root)})
    manifest = {
        "format": mirror.MANIFEST_FORMAT,
        "target": job.target,
        "checkout": job.root,
        "names": _top_names(matches),
        "files": matches.files,
        "folders": matches.folders,
        "hooks": hooks,
        "watched": {source: hashes[source] for source in watched},
    }
    origin = {"url": Path(job.root, job.project).as_uri(), "dir_info": {"editable": True}}
    dist_info = dist_info_of(Path(job.venv), Path(job.wheel))
    assert dist_info
    # With the mark first and the `.pth` last, an interrupted run leaves what the next one replaces.
    added = {
        f"{dist_info.name}/direct_url.json": json.dumps(origin),
        f"{dist_info.name}/{mirror.MANIFEST}": json.dumps(manifest, indent=1),
        **_import_code(dist_info.name.partition("-")[0], dist_info.name),
    }
    _write_files(dist_info, added, matches.files)
    mirror.Mirror(str(dist_info)).refresh_all()
    return report


MAKE_EDITABLE = Tool(make_editable, data=("goals/develop/finder.py", "goals/develop/mirror.py"))
