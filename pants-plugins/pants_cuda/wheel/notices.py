"""Gathers the licences of the code that is compiled into a wheel's binaries."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from email.parser import BytesHeaderParser

from packaging.utils import canonicalize_name
from pants.engine.fs import CreateDigest, FileContent

from pants_cuda.engine.compat.api import (
    concurrently,
    create_digest,
    get_digest_contents,
    implicitly,
)
from pants_cuda.engine.files import files_in
from pants_cuda.facts.dist_info import is_metadata
from pants_cuda.facts.lock import PYPI, Package
from pants_cuda.link.supply_rules import (
    SuppliedDependency,
    SupplyDependencyRequest,
    supply_dependency,
)
from pants_cuda.model.binary import Binary
from pants_cuda.model.dependency import Dependency, MatchingFiles, PipPackages
from pants_cuda.model.variant import Variant
from pants_cuda.plan import notices
from pants_cuda.toolchain.part_rules import fetch_packages

# For releases whose metadata has no `License-Expression`.
_KNOWN = {"nanobind": "BSD-3-Clause", "numpy": "BSD-3-Clause", "pybind11": "BSD-3-Clause"}
_ROBIN_MAP = "nanobind/ext/robin_map/include/tsl/robin_map.h"


async def _of_build_requirements(origin: PipPackages) -> list[Dependency]:
    """The notices for an extension's build requirements.

    What Cython writes is the project's own, by Cython's terms. The others lend headers.
    """
    files = await files_in(await fetch_packages(origin))
    listed = [file for path, file in files.items() if is_metadata(path)]
    found = []
    for file in await get_digest_contents(await create_digest(CreateDigest(listed))):
        headers, folder = BytesHeaderParser().parsebytes(file.content), file.path.split("/")[0]
        name = canonicalize_name(headers["Name"])
        texts = rf"{re.escape(folder)}/(?!METADATA)(licenses/)?(?P<path>.*)"
        dependency = Dependency(
            name,
            licenses=(MatchingFiles(origin, texts, name),),
            license=headers["License-Expression"] or _KNOWN.get(name, f"LicenseRef-{name}"),
            release=Package(PYPI, "", name, headers["Version"], folder, 0, ""),
        )
        found += [dependency] if name != "cython" else []
    return found


async def _robin_map(origin: PipPackages) -> list[SuppliedDependency]:
    """The licence of robin-map.

    nanobind compiles it in, and has that only at the top of its headers.
    """
    header = (await files_in(await fetch_packages(origin))).get(_ROBIN_MAP)
    if header is None:
        return []
    (file,) = await get_digest_contents(await create_digest(CreateDigest([header])))
    text = FileContent("robin-map/LICENSE", b"".join(file.content.partition(b"*/")[:2]) + b"\n")
    licenses = await files_in(await create_digest(CreateDigest([text])))
    return [
        SuppliedDependency(Dependency("robin-map", license="MIT"), (), (), tuple(licenses.values()))
    ]


async def compiled_in(
    variant: Variant,
    binaries: Sequence[Binary],
    with_cccl: Iterable[Binary],
    packages: Iterable[PipPackages],
) -> tuple[SuppliedDependency, ...]:
    torch = variant.torch
    found = [dependency for binary in binaries for dependency in notices.compiler_notices(binary)]
    found += (notices.cccl_notice(binary.toolchain) for binary in with_cccl if binary.toolchain)
    found += (
        notices.pytorch_notice(binary, torch) for binary in binaries if binary.torch_api and torch
    )
    origins = (h.origin for binary in binaries for c in binary.compilations for h in c.headers)
    vendored = []
    for origin in dict.fromkeys((*origins, *packages)):
        if isinstance(origin, PipPackages):
            found += await _of_build_requirements(origin)
            vendored += await _robin_map(origin)
    requests = (
        SupplyDependencyRequest(dependency, variant.platform) for dependency in dict.fromkeys(found)
    )
    supplies = await concurrently(supply_dependency(r, **implicitly()) for r in requests)
    return (*supplies, *vendored)
