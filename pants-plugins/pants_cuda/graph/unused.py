"""Finds what a target asks for that would have no effect.

It is refused if the binary would differ from what was asked for, and gets a warning if not.
"""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping, Sequence

from pants_cuda.errors import CudaError
from pants_cuda.facts import flags
from pants_cuda.facts.languages import CUDA, CYTHON, is_cython, language_by_flags, language_of
from pants_cuda.model.nodes import EXTENSION, LIBRARY, PREBUILT, Node, Settings

_BUILT_ELSEWHERE = "Name a library in a cuda_prebuilt_library, and an object file in `link_flags`."
_CODE = {
    **dict.fromkeys((".o", ".obj", ".a", ".lib", ".so", ".dll"), _BUILT_ELSEWHERE),
    **dict.fromkeys(
        (".asm", ".nasm", ".f", ".f77", ".f90", ".f95", ".m", ".mm", ".hip", ".ispc", ".rs"),
        "There is no compiler for it here. If gcc or nvcc can read it, say so in `languages`.",
    ),
    **dict.fromkeys((".cp", ".cppm", ".ixx"), "Give its language in `languages`."),
}
# A source may well include or embed these.
_DATA = {
    **dict.fromkeys((".i", ".ii"), "To compile it, give its language in `languages`."),
    **dict.fromkeys((".py", ".ptx", ".cubin", ".fatbin"), "To ship it, list it in `resources`."),
}
_FOR_LINKS = ("-Xlinker", "-Xarchive", "-static", "-static-libstdc++", "-static-libgcc", "-s")
_NOT_INHERITED = (
    "it applies to none of this target's own sources, and dependencies don't inherit it."
)


def _refusal(node: Node, field: str, text: str) -> CudaError:
    return CudaError(f"{node.address}, field `{field}`: {text}")


def _all_settings(node: Node) -> Settings:
    return sum((conditional.settings for conditional in node.conditional), node.settings)


def check_node(node: Node, globs: Sequence[str]) -> Iterator[str]:
    """Refuses what a target asks for in vain, or yields a warning.

    `globs` are the target's `sources`.
    """
    if node.kind != PREBUILT:
        _check_cython(node)
        for field, text in (*_unused_files(node, globs), *_unused_settings(node)):
            yield f"{node.address}, field `{field}`: {text}"


def _check_cython(node: Node) -> None:
    files = [path for path in node.files if language_of(path) == CYTHON]
    if files and (node.kind != EXTENSION or len(files) > 1):
        text = f"Cython makes a whole module of {files[-1]}."
        raise _refusal(node, "sources", f"{text} Give each .pyx file a cuda_extension of its own.")
    if files and not any(map(is_cython, node.build_requirements)):
        text = f'{files[0]} needs Cython. Add a release, such as "cython==3.1.4".'
        raise _refusal(node, "build_requirements", text)


def _unused_files(node: Node, globs: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Finds the files that are neither compiled nor shipped.

    Code that only a `*` takes along is often for another platform, and wasn't asked for.
    """
    given, linked = dict(node.languages), " ".join(_all_settings(node).link_flags)
    asked = {posixpath.splitext(glob)[1].lower() for glob in globs if not glob.startswith("!")}
    for path in node.files:
        suffix = posixpath.splitext(path)[1].lower()
        cure = _CODE.get(suffix) or _DATA.get(suffix)
        if cure and path not in given and path not in linked:
            text = f"{path} is neither compiled nor shipped. {cure}"
            if suffix in _CODE and suffix in asked:
                raise _refusal(node, "sources", f"{text} Or take it out of this field.")
            yield "sources", text


def _unused_settings(node: Node) -> Iterator[tuple[str, str]]:
    every = _all_settings(node)
    host, nvcc = flags.gcc_options(every.host_flags), flags.nvcc_options(every.nvcc_flags)
    passed = flags.as_gcc_sees(every.nvcc_flags)
    for field, options in (("host_flags", host), ("nvcc_flags", (*nvcc, *passed))):
        for option in options:
            text = (
                f"`{' '.join(option.words)}` is for a link, and these flags reach only compiles."
                " Move it to `link_flags`."
            )
            if option.name in _FOR_LINKS or option.name.startswith("-Wl,"):
                raise _refusal(node, field, text)
            if option.name in ("-l", "-L"):  # If the library is needed, the link fails.
                yield field, text
    if flags.values(nvcc, "-Xnvlink") and not node.rdc:
        yield "nvcc_flags", "`-Xnvlink` is for a device link. Set `rdc=True`, or remove it."
    if node.rdc and flags.values(nvcc, "-rdc", "-dw"):
        raise _refusal(node, "nvcc_flags", "it turns off `rdc=True`. Remove one.")
    if flags.wants_device_lto(every.nvcc_flags) and not node.rdc:
        raise _refusal(node, "nvcc_flags", "-dlto needs `rdc=True`. Set that.")
    for field in _unused_fields(node):
        yield field, f"{_NOT_INHERITED} Remove it, or give them a language in `languages`."


def _unused_languages(node: Node) -> set[str | None]:
    given = dict(node.languages)
    return {
        given.get(path) or language_by_flags(path, settings.nvcc_flags, settings.host_flags)
        for settings in (node.settings, _all_settings(node))
        for path in node.files
    } - {None}


def _for_own_sources(node: Node) -> dict[str, tuple[str, ...]]:
    """The values of the fields that reach only the target's own sources."""
    every = _all_settings(node)
    return {
        "nvcc_flags": every.nvcc_flags,
        "host_flags": every.host_flags,
        "only_archs": node.only_archs,
        "rdc": ("set",) if node.rdc else (),
    }


def _has_sources_for(node: Node, field: str) -> bool:
    return (
        bool(_unused_languages(node)) if field == "host_flags" else CUDA in _unused_languages(node)
    )


def _unused_fields(node: Node) -> list[str]:
    values = _for_own_sources(node)
    if node.kind != LIBRARY:
        del values["rdc"]  # A binary's is often set beside that of its libraries.
    return [field for field, value in values.items() if value and not _has_sources_for(node, field)]


def check_meant_for_libraries(node: Node, nodes: Mapping[str, Node]) -> None:
    """Refuses settings that no source of the target gets, and that a library below it lacks."""
    idle = _unused_fields(node) if node.kind != PREBUILT else []
    queue = list(node.dependencies) if idle else []
    for library in (nodes[address] for address in queue):
        if library.kind != LIBRARY:
            continue
        queue += (address for address in library.dependencies if address not in queue)
        for field in idle:
            lacking = set(_for_own_sources(node)[field]) - set(_for_own_sources(library)[field])
            if lacking and _has_sources_for(library, field):
                raise _refusal(
                    node, field, f"{_NOT_INHERITED} Set it on {library.address} instead."
                )
