"""The command line of `pants-cuda`."""

from __future__ import annotations

import re
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable

from pants_cuda.facts.platforms import PLATFORMS
from pants_cuda.facts.pythons import PYTHONS


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return name, value


def _version(example: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(r"\d+\.\d+(\.\d+)?(\+\w+)?", text, re.ASCII):
            raise ArgumentTypeError(f"{text!r} is not a version such as {example}")
        return text

    return check


def _common_arguments() -> ArgumentParser:
    shared = ArgumentParser(add_help=False)
    shared.add_argument(
        "subject",
        nargs="?",
        default=".",
        metavar="WHAT",
        help="a folder, NAME or NAME==VERSION on PyPI, an archive, or git+URL@REV (default: .)",
    )
    wheels = shared.add_argument_group(
        "which wheels", "All but --archs and --like may be repeated."
    )
    wheels.add_argument(
        "--archs", help='the SMs, such as "80;90" (default: those of the GPUs here)'
    )
    wheels.add_argument(
        "--like", metavar="VENV", help="take this environment's Python, PyTorch and CUDA"
    )
    wheels.add_argument("--cuda", action="append", type=_version("13.0"), metavar="VERSION")
    wheels.add_argument("--python", action="append", choices=PYTHONS, metavar="VERSION")
    wheels.add_argument("--platform", action="append", choices=PLATFORMS)
    torch = wheels.add_mutually_exclusive_group()
    torch.add_argument("--torch", action="append", type=_version("2.11"), metavar="VERSION")
    torch.add_argument("--no-torch", action="store_true", help="build it with no PyTorch")
    project = shared.add_argument_group("what its build is given", "Each may be repeated.")
    project.add_argument("--env", action="append", type=_pair, default=[], metavar="NAME=VALUE")
    project.add_argument(
        "-C", "--config-setting", action="append", type=_pair, default=[], metavar="KEY=VALUE"
    )
    for flag, metavar, meaning in (
        ("--build-requirement", "REQUIREMENT", "a Python package to add or pin"),
        ("--cuda-lib", "NAME", "one of NVIDIA's libraries, such as nccl or cudnn"),
        ("--download", "ADDRESS", "a URL, or git+URL@REV, that the build may fetch"),
    ):
        project.add_argument(flag, action="append", default=[], metavar=metavar, help=meaning)
    return shared


def parser() -> ArgumentParser:
    top = ArgumentParser(
        prog="pants-cuda", description="Builds CUDA wheels with no CUDA, compiler or GPU installed."
    )
    commands = top.add_subparsers(dest="command", required=True)
    build = commands.add_parser(
        "build", parents=[_common_arguments()], help="build a folder or a package"
    )
    build.add_argument("-o", "--output", default="dist", metavar="FOLDER", help="default: dist")
    build.add_argument("--plan", action="store_true", help="only count its compiles")
    commands.add_parser(
        "init", parents=[_common_arguments()], help="write that build as pants.toml and BUILD"
    )
    commands.add_parser("pants", help="run the Pants that `build` uses, with any arguments")
    return top
