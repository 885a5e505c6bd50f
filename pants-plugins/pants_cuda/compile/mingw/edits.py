"""The edits that NVIDIA's headers need for mingw-w64. They are made to a build-time copy only."""

from __future__ import annotations

from typing import NamedTuple

from pants_cuda.errors import CudaError


class Edit(NamedTuple):
    old: str
    new: str


# These files say _WIN32 where they mean Microsoft's compiler.
MSVC_ONLY = Edit("defined(_WIN32)", "defined(_MSC_VER)")
# Unedited, inline PTX would cut pointers to 32 bits.
WIDE_POINTERS = Edit("defined(_MSC_VER) && defined(_WIN64)", "defined(_WIN64)")
_NO_GLIBC = Edit("include <features.h>", 'include "../mingw.h"')

_REQUIRED = {
    "crt/host_config.h": (_NO_GLIBC, MSVC_ONLY),
    "crt/host_runtime.h": (MSVC_ONLY,),
    "crt/math_functions.h": (MSVC_ONLY,),
    "crt/math_functions.hpp": (MSVC_ONLY,),
    "cuda_bf16.hpp": (WIDE_POINTERS,),
    "cuda_fp16.hpp": (WIDE_POINTERS,),
    "sm_32_intrinsics.hpp": (WIDE_POINTERS,),
}


def apply(edit: Edit, text: str, name: str) -> str:
    if edit.old not in text:
        raise CudaError(
            f"This toolkit's {name} has no `{edit.old}`, which pants-cuda must edit to build for"
            " win_amd64. Use one of the toolkits that pants-cuda ships locks for."
        )
    return text.replace(edit.old, edit.new)


def edit_headers(headers: dict[str, str]) -> dict[str, str]:
    """Makes every edit to the headers, which are by their paths below `include`."""
    edited = dict(headers)
    for name, edits in _REQUIRED.items():
        for edit in edits:
            edited[name] = apply(edit, edited.get(name, ""), name)
    # Which other files need these two varies with the toolkit.
    for name, text in edited.items():
        text = text.replace(*WIDE_POINTERS)
        edited[name] = text.replace(*_NO_GLIBC) if name.startswith("crt/") else text
    return edited
