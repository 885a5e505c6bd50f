"""The plugin that pytest loads in the sandbox. It skips, takes GPUs and installs the wheel.

That happens on import, before pytest captures output or reads a conftest.py, since either the
package or a GPU may be used there. Users name this module to `pytest -p`, so it must not move.
"""

from __future__ import annotations

import glob
import itertools
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import pytest

from pants_cuda.errors import CudaError
from pants_cuda.testing.runner import sitecustomize
from pants_cuda.testing.runner.install import gather, install
from pants_cuda.testing.runner.layout import ORDERS
from pants_cuda.testing.runner.orders import GpuOrder, notice, take_gpus, unmet, write_junit

# Set for pytest's second start and for its workers, which inherit what the first one prepared.
_PREPARED = "_PANTS_CUDA_PREPARED"
_SANDBOX = os.getcwd()


class _Test(NamedTuple):
    file: str
    wheels: dict[str, str]  # Each project's folder.
    tested: bool  # Whether `cuda_wheel` names one of them.
    order: GpuOrder


def _read_orders() -> list[_Test]:
    orders = (json.loads(Path(path).read_bytes()) for path in sorted(glob.glob(f"{ORDERS}/*")))
    return [_Test(o["file"], o["wheels"], o["tested"], GpuOrder(**o["gpu"])) for o in orders]


def _source_roots() -> list[str]:
    # pex renames the variable once it has read it.
    names = ("PEX_EXTRA_SYS_PATH", "__PEX_EXTRA_SYS_PATH__")
    return [root for name in names for root in os.environ.get(name, "").split(":") if root]


def _end_without_running(orders: Sequence[GpuOrder]) -> NoReturn:
    for argument in sys.argv:
        option, _, path = argument.partition("=")
        if option == "--junit-xml":
            write_junit(path, [unmet(order) for order in orders])
    sys.exit(int(any(order.required for order in orders)))


def _prepare(tests: Sequence[_Test]) -> None:
    # Pants ends the command with the files to test, and a batch can have some that aren't ours.
    files = list(itertools.takewhile(os.path.isfile, reversed(sys.argv[1:])))
    left_out = {test.file: test.order for test in tests if test.order.shortfall}
    for order in left_out.values():
        print(notice(order), flush=True)
    if left_out and left_out.keys() >= set(files):
        _end_without_running(list(left_out.values()))
    wheels = {pair for test in tests for pair in test.wheels.items()}
    if len(dict(wheels)) < len(wheels):
        raise CudaError(
            "These tests need different wheels of one project, so they can't share a process."
            " Give them different values of `batch_compatibility_tag`."
        )
    if wheels:
        folder = gather(sorted(folder for _, folder in wheels))
        whole = any(test.tested for test in tests)
        os.environ.update(install(folder, _source_roots(), files, whole=whole))
    variables = take_gpus(test.order for test in tests)
    os.environ.update({**variables, _PREPARED: "1"})
    sanitizer = next((test.order.sanitizer for test in tests if test.order.sanitizer), ())
    # The dynamic linker reads LD_LIBRARY_PATH only when a process starts.
    if sanitizer or "LD_LIBRARY_PATH" in variables:
        arguments = Path("/proc/self/cmdline").read_bytes().split(b"\0")[1:-1]
        command = [*sanitizer, sys.executable, *map(os.fsdecode, arguments)]
        os.execv(command[0], command)


def _wheel() -> dict[str, Any]:
    settings = os.environ.get(sitecustomize.VARIABLE)
    return json.loads(settings) if settings else {"site": None, "roots": []}


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: Any, args: list[str]) -> Any:
    """Drops the skipped files, and has coverage measure the wheel.

    It is a wrapper, so as to come before pytest-cov starts and before any conftest.py is read.
    """
    options, wheel = early_config.known_args_namespace, _wheel()
    left_out = {test.file for test in _TESTS if test.order.shortfall}
    for arguments in (args, options.file_or_dir):
        arguments[:] = [argument for argument in arguments if argument not in left_out]
    if wheel["site"] and getattr(options, "cov_source", None):
        from pants_cuda.testing.runner.coverage_paths import counterparts

        options.cov_source += counterparts(options.cov_source, wheel["site"], wheel["roots"])
    yield


def pytest_sessionfinish(session: Any) -> None:
    if any(test.order.shortfall and test.order.required for test in _TESTS):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_unconfigure(config: Any) -> None:
    data_file = os.path.join(_SANDBOX, ".coverage")
    if _TESTS and os.path.isfile(data_file) and not hasattr(config, "workerinput"):
        from pants_cuda.testing.runner.coverage_paths import credit_sources

        credit_sources(data_file, _SANDBOX, _wheel()["site"], _wheel()["roots"])


_TESTS = _read_orders()
if _PREPARED not in os.environ:
    try:
        _prepare(_TESTS)
    except CudaError as error:
        sys.exit(str(error))
if sitecustomize.VARIABLE in os.environ:
    sitecustomize.activate()
