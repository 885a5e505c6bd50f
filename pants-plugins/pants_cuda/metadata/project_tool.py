"""Answers questions about a wheel's metadata before anything is compiled."""

from __future__ import annotations

import glob
from dataclasses import dataclass

from pants_cuda.errors import CudaError, blaming
from pants_cuda.metadata.job import ProjectJob
from pants_cuda.sandbox.tool import Tool


@dataclass(frozen=True)
class ReferencedGlobs:
    globs: tuple[str, ...]  # The other files that the metadata is made from.
    complete: bool  # If not, one of those may name more, so ask again with them in place.
    scm: bool  # Whether setuptools-scm or hatch-vcs has a say in the version or writes it out.
    names_files: bool  # Whether it says what the wheel must hold.


def find_references(job: ProjectJob) -> ReferencedGlobs:
    from pants_cuda.metadata import named_files, scm
    from pants_cuda.metadata.dynamic import DynamicKeys
    from pants_cuda.metadata.pyproject import read_document, references

    document, failed = read_document(job.pyproject), False
    dynamic = DynamicKeys(job, document)
    with blaming(job.pyproject):
        keys = dynamic.wanted()
    for key in keys:
        try:
            dynamic.found(key)
        except CudaError:
            failed = True  # `name_project` explains it, if it fails with every file in place.
    globs = sorted({*references(job.pyproject, document), *map(glob.escape, dynamic.looked_at)})
    uses_scm = scm.settings_in(document) is not None or bool(scm.hatch_hook(document))
    return ReferencedGlobs(tuple(globs), not failed, uses_scm, named_files.names_files(document))


@dataclass(frozen=True)
class NamedProject:
    name: str
    version: str
    requires: tuple[str, ...]


def name_project(job: ProjectJob) -> NamedProject:
    from pants_cuda.metadata.load import load_metadata

    project = load_metadata(job)
    project.metadata()
    return NamedProject(project.name, project.version, tuple(project.requirements))


def check_license(expression: str) -> None:
    from pants_cuda.metadata.spdx import canonical_expression

    canonical_expression(expression)


CHECK_LICENSE = Tool(check_license, libraries=True)
FIND_REFERENCES = Tool(find_references, libraries=True)
NAME_PROJECT = Tool(name_project, libraries=True)
