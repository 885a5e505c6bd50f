"""Every link in the manual leads somewhere, and so does every mention of it in the code."""

import os
import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote

import pytest

from support.project import PLUGIN_FOLDER, REPOSITORY

FENCE = re.compile(r"^ *(`{3,}|~{3,}).*?^ *\1 *$", re.DOTALL | re.MULTILINE)
CODE = re.compile(r"(`+).+?\1", re.DOTALL)
HEADING = re.compile(r"^#{1,6} +(.*?)[ #]*$", re.MULTILINE)
LINK = re.compile(r"\]\(<?([^)\s>]+)|^\[[^\]]+\]: +(\S+)", re.MULTILINE)
MENTION = re.compile(r"(?<![\w/])docs/[\w-]+\.md(?:#[\w-]+)?")
MANUAL = sorted((REPOSITORY / "docs").glob("*.md"))


def pages():
    """The folders are walked, since a test's sandbox has no git to ask."""
    for folder, inner, names in os.walk(REPOSITORY):
        inner[:] = [
            name
            for name in inner
            if (name == ".github" or not name.startswith("."))
            and name not in ("build", "dist")
            and not Path(folder, name, "pyvenv.cfg").exists()
        ]
        yield from (Path(folder, name) for name in names if name.endswith(".md"))


def anchors_in(text):
    """As GitHub makes them: no punctuation, a hyphen for each space, and a number on a repeat."""
    anchors, seen = [], Counter()
    for heading in HEADING.findall(FENCE.sub("", text)):
        shown = re.sub(r"\[([^\]]*)\]\([^)]*\)", r"\1", heading)
        slug = re.sub(r"[^\w\- ]", "", shown.lower()).replace(" ", "-")
        anchors.append(f"{slug}-{seen[slug]}" if seen[slug] else slug)
        seen[slug] += 1
    return anchors


def links_in(text):
    """Those that stay in the repository."""
    links = ("".join(found) for found in LINK.findall(CODE.sub("", FENCE.sub("", text))))
    return [link for link in links if not re.match(r"\w+:", link)]


def resolves(link, page):
    path, _, anchor = unquote(link).partition("#")
    target = page.parent / path if path else page
    if anchor and target.suffix == ".md" and target.is_file():
        return anchor in anchors_in(target.read_text("utf-8"))
    return target.exists()


def test_anchors_are_githubs():
    text = "# nvcc's steps\n## Tools: `[cuda].a_b`\n```sh\n# no\n```\n## [A](b.md) - c\n## A - c\n"
    assert anchors_in(text) == ["nvccs-steps", "tools-cudaa_b", "a---c", "a---c-1"]


def test_only_real_links_within_the_repository_count():
    text = "[a](a.md#b) [`c`](#c) `[d](d)` [e](https://example.org)\n```\n[f](f)\n```\n[g]: g.md\n"
    assert links_in(text) == ["a.md#b", "#c", "g.md"]


def test_a_missing_file_or_anchor_is_noticed(tmp_path):
    (page := tmp_path / "page.md").write_text("# Here\n")
    links = ("#here", "page.md#here", "page.md", "#gone", "page.md#gone", "gone.md", "gone.md#here")
    assert [link for link in links if resolves(link, page)] == list(links[:3])


@pytest.mark.parametrize("name", sorted(str(page.relative_to(REPOSITORY)) for page in pages()))
def test_every_link_and_anchor_resolves(name):
    page = REPOSITORY / name
    assert [link for link in links_in(page.read_text("utf-8")) if not resolves(link, page)] == []


def test_the_readmes_table_has_every_page():
    rows = re.findall(r"(?m)^\|.*", (REPOSITORY / "README.md").read_text("utf-8"))
    listed = {REPOSITORY / link for link in links_in("\n".join(rows))}
    assert listed == {*MANUAL, REPOSITORY / "CHANGELOG.md"}


def test_every_page_that_the_code_names_exists():
    folders = (PLUGIN_FOLDER, REPOSITORY / "build-support", REPOSITORY / ".github")
    files = [REPOSITORY / "pants.ci.toml", *(file for top in folders for file in top.rglob("*"))]
    mentions = [
        (file.name, mention)
        for file in files
        if file.is_file() and file.suffix != ".pyc"
        for mention in MENTION.findall(file.read_text("utf-8", errors="replace"))
    ]
    assert mentions
    assert [found for found in mentions if not resolves(found[1], REPOSITORY / "README.md")] == []
