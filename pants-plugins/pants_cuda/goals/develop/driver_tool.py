"""Asks this machine's driver for its GPUs."""

from __future__ import annotations

from pants_cuda.loader.driver import Driver, probe_driver
from pants_cuda.sandbox.tool import Tool


def describe_driver(request: None) -> Driver:
    return probe_driver()


DESCRIBE_DRIVER = Tool(describe_driver)
