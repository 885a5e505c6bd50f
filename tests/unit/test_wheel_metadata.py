from __future__ import annotations

import codecs
import configparser
import itertools
import random
import re
from pathlib import Path
from typing import Any

import pytest
from packaging.metadata import Metadata

from pants_cuda.errors import CudaError
from pants_cuda.metadata import project_tool
from pants_cuda.metadata.core import Project, load_project
from pants_cuda.metadata.job import ProjectJob
from pants_cuda.metadata.spdx import canonical_expression, conjunction
from support.native import mutations

BASE = '[project]\nname = "My.Pkg"\nversion = "1.0"\n'
FULL = f"""{BASE}
description = "Schnell – 速い"
readme = "../README.md"
license = "mit"
license-files = ["LICEN[CS]E*"]
authors = [{{name = "Zoë, Ünal", email = "z@example.org"}}]
dependencies = ["numpy>=1.24"]
optional-dependencies = {{Test_Me = ["pytest; os_name == 'posix'"]}}
scripts = {{go = "pkg.cli:main"}}
gui-scripts = {{look = "pkg.gui:main"}}
entry-points = {{"pkg.plugins" = {{"a b" = "pkg.a"}}}}
"""  # noqa: RUF001
README = "# Größe 🚀\n\nName: not a header\n"


@pytest.fixture(autouse=True)
def sandbox(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    Path("src").mkdir()
    Path("README.md").write_bytes(README.encode())
    Path("src/LICENSE").write_bytes(b"Terms\n\n\x0cRequires-Dist: other\n")


def load(text: str | bytes, **fields: Any) -> Project:
    Path("src/pyproject.toml").write_bytes(text.encode() if isinstance(text, str) else text)
    return load_project(ProjectJob("src/pyproject.toml", **fields))


def test_references_are_relative_to_the_sandbox() -> None:
    load(FULL)
    answer = project_tool.find_references(ProjectJob("src/pyproject.toml"))
    assert answer.globs == ("README.md", "src/LICEN[CS]E*")


@pytest.mark.parametrize(
    ("version", "local", "final"),
    [
        ("1.0", "cu124", "1.0+cu124"),
        ("1.0+git5", "cu124", "1.0+git5.cu124"),
        ("1.0+cu124", "cu124", "1.0+cu124"),
        ("v1.0-RC1", "CU124-avx2", "1.0rc1+cu124.avx2"),
        ("1.0+git5", None, "1.0+git5"),
    ],
)
def test_the_field_and_the_local_label_settle_the_version(
    version: str, local: str | None, final: str
) -> None:
    load(BASE.replace("1.0", version))
    answer = project_tool.name_project(ProjectJob("src/pyproject.toml", local_version=local))
    assert (answer.name, answer.version) == ("my_pkg", final)


@pytest.mark.parametrize("line", ['dynamic = ["version"]', 'version = "1.0"'])
def test_the_version_field_wins(line: str) -> None:
    assert load(f'[project]\nname = "a"\n{line}', version="2.5").version == "2.5"


def test_every_field_arrives() -> None:
    project = load(FULL, requires=["nvidia-cublas==13.*", "numpy >= 1.24"])
    parsed = Metadata.from_email(project.metadata(["NVIDIA.txt"]))
    assert (parsed.name, parsed.summary) == ("My.Pkg", "Schnell – 速い")  # noqa: RUF001
    assert (parsed.description, parsed.description_content_type) == (README, "text/markdown")
    assert parsed.author_email == '"Zoë, Ünal" <z@example.org>'
    assert (parsed.license_expression, parsed.license_files) == ("MIT", ["LICENSE", "NVIDIA.txt"])
    assert list(map(str, parsed.requires_dist or [])) == [
        "numpy>=1.24",
        "nvidia-cublas==13.*",
        'pytest; os_name == "posix" and extra == "test-me"',
    ]
    entries = configparser.ConfigParser()
    entries.read_string(project.entry_points)
    assert {group: dict(entries[group]) for group in entries.sections()} == {
        "console_scripts": {"go": "pkg.cli:main"},
        "gui_scripts": {"look": "pkg.gui:main"},
        "pkg.plugins": {"a b": "pkg.a"},
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_crlf_and_byte_order_marks_change_nothing(encoding: str) -> None:
    clean = load(FULL)
    for path in map(Path, ("README.md", "src/LICENSE")):
        path.write_bytes(path.read_bytes().decode().replace("\n", "\r\n").encode(encoding))
    saved = load(FULL.replace("\n", "\r\n").encode(encoding))
    assert (saved.metadata(), saved.licenses) == (clean.metadata(), clean.licenses)
    assert codecs.BOM_UTF8 not in saved.metadata()


@pytest.mark.parametrize(
    "line",
    [
        'license = {file = "LICENSE"}',
        r'license = {text = "a\r\rRequires-Dist: other\u2028Requires-Dist: other"}',
        r'description = "a\nRequires-Dist: other"',
        'description = "=?utf-8?q?a=0ARequires-Dist:_other?="',
    ],
)
def test_text_never_becomes_a_header(line: str) -> None:
    metadata = load(BASE + line).metadata()
    assert b"other" in metadata
    assert not Metadata.from_email(metadata).requires_dist
    assert not any(row.startswith("Requires") for row in metadata.decode().splitlines())


def test_the_usual_licence_files_ship_unless_others_are_listed() -> None:
    Path("src/AUTHORS").write_bytes(b"Zo\xeb")
    Path("src/NOTICE.txt").write_text("Notice")
    Path("src/LICENSES").mkdir()
    project = load(BASE + 'license = "MIT"')
    assert Metadata.from_email(project.metadata()).license_files == sorted(project.licenses)
    assert sorted(project.licenses) == ["AUTHORS", "LICENSE", "NOTICE.txt"]
    assert list(load(BASE + 'license-files = ["NOTICE*"]').licenses) == ["NOTICE.txt"]
    assert load(BASE + "[tool.setuptools]\nlicense-files = []").licenses == {}


def test_a_classic_licence_file_ships_without_a_newer_header() -> None:
    project = load(BASE + 'license = {file = "../README.md"}')
    assert project.licenses["README.md"] == README
    assert b"License-File" not in project.metadata(["NVIDIA.txt"])


@pytest.mark.parametrize(
    ("text", "fields", "message"),
    [
        ("[tool]", {}, r"no \[project\] table"),
        ("[project", {}, "isn't valid TOML"),
        (BASE.encode() + b"# \xe9", {}, "Save it as UTF-8"),
        ('[project]\nname = "a"\ndynamic = ["version"]', {}, "or on the cuda_wheel"),
        ('[project]\nversion = "1"', {}, "name"),
        (BASE.replace("My.Pkg", "a/b"), {}, "Invalid project name"),
        (BASE, {"version": "one"}, "'one' isn't a version"),
        (BASE, {"local_version": "cu 1"}, "'cu 1' isn't a local version"),
        (BASE, {"requires": ["a b"]}, "'a b' isn't a requirement"),
        (BASE + 'dynamic = ["readme"]', {}, "`readme` is dynamic"),
        (BASE + 'dependencies = ["a b"]', {}, "dependencies"),
        (BASE + "dependences = []", {}, "dependences"),
        (BASE + 'readme = "GONE.md"', {}, "no file 'src/GONE.md'"),
        (BASE + 'readme = "../../x.md"', {}, "outside the repository"),
        (BASE + 'readme = "LICENSE"', {}, "content-type"),
        (BASE + 'license = "Apache 2"', {}, "SPDX"),
        (BASE + 'license-files = ["GONE"]', {}, "GONE"),
        (BASE + r'keywords = ["a\nName: b"]', {}, "project.keywords"),
        (BASE + r'urls = {"a\rb" = "c"}', {}, "project.urls"),
        (BASE + 'optional-dependencies = {"a b" = []}', {}, "'a b' can't name an extra"),
        (BASE + 'scripts = {"../go" = "a:b"}', {}, "'../go'"),
        (BASE + 'scripts = {go = "a"}', {}, "package.module:function"),
        (BASE + 'entry-points = {console_scripts = {a = "a:b"}}', {}, r"\[project.scripts\]"),
    ],
)
def test_refusals(text: str | bytes, fields: dict[str, Any], message: str) -> None:
    with pytest.raises(CudaError, match=message) as refusal:
        load(text, **fields)
    assert "src/pyproject.toml" in str(refusal.value)


@pytest.mark.parametrize("value", ["1", '""', "[]", "[1]", "[[]]", "[{}]", "{}", "{file = 1}"])
def test_values_of_any_type_give_valid_metadata_or_a_refusal(value: str) -> None:
    keys = [line.split(" = ")[0] for line in FULL.splitlines() if " = " in line]
    for key in [*keys, "dynamic", "urls", "keywords", "classifiers", "requires-python"]:
        table = {"name": '"a"', "version": '"1"', key: value}
        try:
            project = load("[project]\n" + "".join(f"{k} = {v}\n" for k, v in table.items()))
        except CudaError as error:
            assert "src/pyproject.toml" in str(error)
        else:
            assert Metadata.from_email(project.metadata()).name == "a"


def test_fuzzed_files_are_read_or_refused() -> None:
    for mutant in mutations(FULL.encode(), 300):
        try:
            assert load(mutant).metadata().startswith(b"Metadata-Version")
        except CudaError as error:
            assert "src/pyproject.toml" in str(error)


@pytest.mark.parametrize("seed", range(50))
def test_joined_licences_mean_that_all_of_them_apply(seed):
    chance, names = random.Random(seed), ("MIT", "Zlib", "ISC", "0BSD")

    def expression(depth):
        if not depth or chance.random() < 0.3:
            return chance.choice(names)
        text = f"{expression(depth - 1)} {chance.choice(('AND', 'OR'))} {expression(depth - 1)}"
        return f"({text})" if chance.random() < 0.5 else text

    def holds(text, accepted):
        """Python's `and` and `or` bind as SPDX's do."""
        words = {"AND": "and", "OR": "or", **{name: str(name in accepted) for name in names}}
        return eval(re.sub(r"\w+", lambda word: words[word[0]], text))

    parts = [expression(3) for _ in range(3)]
    joined = canonical_expression(conjunction(parts[0], parts[1:]))
    for accepted in (c for size in range(5) for c in itertools.combinations(names, size)):
        assert holds(joined, accepted) == all(holds(part, accepted) for part in parts)
