"""Lets `pants publish` upload a `cuda_wheel`'s files."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from typing import Any

from pants.backend.python.subsystems.twine import TwineSubsystem
from pants.core.goals.publish import (
    PublishFieldSet,
    PublishOutputData,
    PublishProcesses,
    PublishRequest,
)
from pants.engine.target import Target

from pants_cuda.engine.compat import twine
from pants_cuda.engine.compat.api import collect_rules, described_rule
from pants_cuda.targets.native import CudaWheel
from pants_cuda.targets.publish_fields import CudaRepositoriesField, CudaSkipTwineField

logger = logging.getLogger(__name__)


class CudaPublishRequest(PublishRequest):
    pass


@dataclass(frozen=True)
class CudaPublishFieldSet(PublishFieldSet):
    publish_request_type = CudaPublishRequest
    required_fields = (CudaRepositoriesField,)

    repositories: CudaRepositoriesField
    skip_twine: CudaSkipTwineField

    @classmethod
    def opt_out(cls, target: Target) -> bool:
        return bool(target[CudaSkipTwineField].value or not target[CudaRepositoriesField].value)

    def get_output_data(self) -> PublishOutputData:
        return PublishOutputData({"publisher": "twine", **super().get_output_data()})


@described_rule(desc="Prepare the upload of wheels")
async def publish_wheels(request: CudaPublishRequest, options: TwineSubsystem) -> PublishProcesses:
    if options.skip:
        return PublishProcesses()
    if twine.is_too_old(options):
        logger.warning(
            f"{request.field_set.address}: the twine that comes with this Pants can't read a wheel"
            " that names its licence files, and says that its name and version are missing. Put"
            " twine 6.1 or later in a resolve, and name that in `[twine].install_from_resolve`."
        )
    return await twine.upload(twine.UploadRequest(request.field_set, request.packages))


def rules() -> Any:
    return (
        *collect_rules(),
        *twine.rules(),
        *CudaPublishFieldSet.rules(),
        CudaWheel.register_plugin_field(CudaRepositoriesField),
        CudaWheel.register_plugin_field(CudaSkipTwineField),
    )
