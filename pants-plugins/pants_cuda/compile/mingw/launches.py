"""Checks that the host's side of each kernel launch agrees with the device code.

The two come from separate passes, and a quarrel would otherwise show only on a GPU, if at all.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from pants_cuda.binaries import fatbin
from pants_cuda.binaries.image import Image
from pants_cuda.compile.mingw.preprocessed import CHARACTER, STRING
from pants_cuda.errors import CudaError

_PUNCTUATION = re.compile(rf"{STRING}|{CHARACTER}|[(),]")
_ENTRY = re.compile(r"\.entry\s+([\w$]+)\s*\(([^)]*)\)")
_PARAMETER = re.compile(r"\.param\b[^,]*?\.[bsuf](\d+)\b[^,\[]*(?:\[(\d+)\])?")
_STUB = re.compile(r"\b__device_stub_([\w$]+)\([^{};]*\)\s*\{")
_LAUNCH = re.compile(r"\b__cudaLaunch\(")
# cudafe++ gives a kernel template this body, and cicc specialises it for each kernel that it made.
_UNSPECIALISED = re.compile(r"(__wrapper__device_stub_[^{};]*\{\s*)::cudaLaunchKernel\(0[0, ]*\);")
_NO_KERNEL = (
    'void __pants_cuda_no_such_kernel() __attribute__((error("the host launches a kernel that the'
    " device code lacks, as a template argument or the launch itself differs between them. Look"
    ' for __CUDA_ARCH__ and for types whose size differs")));\n'
)


def with_kernels_required(host_source: str) -> str:
    return _NO_KERNEL + _UNSPECIALISED.sub(r"\1::__pants_cuda_no_such_kernel();", host_source)


def parameter_sizes(ptx: str) -> dict[str, list[int]]:
    return {
        name: [int(bits) // 8 * int(count or 1) for bits, count in _PARAMETER.findall(parameters)]
        for name, parameters in _ENTRY.findall(ptx)
    }


def _arguments(text: str, start: int) -> list[str]:
    """The arguments of the macro call whose `(` ends at `start`.

    They are split as the preprocessor splits them.
    """
    arguments, depth = [], 1
    for found in _PUNCTUATION.finditer(text, start):
        depth += (found[0] == "(") - (found[0] == ")")
        if not depth or (depth == 1 and found[0] == ","):
            arguments.append("".join(text[start : found.start()].split()))
            start = found.end()
        if not depth:
            break
    return arguments


def _registrations(stub: str) -> list[tuple[str, str]]:
    """The expression by which the host knows each kernel, and its name in the device code."""
    calls = [_arguments(stub, call.end()) for call in re.finditer(r"__cudaRegisterEntry\(", stub)]
    if not all(len(call) == 4 and re.fullmatch(r"[\w$]+", call[2]) for call in calls):
        raise CudaError(
            "This toolkit registers kernels in a way that pants-cuda can't check for win_amd64."
            " Use one of the toolkits that pants-cuda ships locks for."
        )
    return [(function, name) for _, function, name, _ in calls]


def registered_kernels(stub: str) -> list[str]:
    return [name for _, name in _registrations(stub)]


def with_sizes_asserted(stub: str, ptx: str) -> str:
    sizes = parameter_sizes(ptx)
    launched = {f"((char*){function})": name for function, name in _registrations(stub)}

    def kernel_of(function: re.Match[str]) -> str:
        """An `extern "C"` kernel, or a static one under rdc, isn't named as its stub is."""
        launch = _LAUNCH.search(stub, function.end())
        target = "".join(_arguments(stub, launch.end())[:1]) if launch else ""
        return launched.get(target, function[1] if function[1] in sizes else f"_{function[1]}")

    def asserted(function: re.Match[str]) -> str:
        name = kernel_of(function)
        # The host's wrapper of a __host__ __device__ lambda has a member more, on any platform.
        if "Unvhdl" in name:
            return function[0]
        return function[0] + "".join(
            f'static_assert(sizeof(__par{index}) == {size}, "Argument {index + 1} of the kernel'
            f' {name} has {size} bytes on the device, but not on a Windows host.");'
            for index, size in enumerate(sizes.get(name, ()))
            if re.search(rf"\b__par{index}\b", function[0])
        )

    return _STUB.sub(asserted, stub)


def check_kernels(names: Iterable[str], image: Image) -> None:
    missing = set(names)
    # The last is the likeliest to have them all, and a cubin is the quickest to read.
    for entry in sorted(fatbin.entries(image), key=lambda entry: (entry.kind, -entry.offset)):
        if missing:
            missing -= set(fatbin.kernel_names(image, entry))
    if missing:
        raise CudaError(
            f"The host registers kernels that {image.name} lacks: {', '.join(sorted(missing))}."
            " Check that no flag in `nvcc_flags` drops or renames kernels."
        )
