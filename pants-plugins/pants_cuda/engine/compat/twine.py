"""Pants's own upload with twine, as each release of Pants has it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pants.backend.python.goals import publish
from pants.backend.python.subsystems import twine
from pants.core.goals.publish import PublishProcesses
from pants.engine import rules as engine
from pants.version import PANTS_SEMVER

from pants_cuda.engine.compat.api import MODERN, implicitly

UploadRequest = publish.PublishPythonPackageRequest

if TYPE_CHECKING or MODERN:

    async def upload(request: Any) -> PublishProcesses:
        return await publish.twine_upload(request, **implicitly())

else:
    Get = engine.Get

    async def upload(request):
        return await Get(PublishProcesses, UploadRequest, request)


def is_too_old(options: twine.TwineSubsystem) -> bool:
    """Whether it is the twine 4 that Pants locks, which can't read Metadata-Version 2.4."""
    return PANTS_SEMVER.release < (2, 34) and not options.install_from_resolve


def rules() -> Any:
    return (*publish.rules(), *twine.rules())
