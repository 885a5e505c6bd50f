"""The other end of `shim.c`: one call of a tool by the build."""

from __future__ import annotations

import io
import os
import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from pants_cuda.backend import paths
from pants_cuda.backend.inside.environment import PROBING
from pants_cuda.backend.inside.machine import BuildMachine
from pants_cuda.sandbox.steps import ENVIRONMENT

# Where CMake, Meson, Autoconf and setuptools put the programs with which they ask questions.
_TRIAL = re.compile(
    r"/CMakeFiles/(\d|CMakeScratch|CMakeTmp)|/meson-private/|/conftest\b"
    rf"|^{paths.TEMPORARY}/(tmp\w+/)?[^/]+$|^(?!{paths.REPOSITORY}/|{paths.seen_by_build(paths.BUILD)}/)"
)
UNDER_NVCC = "PANTS_CUDA_UNDER_NVCC"


class ShimExit(Exception):
    """Ends the shim with a status, after it has printed a text."""


class ShimCall:
    def __init__(self, machine: BuildMachine, stream: io.BufferedRWPair) -> None:
        self._machine, self._stream, self._pending = machine, stream, b""
        (self.folder,) = self._receive()
        self.env = dict(entry.partition("=")[::2] for entry in self._receive())
        program, *self.words = self._receive()
        self.tool = posixpath.basename(program)

    def _word(self) -> str:
        while b"\0" not in self._pending:
            if not (more := self._stream.read1()):
                raise ConnectionError
            self._pending += more
        word, _, self._pending = self._pending.partition(b"\0")
        return os.fsdecode(word)

    def _receive(self) -> list[str]:
        return [self._word() for _ in range(int(self._word()))]

    def send(self, *words: str) -> None:
        self._stream.write(b"".join(os.fsencode(w) + b"\0" for w in (str(len(words)), *words)))
        self._stream.flush()

    def status_of(self, *argv: str, **env: str) -> int:
        """Runs a command in the caller's place, with its files and variables."""
        self.send("run", *(f"{name}={value}" for name, value in env.items()), "--", *argv)
        return int(self._receive()[0])

    def run(self, *argv: str, **env: str) -> None:
        """Runs one of the toolchain's programs. If that fails, so does the shim."""
        if status := self.status_of(
            *argv, SOURCE_DATE_EPOCH=ENVIRONMENT["SOURCE_DATE_EPOCH"], **env
        ):
            raise ShimExit(status, "")

    def absolute(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, path))

    def real(self, path: str) -> Path:
        return self._machine.real(path, self.folder)

    def is_path(self, word: str) -> bool:
        """Whether a word is a file, or names one in a folder that exists, the root apart."""
        folder = posixpath.dirname(word).strip("/")
        return self.real(word).exists() or (bool(folder) and self.real(word).parent.is_dir())

    def is_trial(self, sources: Iterable[str]) -> bool:
        """Whether the build only wants an answer, which the real compiler must give at once."""
        marked = PROBING in self.env or UNDER_NVCC in self.env
        return marked or any(_TRIAL.search(self.absolute(source)) for source in sources)

    def expanded(self, words: Iterable[str]) -> Iterator[str]:
        """The words, with those of each response file in its place."""
        remaining = iter(words)
        for word in remaining:
            name, equals, value = word.partition("=")
            files = [word[1:]] if word.startswith("@") else []
            if self.tool == "nvcc" and name in ("--options-file", "-optf"):
                files = (value if equals else next(remaining, "")).split(",")
            if files and all(self.real(file).is_file() for file in files):
                texts = (os.fsdecode(self.real(file).read_bytes()) for file in files)
                yield from self.expanded(w for text in texts for w in shlex.split(text))
            else:
                yield word
