"""Reads the steps that `nvcc --dryrun` prints, and sorts them into stages.

A plan counts only if every step, and every file that a step names, is accounted for. Anything else
is `UnknownPlan`, and the source goes to plain nvcc.
"""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from pants_cuda.sandbox.layout import NVCC, WORK

MAX_CHARACTERS = 4 << 20
PTX, CUBIN = f"{WORK}/code.ptx", f"{WORK}/code.cubin"

_PROGRAMS = {
    "cudafe++": f"{NVCC}/bin/cudafe++",
    "cicc": f"{NVCC}/nvvm/bin/cicc",
    "ptxas": f"{NVCC}/bin/ptxas",
    "fatbinary": f"{NVCC}/bin/fatbinary",
}
_CICC_FILES = ("--module_id_file_name", "--gen_c_file_name", "--gen_device_file_name")


class UnknownPlan(Exception):
    pass


class PreprocessStep(NamedTuple):
    argv: tuple[str, ...]
    output: str


class CudafeStep(NamedTuple):
    """cudafe++, which splits off the host code."""

    argv: tuple[str, ...]
    input: str
    host_source: str
    module_id: str


class CiccStep(NamedTuple):
    """cicc, which writes PTX and the host's stubs for kernels."""

    argv: tuple[str, ...]
    arch: str
    input: str
    ptx: str
    stub: str


class PtxasStep(NamedTuple):
    """ptxas. Its command names `PTX` and `CUBIN`, so that only the PTX's text is in its key."""

    argv: tuple[str, ...]
    sm: str
    ptx: str
    cubin: str


class NvccPlan(NamedTuple):
    preprocess: tuple[PreprocessStep, ...]
    front: CudafeStep
    devices: tuple[CiccStep, ...]
    assemblies: tuple[PtxasStep, ...]
    finish: tuple[tuple[str, ...], tuple[str, ...]]  # fatbinary, then gcc.
    stub: str  # The one that the host code includes.
    env: tuple[tuple[str, str], ...]


def parse_plan(text: str) -> NvccPlan:
    variables, steps = read_steps(text)
    preprocess = tuple(
        PreprocessStep(tuple(a), _value(a, "-o")) for a in steps.pop("preprocess", [])
    )
    front_argv = _only_step(steps, "cudafe++")
    front = CudafeStep(
        tuple(front_argv),
        front_argv[-1],
        _value(front_argv, "--gen_c_file_name"),
        _value(front_argv, "--module_id_file_name"),
    )
    _check_files(front.argv, front.input, front.host_source, front.module_id)
    devices = tuple(map(_read_cicc_step, steps.pop("cicc", [])))
    assemblies = tuple(map(_read_ptxas_step, steps.pop("ptxas", [])))
    finish = tuple(_only_step(steps, "fatbinary")), tuple(_only_step(steps, "compile"))
    stub = f"{WORK}/{_value(front.argv, '--stub_file_name')}"

    read = sorted((front.input, *(device.input for device in devices)))
    made = {device.ptx for device in devices} | {assembly.cubin for assembly in assemblies}
    embedded = {argument.rpartition("file=")[2] for argument in finish[0] if "file=" in argument}
    if steps:
        raise UnknownPlan(f"it runs {', '.join(steps)}")
    if "--gen_module_id_file" not in front.argv or "NVVMIR_LIBRARY_DIR" not in variables:
        raise UnknownPlan("its steps come in another order")
    if (
        read != sorted(step.output for step in preprocess)
        or not (embedded | {assembly.ptx for assembly in assemblies}) <= made
        or stub not in (device.stub for device in devices)
        or front.host_source not in finish[1]
    ):
        raise UnknownPlan("its steps don't pass their files on as expected")
    env = (("NVVMIR_LIBRARY_DIR", posixpath.normpath(variables["NVVMIR_LIBRARY_DIR"])),)
    return NvccPlan(preprocess, front, devices, assemblies, finish, stub, env)


def read_steps(text: str) -> tuple[dict[str, str], dict[str, list[list[str]]]]:
    if len(text) > MAX_CHARACTERS:
        raise UnknownPlan(f"it is over {MAX_CHARACTERS} characters long")
    variables: dict[str, str] = {}
    steps: dict[str, list[list[str]]] = {}
    for line in text.splitlines():
        if assignment := re.fullmatch(r"#\$ (\w+)=(.*)", line):
            variables[assignment[1]] = assignment[2].strip()
        elif line.startswith("#$ "):
            argv = _split(line[3:])
            name = posixpath.basename(argv[0])
            if name.endswith("g++"):
                name = "preprocess" if "-E" in argv else "compile"
            steps.setdefault(name, []).append([_PROGRAMS.get(name, argv[0]), *argv[1:]])
    return variables, steps


def _split(line: str) -> list[str]:
    try:
        argv = shlex.split(line)
    except ValueError as error:
        raise UnknownPlan(f"a step can't be read: {error}") from None
    if not argv or {">", "|", "<", "&&", ";"} & set(argv):
        raise UnknownPlan("a step needs a shell")
    # nvcc gives the source's absolute path first. The relative one that follows it wins.
    while "--orig_src_path_name" in argv[1:]:
        index = argv.index("--orig_src_path_name", 1)
        del argv[index : index + 2]
    return argv


def _only_step(steps: dict[str, list[list[str]]], name: str) -> list[str]:
    found = steps.pop(name, [])
    if len(found) != 1:
        raise UnknownPlan(f"it has {len(found)} {name} steps")
    return found[0]


def _value(argv: Sequence[str], option: str) -> str:
    if argv.count(option) != 1 or argv[-1] == option:
        raise UnknownPlan(f"{posixpath.basename(argv[0])} has no single {option}")
    return argv[argv.index(option) + 1]


def _check_files(argv: Sequence[str], *known: str) -> None:
    for argument in argv[1:]:
        if WORK in argument and argument not in known:
            raise UnknownPlan(f"{posixpath.basename(argv[0])} also uses {argument}")


def _only_word_ending(argv: list[str], suffix: str) -> str:
    found = [argument for argument in argv if argument.endswith(suffix)]
    if len(found) != 1:
        raise UnknownPlan(f"{posixpath.basename(argv[0])} has no single {suffix} file")
    return found[0]


def _read_cicc_step(argv: list[str]) -> CiccStep:
    if "-show-src" in argv:
        raise UnknownPlan("cicc reads the sources themselves")
    device = CiccStep(
        tuple(argv),
        _value(argv, "-arch"),
        _only_word_ending(argv, ".ii"),
        _only_word_ending(argv, ".ptx"),
        _value(argv, "--stub_file_name"),
    )
    others = (_value(argv, option) for option in _CICC_FILES)
    _check_files(argv, device.input, device.ptx, device.stub, *others)
    return device


def _read_ptxas_step(argv: list[str]) -> PtxasStep:
    ptx, cubin = _only_word_ending(argv, ".ptx"), _only_word_ending(argv, ".cubin")
    sms = [argument[len("-arch=") :] for argument in argv if argument.startswith("-arch=")]
    _check_files(argv, ptx, cubin)
    if len(sms) != 1:
        raise UnknownPlan("ptxas has no single -arch")
    renamed = [{ptx: PTX, cubin: CUBIN}.get(argument, argument) for argument in argv]
    return PtxasStep(tuple(renamed), sms[0], ptx, cubin)
