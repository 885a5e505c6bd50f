"""An editable install at work, in a real environment. The wheel is written here, with no build."""

import hashlib
import os
import subprocess
import sys
import sysconfig
import textwrap
import venv
import zipfile
from pathlib import Path

import installer
import pytest
from installer.destinations import SchemeDictionaryDestination
from installer.sources import WheelFile

from pants_cuda.goals.develop.editable_tool import MAKE_EDITABLE, EditableJob
from pants_cuda.goals.develop.matching import CheckoutFiles
from pants_cuda.sandbox.tool import decode
from pants_cuda.wheel.init_hook import with_hook
from support.packages import tool
from support.tools import run_tool

SHIPPED = {
    "pkg/__init__.py": "value = 1\n",
    "pkg/mod.py": "class Thing:\n    size = 1\n",
    "pkg/sub/__init__.py": "",
    "pkg/sub/leaf.py": "leaf = 1\n",
    "pkg/table.json": "1",
    "single.py": "single = 1\n",
}
BUILT = {
    "pkg/__init__.py": with_hook(b"value = 1\n", "__init__.py", "from . import _torch_guard"),
    "pkg/_torch_guard.py": "import sys; sys.guarded = True\n",
    "pkg/_made.py": "made = 'by the build'\n",
    "pkg/stamped.py": "version = '1.0'\n",
    "pkg/libk.so": b"\x7fELF",
    "pkg-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: pkg\nVersion: 1\n",
    "pkg-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
    "pkg-1.dist-info/RECORD": "",
}


class Editable:
    def __init__(self, folder):
        self.root, self.venv = folder / 'it\'s a "checkout"', folder / "a venv"
        self.python = self.venv / "bin/python"
        sources = {**SHIPPED, "pkg/stamped.py": "version = 'dev'\n", "setup.py": "setup()\n"}
        sources["old/single.py"] = SHIPPED["single.py"]
        self.write(sources)
        (self.root / "linked.d").symlink_to("pkg")
        sources["linked.d/mod.py"] = SHIPPED["pkg/mod.py"]
        wheel = folder / "pkg-1-py3-none-any.whl"
        with zipfile.ZipFile(wheel, "w") as archive:
            for path, text in {**SHIPPED, **BUILT}.items():
                archive.writestr(path, text)
        venv.create(self.venv, symlinks=True)
        (self.site,) = self.venv.glob("lib/*/site-packages")
        destination = SchemeDictionaryDestination({"purelib": str(self.site)}, "python", "posix")
        with WheelFile.open(wheel) as source:
            installer.install(source, destination, {})
        hashes = {path: hashlib.sha256(text.encode()).hexdigest() for path, text in sources.items()}
        files = CheckoutFiles({}, {}, hashes)
        job = EditableJob(str(self.venv), str(wheel), "//:wheel", str(self.root), "", files)
        done = run_tool(MAKE_EDITABLE, job, folder / "sandbox")
        assert done.returncode == 0, done.stderr
        self.report = decode(done.stdout)

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(textwrap.dedent(text))

    def run(self, *arguments, cwd=None, env=None):
        argv = [self.python, *arguments]
        return subprocess.run(
            argv, cwd=cwd or self.root, env=env or {}, capture_output=True, text=True
        )

    def printed(self, code):
        done = self.run("-c", textwrap.dedent(code))
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    def error(self, code, **options):
        done = self.run("-c", code, **options)
        assert done.returncode
        return done.stderr


@pytest.fixture
def editable(tmp_path):
    return Editable(tmp_path)


def test_edits_are_live_behind_the_hook_and_leave_no_bytecode_in_the_checkout(editable):
    code = "import sys, pkg, single; print(pkg.value, single.single, sys.guarded)"
    assert editable.printed(code) == "1 1 True"
    before = (editable.root / "single.py").stat()
    editable.write({"pkg/__init__.py": "value = 2\n", "single.py": "single = 2\n"})
    os.utime(editable.root / "single.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert editable.printed(code) == "2 2 True"
    assert not list(editable.root.rglob("__pycache__"))
    assert list(editable.site.glob("pkg/__pycache__/__init__.*.pyc"))


def test_a_running_python_sees_reloads_and_new_modules(editable):
    code = """
        import importlib, os, pathlib, pkg.mod
        pathlib.Path("pkg/mod.py").write_text("class Thing:\\n    size = 2\\n")
        os.makedirs("pkg/space")
        pathlib.Path("pkg/space/new.py").write_text("new = 3")
        import pkg.space.new
        print(importlib.reload(pkg.mod).Thing.size, pkg.space.new.new)
    """
    assert editable.printed(code) == "2 3"


def test_libraries_and_data_are_beside_the_file_and_tracebacks_name_the_checkout(editable):
    source = "class Thing:\n    size = 22\ndef fail():\n    raise KeyError\n"
    editable.write({"pkg/mod.py": source, "pkg/table.json": "2", "pkg/more.json": "3"})
    code = """
        import importlib.resources, inspect, pathlib, pkg.mod
        assert (pathlib.Path(pkg.mod.__file__).resolve().parent / "libk.so").is_file()
        assert "size = 22" in inspect.getsource(pkg.mod.Thing)
        data = importlib.resources.files("pkg")
        print((data / "table.json").read_text(), (data / "more.json").read_text())
        print(inspect.getsourcefile(pkg.mod.fail))
    """
    assert editable.printed(code) == f"2 3\n{editable.root}/pkg/mod.py"
    assert f'{editable.root}/pkg/mod.py", line 4' in editable.error(
        "import pkg.mod; pkg.mod.fail()"
    )
    editable.write({"pkg/mod.py": "def (:"})
    assert f'{editable.root}/pkg/mod.py", line 1' in editable.error("import pkg.mod")


def test_a_file_that_is_run_by_its_path_or_as_a_module_is_current(editable):
    editable.write({"pkg/mod.py": "print('edited')"})
    assert editable.run(editable.site / "pkg/mod.py").stdout == "edited\n"
    assert editable.run("-m", "pkg.mod").stdout == "edited\n"


def test_new_files_are_listed_and_deleted_ones_stop_importing(editable):
    assert editable.printed("import pkg.sub.leaf, pkg.mod; print(pkg.sub.leaf.leaf)") == "1"
    editable.write({"pkg/new.py": "", "pkg/fresh/__init__.py": "", "pkg/fresh/deep.py": ""})
    for name in ("pkg/mod.py", "pkg/sub/leaf.py", "pkg/sub/__init__.py"):
        (editable.root / name).unlink()
    (editable.root / "pkg/sub").rmdir()
    code = (
        "import pkg, pkgutil; print(*(m.name for m in pkgutil.walk_packages(pkg.__path__, 'pkg.')))"
    )
    names = {name for name in editable.printed(code).split() if "._" not in name}
    assert names == {"pkg.new", "pkg.fresh", "pkg.fresh.deep", "pkg.stamped", "pkg.libk"}
    for name in ("pkg.mod", "pkg.sub"):
        assert f"No module named '{name}'" in editable.error(f"import {name}")


def test_what_lies_in_the_checkout_does_not_win_over_what_was_built(editable):
    suffix = sysconfig.get_config_var("EXT_SUFFIX")
    stale = (f"pkg/_made{suffix}", f"pkg/mod{suffix}", "pkg/_made.py", "pkg/_made/__init__.py")
    editable.write(dict.fromkeys(stale, "stale"))
    assert editable.printed("import pkg.mod, pkg._made; print(pkg._made.made)") == "by the build"


def test_an_edit_to_a_file_that_the_build_changes_asks_for_a_build(editable):
    assert editable.report.changed == ("pkg/stamped.py",)
    assert editable.report.generated == ("pkg/_made.py",)
    assert editable.printed("import pkg.stamped; print(pkg.stamped.version)") == "1.0"
    editable.write({"pkg/stamped.py": "version = 'dev'; more = 1\n"})
    error = editable.error("import pkg")
    assert "pkg/stamped.py has changed" in error and "`pants cuda-develop //:wheel`" in error


def test_so_does_an_edit_to_a_copy_that_may_be_the_true_source(editable):
    editable.write({"old/single.py": "single = 2\n"})
    assert "old/single.py has changed" in editable.error("import single")


def test_a_warning_at_import_names_the_importer(editable):
    editable.write({"pkg/mod.py": "import warnings; warnings.warn('old', stacklevel=2)"})
    assert editable.run("-c", "import pkg.mod").stderr.startswith("<string>:1: UserWarning: old")


def test_a_moved_checkout_is_an_error_until_it_is_back(editable, tmp_path):
    moved = editable.root.rename(tmp_path / "moved")
    error = editable.error("import pkg", cwd=moved)
    assert f"ImportError: pkg is an editable install of {editable.root}" in error
    moved.rename(editable.root)
    assert editable.printed("import pkg.sub.leaf; print(pkg.value)") == "1"


def test_another_wheels_file_in_the_package_is_left_alone(editable):
    (editable.site / "pkg/plugin.py").write_text("whose = 'theirs'")
    editable.write({"pkg/plugin.py": "whose = 'ours'"})
    assert editable.printed("import pkg.plugin; print(pkg.plugin.whose)") == "theirs"


def test_processes_that_start_at_once_all_see_the_edit(editable):
    editable.write({f"pkg/many/m{n}.py": f"n = {n}" for n in range(50)})
    editable.write({"pkg/many/__init__.py": "", "pkg/mod.py": "from .many.m49 import n"})
    argv = [editable.python, "-c", "import pkg.mod; print(pkg.mod.n)"]
    options = {"env": {}, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    processes = [subprocess.Popen(argv, **options) for _ in range(6)]
    assert {process.communicate()[0] for process in processes} == {"49\n"}


@pytest.mark.parametrize("mode", ["prepend", "importlib"])
def test_pytest_runs_tests_inside_and_outside_the_package(editable, mode):
    test = "from pkg._made import made\ndef test_it({}):\n    assert made == 'by the build'\n"
    conftest = "import pytest\n@pytest.fixture\ndef given(): pass\n"
    inside = {"__init__.py": "", "conftest.py": conftest, "test_in.py": test.format("given")}
    editable.write({f"pkg/tests/{name}": text for name, text in inside.items()})
    editable.write({"tests/test_out.py": test.format("")})
    libraries = [path for path in sys.path if not Path(path, "pants_cuda").exists()]
    env = {"PYTHONPATH": os.pathsep.join(libraries), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = editable.run("-m", "pytest", f"--import-mode={mode}", "pkg", "tests", env=env)
    assert done.returncode == 0 and "2 passed" in done.stdout, done.stdout + done.stderr


def test_pip_lists_it_as_editable_and_removes_all_but_the_checkout(editable):
    editable.write({"pkg/fresh/__init__.py": "", "pkg/more.json": "3"})
    assert editable.printed("import pkg.fresh, single; print(pkg.value)") == "1"
    before = sorted(editable.root.rglob("*"))
    pip = ("pip", "--python", editable.python)
    assert str(editable.root) in tool(*pip, "list", "--editable", "--disable-pip-version-check")
    tool(*pip, "uninstall", "--yes", "pkg")
    assert [path for path in editable.site.rglob("*") if path.name != "__pycache__"] == []
    assert sorted(editable.root.rglob("*")) == before
