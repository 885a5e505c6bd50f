"""Preprocesses a C++ source and thins it. The compile that follows is keyed on that text."""

from __future__ import annotations

from pants_cuda.compile.thin.thinner import FOR_HOST, thin_command
from pants_cuda.sandbox import commands
from pants_cuda.sandbox.layout import WORK
from pants_cuda.sandbox.steps import Steps
from pants_cuda.sandbox.tool import Tool

TEXT = f"{WORK}/text.ii"


def preprocess_cxx(steps: Steps) -> str:
    """Runs the steps, which write `TEXT`, and thins and packs that."""
    printed = commands.run_all(steps)
    commands.run(thin_command(FOR_HOST, TEXT, TEXT))
    commands.pack(TEXT)
    return printed


PREPROCESS_CXX = Tool(preprocess_cxx)
