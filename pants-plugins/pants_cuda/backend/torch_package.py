"""Lets a project's CMake find PyTorch."""

from __future__ import annotations

from pants.engine.fs import CreateDigest, Digest, FileContent, MergeDigests

from pants_cuda.backend.project import ProjectBuild
from pants_cuda.engine.compat import create_digest, merge_digests
from pants_cuda.engine.tool_code import plugin_files
from pants_cuda.model.torch import FULL
from pants_cuda.plan import torch_dependency
from pants_cuda.toolchain.part_rules import fetch_part

_FOLDER = "share/cmake/Torch"
_VERSION_FILE = """\
set(PACKAGE_VERSION {})
if(PACKAGE_VERSION VERSION_GREATER_EQUAL PACKAGE_FIND_VERSION)
  set(PACKAGE_VERSION_COMPATIBLE TRUE)
endif()
"""


async def torch_package(build: ProjectBuild) -> Digest:
    api, torch = build.pattern.torch_api, build.variant.torch
    assert api and torch
    (template,) = plugin_files("backend/data/TorchConfig.cmake").values()
    with_cuda = build.pattern.toolchain and api == FULL and build.variant.torch_runtime
    config = template.decode().replace("@STANDARD@", torch.lock.standard.removeprefix("c++"))
    texts = {
        "TorchConfig.cmake": config.replace("@WITH_CUDA@", "ON" if with_cuda else "OFF"),
        "TorchConfigVersion.cmake": _VERSION_FILE.format(torch.lock.version.partition("+")[0]),
    }
    files = (FileContent(f"{_FOLDER}/{name}", text.encode()) for name, text in texts.items())
    headers = await fetch_part(torch_dependency.part(api, api, torch, build.variant.platform))
    own = await create_digest(CreateDigest(files))
    return await merge_digests(MergeDigests((headers, own)))
