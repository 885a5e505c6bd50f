"""Tells from the text of a project's build files whether its build needs PyTorch."""

from __future__ import annotations

import re
from collections.abc import Mapping

# Each with what it says if the build needs PyTorch.
BUILD_FILES = {
    "setup.py": rb"(?m)^\W*(import|from) torch\b",
    "pyproject.toml": rb"""(?m)^\s*requires\s*=\s*\[(\[[\w, -]*\]|[^\]])*["']torch[^\w-]""",
    "CMakeLists.txt": rb"(?im)^\s*find_package\s*\(\s*Torch\b",
}


def needs_torch(files: Mapping[str, bytes]) -> bool:
    """Whether any of these `BUILD_FILES` asks for PyTorch outside a comment."""
    texts = {name: re.sub(rb"#.*", b"", content) for name, content in files.items()}
    return any(re.search(BUILD_FILES[name], text) for name, text in texts.items())
