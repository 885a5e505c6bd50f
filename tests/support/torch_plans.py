"""Plans small native targets that use PyTorch, with no Pants."""

from pants_cuda.facts import toolkits
from pants_cuda.facts.lock import shipped_lock
from pants_cuda.facts.platforms import PLATFORMS
from pants_cuda.facts.pythons import parse_python
from pants_cuda.facts.torch_lock import shipped_torch_locks
from pants_cuda.model.nodes import (
    EXTENSION,
    SIDECAR,
    Node,
)
from pants_cuda.model.toolchain import Toolchain
from pants_cuda.model.torch import Torch
from pants_cuda.model.variant import Variant
from pants_cuda.plan.archs import with_archs
from pants_cuda.plan.torch import plan_with_torch

RELEASES = {lock.version: Torch("//:torch", lock) for lock in shipped_torch_locks()}
ARM = "manylinux_2_28_aarch64"


def node(kind, name, *files, on=(), **fields):
    return Node(name, kind, files, tuple(on), package="pkg", name=name, **fields)


FULL = node(EXTENSION, "ext", "a.cpp", "k.cu", torch_api="full")
STABLE = node(SIDECAR, "ops", "a.cpp", "k.cu", torch_api="stable")


def toolchain(version):
    return Toolchain(version, toolkits.toolkit(version), shipped_lock(version))


def plan(*nodes, torch="2.11.0", cuda="13.0.2", platform="manylinux_2_28_x86_64", **choices):
    """The binary of the first node."""
    where = PLATFORMS[platform]
    builds, python = with_archs([toolchain(cuda)], [(None, ["90"])], where), parse_python("3.12")
    variant = Variant(
        where, builds, python=python, oldest_python=python, torch=RELEASES.get(torch), **choices
    )
    return plan_with_torch(nodes, [nodes[0].address], variant).binaries[-1]
