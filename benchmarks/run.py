#!/usr/bin/env python3
"""Times pants-cuda beside CMake with Ninja, ccache and sccache, and judges each target.

All use the same nvcc, gcc, flags and cores. Our times run from sources to an audited wheel. A
peer's are Ninja's alone, but where a CI job would configure too: five Pythons and the new checkout.
A full run needs an idle machine, and 20 GB in $TMPDIR.
"""

from __future__ import annotations

import argparse
import json
import re
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]


def main() -> None:
    sys.path += [str(REPOSITORY / folder) for folder in ("pants-plugins", "build-support")]
    from bench import Bench
    from ours import CUDA
    from peers import PROGRAMS, version_of
    from results import Row, markdown
    from scenarios import ONLY_BY_NAME, SCENARIOS

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "scenarios",
        nargs="*",
        help=f"of {', '.join(SCENARIOS)}; default: all but {ONLY_BY_NAME[0]}",
    )
    parser.add_argument(
        "--smoke", action="store_true", help="tiny builds, whose times mean nothing"
    )
    parser.add_argument("--rounds", type=int, choices=range(1, 6), default=3, help="of the edits")
    parser.add_argument("--json", type=Path, default=REPOSITORY / "dist/benchmarks.json")
    parser.add_argument("--sccache", type=Path, help="an sccache to use in place of conda-forge's")
    options = parser.parse_args()
    if options.sccache and not options.sccache.is_file():
        parser.error(f"--sccache: there is no program {options.sccache}")
    if unknown := set(options.scenarios) - set(SCENARIOS):
        parser.error(
            f"no scenario {', '.join(sorted(unknown))}; choose from {', '.join(SCENARIOS)}"
        )
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    options.json.parent.mkdir(parents=True, exist_ok=True)

    rows: list[Row] = []
    start = time.monotonic()
    with ExitStack() as cleanup:
        scratch = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="benchmarks-"))
        bench = Bench(
            Path(scratch),
            cleanup,
            smoke=options.smoke,
            sccache=options.sccache,
            rounds=options.rounds,
        )
        setup = {
            "processor": re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0],
            "cores": bench.cores,
            "CUDA": CUDA,
            **{program: version_of(bench.programs / program) for program in PROGRAMS},
        }
        try:
            for name, scenario in SCENARIOS.items():
                if name in (options.scenarios or SCENARIOS.keys() - ONLY_BY_NAME):
                    print(f"[{time.monotonic() - start:4.0f} s] {name}", file=sys.stderr)
                    for row in scenario(bench):
                        rows.append(row)
                        print(markdown([row]).splitlines()[-1], file=sys.stderr)
        finally:
            # A late failure doesn't cost the rows before it.
            seconds = time.monotonic() - start
            result = {"setup": setup, "smoke": options.smoke, "seconds": seconds}
            result["rows"] = list(map(asdict, rows))
            options.json.write_text(json.dumps(result, indent=2) + "\n")
            print(markdown(rows), end="\n\n")
            print(
                "; ".join(f"{key} {value}" for key, value in setup.items()) + f"; {seconds:.0f} s"
            )
            if options.smoke:
                print("This was a smoke run: its times and verdicts mean nothing.")


if __name__ == "__main__":
    main()
