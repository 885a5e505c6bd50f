"""Adds the wheel, the orders and our pytest plugin to the sandbox of Pants's own pytest run."""

from __future__ import annotations

import hashlib
import json
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from pants.backend.python.goals.pytest_runner import PytestPluginSetup, PytestPluginSetupRequest
from pants.backend.python.target_types import PythonTestSourceField
from pants.engine.fs import CreateDigest, FileContent, MergeDigests
from pants.engine.target import Target
from pants.engine.unions import UnionRule
from pants.source.source_root import SourceRootRequest

from pants_cuda.dependents.variants import local_packages
from pants_cuda.engine.compat.api import (
    collect_rules,
    create_digest,
    get_source_root,
    implicitly,
    merge_digests,
    resolve_addresses,
    rule,
    targets_at,
)
from pants_cuda.engine.compat.test_summary import show_skips_in_summary
from pants_cuda.engine.subsystem import CudaSubsystem
from pants_cuda.engine.tool_code import module_files
from pants_cuda.errors import CudaError
from pants_cuda.targets.native import CudaWheel
from pants_cuda.targets.test_fields import CudaWheelField, needs_of
from pants_cuda.targets.wheel_fields import PlatformsField, ToolchainsField
from pants_cuda.testing import files_rules, gpu_rules, python_rules, wheel_rules
from pants_cuda.testing.gpu_rules import GpuOrderRequest, order_gpus
from pants_cuda.testing.python_rules import PytestInterpreterRequest, interpreter_of
from pants_cuda.testing.runner.layout import ORDERS, SHIPPED_PACKAGE, STARTUP
from pants_cuda.testing.runner.orders import skips_in
from pants_cuda.testing.this_machine import can_build, why_it_cannot_run
from pants_cuda.testing.wheel_rules import InstallRequest, install_wheels

_PLUGIN = "pants_cuda.testing.pytest_plugin"
_DIST_INFO = {
    "METADATA": "Metadata-Version: 2.1\nName: pants-cuda-pytest\nVersion: 1\n",
    "entry_points.txt": f"[pytest11]\npants_cuda = _{_PLUGIN}\n",
}


def _plugin_files(source_root: str) -> Iterator[FileContent]:
    """Our pytest plugin. It goes in the test's source root, which is sure to be on the path."""

    def in_root(path: str) -> str:
        return posixpath.normpath(f"{source_root}/{path}")

    modules = module_files(_PLUGIN)
    for path, text in modules.items():
        renamed = re.sub(rb"\bfrom pants_cuda\b", f"from {SHIPPED_PACKAGE}".encode(), text)
        yield FileContent(in_root(f"{SHIPPED_PACKAGE}/{path}"), renamed)
    for name, content in _DIST_INFO.items():
        yield FileContent(in_root(f"pants_cuda_pytest-1.dist-info/{name}"), content.encode())
    yield FileContent(f"{STARTUP}/sitecustomize.py", modules["testing/runner/sitecustomize.py"])


async def _wheel_of(test: Target) -> Target | None:
    field = test[CudaWheelField]
    if not field.value:
        return None
    addresses = await resolve_addresses(field.to_unparsed_address_inputs(), **implicitly())
    targets = await targets_at(addresses)
    if len(targets) != 1 or not isinstance(targets[0], CudaWheel):
        found = " and ".join(f"the {target.alias} {target.address}" for target in targets)
        raise CudaError(
            f"{test.address}, field `cuda_wheel`: it names {found or 'nothing'}. Name one"
            " cuda_wheel, and use `parametrize` to test several."
        )
    return targets[0]


@dataclass(frozen=True)
class CudaPytestSetupRequest(PytestPluginSetupRequest):
    @classmethod
    def is_applicable(cls, target: Target) -> bool:
        # Any test may depend on a wheel, which only a rule can find out.
        return True


@rule
async def set_up_pytest(request: CudaPytestSetupRequest, cuda: CudaSubsystem) -> PytestPluginSetup:
    test = request.target
    tested, local = await _wheel_of(test), await local_packages([test.address])
    wheels = tuple(dict.fromkeys(filter(None, (tested, *local.wheels))))
    if not wheels and needs_of(test) is None:
        return PytestPluginSetup()
    toolchains = wheels[0][ToolchainsField] if wheels else None
    reason = None
    if wheels and not can_build():
        interpreter = await interpreter_of(PytestInterpreterRequest(test), **implicitly())
        here = (interpreter.destination.system, interpreter.destination.machine)
        reasons = (
            why_it_cannot_run(wheel[PlatformsField].value, here, cuda.test_from) for wheel in wheels
        )
        reason = next(filter(None, reasons), None)
    gpu = await order_gpus(GpuOrderRequest(test, toolchains, reason), **implicitly())
    digests, folders = [gpu.digest], {}
    if wheels and not gpu.order.shortfall:
        field = "cuda_wheel" if tested else "dependencies"
        wanted = InstallRequest(test, replace(local, wheels=wheels), field)
        installed = await install_wheels(wanted, **implicitly())
        digests.append(installed.digest)
        folders = dict(installed.folders)
    file = test[PythonTestSourceField].file_path
    root = await get_source_root(SourceRootRequest.for_file(file))
    facts = {"file": file, "wheels": folders, "tested": bool(tested), "gpu": gpu.order._asdict()}
    order = json.dumps(facts).encode()
    named = FileContent(f"{ORDERS}/{hashlib.sha256(order).hexdigest()[:16]}", order)
    digests.append(await create_digest(CreateDigest((named, *_plugin_files(root.path)))))
    return PytestPluginSetup(await merge_digests(MergeDigests(digests)))


def rules() -> Any:
    show_skips_in_summary(skips_in)
    modules = (files_rules, gpu_rules, python_rules, wheel_rules)
    return (
        *collect_rules(),
        *(rule for module in modules for rule in module.rules()),
        UnionRule(PytestPluginSetupRequest, CudaPytestSetupRequest),
    )
