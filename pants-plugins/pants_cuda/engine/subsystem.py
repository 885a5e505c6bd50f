"""The `[cuda]` options. Only those that choose a compile's steps are in a cache key."""

from __future__ import annotations

from pants.engine.goal import GoalSubsystem
from pants.option.option_types import (
    BoolOption,
    FloatOption,
    IntOption,
    ShellStrListOption,
    StrOption,
)
from pants.option.subsystem import Subsystem
from pants.util.strutil import softwrap


class CudaSubsystem(Subsystem):
    options_scope = "cuda"
    help = "How CUDA toolchains are fetched and CUDA sources are compiled."

    staged = BoolOption(
        default=True,
        help=softwrap(
            """
            Run nvcc's steps as separately cached processes, per source and SM. If false, each
            source is one plain nvcc run. Both give the same machine code.
            """
        ),
    )
    split_cicc = BoolOption(
        default=True,
        advanced=True,
        help=softwrap(
            """
            Run cicc's front end and back end as two steps, so that an edit to host code reuses the
            PTX. If false, cicc runs whole, and `share_ptx` has no effect. Both give the same PTX,
            except that a large kernel may have a few loads grouped in another way.
            """
        ),
    )
    thin_headers = BoolOption(
        default=True,
        advanced=True,
        help=softwrap(
            """
            Give the compilers only those declarations of PyTorch's and Python's headers that a
            source can reach. If false, they read the whole headers, for each SM and each Python.
            Both give the same PTX. In host code, gcc may inline other calls.
            """
        ),
    )
    trace = StrOption(
        default=None,
        metavar="<file>",
        help="Write the times of the steps that ran to this file, for Perfetto to open.",
    )
    memory_budget = StrOption(
        default=None,
        help=softwrap(
            """
            The memory that compilers may use together, such as `12GiB`. At most this divided by
            `compile_memory` run at once, and always one. The default is the memory of the machine
            or its container.
            """
        ),
    )
    compile_memory = StrOption(
        default="2GiB",
        help="The memory that one compiler is expected to need. Raise it if compilers are killed.",
    )
    conda_mirror = StrOption(
        default=None,
        help=softwrap(
            """
            The address of a mirror of conda-forge: the folder that holds `linux-64` and `noarch`.
            Python packages come from `[python-repos].indexes`.
            """
        ),
    )
    download_attempts = IntOption(
        default=5, advanced=True, help="How often to try a download whose failure may pass."
    )
    remote_cache_wait_millis = IntOption(
        default=10_000,
        advanced=True,
        help=softwrap(
            """
            How long a step waits for the remote cache's answer before it starts anyway. A step
            that starts downloads its toolchain, even if the answer is then a hit.
            """
        ),
    )
    shards_from = StrOption(
        default=None,
        metavar="<folder>",
        help=softwrap(
            """
            Take finished steps from what `pants cuda-shard` wrote anywhere under this folder, and
            run only the others. Its files are trusted as a cache's are.
            """
        ),
    )
    require_gpu = BoolOption(
        default=False,
        help="Fail the tests that this machine's GPUs can't run, rather than skip them.",
    )
    tests_per_gpu = IntOption(
        default=1, help="How many test processes may use one GPU at once. The others wait."
    )
    test_from = StrOption(
        default=None,
        metavar="<folder>",
        help=softwrap(
            """
            Take the wheels and `cuda_test` programs to test from this folder, where an earlier
            `pants package` put them. `pants test` then compiles nothing and needs no toolchain.
            """
        ),
    )
    sanitizer = StrOption(
        default=None,
        help=softwrap(
            """
            Run GPU tests under this tool of the toolchain's compute-sanitizer, and fail on what it
            finds: `memcheck`, `racecheck`, `initcheck` or `synccheck`.
            """
        ),
    )
    sanitizer_args = ShellStrListOption(
        advanced=True, help="More arguments for compute-sanitizer, such as `--leak-check full`."
    )
    tailor = BoolOption(
        default=True,
        advanced=True,
        help=(
            "Let `pants tailor` add a `cuda_library` for CUDA, C++ and C files with no target, and"
            " a `cuda_project` or `cuda_cmake_project` for a Python project with a native build."
        ),
    )


class CudaShardSubsystem(GoalSubsystem):
    name = "cuda-shard"
    help = softwrap(
        """
        Compile one job's share of the sources of the given wheels into a folder. A later run with
        `--cuda-shards-from` takes what such folders hold.
        """
    )

    shard = StrOption(
        default=None,
        metavar="<k/N>",
        help="This job's number, from 0, and the number of jobs, such as `0/8`.",
    )
    output = StrOption(
        default=None,
        metavar="<folder>",
        help="The shard's folder, absolute or from the repository's root. Default: `dist/shards`.",
    )
    minutes = FloatOption(
        default=None,
        help="Start no more sources after this long. Those under way are finished and kept.",
    )
