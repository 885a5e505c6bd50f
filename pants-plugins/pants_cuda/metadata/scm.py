"""Which projects take their version from git, and with what settings."""

from __future__ import annotations

import re
from typing import Any

from pants_cuda.metadata.tables import table_at


def hatch_hook(document: dict[str, Any]) -> dict[str, Any]:
    """The settings of the build hook with which hatch-vcs writes the version to a file."""
    build = table_at(document, "tool", "hatch", "build")
    return table_at(build, "targets", "wheel", "hooks", "vcs") or table_at(build, "hooks", "vcs")


def settings_in(document: dict[str, Any]) -> dict[str, Any] | None:
    """The settings for a version from git, in setuptools-scm's spelling.

    None if the project doesn't take its version from git.
    """
    tool, hatch = table_at(document, "tool"), table_at(document, "tool", "hatch", "version")
    if hatch.get("source") == "vcs":
        raw = table_at(hatch, "raw-options")
        names = {"tag-pattern": "tag_regex", "fallback-version": "fallback_version"}
        return {
            **{key: value for key, value in raw.items() if not key.startswith("write_to")},
            **{names[key]: value for key, value in hatch.items() if key in names and value},
        }
    for name in ("setuptools_scm", "vcs-versioning"):
        if name in tool:
            return table_at(tool, name)
    provider = table_at(tool, "scikit-build", "metadata", "version").get("provider")
    backend = f"{provider} {table_at(document, 'build-system').get('requires')}"
    return {} if re.search("setuptools[-_]scm|vcs[-_]versioning", backend) else None
