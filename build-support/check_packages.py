#!/usr/bin/env python3
"""Checks the packages that `pants-cuda` knows, and writes the table in docs/command.md.

A row keeps the furthest stage that it has reached, until its entry changes or a stage fails.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from plugin import PLUGIN_FOLDER, KnownPackage, known_packages

ROOT = Path(__file__).resolve().parent.parent
CHECKS = ROOT / "build-support/packages"
RESULTS, PAGE, DIST = CHECKS / "results.json", ROOT / "docs/command.md", ROOT / "dist/packages"
FORMAT = 1
STAGES = {"plan": "All compiles planned", "build": "Built whole", "test": "Tested on a GPU"}
HEADER = "| Package | PyTorch | Compiles (CUDA) | How far | Settings, or what stops it |\n"
_FIRST_ERROR = r"(?m)(^\w*(?:Error|Exception): .*|\berror: .*)|^CMake Error.*\n((?:  .+\n)+)"
_LONGEST_REASON = 220


def entry_of(package: KnownPackage) -> str:
    return hashlib.sha256(repr(package).encode()).hexdigest()[:12]


def reason_in(printed: str) -> str:
    """The first sentence of our error, or the first error of the project's own that it quotes."""
    ours = printed.rpartition("CudaError: ")[2].replace("//:project", "").strip()
    ours = re.sub(r"^(\(.*?\))?[:,] ", "", ours)
    if ours.startswith("its build failed."):
        own = re.search(_FIRST_ERROR, ours)
        ours = own[1] or own[2] if own else ours
    elif pins := re.findall(r'cuda_source\(name="(\w+)"', ours):
        ours = f"It downloads {', '.join(pins)}, which the list doesn't pin."
    else:
        ours = re.split(r"(?<=\.)\s", ours)[0]
    text = " ".join(ours.split())
    return re.sub(r"^[a-z](?=[a-z]* )", lambda first: first[0].upper(), text)[:_LONGEST_REASON]


def run(name: str, stage: str, argv: list[Any], folder: str, **env: str) -> tuple[bool, str]:
    DIST.mkdir(parents=True, exist_ok=True)
    with (DIST / f"{name}.{stage}.log").open("w+") as log:
        status = subprocess.call(argv, cwd=folder, env=os.environ | env, stdout=log, stderr=log)
        log.seek(0)
        return not status, log.read()


def attempt(package: KnownPackage, stage: str, archs: str) -> dict[str, Any]:
    """What the stage adds to the row. If it fails, that is a `reason`."""
    name, wheels = package.name, DIST / package.name
    with tempfile.TemporaryDirectory() as scratch:
        if stage == "test":
            install = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps"]
            argv = [*install, "--target", scratch, *wheels.glob("*.whl")]
            passed = run(name, stage, argv, scratch)[0]
            argv = [sys.executable, "-m", "pytest", "-c", os.devnull, "-p", "no:cacheprovider"]
            path = os.pathsep.join(filter(None, (scratch, os.environ.get("PYTHONPATH"))))
            passed = (
                passed and run(name, stage, [*argv, check_of(name)], scratch, PYTHONPATH=path)[0]
            )
            return {} if passed else {"reason": "Its check fails on a GPU."}
        argv = [sys.executable, "-m", "pants_cuda.cli", "build", name, "--python=3.12"]
        argv += [f"--archs={archs}", "--plan" if stage == "plan" else f"--output={wheels}"]
        argv += (
            [f"--torch={package.torch}"] if package.torch else [f"--cuda={package.cuda or '13.0'}"]
        )
        if stage == "build":
            shutil.rmtree(wheels, ignore_errors=True)
        passed, printed = run(name, stage, argv, scratch, PYTHONPATH=str(PLUGIN_FOLDER))
    counts = re.search(r"(\d+) compiles, (\d+) of them CUDA", printed)
    found = {"compiles": int(counts[1]), "cuda": int(counts[2])} if counts else {}
    return found if passed else {"reason": reason_in(printed)}


def check_of(name: str) -> Path:
    return CHECKS / f"test_{name.replace('-', '_')}.py"


def updated(row: dict[str, Any], stage: str, found: dict[str, Any]) -> dict[str, Any]:
    """`reached` counts the stages that have passed."""
    number, reached = list(STAGES).index(stage), row.get("reached", 0)
    if "reason" in found:
        return {**row, **found, "reached": min(reached, number)}
    kept = {key: value for key, value in row.items() if key != "reason" or reached > number}
    return {**kept, **found, "reached": max(reached, number + 1)}


def read_results() -> dict[str, dict[str, Any]]:
    """Those that are of today's entries."""
    rows, known = json.loads(RESULTS.read_bytes())["packages"], known_packages()
    return {n: row for n, row in rows.items() if n in known and row["entry"] == entry_of(known[n])}


def settings_of(package: KnownPackage) -> str:
    texts = [f"CUDA {package.cuda}"] if package.cuda else []
    for field, value in {**package.project, **package.wheel}.items():
        if isinstance(value, dict):
            texts += (f"`{k.removeprefix('cmake.define.')}={v}`" for k, v in value.items())
        else:
            texts.append(f"`{field}={json.dumps(value)}`")
    count = len(package.downloads)
    return ", ".join((*texts, *[f"{count} download{'s' * (count > 1)}"] * bool(count)))


def page_with(results: dict[str, dict[str, Any]]) -> str:
    lines = [HEADER, "|---|---|---|---|---|\n"]
    ranked = sorted(
        known_packages().items(), key=lambda it: -results.get(it[0], {}).get("reached", 0)
    )
    for name, package in ranked:
        row = results.get(name, {"reason": "Not checked yet."})
        reached = row.get("reached", 0)
        cells = (
            f"{name} {package.version}",
            package.torch or "",
            f"{row['compiles']} ({row['cuda']})" if reached and "compiles" in row else "",
            ("Fails", *STAGES.values())[reached],
            row.get("reason", "").replace("<", "&lt;") or settings_of(package),
        )
        lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n")
    return re.sub(rf"{re.escape(HEADER)}(\|.*\n)*", lambda _: "".join(lines), PAGE.read_text())


def record(package: KnownPackage, stage: str, found: dict[str, Any]) -> None:
    results = read_results()
    row = results.get(package.name, {"entry": entry_of(package)})
    results[package.name] = updated(row, stage, found)
    rows = ",\n".join(f"    {json.dumps(n)}: {json.dumps(r)}" for n, r in sorted(results.items()))
    RESULTS.write_text(f'{{\n  "format": {FORMAT},\n  "packages": {{\n{rows}\n  }}\n}}\n')
    PAGE.write_text(page_with(results))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default, all")
    parser.add_argument("--stage", action="append", choices=STAGES, help="by default, plan")
    parser.add_argument("--archs", default="90-real", help="those of the GPU that will test them")
    options, known, worse = parser.parse_args(), known_packages(), False
    if unknown := set(options.names) - set(known):
        parser.error(f"the list has no {', '.join(sorted(unknown))}")
    for package in map(known.__getitem__, options.names or known):
        for number, stage in enumerate(STAGES):
            testable = check_of(package.name).exists() and any((DIST / package.name).glob("*.whl"))
            if stage not in (options.stage or ["plan"]) or (stage == "test" and not testable):
                continue
            before = read_results().get(package.name, {}).get("reached", 0)
            record(package, stage, found := attempt(package, stage, options.archs))
            print(f"{package.name}: {found.get('reason') or STAGES[stage]}", flush=True)
            if "reason" in found:
                worse = worse or before > number
                break
    return int(worse)


if __name__ == "__main__":
    sys.exit(main())
