"""Reads the flags by which a `setup.py` asks for OpenMP and NVIDIA's libraries."""

from __future__ import annotations

from dataclasses import replace

from pants_cuda.facts import flags
from pants_cuda.facts.cuda_libs import OF_THE_DRIVER, lib_linked_as
from pants_cuda.model.nodes import Settings


def _is_openmp(option: flags.Option) -> bool:
    return option.name == "-fopenmp" or (option.name, option.value) == ("-l", "gomp")


def asks_for_openmp(settings: Settings) -> bool:
    own = flags.gcc_options((*settings.host_flags, *settings.link_flags))
    return any(map(_is_openmp, (*own, *flags.as_gcc_sees(settings.nvcc_flags))))


def link_flags_without_openmp(settings: Settings) -> tuple[str, ...]:
    """The link's flags, less those for OpenMP.

    The wheel's own copy of the runtime is linked instead.
    """
    options = flags.gcc_options(settings.link_flags)
    return tuple(word for option in options if not _is_openmp(option) for word in option.words)


def with_cuda_libs(settings: Settings) -> Settings:
    """Turns `-lcublas` into `cuda_libs`, unless a `-L` may lead to the project's own copy."""
    options = flags.gcc_options(settings.link_flags)
    searches, kept, libs = bool(flags.values(options, "-L")), list[str](), []
    for option in options:
        lib = lib_linked_as(option.value) if option.name == "-l" else None
        if lib and (lib in OF_THE_DRIVER or not searches):
            libs.append(lib)
        else:
            kept += option.words
    return replace(settings, link_flags=tuple(kept), cuda_libs=(*settings.cuda_libs, *libs))
