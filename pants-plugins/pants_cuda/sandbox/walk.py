"""Lists the files of a folder as Pants does those of a repository: through its links."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path


def files_below(folder: Path, above: tuple[str, ...] = ()) -> Iterator[Path]:
    """Every file below a folder.

    Links are followed, but not those that lead back to a folder above them.
    """
    real = os.path.realpath(folder)
    if os.path.isdir(real) and not any(f"{path}/".startswith(f"{real}/") for path in above):
        for entry in list(os.scandir(folder)):
            path = Path(entry.path)
            yield from [path] if os.path.isfile(path) else files_below(path, (*above, real))
