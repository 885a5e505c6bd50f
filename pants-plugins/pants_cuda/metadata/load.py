"""Gets a wheel's metadata from where it is: a `[project]` table, or a backend's own wheel."""

from __future__ import annotations

from typing import Union

from pants_cuda.metadata.built import BuiltProject
from pants_cuda.metadata.core import Project, load_project
from pants_cuda.metadata.job import ProjectJob

Metadata = Union[Project, BuiltProject]


def load_metadata(job: ProjectJob) -> Metadata:
    return BuiltProject(job) if job.built else load_project(job)
