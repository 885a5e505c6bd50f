"""Stands in for PyTorch in a project's build, around the release's real `cpp_extension.py`.

It answers what builds ask of PyTorch and of the GPUs. Any other name exists if it does in the real
release, so `hasattr` tells the truth, and raises when it is used. That use is also written down,
since a build may catch the error and go on without a part.

Its settings are in the file beside it, which `inside/pytorch.py` writes.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import json
import os
import re
import symtable
import sys
import types
from collections.abc import Sequence
from contextlib import nullcontext
from importlib.machinery import ModuleSpec, SourceFileLoader
from typing import Any, NoReturn

with open(f"{__file__}.json") as _file:
    SETTINGS = json.load(_file)

_FOLDER = SETTINGS["folder"]
_GPUS = [tuple(capability) for capability in SETTINGS["gpus"]]
_USES = (
    *("bool", "call", "contains", "eq", "float", "format", "ge", "getitem", "gt", "index", "iter"),
    *("le", "len", "lt", "mro_entries", "ne", "repr", "str", "fspath", "add", "radd"),
)


class StandInError(RuntimeError):
    pass


def _refuse(name: str) -> NoReturn:
    with open(SETTINGS["unknown"], "a") as file:
        print(name, file=file)
    raise StandInError(f"{name} needs the real PyTorch, which a build doesn't have.")


def _unknown(name: str, /, **known: object) -> object:
    """Something that can be imported and passed on, and of which only `known` can be asked."""

    def attribute(_: object, wanted: str) -> NoReturn:
        if wanted.startswith("__"):
            raise AttributeError(wanted)
        _refuse(f"{name}.{wanted}")

    uses = {f"__{use}__": lambda *_, **__: _refuse(name) for use in _USES}
    return type(
        name, (), {**uses, "__hash__": object.__hash__, "__getattr__": attribute, **known}
    )()


def _capability(device: object = None) -> tuple[int, ...]:
    if not _GPUS:
        raise RuntimeError("Found no NVIDIA GPU, since the wheel's field `archs` is not set.")
    return _GPUS[int("".join(re.findall(r"\d", f"{device}")) or 0)]


def _device_name(device: object = None) -> str:
    return "NVIDIA GPU of compute capability {}.{}".format(*_capability(device))


def _properties(device: object = None) -> object:
    (major, minor), name = _capability(device), _device_name(device)
    return _unknown("torch.cuda.get_device_properties()", major=major, minor=minor, name=name)


def _required(project: str) -> tuple[int, ...]:
    """The version of one of NVIDIA's libraries that the release installs."""
    with open(f"{_FOLDER}/METADATA", encoding="utf-8") as file:
        found = re.search(rf"nvidia-{project}-cu\d+ ?==(\d+)\.(\d+)\.(\d+)", file.read())
    return tuple(map(int, found.groups())) if found else _refuse(f"PyTorch's {project} version")


def _cudnn_version() -> int:
    major, minor, patch = _required("cudnn")
    return major * 10000 + minor * 100 + patch


def _always(value: object) -> Any:
    return lambda: value


def _answers(name: str) -> dict[str, object]:
    """What a module of the stand-in knows."""
    version = importlib.import_module("torch.version")
    with_cuda, yes, no = _always(bool(version.cuda)), _always(True), _always(False)
    with open(f"{_FOLDER}/pybind11.json") as file:
        pybind11 = {f"_{macro}": value for macro, value in json.load(file).items()}
    modules: dict[str, dict[str, object]] = {
        "torch": {"compiled_with_cxx11_abi": yes},
        "torch._C": {"_GLIBCXX_USE_CXX11_ABI": True, **pybind11},
        "torch.__config__": {"parallel_info": _always("ATen parallel backend: OpenMP\n")},
        "torch._utils_internal": {
            "get_file_path": functools.partial(os.path.join, os.path.dirname(_FOLDER))
        },
        "torch.backends.cuda": {"is_built": with_cuda},
        "torch.backends.cudnn": {"is_available": with_cuda, "version": _cudnn_version},
        "torch.backends.mps": {"is_built": no, "is_available": no},
        "torch.backends.openmp": {"is_available": yes},
        "torch.cuda": {
            "_is_compiled": with_cuda,
            "is_available": _always(bool(_GPUS)),
            "device_count": _always(len(_GPUS)),
            "current_device": _always(0),
            **dict.fromkeys(("is_initialized", "_is_in_bad_fork"), no),
            **dict.fromkeys(("init", "_lazy_init"), _always(None)),
            "is_bf16_supported": lambda including_emulation=True: (
                bool(_GPUS) and (including_emulation or _capability() >= (8, 0))
            ),
            "get_arch_list": lambda: [f"sm_{major}{minor}" for major, minor in _GPUS],
            "get_device_capability": _capability,
            "get_device_name": _device_name,
            "get_device_properties": _properties,
        },
        "torch.cuda.nccl": {"version": lambda: _required("nccl")},
        "torch.distributed": {
            "is_available": yes,
            "is_initialized": no,
            "is_nccl_available": with_cuda,
        },
        "torch.monitor": {"_WaitCounter": lambda _: types.SimpleNamespace(guard=nullcontext)},
        "torch.mps": {"is_available": no},
        "torch.utils": {"cmake_prefix_path": f"{_FOLDER}/share/cmake"},
        "torch.xpu": {"_is_compiled": no, "is_available": no, "get_arch_list": list},
    }
    return modules.get(name, {})


@functools.cache
def _sources() -> Any:
    """The real release's Python files, which are read and never run."""
    import zipfile

    return zipfile.ZipFile(f"{_FOLDER}/sources.zip")


def _source_of(module: str) -> str | None:
    stem, listed = module.replace(".", "/"), _sources().NameToInfo
    files = (f"{stem}{end}" for end in ("/__init__.py", ".py", "/__init__.pyi", ".pyi"))
    return next((file for file in files if file in listed), None)


@functools.cache
def _names_in(module: str) -> frozenset[str]:
    if not (file := _source_of(module)):
        return frozenset()
    text = _sources().read(file).decode()
    symbols = symtable.symtable(text, file, "exec").get_symbols()
    names = {s.get_name() for s in symbols if s.is_assigned() or s.is_imported()}
    for other in re.findall(r"(?m)^ *from (\S+) import \*", text):
        other = importlib.util.resolve_name(other, os.path.dirname(file).replace("/", "."))
        names |= _names_in(other) if other != module else set()
    return frozenset(names)


def _other_attribute(module: types.ModuleType, name: str) -> object:
    whole = f"{module.__name__}.{name}"
    if _source_of(whole):
        return importlib.import_module(whole)
    if name.startswith("__") or name not in _names_in(module.__name__):
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
    return vars(module).setdefault(name, _unknown(whole))


class StandIn:
    """Finds and loads the modules of `torch`."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> Any:
        if name.partition(".")[0] != "torch" or not (file := _source_of(name)):
            return None
        file = f"{os.path.dirname(_FOLDER)}/{file}"
        loader: Any = SourceFileLoader(name, file) if os.path.exists(file) else self
        spec = ModuleSpec(name, loader, origin=file)
        spec.has_location = True
        if "/__init__." in file:
            spec.submodule_search_locations = [os.path.dirname(file)]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        own = vars(module)
        own["__getattr__"] = functools.partial(_other_attribute, module)
        if module.__name__ == "torch":
            # The list exists from the first import on, which shows that the build has asked.
            open(SETTINGS["unknown"], "a").close()
            module.version.cuda = SETTINGS["cuda"] or module.version.cuda
            own["__version__"] = module.torch_version.__version__
        own.update(_answers(module.__name__))


sys.meta_path.insert(0, StandIn())
