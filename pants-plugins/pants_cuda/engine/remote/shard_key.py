"""The key of a step in a shard, which holds all that Pants's own cache key does."""

from __future__ import annotations

import hashlib
import json
from typing import Any

# Each field of Pants's `Process` is in one of these three, and a test fails for one that isn't.
_ALWAYS = (
    *("argv", "working_directory", "env", "append_only_caches"),
    *("input_digest", "immutable_input_digests", "output_files", "output_directories"),
)
_UNLESS_DEFAULT = {
    "use_nailgun": (),
    "timeout_seconds": -1,
    "jdk_home": None,
    "execution_slot_variable": None,
}
# These say when and how a process runs or is shown, and not what it makes.
_NEVER = (
    *("description", "level", "cache_scope", "attempt"),
    *("concurrency", "concurrency_available", "remote_cache_speculation_delay_millis"),
)
KNOWN_FIELDS = frozenset((*_ALWAYS, *_UNLESS_DEFAULT, *_NEVER))


def shard_key(process: Any, platform: str) -> str:
    """Hashes all that decides a process's result.

    `platform` is that of the machine which runs the process, such as `linux_x86_64`.
    """
    digests = {"": process.input_digest, **process.immutable_input_digests}
    given = {name: getattr(process, name, usual) for name, usual in _UNLESS_DEFAULT.items()}
    unusual = {name: value for name, value in given.items() if value != _UNLESS_DEFAULT[name]}
    if platform != "linux_x86_64":
        unusual["platform"] = platform
    facts = (
        process.argv,
        process.working_directory,
        dict(process.env),
        dict(process.append_only_caches),
        {path: digest.fingerprint for path, digest in digests.items()},
        process.output_files,
        process.output_directories,
        *unusual.items(),
    )
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()
