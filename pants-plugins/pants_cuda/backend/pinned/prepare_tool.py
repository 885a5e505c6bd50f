"""Unpacks and patches a downloaded source, and writes it in the form that a project needs."""

from __future__ import annotations

import codecs
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from pants_cuda.backend.pinned.unpacking import check_size, is_archive, repack, unpack
from pants_cuda.errors import CudaError
from pants_cuda.facts.sources import COMMIT, CONTENT
from pants_cuda.sandbox.hashing import sha256_of
from pants_cuda.sandbox.layout import MOUNTS, WORK
from pants_cuda.sandbox.tool import Tool
from pants_cuda.sandbox.walk import files_below

TREE, FILE, REPOSITORY = "tree", "file", "repository"
GIT_MOUNT = f"{MOUNTS}/git"
DOWNLOADED, PATCHES, PREPARED = (f"{WORK}/{name}" for name in ("downloaded", "patches", "prepared"))

_GIT_FOLDER = f"{WORK}/git"
# With these, git stores and patches each file byte for byte.
_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding\n"
_OUR_COMMIT = "tree {}\nauthor {who}\ncommitter {who}\n\nThe pinned files\n"


@dataclass(frozen=True)
class PrepareJob:
    form: str
    name: str  # Of the file, for a patch to name it or an archive to be packed by.
    patches: tuple[str, ...]  # In `PATCHES`.


@dataclass(frozen=True)
class PreparedSource:
    binaries: tuple[str, ...]  # The hashes of its programs and libraries.
    head: str  # The commit of a repository.


class _WorkTree:
    def __init__(self, top: Path) -> None:
        self._top = top
        self._env = {
            "GIT_DIR": os.path.abspath(_GIT_FOLDER),
            "GIT_WORK_TREE": str(top.absolute()),
            "GIT_EXEC_PATH": os.path.abspath(f"{GIT_MOUNT}/libexec/git-core"),
            "GIT_TEMPLATE_DIR": "",
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ATTR_NOSYSTEM": "1",
        }
        self._git("init")
        Path(_GIT_FOLDER, "info").mkdir(exist_ok=True)
        Path(_GIT_FOLDER, "info/attributes").write_text(_ATTRIBUTES)

    def _git(self, *arguments: str, given: bytes = b"") -> str:
        argv = [os.path.abspath(f"{GIT_MOUNT}/bin/git"), *arguments]
        done = subprocess.run(argv, cwd=self._top, env=self._env, input=given, capture_output=True)
        if done.returncode:
            raise CudaError(done.stderr.decode(errors="replace").strip())
        return done.stdout.decode().strip()

    def apply(self, name: str) -> None:
        patch = Path(PATCHES, name).read_bytes().removeprefix(codecs.BOM_UTF8)
        # A patch of a CRLF file has that ending only in its hunks, and keeps it.
        if re.search(rb"(?m)^\+\+\+ .*\r$", patch):
            patch = patch.replace(b"\r\n", b"\n")
        try:
            self._git("apply", "--whitespace=nowarn", given=patch)
        except CudaError as error:
            raise CudaError(
                f"{name}, of the field `patches`, doesn't apply. Make it again with `git diff` at"
                f" the top of this source.\n{error}"
            ) from None

    def commit(self) -> str:
        """Packs one commit. That is the real one, unless patches or submodules add to its files."""
        for nested in list(self._top.rglob(".git")):
            shutil.rmtree(nested) if nested.is_dir() else nested.unlink()
        self._git("-c", "core.looseCompression=0", "add", "--all", "--force")
        tree, real = self._git("write-tree"), Path(DOWNLOADED, COMMIT)
        text = real.read_bytes() if real.exists() else b""
        if not text.startswith(f"tree {tree}\n".encode()):
            text = _OUR_COMMIT.format(tree, who="pants-cuda <> 315532800 +0000").encode()
        head = self._git("hash-object", "--literally", "-t", "commit", "-w", "--stdin", given=text)
        Path(_GIT_FOLDER, "shallow").write_text(f"{head}\n")
        Path(PREPARED, "pack").mkdir()
        options = ("--revs", "--threads=1", "--window=0", "--compression=1")
        pack = os.path.abspath(f"{PREPARED}/pack/pack")
        self._git("pack-objects", *options, pack, given=f"{head}\n".encode())
        return head


def _is_binary(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(4).startswith((b"\x7fELF", b"MZ"))


def _copy_tree(top: Path) -> None:
    """Copies the source to `PREPARED`.

    Links become copies, as they do for the repository's own files.
    """
    size = 0
    for count, file in enumerate(files_below(top), 1):
        check_size(count, size := size + file.stat().st_size)
        copy = Path(PREPARED, file.relative_to(top))
        if ".git" not in copy.parts:
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)


def prepare(job: PrepareJob) -> PreparedSource:
    content, folder, head = Path(DOWNLOADED, CONTENT), Path(WORK, "unpacked"), ""
    Path(PREPARED).mkdir()
    if packed := is_archive(content):
        top = unpack(content, folder)
    elif job.form == FILE:
        (top := folder).mkdir()
        shutil.copyfile(content, folder / job.name)
    else:
        raise CudaError("it is no tar or zip archive, and so no project. Check its address.")
    if job.patches or job.form == REPOSITORY:
        tree = _WorkTree(top)
        for name in job.patches:
            tree.apply(name)
        head = tree.commit() if job.form == REPOSITORY else ""
    if job.form == TREE:
        _copy_tree(top)
    elif job.form == FILE and packed and job.patches:
        repack(folder, content, job.name, Path(PREPARED, CONTENT))
    elif job.form == FILE:
        shutil.copyfile(content if packed else folder / job.name, Path(PREPARED, CONTENT))
    files = (file for file in top.rglob("*") if file.is_file() and _is_binary(file))
    return PreparedSource(tuple(sorted(set(map(sha256_of, files)))), head)


PREPARE_SOURCE = Tool(prepare)
