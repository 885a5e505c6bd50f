"""Files in Pants's store."""

from __future__ import annotations

import posixpath
from typing import Union

from pants.engine.fs import Digest, Directory, FileContent, FileEntry, SymlinkEntry

from pants_cuda.engine.compat.api import get_digest_entries

Input = Union[FileEntry, FileContent, Directory, SymlinkEntry]


def moved(file: FileEntry, path: str) -> FileEntry:
    return FileEntry(path, file.file_digest, file.is_executable)


async def files_in(digest: Digest) -> dict[str, FileEntry]:
    entries = await get_digest_entries(digest)
    return {entry.path: entry for entry in entries if isinstance(entry, FileEntry)}


async def files_and_links_in(digest: Digest) -> dict[str, FileEntry]:
    """The files of a digest, by their paths.

    Each link that leads to a file counts as a copy of that.
    """
    entries, files = await get_digest_entries(digest), await files_in(digest)
    links = {
        entry.path: posixpath.normpath(posixpath.join(posixpath.dirname(entry.path), entry.target))
        for entry in entries
        if isinstance(entry, SymlinkEntry)
    }
    while found := [path for path, target in links.items() if target in files]:
        files.update({path: moved(files[links.pop(path)], path) for path in found})
    return files
