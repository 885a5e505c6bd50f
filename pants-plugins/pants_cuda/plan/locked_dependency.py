"""A `cuda_locked_library` as a `Dependency`."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable

from pants_cuda.errors import CudaError
from pants_cuda.facts.lock import PYPI
from pants_cuda.facts.platforms import Platform
from pants_cuda.model.dependency import BY_NAME, Dependency, Headers, LinkInput, MatchingFiles
from pants_cuda.model.nodes import Node
from pants_cuda.model.toolchain import LocatedPart
from pants_cuda.sandbox.layout import LOCKED_MOUNTS


def locked_dependency(node: Node, platform: Platform, more: Iterable[str] = ()) -> Dependency:
    """Describes it for one platform.

    `more` are libraries to link beside those that the target lists.
    """
    locked = node.locked
    assert locked
    part = locked.lock.find(f"library/{platform.tag}")
    if part is None:
        raise CudaError(
            f"{node.address}: its packages don't exist for {platform.tag}. Choose others, or"
            ' leave it out of this build with a condition such as when="os==linux".'
        )
    first, names = part.packages[0], dict.fromkeys((*locked.libraries, *more))
    pins = tuple(f"{package.name}=={package.version}" for package in part.packages)
    origin = LocatedPart(part.name, part, f" of {first.name}")
    mount = f"{LOCKED_MOUNTS}{zlib.crc32(' '.join(pins).encode()):08x}"
    licenses = (
        MatchingFiles(origin, f"licenses/{re.escape(p.name)}/(?P<path>.*)", p.name)
        for p in part.packages
    )
    return Dependency(
        first.name,
        headers=(Headers(origin, mount, locked.header_dirs),),
        link=tuple(LinkInput(origin, name, BY_NAME) for name in names),
        # Even of a required wheel, the headers are compiled in.
        licenses=tuple(licenses),
        license=locked.license,
        release=first,
        always_requires=pins if names and first.source == PYPI else (),
    )
