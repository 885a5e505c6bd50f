"""Audit what a wheel will hold, then write it."""

from __future__ import annotations

import base64
import contextlib
import csv
import io
import os
from dataclasses import replace

from pants_cuda.errors import CudaError
from pants_cuda.facts.schemes import in_site_packages
from pants_cuda.metadata.load import Metadata, load_metadata
from pants_cuda.metadata.requirements import project_of
from pants_cuda.wheel import summary
from pants_cuda.wheel.audit.binaries import audit
from pants_cuda.wheel.audit.modules import audit_modules
from pants_cuda.wheel.audit.needs import OutsideLibraries
from pants_cuda.wheel.contents import Contents, Member
from pants_cuda.wheel.copies import add_aliases, check_namesakes, keep_one_copy
from pants_cuda.wheel.job import WheelJob, WrittenWheel
from pants_cuda.wheel.layout_checks import check_layout
from pants_cuda.wheel.loaders import add_loaders, identify
from pants_cuda.wheel.requirements import nvidia_requirements
from pants_cuda.wheel.sbom import SBOM_PATH, render_sbom
from pants_cuda.wheel.scripts import add_scripts
from pants_cuda.wheel.torch_support import add_module_names, add_torch_guards
from pants_cuda.wheel.zip_writer import StoredMember, ZipWriter

_LARGEST_SHOWN = 8


def write(job: WheelJob) -> WrittenWheel:
    project, platform = load_metadata(job.project), job.platform
    contents = _gather(job)
    check_layout(contents, project.name)
    keep_one_copy(contents)
    add_aliases(contents)
    outside = OutsideLibraries(job.external, list(job.nvidia_libs), platform.windows)
    needs = audit(contents.binaries, platform, job.abi_tag, outside)
    binaries, pythons = list(contents.binaries.values()), project.requires_python
    warnings = check_namesakes(contents, needs)
    audit_modules(binaries, job.python_tag, job.abi_tag, pythons)
    _add_version_files(contents, project)
    add_loaders(contents, needs, job.nvidia_libs, windows=platform.windows)
    add_module_names(contents)
    add_torch_guards(contents, project.name)
    add_scripts(contents, needs, project, job)
    found = nvidia_requirements(binaries, needs, job.nvidia_wheels)
    given = set(map(project_of, job.project.requires))
    project.require(line for line in found if project_of(line) not in given)
    project.add_licenses(c.license for c in job.components if c.license)

    stem = f"{project.name}-{project.version}"
    tag = f"{job.python_tag}-{job.abi_tag}-{platform.tag}"
    dist_info, name = f"{stem}.dist-info", f"{stem}-{tag}.whl"
    _add_dist_info(contents, dist_info, project, tag, job)

    os.makedirs(job.output, exist_ok=True)
    path = os.path.join(job.output, name)
    try:
        stored = _write(path, contents, dist_info)
        size, cap = os.path.getsize(path), job.max_size
        if cap is not None and size > cap:
            raise _too_large_error(name, size, cap, stored, contents)
    except BaseException:
        with contextlib.suppress(OSError):
            os.remove(path)
        raise
    return _describe_written(name, size, warnings, contents)


def _gather(job: WheelJob) -> Contents:
    contents = Contents(windows=job.platform.windows)
    for binary in job.binaries:
        contents.add_binary(binary)
    for file in job.files:
        contents.add_file(file.source, file.path, executable=file.executable)
    return contents


def _add_version_files(contents: Contents, project: Metadata) -> None:
    """Adds the files that the project's version is written to.

    Their paths are from the project's folder, so they may start with a source root.
    """
    folders = {os.path.dirname(path) for path in contents.members}
    for file, text in project.version_files.items():
        parts = file.split("/")
        paths = ("/".join(parts[start:]) for start in range(len(parts)))
        if path := next((path for path in paths if os.path.dirname(path) in folders), None):
            if path in contents.members:
                contents.remove(path)
            contents.add(Member(path, text.encode()))


def _add_dist_info(
    contents: Contents, folder: str, project: Metadata, tag: str, job: WheelJob
) -> None:
    wheel = f"Wheel-Version: 1.0\nGenerator: pants-cuda\nRoot-Is-Purelib: false\nTag: {tag}\n"
    contents.add(Member(f"{folder}/WHEEL", wheel.encode()))
    for name, content in project.files.items():
        contents.add(Member(f"{folder}/{name}", content))
    for extra in job.licenses:
        contents.add_file(extra.source, f"{folder}/licenses/{extra.path}")
    contents.add(Member(f"{folder}/METADATA", project.metadata(x.path for x in job.licenses)))
    sbom = render_sbom(project.name, project.version, job.components, contents)
    contents.add(Member(f"{folder}/{SBOM_PATH}", sbom))
    if project.entry_points:
        contents.add(Member(f"{folder}/entry_points.txt", project.entry_points.encode()))


def _write(path: str, contents: Contents, dist_info: str) -> list[StoredMember]:
    # With dist-info last, installers can fetch the metadata from the end of the file alone.
    stem = dist_info.removesuffix(".dist-info")
    named = (
        m if in_site_packages(m.path) else replace(m, path=stem + m.path)
        for m in contents.members.values()
    )
    members = sorted(named, key=lambda m: (m.path.startswith(f"{dist_info}/"), m.path))
    with open(path, "wb") as file:
        archive = ZipWriter(file)
        stored = [archive.add(m.path, m.content, executable=m.executable) for m in members]
        archive.add(f"{dist_info}/RECORD", _record(stored, f"{dist_info}/RECORD"))
        archive.finish()
    return stored


def _record(stored: list[StoredMember], own_path: str) -> bytes:
    text = io.StringIO()
    rows = csv.writer(text, lineterminator="\n")
    for member in stored:
        digest = base64.urlsafe_b64encode(member.sha256).decode().rstrip("=")
        rows.writerow((member.path, f"sha256={digest}", member.size))
    rows.writerow((own_path, "", ""))
    return text.getvalue().encode()


def _too_large_error(
    name: str, size: int, cap: int, stored: list[StoredMember], contents: Contents
) -> CudaError:
    show = summary.size_text
    lines = [
        f"{name} would be {show(size)} ({size} bytes), over its `max_size` of {show(cap)} "
        f"({cap} bytes).",
        "Largest members, compressed:",
    ]
    largest = sorted(stored, key=lambda member: -member.compressed)[:_LARGEST_SHOWN]
    lines += [f"  {show(member.compressed):>9}  {member.path}" for member in largest]
    libraries = [binary.library for binary in contents.binaries.values()]
    code = [
        f"  {show(size):>9}  {prefix}_{arch}"
        for prefix, sizes in (
            ("sm", summary.total_by_arch(library.cubins for library in libraries)),
            ("compute", summary.total_by_arch(library.ptx for library in libraries)),
        )
        for arch, size in sizes.items()
    ]
    if code:
        lines += ["Device code, before the wheel's compression:", *code]
    lines.append(
        "List fewer `archs`, compress device code with -Xfatbin=-compress-all in `nvcc_flags`, "
        "split the wheel, or raise `max_size`."
    )
    return CudaError("\n".join(lines))


def _describe_written(
    name: str, size: int, warnings: list[str], contents: Contents
) -> WrittenWheel:
    # NVIDIA's own libraries have code for every GPU, which says nothing about the user's kernels.
    own = [binary for binary in contents.binaries.values() if binary.kind != "runtime"]
    drivers = []
    for binary in own:
        load_name, backend, version = identify(binary)
        if backend == "cuda":
            drivers.append((load_name, summary.driver_for(binary.library, version)))
    cubins = tuple(summary.total_by_arch(binary.library.cubins for binary in own))
    ptx = tuple(summary.total_by_arch(binary.library.ptx for binary in own))
    return WrittenWheel(name, size, tuple(warnings), cubins, ptx, summary.oldest_driver(drivers))
