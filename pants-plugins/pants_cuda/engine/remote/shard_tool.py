"""A shard is a folder with one zip file for each finished step.

A file's name is all that is needed to find and check it, so folders can be merged by copying, and
one whose job was killed is as good as any other.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import uuid
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pants_cuda.errors import CudaError
from pants_cuda.sandbox.hashing import sha256_of
from pants_cuda.sandbox.tool import Tool

FORMAT = 1
FILES = "files"
# The hashes of the step's description, of all its inputs, and of this file.
NAME = re.compile(rf"v{FORMAT}-[0-9a-f]{{16}}(-[0-9a-f]{{64}}){{2}}\.zip")
PARTIAL = ".partial-"
_RECORD = "step.json"


@dataclass(frozen=True)
class ShardStep:
    key: str
    description: str
    digest: str  # Pants's fingerprint of all that it wrote.
    # Decoded as Latin-1, which keeps any bytes.
    stdout: str
    stderr: str
    milliseconds: int


def title_of(description: str) -> str:
    return hashlib.sha256(description.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class PackJob:
    step: ShardStep
    folder: str
    # The sandbox can't tell: Pants links a large file into it, and every such file is executable.
    executables: tuple[str, ...] = ()


def pack(job: PackJob) -> None:
    """Writes a step to the shard, with its files from `FILES`."""
    folder, stem = Path(job.folder), f"v{FORMAT}-{title_of(job.step.description)}-{job.step.key}"
    partial = folder / f"{PARTIAL}{uuid.uuid4().hex}"  # Another job may be writing the same step.
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(
            partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
        ) as archive:
            archive.writestr(_RECORD, json.dumps(vars(job.step)))
            for path in sorted(Path(FILES).rglob("*")):
                archive.write(path)
                if path.is_file():
                    executable = path.relative_to(FILES).as_posix() in job.executables
                    mode = 0o100755 if executable else 0o100644
                    archive.getinfo(path.as_posix()).external_attr = mode << 16
        # Listed first, so that two jobs never each remove the file of the other.
        earlier = list(folder.glob(f"{stem}-*.zip"))
        whole = partial.replace(folder / f"{stem}-{sha256_of(partial)}.zip")
        for path in earlier:
            if path != whole:
                path.unlink(missing_ok=True)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise CudaError(
            f"The shard can't be written: {error}. Check `--output`, its permissions and the free"
            " space."
        ) from None


def unpack(name: str) -> ShardStep:
    """Reads a step from a shard, and puts its files in `FILES`."""
    path = Path(name)
    try:
        if not path.stem.endswith(sha256_of(path)):
            raise ValueError("its sha256 isn't the one in its name")
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                os.chmod(
                    archive.extract(member), 0o755 if member.external_attr >> 16 & 0o100 else 0o644
                )
            return ShardStep(**json.loads(archive.read(_RECORD)))
    except (OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise CudaError(str(error)) from None


PACK, UNPACK = Tool(pack), Tool(unpack)
