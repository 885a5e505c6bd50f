"""A test's wheel is installed as pip would install it."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

from pants_cuda.testing.files_tool import OUTPUT, install_wheel_file
from pants_cuda.testing.runner.install import install
from support.packages import tool

MEMBERS = {
    "pk/__init__.py": "def main(): print('entry point')",
    "pk-1.data/purelib/pure.py": "",
    "pk-1.data/platlib/plat.py": "",
    "pk-1.data/data/share/pk/table.txt": "1",
    "pk-1.data/data/lib/libk.so": "",
    "pk-1.data/scripts/tool": "#!python\nimport plat, pure; print('script')",
    "pk-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: pk\nVersion: 1\n",
    "pk-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n",
    "pk-1.dist-info/entry_points.txt": "[console_scripts]\npk = pk:main\n",
}


def files_in(prefix):
    paths = (str(path.relative_to(prefix)) for path in prefix.rglob("*") if path.is_file())
    version = f"python3.{sys.version_info.minor}"
    return {path.replace(version, "python3") for path in paths if ".dist-info" not in path}


def test_files_go_where_pip_puts_them_and_scripts_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "pk-1-py3-none-any.whl"
    with zipfile.ZipFile(name, "w") as wheel:
        for path, text in MEMBERS.items():
            wheel.writestr(path, text)
        wheel.writestr("pk-1.dist-info/RECORD", "".join(f"{path},,\n" for path in MEMBERS))
    assert install_wheel_file(name) == MEMBERS["pk-1.dist-info/METADATA"]
    tool("pip", "install", "--quiet", "--no-index", "--no-compile", "--prefix=by_pip", name)
    assert files_in(Path(OUTPUT)) == files_in(Path("by_pip"))

    variables = install(OUTPUT, [], [])
    (site,) = Path(OUTPUT).absolute().glob("lib/*/site-packages")
    env = {**os.environ, "PATH": variables["PATH"], "PYTHONPATH": str(site)}
    printed = [subprocess.check_output([script], env=env) for script in ("pk", "tool")]
    assert printed == [b"entry point\n", b"script\n"]
