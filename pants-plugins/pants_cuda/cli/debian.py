"""Gets packages from this machine's own Debian or Ubuntu archive, whose signatures apt checks.

They are unpacked into a folder and not installed, so this needs no root and changes nothing else.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

# The machine's own hooks are cleared because they write to its folders.
APT_SETTINGS = """\
Dir::State::Lists "{state}/lists";
Dir::Cache "{state}";
Dir::Cache::Archives "{state}/archives";
Debug::NoLocking "true";
Acquire::Retries "3";
Acquire::Languages "none";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""


def unpack(packages: list[str], root: Path) -> None:
    """Put the files of `packages` under `root`, with those of each dependency that is missing."""
    with tempfile.TemporaryDirectory(prefix="apt-") as scratch:
        state = Path(scratch)
        state.chmod(0o755)  # When root runs it, apt downloads as another user.
        for folder in ("lists", "archives"):
            (state / folder / "partial").mkdir(parents=True)
        (state / "apt.conf").write_text(APT_SETTINGS.format(state=state))
        apt = ["apt-get", "-qq", "-c", str(state / "apt.conf")]
        # One unreachable source fails the update, though it may hold nothing that we need.
        subprocess.run([*apt, "update"], stdout=sys.stderr)
        options = ["--download-only", "--reinstall", "--no-install-recommends"]
        subprocess.run([*apt, "install", *options, *packages], stdout=sys.stderr, check=True)
        for archive in sorted(state.glob("archives/*.deb")):
            subprocess.run(["dpkg-deb", "--extract", archive, root], check=True)
