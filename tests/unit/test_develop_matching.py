"""Which file of a checkout each file of a wheel came from."""

import hashlib
import random

import pytest

from pants_cuda.goals.develop.editable_tool import texts_before_hooks
from pants_cuda.goals.develop.matching import CheckoutFiles, match_files
from pants_cuda.wheel.init_hook import with_hook


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def match(wheel, checkout):
    """A native file's text is None."""
    shipped = {path: [] if text is None else [sha256(text)] for path, text in wheel.items()}
    return match_files(shipped, CheckoutFiles({}, {}, {p: sha256(t) for p, t in checkout.items()}))


def test_any_layout_is_found_among_equal_files_and_leftovers():
    rng = random.Random(0)
    for _ in range(200):
        folders = ["", *rng.sample(["a/", "b/", "a/b/", "tests/", "pkg/"], rng.randint(0, 4))]
        package = {f"{folder}__init__.py": rng.choice(["", "# Licence"]) for folder in folders}
        package.update({f"{rng.choice(folders)}m{n}.py": f"x = {n}" for n in range(3)})
        home = rng.choice(["pkg", "src/pkg", "python/lib", "deep/er/pkg"])
        checkout = {"tests/__init__.py": "", "tools/__init__.py": "# Licence", "setup.py": "s"}
        for folder in (home, "build/lib.linux-x86_64-cpython-312/pkg"):
            checkout.update({f"{folder}/{name}": text for name, text in package.items()})
        matches = match({f"pkg/{name}": text for name, text in package.items()}, checkout)
        assert matches.files == {f"pkg/{name}": f"{home}/{name}" for name in package}
        assert matches.folders["pkg"] == [home] and not matches.changed


def test_a_copy_that_could_be_the_source_is_a_rival():
    matches = match({"pkg/a.py": "a"}, {"pkg/a.py": "a", "old/pkg/a.py": "a"})
    assert (matches.files, matches.rivals) == ({"pkg/a.py": "pkg/a.py"}, {"old/pkg/a.py"})


def test_an_empty_file_is_not_taken_for_one_in_another_folder():
    checkout = {"lib/__init__.py": "", "tests/__init__.py": ""}
    matches = match({"pkg/__init__.py": ""}, checkout)
    assert (matches.files, matches.folders, matches.rivals) == ({}, {}, set(checkout))


def test_what_the_build_changed_filled_in_or_compiled_is_known():
    same = {"__init__.py": "i", "fast.py": "f"}
    built = {"stamped.py": "1.0", "config.py": "on", "fast.abi3.so": None, "made.py": "m"}
    sources = {"stamped.py": "dev", "config.py.in": "@X@"}
    matches = match(
        {f"pkg/{name}": text for name, text in {**same, **built}.items()},
        {"made.py": "other", **{f"lib/{name}": t for name, t in {**same, **sources}.items()}},
    )
    assert matches.changed == {
        "pkg/stamped.py": "lib/stamped.py",
        "pkg/config.py": "lib/config.py.in",
        "pkg/fast.abi3.so": "lib/fast.py",
    }


def test_a_file_copied_into_a_package_does_not_bring_its_folder():
    wheel = {"pkg/__init__.py": "i", "pkg/version.py": "v"}
    matches = match(wheel, {"src/pkg/__init__.py": "i", "version.py": "v", "setup.py": "s"})
    assert matches.files["pkg/version.py"] == "version.py"
    assert matches.folders == {"pkg": ["src/pkg"]}


def test_a_source_root_settles_it_and_a_version_file_counts_as_changed():
    own = {"pkg/__init__.py": "src/pkg/__init__.py", "pkg/_version.py": "src/pkg/_version.py"}
    files = CheckoutFiles(own, dict.fromkeys(own.values(), sha256("")), {})
    matches = match_files({"pkg/__init__.py": [sha256("")], "pkg/_version.py": ["other"]}, files)
    assert (list(matches.files), list(matches.changed)) == (
        ["pkg/__init__.py"],
        ["pkg/_version.py"],
    )


@pytest.mark.parametrize(
    "source",
    [
        b"",
        b"# open",
        b"# one\nx = 1\n",
        b'"""Doc."""\r\nx = 1',
        b"from __future__ import annotations",
    ],
)
def test_a_source_is_found_again_behind_the_writers_hooks(source):
    hooks, text = ["from . import _torch_guard", "import _pkg_torch_guard"], source
    for count, hook in enumerate(hooks, 1):
        text = with_hook(text, "__init__.py", hook)
        assert source in texts_before_hooks(text, hooks[:count][::-1])
