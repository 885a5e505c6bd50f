"""Installs what `./pants` and `pants-cuda` run: two Pythons, Pants and pex, pinned by sha256.

`env.sh` is written last and marks a whole installation, so an interrupted one is started again.
"""

from __future__ import annotations

import asyncio
import fcntl
import hashlib
import json
import os
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

PINS = Path(__file__).resolve().parent / "pins"
REDACTION = PINS.parents[1] / "fetch/redaction.py"
PEX_VERSION = "2.33.10"
PIP_WHEEL_FOLDERS = (
    Path(sysconfig.get_path("stdlib"), "ensurepip/_bundled"),
    Path("/usr/share/python-wheels"),
)


def run(*argv: object, **env: str) -> None:
    """Runs a program, and shows what it printed without the secrets of any address."""
    redaction = runpy.run_path(str(REDACTION))
    done = subprocess.run(
        [str(arg) for arg in argv],
        env={**os.environ, **redaction["UNWRAPPED"], **env},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    addresses = (value for value in os.environ.values() if "://" in value)
    print(redaction["redact"](done.stdout, addresses), end="", file=sys.stderr, flush=True)
    done.check_returncode()


def pip(python: object, command: str, pins: Path, *more: object, **env: str) -> None:
    options = ("--quiet", "--disable-pip-version-check", "--require-hashes", "-r", pins)
    # A variable, because older pips refuse the flag.
    run(python, "-m", "pip", command, *options, *more, PIP_ROOT_USER_ACTION="ignore", **env)


def find_pip() -> dict[str, str] | None:
    """The variables under which python3 runs pip: its own, or a wheel that it carries for venv."""
    wheels = [wheel for folder in PIP_WHEEL_FOLDERS for wheel in sorted(folder.glob("pip-*.whl"))]
    choices: list[dict[str, str]] = [{}, *({"PYTHONPATH": str(wheel)} for wheel in wheels)]
    for env in choices:
        argv = [sys.executable, "-m", "pip", "-V"]
        if subprocess.run(argv, capture_output=True, env={**os.environ, **env}).returncode == 0:
            return env
    return None


def borrow_pip(folder: Path) -> dict[str, str]:
    """Debian and Ubuntu leave pip out of python3, and keep its wheel in another package."""
    if not shutil.which("apt-get"):
        sys.exit("Setting up Pants needs a python3 that has pip. Install pip, and run it again.")
    runpy.run_path(str(PINS.with_name("debian.py")))["unpack"](["python3-pip-whl"], folder)
    return {"PYTHONPATH": str(next(folder.glob("usr/share/python-wheels/pip-*.whl")))}


def install_rattler(folder: Path) -> None:
    env = find_pip()
    if env is None:
        env = borrow_pip(folder.with_name("pip"))
    target = ("--no-warn-conflicts", "--target", folder)
    pip(sys.executable, "install", PINS / "installer.txt", *target, **env)


async def install_pythons(home: Path) -> None:
    import rattler

    channel = rattler.Channel(os.environ.get("PANTS_CUDA_CONDA_MIRROR") or "conda-forge")
    for name, packages in json.loads((PINS / "pythons.json").read_text()).items():
        records = []
        for subdir, file, sha256 in packages:
            package, version, build = file.rsplit(".conda", 1)[0].rsplit("-", 2)
            record = rattler.PackageRecord(
                package, version, build, 0, subdir, sha256=bytes.fromhex(sha256)
            )
            url = f"{channel.base_url}{subdir}/{file}"
            records.append(rattler.RepoDataRecord(record, file, url, channel.base_url))
        await rattler.install(
            records, home / name, cache_dir=home / "scratch/packages", show_progress=False
        )


def build_pex(python: Path, home: Path) -> str:
    """Pants would download pex from GitHub; its wheel can build the same file."""
    wheels, library, pex = home / "scratch/wheels", home / "scratch/pex", home / "pex"
    pip(python, "download", PINS / "pex.txt", "--dest", wheels)
    target = ("--no-warn-conflicts", "--target", library)
    pip(python, "install", PINS / "pex.txt", "--no-index", "-f", wheels, *target)
    run(
        *(python, "-m", "pex", "--no-index", "-f", wheels, f"pex=={PEX_VERSION}", "-c", "pex"),
        *("--python-shebang=/usr/bin/env python3", "--no-strip-pex-env", "--no-emit-warnings"),
        *("-o", pex),
        PYTHONPATH=str(library),
        PEX_ROOT=str(home / "scratch/pex-root"),
    )
    content = pex.read_bytes()
    return f"v{PEX_VERSION}|linux_x86_64|{hashlib.sha256(content).hexdigest()}|{len(content)}"


def install(home: Path) -> None:
    shutil.rmtree(home, ignore_errors=True)
    (home / "scratch").mkdir(parents=True)
    print(f"Setting up Pants in {home}\n[1/4] py-rattler", flush=True)
    install_rattler(home / "scratch/rattler")
    print("[2/4] Python 3.9 for Pants and 3.12 for the tests", flush=True)
    run(sys.executable, "-I", __file__, home, "--pythons")
    print("[3/4] Pants 2.17.1", flush=True)
    run(home / "python3.9/bin/python", "-m", "venv", home / "pants")
    pip(home / "pants/bin/python", "install", PINS / "pants.txt")
    client = home / "pants/lib/python3.9/site-packages/pants/bin/native_client"
    client.chmod(0o755)
    (home / "client").symlink_to(client)
    print(f"[4/4] pex {PEX_VERSION}", flush=True)
    settings = {
        "PANTS_PEX_CLI_KNOWN_VERSIONS": repr([build_pex(home / "pants/bin/python", home)]),
        "PANTS_PEX_CLI_VERSION": f"v{PEX_VERSION}",
        "PANTS_PEX_CLI_URL_TEMPLATE": (home / "pex").as_uri(),
        "PANTS_PYTHON_BOOTSTRAP_SEARCH_PATH": repr([str(home / "python3.12/bin")]),
        "NO_SCIE_WARNING": "1",
    }
    shutil.rmtree(home / "scratch")
    lines = [f"export {name}={shlex.quote(value)}\n" for name, value in settings.items()]
    (home / "env.tmp").write_text("".join(lines))
    (home / "env.tmp").rename(home / "env.sh")


def main() -> None:
    if sys.version_info < (3, 9):  # noqa: UP036
        sys.exit("Setting up Pants needs a python3 of 3.9 or newer.")
    home = Path(sys.argv[1]).absolute()
    if sys.argv[2:] == ["--pythons"]:
        sys.path.insert(0, str(home / "scratch/rattler"))
        asyncio.run(install_pythons(home))
        os._exit(0)  # py-rattler's threads can crash an interpreter that is shutting down.
    home.parent.mkdir(parents=True, exist_ok=True)
    with open(home.with_suffix(".lock"), "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print("Waiting for another run to finish setting up.", flush=True)
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not (home / "env.sh").exists():
            install(home)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("Interrupted. The next run starts the set-up again.")
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"Setting up Pants failed: {error}\nThe next run starts the set-up again.")
