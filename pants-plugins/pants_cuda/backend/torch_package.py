"""What a project's build gets of PyTorch: headers, `cpp_extension.py` and the CMake package."""

from __future__ import annotations

from pants.engine.fs import CreateDigest, Digest, FileContent, MergeDigests

from pants_cuda.backend.job import TorchStandInFacts
from pants_cuda.backend.project import ProjectBuild
from pants_cuda.binaries.static_library import EMPTY_ARCHIVE
from pants_cuda.engine.compat.api import create_digest, merge_digests
from pants_cuda.engine.files import Input, files_in
from pants_cuda.engine.tool_code import plugin_files
from pants_cuda.model.torch import PACKAGE, STABLE
from pants_cuda.plan import torch_dependency
from pants_cuda.toolchain.part_rules import fetch_part

# What a `setup.py` counts on wherever PyTorch is installed.
BESIDE_TORCH = ("filelock", "jinja2", "packaging", "typing-extensions", "wheel")
# For a project that names none. It is the last that has `pkg_resources`, which many import.
SETUPTOOLS = "setuptools==80.9.0"

_CAFFE2 = "share/cmake/Caffe2"
# PyTorch's own file insists on a toolkit.
_WITHOUT_CUDA = b"""\
if(NOT TARGET torch::cudart)
  add_library(torch::cudart INTERFACE IMPORTED)
endif()
"""


async def torch_package(build: ProjectBuild) -> Digest:
    api, torch, platform = build.pattern.torch_api, build.variant.torch, build.variant.platform
    assert api and torch
    headers = await fetch_part(torch_dependency.part(api, api, torch, platform))
    package = await fetch_part(torch_dependency.part(PACKAGE, api, torch, platform))
    (targets,) = plugin_files("backend/data/torch_targets.cmake").values()
    standard = torch.lock.standard.removeprefix("c++").encode()
    # PyTorch's package reads every file of such a name.
    ours = {f"{_CAFFE2}/Caffe2Targets-wheel.cmake": targets.replace(b"@STANDARD@", standard)}
    # The package warns of this one, which PyTorch's wheels lack.
    ours["lib/libkineto.a"] = EMPTY_ARCHIVE
    if build.pattern.toolchain is None:
        ours[f"{_CAFFE2}/public/cuda.cmake"] = _WITHOUT_CUDA
    files: dict[str, Input] = {**await files_in(package)}
    if platform.windows:
        # The package is that for Linux, and `find_library` looks for other names.
        shared = [path.removesuffix(".so") for path in files if path.endswith(".so")]
        ours.update((f"{stem}.dll.a", EMPTY_ARCHIVE) for stem in shared)
    files.update((path, FileContent(path, text)) for path, text in ours.items())
    return await merge_digests(
        MergeDigests((headers, await create_digest(CreateDigest(files.values()))))
    )


def torch_seen(build: ProjectBuild) -> TorchStandInFacts | None:
    api, torch, toolchain = build.pattern.torch_api, build.variant.torch, build.pattern.toolchain
    if not (api and torch):
        return None
    cuda = toolchain.toolkit.label if toolchain and api == STABLE else None
    return TorchStandInFacts(
        torch.lock.version, build.archs.numbers, build.archs.torch_spelling, cuda
    )
