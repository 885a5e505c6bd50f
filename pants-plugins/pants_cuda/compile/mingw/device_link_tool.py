"""Links relocatable device code for Windows.

Given COFF objects, nvlink drops their kernels without a word. So it gets the fatbins from inside
them, and the list of modules that it would have read from the objects is written here.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from pants_cuda.binaries import fatbin
from pants_cuda.binaries.image import open_image
from pants_cuda.compile.mingw import edits, launches
from pants_cuda.compile.mingw.dry_run import dry_run
from pants_cuda.compile.nvcc.nvcc_plan import read_steps
from pants_cuda.errors import CudaError
from pants_cuda.sandbox import commands
from pants_cuda.sandbox.layout import NVCC, WORK
from pants_cuda.sandbox.tool import Tool


def _option(argv: list[str], name: str) -> str:
    return next(word for word in argv if word.startswith(f"{name}=")).partition("=")[2]


def _extract_device_code(objcopy: str, path: str, stem: str) -> tuple[str, list[str]]:
    """Writes `<stem>.fatbin`. Returns the module's id and its kernels."""
    sections = (f"__nv_relfatbin={stem}.fatbin", f"__nv_module_id={stem}.id")
    commands.run([objcopy, *(f"--dump-section={s}" for s in sections), path, f"{stem}.o"])
    with open_image(f"{stem}.fatbin", path) as image:
        cubins = [entry for entry in fatbin.entries(image) if entry.kind == "cubin"]
        kernels = fatbin.kernel_names(image, cubins[-1]) if cubins else []
    return Path(f"{stem}.id").read_text().strip("\0"), kernels


@dataclass(frozen=True)
class DeviceLinkJob:
    nvcc: tuple[str, ...]
    objects: tuple[str, ...]  # Which of nvcc's arguments are objects.


def device_link_for_windows(job: DeviceLinkJob) -> str:
    nvcc = job.nvcc
    objcopy = nvcc[nvcc.index("-ccbin") + 1].removesuffix("g++") + "objcopy"
    stems = {path: f"{WORK}/unit{index}" for index, path in enumerate(job.objects)}
    units = [_extract_device_code(objcopy, path, stem) for path, stem in stems.items()]
    _, steps = read_steps(dry_run([f"{stems[w]}.fatbin" if w in stems else w for w in nvcc]))
    steps.pop("rm", None)
    if sorted(steps) != ["compile", "fatbinary", "nvlink"]:
        raise CudaError(
            f"For win_amd64, pants-cuda can't follow a device link that runs {', '.join(steps)}."
            " With `rdc`, list at least one real SM in `archs`."
        )
    (fatbinary,), (compile_host,) = steps["fatbinary"], steps["compile"]
    printed = [commands.run([f"{NVCC}/bin/nvlink", *argv[1:]]) for argv in steps["nvlink"]]
    printed.append(commands.run(fatbinary))
    with open_image(_option(fatbinary, "--create"), "the linked device code") as image:
        launches.check_kernels((name for _, kernels in units for name in kernels), image)

    modules = "".join(f"DEFINE_REGISTER_FUNC({module})\n" for module, _ in units)
    registrations = Path(_option(compile_host, "-DREGISTERLINKBINARYFILE").strip('"'))
    registrations.write_text(f"#define NUM_PRELINKED_OBJECTS {len(units)}\n{modules}")
    index = next(at for at, word in enumerate(compile_host) if word.endswith("/link.stub"))
    stub = edits.apply(edits.MSVC_ONLY, Path(compile_host[index]).read_text(), "crt/link.stub")
    compile_host[index] = f"{WORK}/link.stub"
    Path(compile_host[index]).write_text(stub)
    return "".join((*printed, commands.run(compile_host)))


DEVICE_LINK_FOR_WINDOWS = Tool(device_link_for_windows)
