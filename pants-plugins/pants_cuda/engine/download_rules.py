"""Brings downloads into Pants's store, under keys that name no address.

A download needs mirror, proxy and CA settings, which must stay out of cache keys. So it has two
processes. The cached one only moves a ready folder into its output, and fails if there is none;
the other, which is never cached, then fills that folder. A cache hit downloads nothing.
"""

from __future__ import annotations

import hashlib
import json
import logging
import os
import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from pants.backend.python.subsystems.repos import PythonRepos
from pants.engine.env_vars import CompleteEnvironmentVars
from pants.engine.fs import Digest, RemovePrefix
from pants.engine.internals.session import SessionValues
from pants.engine.process import Process
from pants.option.global_options import GlobalOptions
from pants.util.frozendict import FrozenDict
from pants.util.logging import LogLevel

from pants_cuda.engine.compat.api import (
    collect_rules,
    execute_locally,
    implicitly,
    remove_prefix,
    rule,
)
from pants_cuda.engine.local_rules import DOWNLOAD_CACHE, run_here
from pants_cuda.engine.remote.file_maker_rules import note_file_maker, uses_remote
from pants_cuda.engine.subsystem import CudaSubsystem
from pants_cuda.engine.tool_code import module_files
from pants_cuda.errors import CudaError, blaming
from pants_cuda.facts.lock import Part
from pants_cuda.fetch.fetch_tool import FETCH, PartJob
from pants_cuda.fetch.recipes import recipe
from pants_cuda.fetch.settings import FolderDownload, Job, Network, without_names
from pants_cuda.sandbox.layout import DOWNLOADS
from pants_cuda.sandbox.tool import Tool, encode

logger = logging.getLogger(__name__)

_NOT_READY = 75
# More than two, since another run of Pants may take what this one downloaded.
_ATTEMPTS = 4
# The first move is within one file system, so an interruption leaves no part of a ready folder.
_TAKE = f"""\
taken=$(mktemp -d {DOWNLOADS}/taken.XXXXXX) || exit
mv "$1" "$taken/part" 2>/dev/null || {{ rmdir "$taken"; exit {_NOT_READY}; }}
mv "$taken/part" part && rmdir "$taken"
"""
# Without a wait the local process, which fails at once, would beat a remote cache's hit.
_CACHE_WAIT_MILLIS = 120_000
# A download is checked by its hash, so how it travels can't change it. A recipe is in its job.
_NOT_IN_THE_KEY = {
    f"fetch/{name}.py"
    for name in ("index", "network", "recipes", "redaction", "settings", "store", "tls")
}
_FOR_GIT = re.compile(r"GIT_(SSH\w*|SSL_\w+|ASKPASS|CONFIG_(GLOBAL|SYSTEM|NOSYSTEM))")
_NETWORK_VARIABLES = {
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
    *("ssl_cert_file", "ssl_cert_dir", "requests_ca_bundle", "curl_ca_bundle", "pip_cert"),
    *("home", "netrc", "path", "xdg_config_home", "ssh_auth_sock"),
}


@dataclass(frozen=True)
class NetworkRequest:
    pass


@dataclass(frozen=True)
class NetworkAccess:
    settings: Network
    env: FrozenDict[str, str]


@rule
async def network_settings(
    request: NetworkRequest,
    cuda: CudaSubsystem,
    repos: PythonRepos,
    options: GlobalOptions,
    session: SessionValues,
) -> NetworkAccess:
    settings = Network(
        DOWNLOADS,
        without_names(repos.indexes),
        without_names(repos.find_links),
        cuda.conda_mirror,
        options.ca_certs_path and os.path.abspath(options.ca_certs_path),
        cuda.download_attempts,
    )
    variables = session[CompleteEnvironmentVars]
    names = (n for n in variables if n.lower() in _NETWORK_VARIABLES or _FOR_GIT.fullmatch(n))
    env = {name: variables[name] for name in names}
    return NetworkAccess(settings, FrozenDict(env))


@dataclass(frozen=True)
class FolderDownloadRequest:
    tool: Tool[FolderDownload[Any], Any]
    job: Hashable
    description: str = field(compare=False)
    round: int = 0  # A later round looks at the caches again.
    address: str = field(default="", repr=False)  # Like a mirror's, it is in no cache key.


@dataclass(frozen=True)
class DownloadedFolder:
    digest: Digest


def _key(request: FolderDownloadRequest) -> str:
    code = module_files(request.tool.main.__module__)
    shaping = sorted(item for item in code.items() if item[0] not in _NOT_IN_THE_KEY)
    return hashlib.sha256(repr((shaping, encode(request.job))).encode()).hexdigest()[:32]


@cache
def _advise_on_downloads() -> None:
    """Warns once of `cache_content_behavior`.

    No plugin can change that option, which Pants reads before it loads any.
    """
    logger.warning(
        "Pants downloads every hit of the remote cache, the whole toolchain among them. Set"
        ' `[GLOBAL].cache_content_behavior = "validate"`, and it gets only what a step here reads.'
    )


@rule
async def store_download(
    request: FolderDownloadRequest, options: GlobalOptions
) -> DownloadedFolder:
    if options.remote_cache_read and options.cache_content_behavior.value == "fetch":
        _advise_on_downloads()
    destination = f"{DOWNLOADS}/ready/{_key(request)}"
    first = request.round * _ATTEMPTS
    for attempt in range(first, first + _ATTEMPTS):
        if attempt > first:
            network = await network_settings(NetworkRequest(), **implicitly())
            job = FolderDownload(
                request.job, destination, network.settings, attempt, request.address
            )
            reply = await run_here(
                request.tool, job, request.description, env=network.env, level=LogLevel.INFO
            )
            with blaming(request.description):
                reply.check()
        take = Process(
            ("/bin/sh", "-c", _TAKE, "take", destination),
            description=f"Store: {request.description}",
            level=LogLevel.DEBUG,
            env={"PATH": "/usr/bin:/bin"},
            append_only_caches=DOWNLOAD_CACHE,
            output_directories=["part"],
            # Not in the cache key, but it makes each attempt a new process to the engine.
            remote_cache_speculation_delay_millis=_CACHE_WAIT_MILLIS + attempt,
        )
        result = await execute_locally(take)
        if result.exit_code == 0:
            if uses_remote(options):
                await note_file_maker(request, result)
            return DownloadedFolder(await remove_prefix(RemovePrefix(result.output_digest, "part")))
        if result.exit_code != _NOT_READY:
            break
    raise CudaError(
        f"{request.description}: the files could not be stored. Check that Pants's cache and"
        f" temporary folders have room, and run again.\n{result.stderr.decode(errors='replace')}"
    )


async def download_folder(
    tool: Tool[FolderDownload[Job], Any], job: Job, description: str, address: str = ""
) -> Digest:
    """The folder that the tool makes for this job."""
    downloaded = await store_download(
        FolderDownloadRequest(tool, job, description, address=address), **implicitly()
    )
    return downloaded.digest


async def download_part(
    part: Part, label: str = "", tool: Tool[FolderDownload[PartJob], Any] = FETCH
) -> Digest:
    megabytes = sum(package.size for package in part.packages) / 1e6
    job = PartJob(part, json.dumps(recipe(part.name)))
    return await download_folder(tool, job, f"Fetch {part.name}{label} ({megabytes:.1f} MB)")


def rules() -> Any:
    return collect_rules()
