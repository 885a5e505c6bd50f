"""Finds the machine's GPUs, and offers them to this run's tests."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from pants_cuda.errors import CudaError
from pants_cuda.facts.gpus import GpuModel, Machine
from pants_cuda.loader.driver import probe_driver
from pants_cuda.sandbox.tool import Tool
from pants_cuda.testing.runner.layout import pool_folder
from pants_cuda.testing.runner.pool import Pool, publish


def _read(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def _releases() -> list[str]:
    """The releases of the driver's library and kernel module, which may differ."""
    library = re.findall(r"/libcuda\.so\.(\d+\.[\d.]+)$", _read("/proc/self/maps"), re.MULTILINE)
    module = re.findall(r"Kernel Module.*? (\d+\.[\d.]+) ", _read("/proc/driver/nvidia/version"))
    return sorted({*library, *module})


def _driver_folder() -> str | None:
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    return next((f for f in folders if f and os.path.exists(f"{f}/libcuda.so.1")), None)


@dataclass(frozen=True)
class ProbeJob:
    pid: int  # Of Pants, whose tests get the GPUs.
    tests_per_gpu: int


def probe(job: ProbeJob) -> Machine:
    driver = probe_driver()
    models = {gpu.uuid: GpuModel(gpu.name, gpu.capability) for gpu in driver.gpus}
    if models:
        labels = {uuid: model.label for uuid, model in models.items()}
        publish(pool_folder(), job.pid, Pool(labels, job.tests_per_gpu, _driver_folder()))
    return Machine(
        driver.version, " ".join(_releases()), tuple(sorted(models.values())), driver.problem
    )


@dataclass(frozen=True)
class OwnSanitizer:
    path: str
    version: str


def find_sanitizer(search_path: str) -> OwnSanitizer:
    path = shutil.which("compute-sanitizer", path=search_path)
    if path is None:
        raise CudaError(
            "[cuda].sanitizer: the pinned compute-sanitizer is for x86-64, and this machine has"
            " none of its own on PATH. Install NVIDIA's, and add its folder to PATH."
        )
    printed = subprocess.run([path, "--version"], capture_output=True, text=True, errors="replace")
    return OwnSanitizer(path, printed.stdout)


PROBE = Tool(probe)
FIND_SANITIZER = Tool(find_sanitizer)
