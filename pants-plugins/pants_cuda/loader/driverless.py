"""Check a library that links NVIDIA's driver as far as a machine without one can."""

from __future__ import annotations

import ctypes
import os
import re
import sys

_DRIVER_FILE = r"lib(?:cuda|nvidia-ml)\.so\.1"
_DRIVER_SYMBOL = r"cu[A-Z]\w*|nvml[A-Z]\w*"
_DONT_RESOLVE_DLL_REFERENCES = 1


def blames_the_driver(error: str) -> bool:
    """Whether a failure to load may be for want of the driver.

    Windows doesn't say which DLL it lacks.
    """
    windows = "DLL load failed|Could not find module"
    return bool(re.search(windows if sys.platform == "win32" else f"{_DRIVER_FILE}: ", error))


def other_fault(path: str) -> str | None:
    """Why the file wouldn't load with a driver either. None of its code is run."""
    import subprocess

    if not os.path.isfile(path):
        return f"{path} is missing"
    try:
        if sys.platform == "win32":
            ctypes.CDLL(path, winmode=_DONT_RESOLVE_DLL_REFERENCES)
            return None
        env = {**os.environ, "LC_ALL": "C"}
        ldd = subprocess.run(["ldd", "-r", path], capture_output=True, text=True, env=env)
    except OSError as error:
        return f"{path} can't be examined: {error}"
    printed = f"{ldd.stdout}{ldd.stderr}"
    if ldd.returncode or re.search(r"version `\S+' not found", printed):
        return f"{path} can't be loaded: {printed.strip()}"
    # The interpreter, and what the loader has opened from other folders, supply the rest.
    suppliers = [ctypes.CDLL(None)]
    for name in re.findall(r"(\S+) => not found", printed):
        try:
            suppliers.append(ctypes.CDLL(name, os.RTLD_NOLOAD))
        except OSError:
            if not re.fullmatch(_DRIVER_FILE, name):
                return f"{path} needs {name}, which is missing"
    for symbol in re.findall(r"undefined symbol: ([\w.$]+)", printed):
        supplied = any(hasattr(supplier, symbol) for supplier in suppliers)
        if not supplied and not re.fullmatch(_DRIVER_SYMBOL, symbol):
            return f"{path} uses {symbol}, which nothing defines"
    return None
