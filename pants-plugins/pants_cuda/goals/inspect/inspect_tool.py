"""Report on a wheel file, as data and as a table."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pants_cuda.sandbox.tool import Tool
from pants_cuda.wheel.summary import size_text


@dataclass(frozen=True)
class Inspection:
    report: dict[str, Any]  # What `--json` prints.
    table: str


def inspect(wheel: str) -> Inspection:
    from pants_cuda.goals.inspect.inspection import inspect_wheel

    report = inspect_wheel(wheel)
    return Inspection(report, table(report))


def table(report: dict[str, Any]) -> str:
    rows = [("size", size_text(report["size"])), ("tags", ", ".join(report["tags"]))]
    if report["oldest_driver"]:
        rows.append(("oldest driver", report["oldest_driver"]))
    if report["torch"]:
        rows.append(("PyTorch", report["torch"]))
    blocks = [_block(report["file"], rows), *map(_library, report["libraries"])]
    gpus = [
        (gpu["capability"], gpu["examples"] + (" (by PTX)" if gpu["by"] == "ptx" else ""))
        for gpu in report["gpus"]
    ]
    if gpus:
        blocks.append(_block("GPUs covered", gpus))
    elif report["cubins"] or report["ptx"]:
        blocks.append("No known GPU is covered by all of the libraries.")
    else:
        blocks.append("No device code.")
    blocks += [_printable(f"Warning: {warning}") for warning in report["warnings"]]
    return "\n\n".join(blocks) + "\n"


def _library(library: dict[str, Any]) -> str:
    rows = [
        ("size", f"{size_text(library['size'])} ({size_text(library['compressed'])} compressed)"),
        ("built for", f"{library['machine']} {library['format']}"),
        ("CUDA", ".".join(map(str, library["cuda"] or ()))),
        ("needs", ", ".join(library["needed"])),
        ("searches", ", ".join(library["rpaths"])),
        *((f"sm_{arch}", size_text(size)) for arch, size in library["cubins"].items()),
        *(
            (f"compute_{arch}", f"{size_text(size)} of PTX")
            for arch, size in library["ptx"].items()
        ),
    ]
    return _block(library["path"], [row for row in rows if row[1]])


def _block(title: str, rows: list[tuple[str, str]]) -> str:
    return "\n".join(map(_printable, [title, *(f"  {key:<14} {value}" for key, value in rows)]))


def _printable(line: str) -> str:
    """Replaces control characters.

    Names come from a stranger's wheel, and this goes to a terminal.
    """
    return "".join(letter if letter.isprintable() else "?" for letter in line)


INSPECT = Tool(inspect, libraries=True)
