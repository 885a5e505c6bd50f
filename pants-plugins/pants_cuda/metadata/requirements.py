"""Reads the requirements of a project, and checks them against the PyTorch of its wheel."""

from __future__ import annotations

import re
from collections.abc import Iterable

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from pants_cuda.errors import CudaError
from pants_cuda.loader.torch_check import TorchNeed

# All that some reader of METADATA takes for the end of a line, and other control characters.
CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\x85\u2028\u2029]")
# More than PyTorch has ever had, of patches in a series and of series in a major.
_MANY = 100


def parsed_requirement(line: str) -> Requirement:
    try:
        if not CONTROL.search(line):
            return Requirement(line)
    except InvalidRequirement:
        pass
    raise CudaError(f"{line!r} isn't a requirement. Write one such as numpy>=1.24.")


def project_of(line: str) -> str:
    """The project that a requirement names."""
    return canonicalize_name(parsed_requirement(line).name)


def check_torch_requirements(requirements: Iterable[Requirement], need: TorchNeed) -> None:
    major, oldest = need.release[:2]
    minors = range(oldest, oldest + (1 if need.exact else _MANY))
    releases = [f"{major}.{minor}.{patch}" for minor in minors for patch in range(_MANY)]
    for requirement in requirements:
        if canonicalize_name(requirement.name) != "torch" or requirement.marker:
            continue
        # A pin may name a local version or a later major, which the list lacks.
        named = (clause.version.removesuffix(".*") for clause in requirement.specifier)
        candidates = filter(need.allows, (*releases, *named))
        if not any(requirement.specifier.contains(v, prereleases=True) for v in candidates):
            raise CudaError(
                f"it requires {requirement}, but the wheel is built for {need.describe()}. Remove"
                " that requirement, since the wheel gets its own, or change the field `torch`."
            )
