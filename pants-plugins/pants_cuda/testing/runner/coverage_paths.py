"""Credits what ran from the wheel to its sources, the only files that Pants reports on."""

from __future__ import annotations

import filecmp
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from coverage import CoverageData  # pants: no-infer-dep

from pants_cuda.testing.runner.layout import ROOT, SHIPPED_PACKAGE


def counterparts(measured: Iterable[object], site: str, roots: Sequence[str]) -> list[str]:
    """The wheel's folders for those of the source tree that `--cov` names."""
    folders = [name for name in measured if isinstance(name, str) and os.path.isdir(name)]
    within = (os.path.relpath(folder, root) for folder in folders for root in roots)
    paths = (Path(site, path) for path in within if path.split("/")[0] != "..")
    return sorted({str(path) for path in paths if path.is_dir()})


def _source_of(file: str, site: str | None, roots: Sequence[str]) -> str | None:
    if not site or not Path(file).is_relative_to(site):
        return None
    # A wheel from an earlier job may hold other text, whose line numbers would mislead.
    sources = (os.path.join(root, os.path.relpath(file, site)) for root in roots)
    return next((s for s in sources if os.path.isfile(s) and filecmp.cmp(s, file, False)), None)


def _copy(old: CoverageData, new: CoverageData, names: dict[str, str]) -> None:
    """Copies the measurements of the files in `names`, under their new names.

    `CoverageData.update` can rename files, but neither it nor `purge_files` can drop one.
    """
    read: Any = old.arcs if old.has_arcs() else old.lines
    add: Any = new.add_arcs if old.has_arcs() else new.add_lines
    add({})  # Files can be touched only once the kind of data is settled.
    new.touch_files(list(names.values()))
    for context in old.measured_contexts():
        old.set_query_context(context)
        new.set_context(context)
        for recorded, name in names.items():
            if measured := read(recorded):
                add({name: measured})
    tracers = {name: old.file_tracer(recorded) for recorded, name in names.items()}
    new.add_file_tracers({name: tracer for name, tracer in tracers.items() if tracer})


def credit_sources(data_file: str, sandbox: str, site: str | None, roots: Sequence[str]) -> None:
    """Rewrites the coverage data to name the sources of the wheel's files.

    It also forgets the files that the plugin brought, which the report couldn't find.
    """
    old, new = CoverageData(data_file), CoverageData(f"{data_file}-credited")
    old.read()
    names = {}
    for recorded in old.measured_files():
        file = os.path.join(sandbox, recorded)
        if not {ROOT, SHIPPED_PACKAGE}.intersection(Path(os.path.relpath(file, sandbox)).parts):
            names[recorded] = recorded
        elif source := _source_of(file, site, roots):
            absolute = os.path.isabs(recorded)
            names[recorded] = source if absolute else os.path.relpath(source, sandbox)
    _copy(old, new, names)
    os.replace(new.data_filename(), data_file)
