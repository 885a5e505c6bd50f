"""Asks the Python that Pants finds for some interpreter constraints what it is."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from pants.backend.python.util_rules.interpreter_constraints import InterpreterConstraints
from pants.util.frozendict import FrozenDict

from pants_cuda.dependents.destinations import Destination
from pants_cuda.engine.compat.api import collect_rules, find_interpreter, implicitly, rule
from pants_cuda.engine.local_rules import ask_python
from pants_cuda.facts.pythons import Python

_DESCRIBE = """\
import json, platform, sys
print(json.dumps([sys.abiflags, {
    "implementation_name": sys.implementation.name,
    "implementation_version": "%d.%d.%d" % sys.implementation.version[:3],
    "platform_machine": platform.machine(),
    "platform_python_implementation": platform.python_implementation(),
    "platform_system": platform.system(),
    "python_full_version": platform.python_version(),
    "python_version": "%d.%d" % sys.version_info[:2],
    "sys_platform": sys.platform,
}]))
"""


@dataclass(frozen=True)
class InterpreterRequest:
    constraints: InterpreterConstraints


@dataclass(frozen=True)
class Interpreter:
    constraints: InterpreterConstraints
    destination: Destination
    markers: FrozenDict[str, str]


@rule
async def describe_interpreter(request: InterpreterRequest) -> Interpreter:
    executable = await find_interpreter(request.constraints, **implicitly())
    flags, markers = json.loads(await ask_python(executable, _DESCRIBE))
    python = Python("t" in flags, int(markers["python_version"].split(".")[1]))
    destination = Destination(markers["sys_platform"], markers["platform_machine"], python)
    return Interpreter(request.constraints, destination, FrozenDict(markers))


def rules() -> Any:
    return collect_rules()
