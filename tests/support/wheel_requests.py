"""Requests for the wheel writer, over files in a temporary folder."""

from __future__ import annotations

import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pants_cuda.facts.platforms import PLATFORMS
from pants_cuda.metadata.job import ProjectJob
from pants_cuda.sandbox.tool import decode, encode
from pants_cuda.wheel import write_tool
from pants_cuda.wheel.job import PlacedBinary, PlacedFile, WheelJob, WrittenWheel
from support.native import make_dll

PYPROJECT = '[project]\nname = "pkg"\nversion = "1.0"\n'


class WheelRequest:
    def __init__(
        self, folder: Path, platform: str = "manylinux_2_28_x86_64", pyproject: str = PYPROJECT
    ) -> None:
        self.folder = folder
        folder.mkdir(exist_ok=True)
        (folder / "pyproject.toml").write_text(pyproject, encoding="utf-8")
        project = ProjectJob(str(folder / "pyproject.toml"))
        self.job = WheelJob(project, PLATFORMS[platform], "py3", "none", str(folder / "dist"))

    def source(self, data: bytes) -> str:
        path = self.folder / f"source{len(list(self.folder.iterdir()))}"
        path.write_bytes(data)
        return str(path)

    def file(self, path: str, data: bytes = b"") -> WheelRequest:
        self.job = replace(self.job, files=(*self.job.files, PlacedFile(self.source(data), path)))
        return self

    def binary(self, path: str, data: bytes, kind: str = "sidecar", **fields: Any) -> WheelRequest:
        offered = {"package": "pkg", "load_name": "k"} if kind == "sidecar" else {}
        binary = PlacedBinary(self.source(data), path, kind, "src:lib", **{**offered, **fields})
        self.job = replace(self.job, binaries=(*self.job.binaries, binary))
        return self

    def extension(self, path: str, imports: Sequence[str] = (), **fields: Any) -> WheelRequest:
        exports = [f"PyInit_{Path(path).name.partition('.')[0]}"]
        return self.binary(path, make_dll(imports=imports, exports=exports), "extension", **fields)

    def write(self, **fields: Any) -> WrittenWheel:
        # Through JSON, as in a build.
        written = write_tool.write_wheel(decode(encode(replace(self.job, **fields))))
        self.path = self.folder / "dist" / written.file
        return written

    def members(self) -> dict[str, bytes]:
        with zipfile.ZipFile(self.path) as wheel:
            return {name: wheel.read(name) for name in wheel.namelist()}
