"""Make a package's `__init__.py` run a statement of ours before it imports anything."""

from __future__ import annotations

import ast
import io
import tokenize
import warnings

from pants_cuda.errors import CudaError
from pants_cuda.wheel.contents import Contents, Member, read_content


def run_on_import(contents: Contents, folder: str, statement: str) -> None:
    path = f"{folder}/__init__.py"
    member = contents.members.get(path)
    source = read_content(member.content) if member else b""
    if member:
        contents.remove(path)
    contents.add(Member(path, with_hook(source, path, statement)))


def with_hook(source: bytes, name: str, statement: str) -> bytes:
    """Insert a simple statement after the docstring and `__future__` imports.

    It joins an existing line where it can, so that tracebacks still match the user's file.
    """
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(source).readline)
        text = source.decode(encoding)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError) as error:
        raise CudaError(f"{name} isn't valid Python: {error}. Correct it.") from None
    lines = io.StringIO(text, newline="").readlines()
    if last := _end_of_preamble(module):
        assert last.end_lineno
        # The parser counts columns in UTF-8 bytes, whatever the file's encoding.
        line, column = lines[last.end_lineno - 1].encode(), last.end_col_offset
        lines[last.end_lineno - 1] = (
            f"{line[:column].decode()}; {statement}{line[column:].decode()}"
        )
    else:
        # An encoding is only declared on the first two lines, so leading comments stay put.
        code = (i for i, line in enumerate(lines) if line.strip() and line.lstrip()[0] != "#")
        at = next(code, len(lines))
        unfinished = at and not lines[at - 1].endswith(("\n", "\r"))
        lines.insert(at, f"\n{statement}\n" if unfinished else f"{statement}\n")
    return "".join(lines).encode(encoding)


def _end_of_preamble(module: ast.Module) -> ast.stmt | None:
    documented = ast.get_docstring(module, clean=False) is not None
    last = module.body[0] if documented else None
    for statement in module.body[documented:]:
        if not (isinstance(statement, ast.ImportFrom) and statement.module == "__future__"):
            break
        last = statement
    return last
