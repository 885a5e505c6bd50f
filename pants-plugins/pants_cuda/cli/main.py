"""The three commands of `pants-cuda`."""

from __future__ import annotations

import os
import shutil
import signal
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from pants_cuda.cli import build_files, workspace
from pants_cuda.cli.arguments import parser
from pants_cuda.cli.launcher import OwnPants, cache_folder
from pants_cuda.cli.subject import Subject, find_subject
from pants_cuda.cli.wheels import WheelChoices, choose_wheels
from pants_cuda.errors import CudaError

_DIST = ".pants-cuda-dist"  # The project's own `dist` may hold other wheels.
_NOTICE = (
    "pants-cuda runs the package's own build code on this machine, as pip does. Build only what you"
    " trust. This is said once."
)
_FLAGS = (
    "The fields that an error names have flags: `env` is --env, `config_settings` is -C,"
    " `build_requirements` is --build-requirement, `cuda_libs` is --cuda-lib, `archs` is --archs,"
    " and `downloads` is --download URL or --download git+URL@REV. For any other, write the BUILD"
    " file with `pants-cuda init`."
)


def _show_notice_once() -> None:
    if not (mark := cache_folder() / "notice-shown").exists():
        print(_NOTICE, file=sys.stderr, flush=True)
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()


def _write(root: Path, files: dict[str, str], wheels: WheelChoices, pants: OwnPants) -> int:
    """Writes the files, and locks the releases for which the plugin ships no lock."""
    for name, text in files.items():
        (root / name).unlink(missing_ok=True)
        (root / name).write_text(text, "utf-8")
    unlocked = [f"//:{name}" for name in wheels.unlocked]
    return pants.run(root, "cuda-lock", *unlocked) if unlocked else 0


def _move_wheel(wheel: Path, folder: Path) -> None:
    """Moves a wheel into a folder. No half of a wheel is ever there under a wheel's name."""
    partial = shutil.move(wheel, folder / f".{wheel.name}.partial")
    os.replace(partial, folder / wheel.name)


def build(options: Namespace, subject: Subject, wheels: WheelChoices, pants: OwnPants) -> int:
    output = Path(options.output)
    if not options.plan:
        output.mkdir(parents=True, exist_ok=True)
    _show_notice_once()
    with tempfile.TemporaryDirectory(prefix="pants-cuda-") as scratch:
        root, inner = Path(scratch).resolve() / "project", "."
        root.mkdir()
        if subject.folder:
            inner = workspace.copy_project(subject.folder, root, output.resolve())
        plugin = {"pythonpath": [str(pants.plugin_folder())]}
        files = build_files.files_for(root, subject, wheels, plugin, inner, filtered=True)
        goal = "cuda-plan" if options.plan else "package"
        if status := _write(root, files, wheels, pants) or pants.run(
            root,
            f"--pants-distdir={_DIST}",
            goal,
            "//:",
            renamed={f"Wrote {_DIST}/": f"Wrote {output}/"},
        ):
            print(_FLAGS, file=sys.stderr)
            return status
        for wheel in sorted(root.glob(f"{_DIST}/*.whl")):
            _move_wheel(wheel, output)
    return 0


def init(subject: Subject, wheels: WheelChoices, pants: OwnPants) -> int:
    root = subject.folder or Path.cwd()
    in_git = any((folder / ".git").exists() for folder in (root, *root.parents))
    plugin = build_files.installed_plugin() or {"pythonpath": [str(pants.plugin_folder())]}
    files = build_files.files_for(root, subject, wheels, plugin, ".", filtered=not in_git)
    for name in (name for name in files if os.path.lexists(root / name)):
        raise CudaError(f"{root / name} exists, and nothing was written. Remove it, or edit it.")
    status = _write(root, files, wheels, pants)
    print(f"Wrote {', '.join(files)} in {root}.")
    print("Build there with `pants package //:`, or with `pants-cuda pants package //:`.")
    return status


def main() -> int:
    # Being told to stop clears up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if sys.argv[1:2] == ["pants"]:
            OwnPants().become_pants(sys.argv[2:])
        options, pants = parser().parse_args(), OwnPants()
        subject = find_subject(options, pants)
        wheels = choose_wheels(options, subject)
        if options.command == "init":
            return init(subject, wheels, pants)
        return build(options, subject, wheels, pants)
    except (CudaError, OSError, UnicodeError) as error:
        print(f"pants-cuda: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. What was compiled is kept for the next run.", file=sys.stderr)
        return 130
