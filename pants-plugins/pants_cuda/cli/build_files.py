"""The text of `pants.toml` and of the BUILD file for one build."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from pants_cuda.cli.launcher import PANTS_VERSION
from pants_cuda.cli.subject import ORIGIN, Subject
from pants_cuda.cli.wheels import WheelChoices, toolchain_name, torch_name

_NAMES = ("BUILD", "BUILD.pants", "BUILD.pants-cuda")
_CONFIG = """\
[GLOBAL]
{settings}
[anonymous-telemetry]
enabled = false

[python]
interpreter_constraints = ["CPython==3.12.*"]
pip_version = "latest"

[python-infer]
use_rust_parser = true
"""
_LONGEST_LINE = 100


def _literal(value: Any) -> str:
    """Spells a value for a BUILD file or `pants.toml`.

    JSON's strings, lists and tables are Python's too, and its strings and lists are TOML's.
    """
    return str(value) if isinstance(value, bool) else json.dumps(value, ensure_ascii=False)


def _long_field(key: str, value: Any) -> str:
    line = f"    {key}={_literal(value)},\n"
    if len(line) <= _LONGEST_LINE or not isinstance(value, dict):
        return line
    entries = "".join(f"        {_literal(k)}: {_literal(v)},\n" for k, v in value.items())
    return f"    {key}={{\n{entries}    }},\n"


def _target(kind: str, name: str, fields: Mapping[str, Any]) -> str:
    arguments = [f"{key}={_literal(value)}" for key, value in {"name": name, **fields}.items()]
    line = f"{kind}({', '.join(arguments)})\n"
    lines = "".join(_long_field(*item) for item in {"name": name, **fields}.items())
    return line if len(line) <= _LONGEST_LINE else f"{kind}(\n{lines})\n"


def _targets(subject: Subject, wheels: WheelChoices, files: Mapping[str, Any]) -> Iterator[str]:
    yield from (
        _target("cuda_toolchain", toolchain_name(v), {"version": v}) for v in wheels.toolkits
    )
    yield from (_target("cuda_torch", torch_name(v), {"version": v}) for v in wheels.torches)
    yield from (_target("cuda_source", name, fields) for name, fields in subject.sources.items())
    yield _target("cuda_project", "project", {**files, **subject.project})
    for cuda, torches in wheels.toolkits.items():
        fields = {"dependencies": [":project"], "toolchains": [f":{toolchain_name(cuda)}"]}
        fields |= {"torch": [f":{torch_name(torch)}" for torch in torches]} if torches else {}
        name = f"wheel_{toolchain_name(cuda)}" if len(wheels.toolkits) > 1 else "wheel"
        yield _target("cuda_wheel", name, {**fields, **wheels.fields})


def installed_plugin() -> dict[str, list[str]] | None:
    """The line of `pants.toml` that installs the plugin from where pip got it, if pip kept that."""
    for found in metadata.distributions(name="pants-cuda"):
        place = json.loads(found.read_text("direct_url.json") or "{}")
        if vcs := place.get("vcs_info"):
            return {"plugins": [f"pants-cuda @ {vcs['vcs']}+{place['url']}@{vcs['commit_id']}"]}
        if "archive_info" in place:
            return {"plugins": [f"pants-cuda @ {place['url']}"]}
    return None


def files_for(
    root: Path,
    subject: Subject,
    wheels: WheelChoices,
    plugin: Mapping[str, list[str]],
    subdirectory: str,
    *,
    filtered: bool,
) -> dict[str, str]:
    """The texts of `pants.toml`, the BUILD file and the locks, by their names.

    If the folder is `filtered`, it holds only files that the build may need.
    """
    name = next((name for name in _NAMES if not os.path.lexists(root / name)), _NAMES[-1])
    settings: dict[str, Any] = {
        "pants_version": PANTS_VERSION,
        **plugin,
        "backend_packages": ["pants.backend.python", "pants_cuda"],
        # Pants would take a BUILD.md, or a file of Bazel's at any depth, for one of its own.
        "build_patterns": [name],
        "build_ignore": [f"/*/**/{name}"],
        # Otherwise each hit of a remote cache is downloaded, and the toolchain is one.
        "cache_content_behavior": "validate",
    }
    lines = "".join(f"{key} = {_literal(value)}\n" for key, value in settings.items())
    lines += "pants_ignore_use_gitignore = false\n" * filtered
    files: dict[str, Any] = {"origin": f":{ORIGIN}"}
    if subject.folder:
        locks = (f"{target}.lock" for target in wheels.unlocked)
        ours = (name, "pants.toml", *subject.locks, *locks)
        files = {"sources": ["**/*", *(f"!{file}" for file in ours)]}
    files |= {"subdirectory": subdirectory} if subdirectory != "." else {}
    build = re.sub(
        r"(?m)^(?=cuda_(project|wheel)\()", "\n", "".join(_targets(subject, wheels, files))
    )
    return {"pants.toml": _CONFIG.format(settings=lines), name: build, **subject.locks}
