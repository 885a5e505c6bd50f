"""Shows what Pants prints, with a progress bar in place of its steps on a terminal."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from typing import TextIO

_TIME = re.compile(r"^[\d:.]+ (\[INFO\] )?(?=\[(WARN|ERROR)\]|(?<=\] ))")
_COUNT = re.compile(r"Sources: (\d+) of (\d+),")
_CLEAR_LINE = "\r\x1b[K"
_WIDTH = 24


def bar(done: int, total: int) -> str:
    filled = _WIDTH * done // max(total, 1)
    return f"[{'#' * filled}{'-' * (_WIDTH - filled)}] {f'{done}/{total} ' if total else ''}"


def show_output(lines: Iterable[str], stream: TextIO, renamed: Mapping[str, str]) -> None:
    terminal, count, step = stream.isatty(), (0, 0), "Starting Pants"

    def draw(text: str) -> None:
        if terminal:
            columns = os.get_terminal_size(stream.fileno()).columns or 80
            text = f"{_CLEAR_LINE}{text}{(bar(*count) + step)[: columns - 1]}"
        print(text, end="", file=stream, flush=True)

    draw("")
    try:
        for line in (_TIME.sub("", line) for line in lines):
            counted = _COUNT.match(line)
            count = (int(counted[1]), int(counted[2])) if counted else count
            step = line.partition(" ")[2].strip() if line.startswith("Starting: ") else step
            hidden = line.startswith(("Starting: ", "Canceled: "))
            hidden = hidden or (terminal and bool(counted or line.startswith("Completed: ")))
            for old, new in renamed.items():
                line = line.replace(old, new)
            draw("" if hidden else line)
    finally:
        print(_CLEAR_LINE * terminal, end="", file=stream, flush=True)
