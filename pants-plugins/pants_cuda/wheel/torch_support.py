"""What a wheel that links PyTorch adds to its contents."""

from __future__ import annotations

import posixpath
import re

from pants_cuda.binaries.elf_forwarder import forwarder
from pants_cuda.facts.schemes import in_site_packages
from pants_cuda.loader.render import render_torch_guard
from pants_cuda.wheel.contents import Contents, Member, NativeMember, read_content
from pants_cuda.wheel.init_hook import run_on_import

GUARD = "_torch_guard"


def _has_name_of_module(binary: NativeMember) -> bool:
    named = re.fullmatch(r"(?!lib)\w+\.(.*\.)?(so|pyd)", binary.name)
    return in_site_packages(binary.path) and (binary.kind == "extension" or bool(named))


def _own_packages(contents: Contents) -> list[str]:
    """The folders whose `__init__.py` no other wheel shares, outer ones first."""
    inits = {p: m for p, m in contents.members.items() if p.endswith("/__init__.py")}
    shared = re.compile(rb"extend_path|declare_namespace")
    own = (
        path for path, member in inits.items() if not shared.search(read_content(member.content))
    )
    return sorted((path.rpartition("/")[0] for path in own if in_site_packages(path)), key=len)


def _module_name(path: str) -> str:
    folder, slash, file = path.rpartition("/")
    return f"{folder}{slash}{file.partition('.')[0]}".replace("/", ".").removesuffix(".__init__")


def add_module_names(contents: Contents) -> None:
    """Lets `find_spec("_ops")` lead `torch.ops.load_library` to the sidecar `lib_ops.so`."""
    for binary in list(contents.binaries.values()):
        if binary.torch and binary.kind == "sidecar" and re.fullmatch(r"lib_\w+\.so", binary.name):
            stem = posixpath.join(binary.folder, binary.name.removeprefix("lib")[: -len(".so")])
            if not any(
                path.startswith((f"{stem}.", f"{stem}/")) and not path.endswith(".pyi")
                for path in contents.members
            ):
                alias = forwarder(binary.name, binary.library.machine)
                contents.add(Member(f"{stem}.so", alias, executable=True))


def add_torch_guards(contents: Contents, project: str) -> None:
    linking = {path: b.torch for path, b in sorted(contents.binaries.items()) if b.torch}
    guarded = {p: need for p, need in linking.items() if _has_name_of_module(contents.binaries[p])}
    packages = _own_packages(contents) if guarded else []
    homes = {path: next((p for p in packages if path.startswith(f"{p}/")), "") for path in guarded}
    for home in sorted(set(homes.values())):
        files = {p.removeprefix(f"{home}/"): guarded[p] for p in guarded if homes[p] == home}
        modules = {_module_name(path): need for path, need in files.items()}
        if home:
            contents.add(Member(f"{home}/{GUARD}.py", render_torch_guard(modules, files).encode()))
            run_on_import(contents, home, f"from . import {GUARD}")
            continue
        # No package's import comes before these, so Python's start has to.
        name = f"_{project}{GUARD}"
        contents.add(Member(f"{name}.py", render_torch_guard(modules, {}).encode()))
        contents.add(Member(f"{name}.pth", f"import {name}\n".encode()))
        # For where such files aren't read, as on PYTHONPATH or in a frozen program.
        for package in (package for package in packages if "/" not in package):
            run_on_import(contents, package, f"import {name}")
