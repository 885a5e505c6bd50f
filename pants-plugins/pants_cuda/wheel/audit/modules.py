"""The rules by which Python can import an extension module, whoever built it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from packaging.specifiers import SpecifierSet

from pants_cuda.binaries.elf import Elf
from pants_cuda.binaries.image import open_image
from pants_cuda.binaries.pe import Pe
from pants_cuda.errors import CudaError
from pants_cuda.facts.pythons import allows
from pants_cuda.wheel.contents import NativeMember

_FOR_ONE_PYTHON = re.compile(r"(?P<module>.*)\.(?:cpython-|cp)3(?P<abi>\d+t?)m?-[\w-]+\.(?:so|pyd)")
_INIT = re.compile(r"Py(?:Init|ModExport)U?_")
_REGISTERS = re.compile(r"_ZN5torch7LibraryC|_ZN3c1017RegisterOperators|aoti_torch_library_init")
# Far enough ahead that a range with no upper end is never mistaken for a closed one.
_MINORS = range(50)


def audit_modules(
    binaries: Sequence[NativeMember], python_tag: str, abi_tag: str, required: SpecifierSet | None
) -> None:
    installs_on = _installs_on(python_tag, abi_tag, required)
    built_for: dict[str, dict[str, NativeMember]] = {}
    for binary in binaries:
        named = _FOR_ONE_PYTHON.fullmatch(binary.path)
        if named:
            built_for.setdefault(named["module"], {})[named["abi"]] = binary
        if binary.kind == "extension":
            _check_init_function(binary)
        elif len(installs_on) > 1 and not named and _is_unmarked_module(binary):
            raise CudaError(
                f"{binary.label} is an extension module, and its name doesn't say for which Python."
                " This wheel installs on several. Build it with cuda_extension, or set"
                " `requires-python` to its Python, or end its name with .abi3.so if it keeps to the"
                " stable ABI."
            )
    for builds in built_for.values():
        if lacking := [abi for abi in installs_on if abi not in builds]:
            abi, binary = next(iter(builds.items()))
            other = min(lacking, key=lambda it: abs(int(it.rstrip("t")) - int(abi.rstrip("t"))))
            raise CudaError(
                f"{binary.label} is an extension module for Python 3.{abi} alone, but this"
                f" {python_tag}-{abi_tag} wheel installs on 3.{other}."
                " Build the module with cuda_extension, or set `requires-python` to the Pythons"
                " that it is there for."
            )


def _installs_on(python_tag: str, abi_tag: str, required: SpecifierSet | None) -> list[str]:
    """The minor versions of Python that the wheel installs on, as ABI tags spell them."""
    if abi_tag.startswith("cp"):
        return [abi_tag[len("cp3") :]]
    oldest = int(python_tag[len("cp3") :]) if python_tag.startswith("cp3") else 0
    return [str(minor) for minor in _MINORS if minor >= oldest and allows(required, minor)]


def _exports(binary: NativeMember) -> Iterable[str]:
    with open_image(binary.source, binary.label) as image:
        return (Pe(image) if binary.library.format == "PE" else Elf(image)).exports


def _registers_operators(binary: NativeMember) -> bool:
    """Whether it registers operators with PyTorch.

    Such a library is for `torch.ops.load_library`, and needs only the name of a module.
    """
    return bool(binary.torch) and any(map(_REGISTERS.match, binary.imports()))


def _is_unmarked_module(binary: NativeMember) -> bool:
    unmarked = (
        binary.kind == "prebuilt" and binary.name.endswith(".so") and ".abi3." not in binary.name
    )
    return unmarked and f"PyInit_{binary.name.partition('.')[0]}" in _exports(binary)


def _check_init_function(binary: NativeMember) -> None:
    name = binary.name.partition(".")[0]
    if name == "__init__":
        name = binary.folder.rpartition("/")[2]
    suffix = f"_{name}" if name.isascii() else f"U_{name.encode('punycode').decode()}"
    wanted = [f"{start}{suffix}".replace("-", "_") for start in ("PyInit", "PyModExport")]
    found = sorted(filter(_INIT.match, _exports(binary)))
    if not set(wanted).intersection(found) and (found or not _registers_operators(binary)):
        raise CudaError(
            f"{binary.label} can't be imported: Python will call {wanted[0]}, and it has"
            f" {', '.join(found) or 'no such function'}. Make the module's name in the source and"
            " the last part of the field `module` the same."
        )
