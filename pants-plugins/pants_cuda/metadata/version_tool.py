"""Finds a project's version in its checkout, with the core of setuptools-scm where that applies.

It runs on Pants's own Python, so that a test runner of any platform can ask too.
"""

from __future__ import annotations

import os
import sys
import tempfile
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pants_cuda.errors import CudaError, blaming
from pants_cuda.metadata.job import FoundVersion, ProjectJob
from pants_cuda.sandbox.tool import Tool

PACKAGES = "version-packages"
_CURE = "set `version` on the cuda_wheel, or the variable SETUPTOOLS_SCM_PRETEND_VERSION"


@dataclass(frozen=True)
class VersionJob:
    root: str
    project: ProjectJob


def _configuration(
    pyproject: str, name: str | None, settings: dict[str, Any], given: str | None
) -> Any:
    from vcs_versioning import PyProjectData, VcsEnvironment

    variables = dict(os.environ)
    if given:
        variables = {"SETUPTOOLS_SCM_PRETEND_VERSION": given}
    path = Path(pyproject).absolute()
    data = replace(PyProjectData.empty("setuptools_scm", path), section=settings)
    environment = VcsEnvironment.from_env("SETUPTOOLS_SCM", env=variables, dist_name=name)
    return environment.build_config(name=path, dist_name=name, pyproject_data=data)


def _check_history(config: Any, state: Any) -> None:
    """Refuses a checkout whose tags can't be read.

    Where setuptools-scm can't see the tags, it goes on with a version that is wrong.
    """
    from vcs_versioning._backends._git import GitWorkdir

    workdir = config.discover_workdir()
    if not isinstance(workdir, GitWorkdir):
        if Path(config.absolute_root, ".git").exists():
            raise CudaError(
                "the version comes from git's tags, and git isn't on PATH or can't read this"
                f" repository. Make `git status` work here, {_CURE}."
            )
    elif workdir.is_shallow() and str(state.tag) == "0.0":
        raise CudaError(
            "the version comes from git's tags, and this shallow clone has none of them. Run `git"
            f" fetch --tags --unshallow`, {_CURE}."
        )


def _state_of_checkout(config: Any) -> Any:
    from vcs_versioning._get_version_impl import parse_version
    from vcs_versioning._overrides import _read_pretended_version_for

    state = parse_version(config)
    if state is None:
        # A project in a folder of a Pants repository rarely says where the repository starts.
        config = replace(config, search_parent_directories=True)
        state = parse_version(config)
    if _read_pretended_version_for(config) is None:
        _check_history(config, state)
    if state is None:
        raise CudaError(
            f"the version comes from git's tags, and git finds none. Build in a clone, {_CURE}."
        )
    return state


def _version_file(path: str, template: str | None, version: str, state: Any) -> tuple[str, str]:
    from vcs_versioning._dump_version import write_version_to_path

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, Path(path).name)
        write_version_to_path(file, template, version, state)
        return os.path.normpath(path), file.read_text("utf-8")


def _find(job: ProjectJob, document: dict[str, Any]) -> FoundVersion:
    from pants_cuda.metadata import scm
    from pants_cuda.metadata.dynamic import DynamicKeys
    from pants_cuda.metadata.versions import labelled_version

    dynamic, project = DynamicKeys(job, document), document["project"]
    version = job.version or project.get("version") or dynamic.found("version")
    settings, hook, wanted = scm.settings_in(document), scm.hatch_hook(document), []
    if settings is not None:
        config = _configuration(job.pyproject, project.get("name"), settings, version)
        state = _state_of_checkout(config)
        version = version or state.format()
        wanted.append((config.write_to, config.write_to_template, state))
        wanted.append((config.version_file, config.version_file_template, state))
    wanted.append((hook.get("version-file"), hook.get("template") or None, None))
    version = version or dynamic.whole_value("version")
    whole = str(labelled_version(version, job.local_version))
    files = (_version_file(path, template, whole, s) for path, template, s in wanted if path)
    return FoundVersion(version, tuple(files))


def find_version(job: VersionJob) -> FoundVersion:
    # Before Pants's own libraries, whose `packaging` may be too old.
    sys.path.insert(0, os.path.abspath(PACKAGES))
    os.chdir(job.root)
    from pants_cuda.metadata.pyproject import read_document

    document = read_document(job.project.pyproject, with_project=False)
    # A setup.py may hold all of it.
    document.setdefault("project", {})
    with blaming(job.project.pyproject), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return _find(job.project, document)
        except CudaError:
            raise
        except Exception as error:  # The settings can make setuptools-scm raise nearly anything.
            raise CudaError(
                f"setuptools-scm finds no version: {type(error).__name__}: {error}\nCorrect its"
                f" settings or the tag, {_CURE}."
            ) from None


FIND_VERSION = Tool(find_version, libraries=True)
