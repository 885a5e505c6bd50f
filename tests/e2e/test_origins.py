"""A `cuda_project` whose files are those of a `cuda_source`."""

import os

import pytest
from pip._internal.models.index import PyPI

from support.archives import Link, patch_of, write_archive
from support.git import repository
from support.loopback import static_site
from support.packages import members
from support.project import nonce
from support.projects import SETUPTOOLS, build_system, environment_with, module_source, printed_by

SETUP = """\
from setuptools import Extension, setup
setup(packages=["pk"], include_package_data=True, ext_modules=[Extension("pk.m", ["m.c"])], {})
"""
VALUE = "#define VALUE {}\n"
FILES = {
    "pyproject.toml": build_system("setuptools.build_meta", SETUPTOOLS),
    "setup.py": SETUP.format('name="theirs", version="1.5"'),
    "m.c": module_source("m", "VALUE", '#include "vendor/value.h"'),
    "pk/__init__.py": "",
}
POINTER = {
    "vendor/value.h": VALUE.format(1),
    "pk/weights.py": "version https://git-lfs.github.com/spec/v1\n",
}


def building(folder, source, fields="", wheel=""):
    build = f"""
        cuda_source(name="source", {source})
        cuda_project(name="native", origin=":source", {fields})
        cuda_wheel(name="wheel", dependencies=[":native"], pythons=["3.12"], {wheel})
    """
    return {f"{folder}/BUILD": build}


def value_in(wheel, folder):
    return printed_by(environment_with(wheel, folder), "import pk.m; print(pk.m.value)")


def test_an_sdist_is_found_in_the_index_patched_and_built(project, tmp_path):
    files = {
        **FILES,
        "vendor/value.h": VALUE.format(1),
        "MANIFEST.in": "graft pk",
        "pk/.data/linked.txt": Link("../../README"),
        "README": "Read this.",
    }
    index = tmp_path / "index/theirs"
    write_archive(index / "theirs-1.5.tar.gz", {f"theirs-1.5/{n}": c for n, c in files.items()})
    for name in ("theirs-1.4.tar.gz", "theirs-2.0rc1.tar.gz"):
        write_archive(index / name, {"other": ""})
    patches = {
        f"sdist/{n}.patch": patch_of("vendor/value.h", VALUE.format(n), VALUE.format(n * 6))
        for n in (1, 6)
    }
    project.write(
        {
            **building("sdist", 'pypi="Theirs", patches=["1.patch", "6.patch"]'),
            **patches,
            "sdist/setup.py": "raise SystemExit('This is no part of it.')",
        }
    )
    usual = os.environ.get("PIP_INDEX_URL") or PyPI.simple_url
    ours = f"--python-repos-indexes={[index.parent.as_uri(), usual]}"
    project.run(ours, "cuda-lock", "sdist:source")
    write_archive(index / "theirs-1.6.tar.gz", {"later": "than the lock"})
    wheel = project.run(ours, "package", "sdist:wheel").wheel
    assert wheel.name.startswith("theirs-1.5-cp312")
    assert value_in(wheel, tmp_path / "venv") == "36"
    assert members(wheel)["pk/.data/linked.txt"] == b"Read this."
    assert "1 compiles, 0 of them CUDA" in project.run(ours, "cuda-plan", "sdist:wheel").stdout


def test_a_tag_is_built_with_its_submodules_its_version_and_its_tracked_files(project, tmp_path):
    system = build_system("setuptools.build_meta", SETUPTOOLS, "setuptools-scm==9.2.2")
    files = {
        **FILES,
        "pyproject.toml": f'{system}[tool.setuptools_scm]\nroot = ".."\n',
        "setup.py": SETUP.format('name="theirs"'),
        "pk/table.txt": "",
    }
    repository(tmp_path / "vendor", {"value.h": VALUE.format(7)})
    inner = {f"python/{name}": text for name, text in files.items()}
    repository(tmp_path / "theirs", inner, "v2.5", {"python/vendor": "../vendor"})
    address = (tmp_path / "theirs").as_uri()
    for rev in ("v2.5", "main"):
        project.write(
            building(f"git/{rev}", f'git="{address}", rev="{rev}"', 'subdirectory="python"')
        )
    project.run("cuda-lock", "git::")
    wheel = project.package("git/v2.5:wheel").wheel
    assert wheel.name.startswith("theirs-2.5-cp312")
    assert value_in(wheel, tmp_path / "venv") == "7"
    assert "pk/table.txt" in members(wheel)
    assert "set `version` on the cuda_wheel" in project.refused("package", "git/main:wheel").stderr


def test_a_file_that_has_changed_since_it_was_pinned_is_refused(project, tmp_path):
    pinned = write_archive(tmp_path / "a.tar.gz", {"setup.py": str(nonce())})
    with static_site(tmp_path) as (site, _):
        project.write(building("changed", f'url="{site}/a.tar.gz"'))
        project.run("cuda-lock", "changed:source")
        now = write_archive(tmp_path / "a.tar.gz", FILES)
        said = project.refused("package", "changed:wheel").stderr
    assert all(word in said for word in ("changed:source", "has changed", pinned, now))
    project.write(building("changed", f'url="{site}/b.tar.gz"'))
    assert "is for another source" in project.refused("package", "changed:wheel").stderr


@pytest.mark.parametrize(
    ("files", "patch", "said"),
    [
        (
            FILES,
            patch_of("m.c", "old\n", "new\n"),
            "fix.patch, of the field `patches`, doesn't apply",
        ),
        (FILES, patch_of("../outside", "", "new\n"), "doesn't apply"),
        ({**FILES, "../outside": ""}, None, "'../outside' leads out of its folder"),
        ({**FILES, **POINTER}, None, "pk/weights.py would ship, and is only Git LFS's pointer"),
        ({"README": ""}, None, "field `origin`: it holds neither"),
    ],
    ids=["stale patch", "patch that leaves", "archive that leaves", "LFS", "no project"],
)
def test_a_faulty_source_is_refused(project, tmp_path, files, patch, said):
    sha256 = write_archive(tmp_path / "a.tar.gz", files)
    source = f'url="{tmp_path.as_uri()}/a.tar.gz", sha256="{sha256}"'
    project.write(building("faulty", source + ', patches=["fix.patch"]' * bool(patch)))
    project.write({"faulty/fix.patch": patch or ""})
    error = project.refused("package", "faulty:wheel").stderr
    assert said in error and "faulty:" in error
