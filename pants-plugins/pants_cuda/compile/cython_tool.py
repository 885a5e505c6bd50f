"""Translates a Cython module to C or C++."""

from __future__ import annotations

import json
import re
import subprocess
import sys
from dataclasses import dataclass
from typing import Any

from pants_cuda.errors import CudaError
from pants_cuda.facts.languages import CXX, CYTHON, C
from pants_cuda.sandbox.layout import MOUNTS, SETUPTOOLS, WORK
from pants_cuda.sandbox.tool import Tool

CYTHON_MOUNT = f"{MOUNTS}/cython"
TRANSLATED = f"{WORK}/translated"
# As `cythonize` does, it gathers the `# distutils:` comments of the source and of what it cimports.
_PRINT_DIRECTIVES = """\
import json, sys, setuptools
from Cython.Build.Dependencies import create_dependency_tree
from Cython.Compiler.Main import CompilationOptions, Context, default_options
options = CompilationOptions(default_options, include_path=sys.argv[2:])
tree = create_dependency_tree(Context.from_options(options), quiet=True)
print(json.dumps(tree.distutils_info(sys.argv[1]).values))
"""


@dataclass(frozen=True)
class CythonJob:
    source: str
    language: str  # What to translate it to, or `CYTHON` to let the file say.
    module: str
    include_dirs: tuple[str, ...]


@dataclass(frozen=True)
class Cythonized:
    language: str
    warnings: str
    directives: dict[str, Any]  # The other arguments of setuptools' `Extension`.


def _run_cython(job: CythonJob, *arguments: str) -> subprocess.CompletedProcess[str]:
    path = f"{CYTHON_MOUNT}:{SETUPTOOLS}"
    env = {"PYTHONPATH": path, "PYTHONHASHSEED": "0", "PYTHONUTF8": "1"}
    argv = (sys.executable, "-s", "-B", "-P", *arguments)
    done = subprocess.run(argv, env=env, capture_output=True, text=True)
    if done.returncode:
        printed = re.sub(r"(?s)Traceback.*\n(?=\S)", "", f"{done.stdout}{done.stderr}")
        raise CudaError(f"Cython failed on {job.source}.\n{printed}".rstrip())
    return done


def cythonize(job: CythonJob) -> Cythonized:
    source, folders = f"./{job.source}", [f"./{folder}" for folder in job.include_dirs]
    printed = _run_cython(job, "-c", _PRINT_DIRECTIVES, source, *folders).stdout
    directives = json.loads(printed.splitlines()[-1])
    own = CXX if directives.pop("language", "c").lower() == "c++" else C
    language = own if job.language == CYTHON else job.language
    done = _run_cython(
        job,
        *("-m", "cython", "--module-name", job.module),
        *(() if language == C else ("--cplus",)),
        *(f"-I{folder}" for folder in folders),
        *("-o", TRANSLATED, source),
    )
    return Cythonized(language, f"{done.stdout}{done.stderr}".strip(), directives)


CYTHONIZE = Tool(cythonize)
