"""Answers the build's compiles: with the real object if there is one, or else a placeholder."""

from __future__ import annotations

import hashlib
import itertools
import posixpath
import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pants_cuda.backend import paths
from pants_cuda.backend.inside.machine import BuildMachine, is_untouched
from pants_cuda.backend.inside.shim_call import ShimCall, ShimExit
from pants_cuda.backend.inside.tree import WatchedTree
from pants_cuda.backend.job import CompileCall, PassKnowledge
from pants_cuda.binaries.static_library import objects_in
from pants_cuda.facts.platforms import LINUX_X86_64, Platform
from pants_cuda.sandbox.hashing import sha256_of

_BLANK = "0" * 32
# Its `main` lets a program be made of it, which fails. None for Windows is ever run.
_TEMPLATE = f"""\
__attribute__((used)) static const char mark[] = "{paths.PLACEHOLDER.decode()}{_BLANK}";
#ifndef _WIN32
__attribute__((weak)) int main(void) {{ return 1; }}
#endif
"""
_MARK = re.compile(re.escape(paths.PLACEHOLDER) + rb"(.{32})")


def key_of(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


def marks_in(content: bytes) -> set[str]:
    """What each placeholder in a file stands for."""
    return {mark.decode(errors="replace") for mark in _MARK.findall(content)}


class Compiles:
    def __init__(self, machine: BuildMachine, tree: WatchedTree, learnt: PassKnowledge) -> None:
        self._machine, self._tree, self._failures = machine, tree, dict(learnt.failures)
        self._gencodes = dict(learnt.gencodes)
        self._templates: dict[Platform, bytes] = {}
        # Two calls may give equal objects, so the file that each wrote is kept too.
        self._keys_by_content: dict[bytes, dict[Path, str]] = {}
        self.lock = threading.RLock()
        self.calls: dict[str, CompileCall] = {}
        self.missing: set[str] = set()
        self.optional: set[str] = set()  # The objects of CMake's targets, which may go unused.
        self.failed = False

    def placeholder(self, shim: ShimCall, platform: Platform, key: str) -> bytes:
        """An object that tools accept, and that is known again inside whatever is made of it."""
        with self.lock:
            if platform not in self._templates:
                source = f"{paths.OURS}/placeholder.c"
                self._machine.write(source, _TEMPLATE)
                shim.run(self._machine.gcc(platform, "gcc"), "-c", source, "-o", f"{source}.o")
                self._templates[platform] = self._machine.real(f"{source}.o").read_bytes()
        return self._templates[platform].replace(_BLANK.encode(), key.encode())

    def record(
        self, shim: ShimCall, tool: str, source: str, words: Sequence[str], *, native: bool
    ) -> CompileCall:
        """Notes a compile under a new key.

        A path doesn't name a source, nor a command a compile: builds write files over.
        """
        facts = (tool, shim.folder, source, tuple(words))
        file = shim.real(source)
        content = None if is_untouched(file) else sha256_of(str(file))
        with self.lock:
            keys = (key_of(facts, native, content, turn) for turn in itertools.count())
            key = next(key for key in keys if key not in self.calls)
            self.calls[key] = CompileCall(key, *facts, self._tree.now(), native)
        return self.calls[key]

    def twin(self, key: str, name: str) -> CompileCall:
        twin = replace(self.calls[key], key=key_of(key, name), native=True, twin_of=name)
        return self.calls.setdefault(twin.key, twin)

    def deliver(self, shim: ShimCall, call: CompileCall, output: str) -> None:
        """Writes the call's result, or fails as the compiler did."""
        if call.key in self._failures:
            self.failed = True
            raise ShimExit(1, f"{self._failures[call.key]}\n")
        if (made := Path(paths.OBJECTS, call.key)).exists():
            content = made.read_bytes()
            keys = self._keys_by_content.setdefault(hashlib.sha256(content).digest(), {})
            keys[shim.real(output)] = call.key
        else:
            platform = LINUX_X86_64 if call.native else self._machine.bench.platform
            content = self.placeholder(shim, platform, call.key)
            self.missing.add(call.key)
        output = shim.absolute(output)
        if re.search(r"/CMakeFiles/[^/]+\.dir/.*\.o(bj)?$", output):
            self.optional.add(call.key)
        if posixpath.dirname(output) != "/dev":
            self._machine.write(output, content)
            self._tree.watch(output)

    def keys_in(self, file: Path) -> Iterator[str]:
        """The calls that gave the real objects in an object file or an archive."""
        for content in objects_in(file):
            if keys := self._keys_by_content.get(hashlib.sha256(content).digest()):
                yield keys.get(file) or min(keys.values())

    def gencodes_of(self, file: Path) -> list[str]:
        """nvcc's flags for the SMs in a file's objects, if they may not be the build's own."""
        keys = self.keys_in(file) if self._gencodes else ()
        return [flag for key in keys for flag in self._gencodes.get(key, ())]
