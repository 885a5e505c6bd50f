"""Builds the launcher, the small C program that starts every compiler and linker."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass
from typing import Any

from pants.engine.fs import Digest, FileContent, FileEntry, MergeDigests
from pants.util.frozendict import FrozenDict

from pants_cuda.engine.compat.api import collect_rules, implicitly, merge_digests, rule
from pants_cuda.engine.files import moved
from pants_cuda.engine.replies import tool_reply
from pants_cuda.engine.tool_code import plugin_files
from pants_cuda.engine.tool_rules import Command, Sandbox, run_command
from pants_cuda.facts.platforms import LINUX_X86_64, Platform
from pants_cuda.fetch.recipes import tool_part
from pants_cuda.model.toolchain import HostCompiler, LocatedPart
from pants_cuda.sandbox.layout import GCC, LAUNCHER, gcc_program
from pants_cuda.sandbox.steps import C_MACROS, ENVIRONMENT
from pants_cuda.toolchain.part_rules import fetch_part, part_files

# Fortified headers define `open` themselves.
_SHARED = ("-shared", "-fPIC", "-U_FORTIFY_SOURCE", "-Wl,-Bsymbolic", "-ldl")


@dataclass(frozen=True)
class Launcher:
    digest: Digest


async def build_helper(
    gcc: Digest, path: str, output: str, flags: tuple[str, ...], *more: FileEntry
) -> Digest:
    """Builds one of the plugin's C files, or a folder of them, to run on this machine."""
    files = sorted((posixpath.basename(name), text) for name, text in plugin_files(path).items())
    outputs = (output, *(file.path for file in more))
    inputs = (*(FileContent(*file) for file in files), *more)
    sandbox = Sandbox(inputs, FrozenDict({GCC: gcc}), outputs)
    argv = (
        *(gcc_program(LINUX_X86_64.triple, "gcc"), "-no-canonical-prefixes", "-O1", "-s"),
        *(*C_MACROS, *(name for name, _ in files if name.endswith(".c")), *flags, "-o", output),
    )
    env, description = FrozenDict({**ENVIRONMENT, "TMPDIR": "."}), f"Build {output}"
    run = await run_command(Command(argv, description, sandbox, env), **implicitly())
    tool_reply(run, description).check()
    return run.digest


@rule
async def build_launcher(host: HostCompiler) -> Launcher:
    """Builds the launcher and `lookups.so`.

    It takes the build's own release of gcc, so that a native build fetches no other.
    """
    python = await part_files(LocatedPart("python", tool_part("python")), **implicitly())
    found = next(file for path, file in python.files.items() if "/libzstd.so.1." in path)
    zstd, gcc = moved(found, "libzstd.so.1"), await fetch_part(host.part(LINUX_X86_64))
    launcher = await build_helper(
        gcc, "sandbox/launcher.c", "launcher", (zstd.path, "-Wl,-rpath,$ORIGIN"), zstd
    )
    lookups = await build_helper(gcc, "sandbox/lookups.c", "lookups.so", _SHARED)
    return Launcher(await merge_digests(MergeDigests((launcher, lookups))))


async def gcc_mounts(host: HostCompiler, platform: Platform) -> FrozenDict[str, Digest]:
    """What it takes to run the platform's gcc and binutils."""
    gcc = await fetch_part(host.part(platform))
    launcher = await build_launcher(host, **implicitly())
    return FrozenDict({GCC: gcc, LAUNCHER: launcher.digest})


def rules() -> Any:
    return collect_rules()
