"""Shows why pex failed, without the logins and tokens that addresses may hold."""

from __future__ import annotations

from pants.engine.process import ProcessExecutionFailure

from pants_cuda.engine.compat.api import implicitly
from pants_cuda.engine.download_rules import NetworkRequest, network_settings
from pants_cuda.errors import CudaError
from pants_cuda.fetch.redaction import redact


async def pex_failure(message: str, failure: ProcessExecutionFailure) -> CudaError:
    network = await network_settings(NetworkRequest(), **implicitly())
    addresses = (*network.settings.indexes, *network.settings.find_links, *network.env.values())
    return CudaError(redact(f"{message}\n{failure.stderr.decode().strip()}", addresses))
