"""The build's git. It is the real one, and each remote address leads to a repository of ours.

That holds the pinned commits of the address. For one with no pin it is empty, so that the build
goes on to name the revision that it wants.
"""

from __future__ import annotations

import re
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress

from pants_cuda.backend import paths
from pants_cuda.backend.inside.machine import BuildMachine
from pants_cuda.backend.inside.shim_call import ShimCall, ShimExit
from pants_cuda.backend.job import ServedDownload
from pants_cuda.facts.sources import GIT_ADDRESS, REVISION, address_key

_HOME = paths.seen_by_build(paths.GIT)
_SETTINGS = {"user.name": "pants-cuda", "user.email": "", "protocol.file.allow": "always"}
_TAKE_ADDRESSES = ("clone", "fetch", "pull", "ls-remote", "remote", "submodule")
_TAKE_REVISIONS = ("checkout", "switch", "fetch", "pull", "reset")
_WITH_VALUES = ("-C", "-c", "--git-dir", "--work-tree", "--depth", "--config", "-b", "-B")
_COMMIT = re.compile(r"^[0-9a-f]{7,40}(?![\w./-])")


def _operands(words: Sequence[str]) -> list[str]:
    """The command, and then its words that are no options or paths."""
    words = words[: words.index("--")] if "--" in words and "clone" not in words else words
    pairs = zip(("", *words), words)
    return [word for before, word in pairs if word[:1] != "-" and before not in _WITH_VALUES]


class PinnedGit:
    def __init__(self, machine: BuildMachine, downloads: Iterable[ServedDownload]) -> None:
        self._machine, self._pinned = machine, [each for each in downloads if each.head]
        self._served: dict[str, str] = {}  # Each address, with the folder that stands for it.
        self._lock = threading.Lock()
        self.unpinned: dict[str, str] = {}  # Each address, with the revision if that is known.

    def _serve(self, address: str) -> None:
        key, write = address_key(address, repository=True), self._machine.write
        pinned = [each for each in self._pinned if key in each.addresses]
        folder = self._served[address] = f"{paths.OURS}/repositories/{len(self._served)}"
        refs = {each.ref or f"refs/heads/pinned-{n}": each.head for n, each in enumerate(pinned)}
        branch = next((ref for ref in refs if ref.startswith("refs/heads/")), "refs/heads/pinned")
        refs = {branch: pinned[0].head, **refs} if pinned else {}
        for ref, head in refs.items():
            write(f"{folder}/{ref}", f"{head}\n")
        self._machine.real(f"{folder}/refs").mkdir(parents=True, exist_ok=True)
        write(f"{folder}/HEAD", f"ref: {branch}\n")
        mounts = (f"{paths.seen_by_build(each.mount)}\n" for each in pinned)
        write(f"{folder}/objects/info/alternates", "".join(mounts))
        if pinned:
            write(f"{folder}/shallow", "".join(f"{each.head}\n" for each in pinned))
        else:
            self.unpinned[address] = ""

    def _own_commit(self, named: re.Match[str]) -> str:
        """The commit that we serve for one that the build names.

        Patches and submodules give the pinned files a commit of their own.
        """
        return next((e.head for e in self._pinned if e.commit.startswith(named[0])), named[0])

    def _origin(self, shim: ShimCall) -> str | None:
        folders = [word for before, word in zip(shim.words, shim.words[1:]) if before == "-C"]
        with suppress(OSError):
            config = shim.real("/".join((*folders, ".git/config"))).read_text("latin-1")
            return next((a for a in self._served if f"url = {a}\n" in config), None)
        return None

    def _note_failure(self, shim: ShimCall, operands: Sequence[str]) -> None:
        command, *rest = operands
        address = next((word for word in rest if word in self._served), self._origin(shim))
        branch = re.search(
            r"\0(?:-b|--branch|--revision)[\0=]([^\0]+)", "\0".join(["", *shim.words])
        )
        named = [branch[1]] if branch and command == "clone" else []
        named += [word for word in rest if word not in (address, "origin")] * (command != "clone")
        rev = named[0].removeprefix("origin/") if named else ""
        if address and re.fullmatch(REVISION, rev) and rev != "HEAD":
            key = address_key(address, repository=True)
            pinned = (each for each in self._pinned if key in each.addresses)
            if not any(e.ref.endswith(f"/{rev}") or e.commit.startswith(rev) for e in pinned):
                self.unpinned[address] = self.unpinned.get(address) or rev

    def __call__(self, shim: ShimCall) -> None:
        operands = _operands(shim.words) or [""]
        with self._lock:
            for word in operands[1:] if operands[0] in _TAKE_ADDRESSES else ():
                own = word.startswith("file://") and shim.real(word[len("file://") :]).exists()
                if re.fullmatch(GIT_ADDRESS, word) and word not in self._served and not own:
                    self._serve(word)
            redirects = {f"url.file://{f}.insteadOf": a for a, f in self._served.items()}
        settings = {**_SETTINGS, **redirects}
        env = {
            "GIT_EXEC_PATH": f"{_HOME}/libexec/git-core",
            "GIT_TEMPLATE_DIR": "",
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CONFIG_COUNT": str(len(settings)),
        }
        for number, (key, value) in enumerate(settings.items()):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        words = (_COMMIT.sub(self._own_commit, word) for word in shim.words)
        status = shim.status_of(f"{_HOME}/bin/git", *words, **env)
        if status and operands[0] in ("clone", *_TAKE_REVISIONS):
            self._note_failure(shim, operands)
        raise ShimExit(status, "")
