"""Replaces an extension's Cython source with the C or C++ that it stands for."""

from __future__ import annotations

import logging
import posixpath
from collections.abc import Sequence
from dataclasses import replace

from pants.engine.fs import CreateDigest, FileContent, PathGlobs
from pants.util.frozendict import FrozenDict

from pants_cuda.compile.cython_directives import settings_of
from pants_cuda.compile.cython_tool import CYTHON_MOUNT, CYTHONIZE, TRANSLATED, CythonJob
from pants_cuda.compile.mount_rules import MountedHeaders
from pants_cuda.engine.checkout.fresh_rules import ensure_fresh
from pants_cuda.engine.checkout.globs import escape_glob
from pants_cuda.engine.checkout.ledger import with_folders
from pants_cuda.engine.checkout.path_rules import Overlay, list_overlay
from pants_cuda.engine.compat.api import (
    create_digest,
    implicitly,
    path_globs_to_digest,
    path_globs_to_paths,
)
from pants_cuda.engine.download_rules import download_part
from pants_cuda.engine.files import Input, files_in, moved
from pants_cuda.engine.tool_rules import Sandbox, run_tool
from pants_cuda.errors import blaming
from pants_cuda.facts.languages import CYTHON, C, is_cython, language_of
from pants_cuda.facts.platforms import LINUX_X86_64
from pants_cuda.facts.pythons import parse_python
from pants_cuda.fetch.recipes import TOOL_PYTHON, tool_part
from pants_cuda.model.binary import Binary, Compilation, Source
from pants_cuda.model.dependency import PipPackages
from pants_cuda.sandbox.layout import SETUPTOOLS
from pants_cuda.toolchain.part_rules import fetch_packages

logger = logging.getLogger(__name__)

_DECLARATIONS = (".pxd", ".pxi")


async def _inputs(source: str, generated: Overlay) -> list[Input]:
    """The source and all of the repository's declarations.

    One of those can change a module that doesn't name it.
    """
    globs = PathGlobs([escape_glob(source), *(f"**/*{suffix}" for suffix in _DECLARATIONS)])
    files = await files_in(await path_globs_to_digest(globs))
    await ensure_fresh(files)
    made = (await list_overlay(generated, **implicitly())).files.items()
    files.update((path, file) for path, file in made if path.endswith((source, *_DECLARATIONS)))
    packages = await path_globs_to_paths(PathGlobs(["**/__init__.py"]))
    return [*files.values(), *(FileContent(path, b"") for path in packages.files)]


async def _project_folder(source: str, default: str) -> str:
    """The nearest folder with a setup.py or a pyproject.toml."""
    folders = with_folders([posixpath.dirname(source)])
    names = (posixpath.join(f, name) for f in folders for name in ("setup.py", "pyproject.toml"))
    found = await path_globs_to_paths(PathGlobs(map(escape_glob, names)))
    return max(map(posixpath.dirname, found.files), key=len, default=default)


async def without_cython(
    binary: Binary, compilation: Compilation, mounted: Sequence[MountedHeaders], generated: Overlay
) -> tuple[Compilation, Overlay]:
    """Returns what to compile, and the generated files with the translation among them."""
    source = next((s for s in compilation.sources if language_of(s.path) == CYTHON), None)
    if source is None:
        return compilation, generated
    origins = zip((headers.origin for headers in compilation.headers), mounted)
    ((wanted, packages),) = ((o, m) for o, m in origins if isinstance(o, PipPackages))
    runnable = replace(
        wanted,
        requirements=tuple(filter(is_cython, wanted.requirements)),
        python=parse_python(TOOL_PYTHON.removeprefix("python")),
        platform=LINUX_X86_64,
        headers_only=False,
    )
    with blaming(compilation.address, "build_requirements"):
        mounts = {CYTHON_MOUNT: await fetch_packages(runnable), packages.mount: packages.digest}
    mounts[SETUPTOOLS] = await download_part(tool_part("setuptools"))
    module = ".".join(filter(None, (binary.package, binary.file.partition(".")[0])))
    top = posixpath.normpath(posixpath.join(source.path, *[".."] * (module.count(".") + 1)))
    folders = (top, *compilation.settings.include_dirs, packages.mount)
    reply = await run_tool(
        CYTHONIZE,
        CythonJob(source.path, source.language, module, folders),
        f"Translate {source.path} with Cython",
        Sandbox(tuple(await _inputs(source.path, generated)), FrozenDict(mounts), (TRANSLATED,)),
    )
    with blaming(compilation.address):
        result = reply.answer
    project = await _project_folder(source.path, top)
    with blaming(f"{compilation.address}: {source.path}"):
        settings = settings_of(result.directives, binary, project) + compilation.settings
    if result.warnings:
        logger.warning(f"{compilation.address}: {source.path}:\n{result.warnings}")
    # Beside the source, so that it includes what the source would.
    path = f"{source.path}.{'c' if result.language == C else 'cpp'}"
    made = await create_digest(CreateDigest([moved(reply.output(TRANSLATED), path)]))
    sources = (Source(path, result.language) if s == source else s for s in compilation.sources)
    translated = replace(compilation, sources=tuple(sources), settings=settings)
    return translated, generated.with_layer(made)
