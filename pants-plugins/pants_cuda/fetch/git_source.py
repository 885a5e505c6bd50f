"""Downloads a commit and its submodules as one archive, with this machine's git and its logins."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from pants_cuda.errors import CudaError
from pants_cuda.facts.sources import COMMIT, CONTENT, Pin, Upstream
from pants_cuda.fetch.redaction import redact, url_origin
from pants_cuda.fetch.settings import Network
from pants_cuda.sandbox.hashing import sha256_of

# The user's settings that could change the files of a checkout.
_SAME_EVERYWHERE = (
    *("core.autocrlf=false", "core.eol=lf", "core.symlinks=true", "core.sparseCheckout=false"),
    *(f"core.{name}={os.devnull}" for name in ("attributesFile", "hooksPath")),
)
_LINK, _PROGRAM, _SUBMODULE = "120000", "100755", "160000"


def outside_any_repository() -> dict[str, str]:
    """The variables, less those with which a hook of git's points at its own repository."""
    own = re.compile(r"GIT_((COMMON_)?DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY|PREFIX)")
    return {name: value for name, value in os.environ.items() if not own.fullmatch(name)}


class _Checkout:
    def __init__(self, folder: Path, address: str, network: Network) -> None:
        self.folder, self._address = folder, address
        settings = [
            *_SAME_EVERYWHERE,
            *[f"http.sslCAInfo={network.ca_certs}"] * bool(network.ca_certs),
        ]
        # A repository on a server has no business naming this machine's folders.
        settings += ["protocol.file.allow=always"] * address.startswith("file:")
        self._command = ["git", *(word for setting in settings for word in ("-c", setting))]
        self.output("init", "--quiet", "--object-format=sha1")
        self.output("remote", "add", "origin", address)

    def attempt(self, *arguments: str) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(
            [*self._command, *arguments],
            cwd=self.folder,
            env={
                **outside_any_repository(),
                "GIT_TERMINAL_PROMPT": "0",
                "GIT_LFS_SKIP_SMUDGE": "1",
            },
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )

    def output(self, *arguments: str) -> bytes:
        done = self.attempt(*arguments)
        if done.returncode:
            where = url_origin(self._address) if "://" in self._address else "its server"
            raise CudaError(
                f"git could not get it from {where}. Check the field `git`, and your login.\n"
                + redact(done.stderr.decode(errors="replace").strip(), [self._address])
            )
        return done.stdout

    def shallow_if_allowed(self, *arguments: str) -> bool:
        """Runs git with `--depth=1`, and returns whether that worked.

        Some servers give only the tips of refs, and some give only whole histories.
        """
        return self.attempt(*arguments, "--depth=1").returncode == 0


def _resolve(checkout: _Checkout, rev: str) -> tuple[str, str]:
    """The commit, which may be abbreviated, and the ref that `rev` names."""
    refs = (f"refs/tags/{rev}", f"refs/heads/{rev}", rev)
    lines = os.fsdecode(checkout.output("ls-remote", "origin", *refs, f"{refs[0]}^{{}}"))
    found = {ref: commit for commit, ref in map(str.split, lines.splitlines())}
    for ref in (ref for ref in refs if ref in found):
        return found.get(f"{ref}^{{}}", found[ref]), ref if ref.startswith("refs/") else ""
    if not re.fullmatch("[0-9a-fA-F]{4,40}", rev):
        raise CudaError(f"the repository has no tag or branch {rev}. Correct the field `rev`.")
    return rev, ""


def _archive(checkout: _Checkout, path: Path) -> str:
    """Writes the checkout as a tar archive, and returns the hash of its list of files.

    No release of git or of Python changes that.
    """
    entries = checkout.output("ls-files", "--recurse-submodules", "--stage", "-z").split(b"\0")[:-1]
    modes = {entry.partition(b"\t")[2]: entry[:6].decode() for entry in entries}
    listing = hashlib.sha256()
    with tarfile.open(path, "w", format=tarfile.GNU_FORMAT) as archive:
        for name, mode in sorted(item for item in modes.items() if item[1] != _SUBMODULE):
            file = checkout.folder / os.fsdecode(name)
            member = tarfile.TarInfo(f"source/{os.fsdecode(name)}")
            if mode == _LINK:
                member.type, member.linkname = tarfile.SYMTYPE, os.readlink(file)
                content = hashlib.sha256(os.fsencode(member.linkname)).hexdigest()
                archive.addfile(member)
            else:
                member.size, member.mode = file.stat().st_size, 0o755 if mode == _PROGRAM else 0o644
                content = sha256_of(file)
                with file.open("rb") as stream:
                    archive.addfile(member, stream)
            listing.update(f"{mode} {content} ".encode() + name + b"\0")
    return listing.hexdigest()


def download_commit(source: Upstream, pin: Pin | None, network: Network, folder: Path) -> Pin:
    if not shutil.which("git"):
        raise CudaError("this machine has no git. Install it, or use the `url` of an archive.")
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        checkout = _Checkout(Path(scratch), source.address, network)
        commit, ref = (pin.commit, pin.ref) if pin else _resolve(checkout, source.rev)
        if not checkout.shallow_if_allowed("fetch", "--quiet", "origin", commit):
            checkout.output("fetch", "--quiet", "--tags", "origin", *[ref] * bool(ref and not pin))
        if checkout.attempt("checkout", "--quiet", "--detach", f"{commit}^{{commit}}").returncode:
            raise CudaError(
                f"the repository has no commit {commit}. Correct the field `rev`, and run"
                " `pants cuda-lock`."
            )
        submodules = ("submodule", "update", "--quiet", "--init", "--recursive", "--checkout")
        if not checkout.shallow_if_allowed(*submodules):
            checkout.output("submodule", "deinit", "--quiet", "--force", "--all")
            shutil.rmtree(Path(scratch, ".git/modules"), ignore_errors=True)
            checkout.output(*submodules)
        (folder / COMMIT).write_bytes(checkout.output("cat-file", "commit", "HEAD"))
        commit = checkout.output("rev-parse", "HEAD").decode().strip()
        return Pin(_archive(checkout, folder / CONTENT), "", commit, ref)
