"""What `python -m <package>._cuda_loader` does."""

from __future__ import annotations

import importlib
import os
import sys

from pants_cuda.loader.api import Loader
from pants_cuda.loader.driver import probe_driver
from pants_cuda.loader.driverless import blames_the_driver, other_fault


def _lacking_only_a_driver(loader: Loader, errors: dict[str, str]) -> list[str]:
    files, folder = loader.contents.need_driver, loader.contents.folder
    names = [name for name in errors if name in files and blames_the_driver(errors[name])]
    if not names or (driver := probe_driver()).version is not None or driver.broken:
        return []
    excused = []
    for name in names:
        faults = [other_fault(os.path.normpath(os.path.join(folder, f))) for f in files[name]]
        if any(faults):
            print(
                f"\n{name} wouldn't load with a driver either: {'; '.join(filter(None, faults))}."
            )
        else:
            excused.append(name)
    return excused


def run_self_check(loader: Loader) -> int:
    """Print the report. With `--check`, also import the extension modules, and return a status."""
    import argparse

    parser = argparse.ArgumentParser(description="Say which native libraries load here, and why.")
    parser.add_argument(
        "--check",
        action="store_true",
        help="also import the extension modules, and exit with 1 unless everything loads",
    )
    parser.add_argument(
        "--require-gpu", action="store_true", help="like --check, and fail if no GPU can be used"
    )
    options = parser.parse_args(sys.argv[1:])
    print(loader.report())
    if not (options.check or options.require_gpu):
        return 0
    failed = loader.unloadable(require_gpu=options.require_gpu)
    for module in loader.contents.modules:
        try:
            importlib.import_module(module)
        except Exception as error:
            print(f"\n{module} can't be imported: {error}")
            failed[module] = str(error)
        else:
            print(f"\nImported {module}.")
    if not options.require_gpu:
        for name in _lacking_only_a_driver(loader, failed):
            print(f"\nNot loaded, for want of an NVIDIA driver: {name}.")
            del failed[name]
    if options.require_gpu and not failed and not loader.contents.builds and probe_driver().problem:
        failed["no GPU can be used"] = ""
    print(f"\nThe check failed: {', '.join(failed)}." if failed else "\nThe check passed.")
    return 1 if failed else 0
