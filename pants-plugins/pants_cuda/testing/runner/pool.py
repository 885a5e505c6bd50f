"""Hands a run's GPUs to its tests, by locks on files that all runs on the machine share.

Which GPUs a run may use must stay out of cache keys, so no input of a test can say. The probe
leaves the list in a file named after the Pants process, and a test finds it by its own ancestors.
Two runs with different CUDA_VISIBLE_DEVICES thus keep apart, even under one user.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pants_cuda.errors import CudaError


class Pool(NamedTuple):
    gpus: dict[str, str]  # The label of each UUID's model.
    tests_per_gpu: int
    driver_folder: str | None  # Set if only LD_LIBRARY_PATH leads to the driver.


def _status(pid: int) -> list[str]:
    """The fields of /proc/PID/stat from the third on. The second may hold any character."""
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()


def _prefix() -> str:
    """Tells this container's files from another's.

    Containers that share a cache folder have processes of the same numbers.
    """
    return f"pool-{os.stat('/proc/self/ns/pid').st_ino}-"


def _file_name(pid: int) -> str:
    return f"{_prefix()}{pid}-{_status(pid)[19]}"


def publish(folder: Path, pid: int, pool: Pool) -> None:
    """Writes the pool where the descendants of `pid` find it."""
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.glob(f"{_prefix()}*"):
        if not os.path.exists(f"/proc/{old.name.split('-')[2]}"):
            old.unlink(missing_ok=True)
    draft = folder / f"draft-{os.urandom(8).hex()}"
    draft.write_text(json.dumps(pool._asdict()))
    draft.replace(folder / _file_name(pid))


def find(folder: Path) -> Pool:
    pid = os.getppid()
    with suppress(OSError):
        while pid:
            file = folder / _file_name(pid)
            if file.exists():
                return Pool(**json.loads(file.read_text()))
            pid = int(_status(pid)[1])
    raise CudaError(
        "This test needs a GPU, and so must run on the machine where Pants runs. Give it a local"
        " `environment`, and turn off `remote_execution` for it."
    )


def _lock(path: Path, *, wait: bool) -> int | None:
    descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def try_lease(folder: Path, uuids: Sequence[str], count: int, tests_per_gpu: int) -> dict[str, int]:
    """A held lock for each of `count` GPUs, idle ones first; or none, so that nothing deadlocks."""
    held: dict[str, int] = {}
    for slot in range(tests_per_gpu):
        for uuid in uuids:
            if uuid in held:
                continue
            descriptor = _lock(folder / f"{uuid}.{slot}.lock", wait=False)
            if descriptor is not None:
                held[uuid] = descriptor
                if len(held) == count:
                    return held
    for descriptor in held.values():
        os.close(descriptor)
    return {}


def lease(folder: Path, uuids: Sequence[str], count: int, tests_per_gpu: int) -> dict[str, int]:
    """Waits for GPUs. They are free again once the process ends, whatever it has become by exec."""
    if len(uuids) < count:
        raise CudaError(
            f"These tests need {count} GPUs that suit them all, and there are {len(uuids)}. Give"
            " them different values of `batch_compatibility_tag`."
        )
    # One test waits at a time, or those that want one GPU would starve one that wants several.
    name = hashlib.sha256(" ".join(sorted(uuids)).encode()).hexdigest()[:16]
    turn = _lock(folder / f"turn-{name}.lock", wait=True)
    assert turn is not None
    try:
        while not (held := try_lease(folder, uuids, count, tests_per_gpu)):
            time.sleep(0.05)
    finally:
        os.close(turn)
    for descriptor in held.values():
        os.set_inheritable(descriptor, True)
    return held
