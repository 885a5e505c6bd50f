"""Makes the backend's wheel ready for ours: one copy of each library, and no path of the build."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping
from email.parser import BytesHeaderParser
from pathlib import Path

from pants_cuda.backend import paths
from pants_cuda.backend.inside.links import LinkRecord
from pants_cuda.backend.inside.provenance import is_binary
from pants_cuda.backend.inside.wheel_layout import GENERAL_FOLDERS, WheelLayout
from pants_cuda.backend.job import FULL_API, LIMITED_API, ShippedBinary, TidyWheel
from pants_cuda.binaries import elf, pe
from pants_cuda.binaries.image import open_image
from pants_cuda.binaries.library import Library, read_library
from pants_cuda.facts.cuda_libs import ONLY_IN_ARCHIVES
from pants_cuda.facts.schemes import DATA, in_site_packages, programs_folder
from pants_cuda.sandbox.hashing import sha256_of


def keep_only_origin_paths(file: Path) -> None:
    """Shortens the RPATH's text where it stands, as CMake's install does. Nothing else moves."""
    with open_image(str(file)) as image:
        found = elf.Elf(image) if elf.is_host_code(image) else None
        offset, folders = (found.rpath_offset, found.rpaths) if found else (None, [])
    kept = list(dict.fromkeys(f for f in folders if re.match(r"\$\{?ORIGIN\b", f)))
    if offset is not None and not set(folders) <= set(kept):
        with file.open("r+b") as stream:
            stream.seek(offset)
            stream.write(":".join(kept).encode() + b"\0")


def _python_use(file: Path, library: Library, abi3: bool) -> tuple[str | None, bool]:
    """Which of Python's APIs a binary takes, and whether Python can import it."""
    with open_image(str(file)) as image:
        if library.format == "PE":
            exports, dlls = pe.Pe(image).exports, " ".join(library.needed).lower()
            uses = "python3" in dlls
            limited = not re.search(r"python3\d", dlls) and ".cp3" not in file.name
        else:
            exports, imports = elf.Elf(image).exports, elf.Elf(image).imports
            uses = any(re.match(r"_?Py[A-Z_]", name) for name in imports)
            uses = uses or "libtorch_python.so" in library.needed
            limited = ".abi3." in file.name or (abi3 and ".cpython-" not in file.name)
    # A library for `torch.ops.load_library` may have only the name of a module.
    uses = uses or bool(re.search(r"\.(cpython-3|cp3\d|abi3\.)", file.name))
    stem = file.name.partition(".")[0]
    inits = [name for name in exports if re.match(r"Py(Init|ModExport)U?_", name)]
    module = any(name.endswith(f"_{stem}") or stem == "__init__" for name in inits)
    return (LIMITED_API if limited else FULL_API) if uses or module else None, module


def _imports_only_in_archives(file: Path) -> tuple[str, ...]:
    with open_image(str(file)) as image:
        imports = elf.Elf(image).imports if elf.is_host_code(image) else ()
    return tuple(sorted(name for name in imports if re.fullmatch(ONLY_IN_ARCHIVES, name)))


class Tidier:
    def __init__(self, layout: WheelLayout) -> None:
        self._layout = layout
        self._files, self._makers, self._notes = layout.files, layout.makers, layout.notes
        self._metadata, wheel = (
            BytesHeaderParser().parsebytes(Path(paths.DIST_INFO, name).read_bytes())
            for name in ("METADATA", "WHEEL")
        )
        self._python_tag, self._abi_tag, _ = wheel.get_all("Tag", ["py3-none-any"])[-1].split("-")
        self._libraries: dict[str, Library] = {}
        for path in list(self._makers):
            if paths.is_inside(path, f"{DATA}/scripts"):
                # There a program could not find its libraries, so a command of its name starts it.
                moved = f"{programs_folder(self._metadata['Name'])}/{posixpath.basename(path)}"
                self._files[moved], self._makers[moved] = (
                    self._files.pop(path),
                    self._makers.pop(path),
                )
                path = moved
            keep_only_origin_paths(self._files[path])
            with open_image(str(self._files[path]), path) as image:
                self._libraries[path] = read_library(image, program=True)

    def _copies(self) -> Iterator[list[str]]:
        """Groups the equal files of each link, with the one to keep first."""
        groups: dict[object, list[str]] = {}
        for path in self._layout.best_first():
            link, library, file = self._makers[path], self._libraries[path], self._files[path]
            # Windows has nothing that could lead from one name to another.
            opened = library.format == "PE" and path.partition("/")[0] not in GENERAL_FOLDERS
            apart = (
                link.program or _python_use(file, library, False)[1] or not in_site_packages(path)
            )
            key: object = path if apart else (link, sha256_of(str(file)))
            groups.setdefault(path if opened and key in groups else key, []).append(path)
        return iter(groups.values())

    def _one_of_each(self) -> dict[str, list[str]]:
        """The path of each binary, with its other names."""
        needed = {name for library in self._libraries.values() for name in library.needed}
        kept = {}
        for first, *others in self._copies():
            library, path = self._libraries[first], first
            if library.format == "PE":
                self._notes += (f"{other} is left out, as a copy of {first}." for other in others)
            elif library.soname in needed:
                path = posixpath.join(posixpath.dirname(first), str(library.soname))
            file, link = self._files[first], self._makers[first]
            for name in (first, *others):
                del self._files[name], self._makers[name]
            self._files[path], self._makers[path], self._libraries[path] = file, link, library
            names = (first, *others) if library.format == "ELF" else ()
            kept[path] = [name for name in names if name != path]
        return kept

    def _folders(self, link: LinkRecord, given: Mapping[str, str]) -> Iterator[str]:
        for other in link.linked:
            yield from (posixpath.dirname(p) for p, maker in self._makers.items() if maker is other)
        stems = {file.name.partition(".")[0] for file in link.line.files}
        yield from (posixpath.dirname(path) for path, stem in given.items() if stem in stems)

    def wheel(self) -> TidyWheel:
        kept, binaries = self._one_of_each(), []
        others = ((p, file) for p, file in self._files.items() if p not in self._makers)
        given = {path: file.name.partition(".")[0] for path, file in others if is_binary(file)}
        for path, aliases in sorted(kept.items()):
            link, library = self._makers[path], self._libraries[path]
            packages = (f"{paths.REQUIREMENTS}/{file}" for file in link.line.of_packages)
            python_api, module = _python_use(self._files[path], library, self._abi_tag == "abi3")
            binaries.append(
                ShippedBinary(
                    path,
                    tuple(aliases),
                    link.output,
                    link.program,
                    link.cxx,
                    compiles=tuple(dict.fromkeys(key for key, _ in link.objects)),
                    libraries=(*link.line.libraries, *packages),
                    folders=tuple(sorted(set(self._folders(link, given)))),
                    needed=tuple(library.needed),
                    python_api=python_api,
                    module=module,
                    sms=tuple(dict.fromkeys((*library.cubins, *library.ptx))),
                    needs_archive_for=_imports_only_in_archives(self._files[path]),
                )
            )
        return TidyWheel(
            self._metadata["Name"],
            self._metadata["Version"],
            self._python_tag,
            self._abi_tag,
            self._metadata.get("Requires-Python", ""),
            tuple(binaries),
            tuple(self._notes),
        )

    def write(self) -> None:
        for path, file in self._files.items():
            Path(paths.WHEEL, path).parent.mkdir(parents=True, exist_ok=True)
            file.rename(Path(paths.WHEEL, path))
