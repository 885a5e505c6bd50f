"""The `dynamic` keys of [project], as other backends' tables give them."""

from pathlib import Path

import pytest
from packaging.metadata import Metadata

from pants_cuda.errors import CudaError
from pants_cuda.metadata.core import load_project
from pants_cuda.metadata.job import ProjectJob
from pants_cuda.metadata.project_tool import find_references

HEAD = '[project]\nname = "pk"\ndynamic = ["version"]\n'
ATTR = '[tool.setuptools.dynamic]\nversion = {attr = "pk.__version__"}\n'
REGEX = '[tool.scikit-build.metadata.version]\nprovider = "scikit_build_core.metadata.regex"\n'


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Only the files that `find_references` asks for are put in place, as in a build."""
    monkeypatch.chdir(tmp_path)

    def load(pyproject, files=None, **fields):
        Path("pyproject.toml").write_text(pyproject)
        job = ProjectJob("pyproject.toml", **fields)
        while wanted := [
            name
            for name in find_references(job).globs
            if name in (files or {}) and not Path(name).exists()
        ]:
            for name in wanted:
                Path(name).parent.mkdir(parents=True, exist_ok=True)
                Path(name).write_bytes(files[name].encode())
        return load_project(job)

    return load


@pytest.mark.parametrize(
    ("table", "files"),
    [
        (ATTR, {"pk/__init__.py": "import absent\r\n__version__ = '1.2.3'\r\n"}),
        (ATTR, {"src/pk/__init__.py": '\ufeff__version__: str = "1.2.3"'}),
        (ATTR, {"pk.py": "VERSION = (1, 2, 3)\n__version__ = VERSION"}),
        (
            ATTR + '[tool.setuptools]\npackage-dir = {"" = "python"}',
            {
                "python/pk/__init__.py": "from ._version import number as __version__",
                "python/pk/_version.py": "from .deep.down import number",
                "python/pk/deep/down.py": "number = '1.2.3'",
            },
        ),
        ('[tool.setuptools.dynamic]\nversion = {file = "VERSION"}', {"VERSION": "1.2.3\n"}),
        ('[tool.hatch.version]\npath = "pk/a.py"', {"pk/a.py": '# x\n__version__ = "v1.2.3"'}),
        (REGEX + 'input = "pk/a.py"', {"pk/a.py": 'from .b import *\n\n__version__ = "1.2.3"\n'}),
        (
            REGEX
            + """input = "v.h"\nregex = 'A (?P<a>.)\\nB (.)'\n"""
            + """result = "{a}.{1}.3x"\nremove = "x\"""",
            {"v.h": "A 1\nB 2\n"},
        ),
    ],
)
def test_the_version_is_read_and_no_code_is_run(load, table, files):
    assert load(HEAD + table, files).version == "1.2.3"


@pytest.mark.parametrize(
    ("table", "files", "message"),
    [
        (ATTR, {"pk/__init__.py": "__version__ = compute()"}, "a literal value"),
        (ATTR, {"pk/__init__.py": "from pk import __version__"}, "a literal value"),
        (ATTR, {}, "isn't in the repository"),
        (REGEX + 'input = "a"', {"a": ""}, "nothing in a matches"),
        (REGEX + 'input = "a"\nregex = "("', {"a": ""}, "are invalid"),
        ("", {}, "no table that pants-cuda reads"),
    ],
)
def test_a_version_that_cannot_be_read_is_refused_unless_the_field_gives_it(
    load, table, files, message
):
    with pytest.raises(CudaError, match=message):
        load(HEAD + table, files)
    assert load(HEAD + table, files, version="4").version == "4"


def test_readmes_and_requirements_come_from_files(load):
    pyproject = """
        [project]
        name = "pk"
        version = "1"
        dynamic = ["readme", "dependencies", "optional-dependencies"]
        [tool.setuptools.dynamic]
        readme = {file = ["README.md", "NEWS.md"]}
        dependencies = {file = "requirements.txt"}
        optional-dependencies = {a = {file = ["a.txt"]}, b = {file = "b.txt"}}
    """
    files = {"README.md": "One", "NEWS.md": "Two", "a.txt": "x", "b.txt": "y"}
    files["requirements.txt"] = "# Ours\r\nnumpy>=1  # why\r\n\r\n"
    parsed = Metadata.from_email(load(pyproject, files).metadata())
    assert (parsed.description, parsed.description_content_type) == ("One\nTwo", "text/markdown")
    expected = ["numpy>=1", 'x; extra == "a"', 'y; extra == "b"']
    assert list(map(str, parsed.requires_dist)) == expected


def test_a_key_that_is_static_and_dynamic_has_both_parts(load):
    pyproject = """
        [project]
        name = "pk"
        version = "1"
        dependencies = ["a", "b"]
        optional-dependencies = {x = ["c"], y = ["d"]}
        dynamic = ["dependencies", "optional-dependencies"]
    """
    table = """
        [tool.setuptools.dynamic]
        dependencies = {file = "more.txt"}
        optional-dependencies = {x = {file = "more.txt"}}
    """
    parsed = Metadata.from_email(load(pyproject + table, {"more.txt": "b\ne"}).metadata())
    extras = [f'{name}; extra == "{extra}"' for name, extra in ("cx", "bx", "ex", "dy")]
    assert list(map(str, parsed.requires_dist)) == ["a", "b", "e", *extras]
    with pytest.raises(CudaError, match="take it out of `dynamic`"):
        load(pyproject)
