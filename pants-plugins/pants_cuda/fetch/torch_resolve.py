"""Choosing the wheels of a PyTorch release, and reading from them what planning needs to know."""

from __future__ import annotations

import re
import zipfile
from collections import Counter

from packaging.version import Version

from pants_cuda.errors import CudaError
from pants_cuda.facts.platforms import PLATFORMS, Platform
from pants_cuda.facts.torch_lock import OLDEST_TORCH, TorchBuild, TorchLock
from pants_cuda.fetch.catalog import Catalog, OfferedWheel, version_numbers
from pants_cuda.fetch.ranges import open_wheel


def _text(wheel: zipfile.ZipFile, name: str) -> str:
    try:
        return wheel.read(name).decode(errors="replace")
    except (KeyError, zipfile.BadZipFile):
        raise CudaError(f"Its wheel has no sound {name}. Use a wheel of PyTorch's own.") from None


def _by_python(wheels: list[OfferedWheel], platform: Platform) -> dict[str, OfferedWheel]:
    """A platform's wheel for each Python, oldest first.

    Of two builds for one Python, the later is taken, as by pip.
    """
    found = {
        f"3.{tag.abi.removeprefix('cp3')}": wheel
        for wheel in wheels
        for tag in wheel.tags
        if tag.platform in platform.pip_platforms() and re.fullmatch(r"cp3\d+t?", tag.abi)
    }
    return dict(sorted(found.items(), key=lambda item: (version_numbers(item[0]), item[0])))


def _refusal(version: str, catalog: Catalog) -> CudaError:
    wheels = catalog.wheels("torch", lambda wheel: wheel.version.release >= OLDEST_TORCH)
    listed = ", ".join(dict.fromkeys(str(wheel.version) for wheel in wheels)) or "none"
    return CudaError(
        f"No index has a PyTorch {version} for {', '.join(PLATFORMS)}. The first with any has:"
        f" {listed}. For a build such as `+cu128`, add its index to `[python-repos].indexes`."
    )


def resolve_torch(version: str, catalog: Catalog) -> TorchLock:
    wheels = catalog.wheels("torch", lambda wheel: wheel.version == Version(version))
    builds, standards = [], Counter[str]()
    for platform in PLATFORMS.values():
        if offered := _by_python(wheels, platform):
            chosen = offered.get("3.12") or next(iter(offered.values()))
            package = catalog.pin("torch", chosen)
            with open_wheel(catalog.fetcher, package, chosen.link.url) as wheel:
                cuda = re.search(r"(?m)^cuda\b.*= '(\d+\.\d+)", _text(wheel, "torch/version.py"))
                source = _text(wheel, "torch/utils/cpp_extension.py")
            standards.update(re.findall(r"""["']-std=(c\+\+\d\d)["']""", source))
            builds.append(TorchBuild(platform.tag, cuda[1] if cuda else "", (*offered,), package))
    if not builds:
        raise _refusal(version, catalog)
    if not standards:
        raise CudaError("Its cpp_extension.py names no C++ standard. Use a newer pants-cuda.")
    return TorchLock(builds[0].package.version, standards.most_common(1)[0][0], tuple(builds))
