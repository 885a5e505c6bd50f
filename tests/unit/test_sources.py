"""Pinned sources: their locks, their addresses, their downloads and their archives."""

import ast
import random
import re

import pytest

from pants_cuda.backend.inside.unpinned import how_to_pin
from pants_cuda.backend.pinned import unpacking
from pants_cuda.backend.pinned.unpacking import repack, unpack
from pants_cuda.errors import CudaError
from pants_cuda.facts.sources import (
    CONTENT,
    GIT,
    SDIST,
    URL,
    Pin,
    Upstream,
    address_key,
    dump_source_lock,
    parse_source_lock,
)
from pants_cuda.fetch.settings import Network
from pants_cuda.fetch.source_tool import download
from support.archives import Link, write_archive
from support.git import commit, git, repository
from support.loopback import broken_server, static_site

SOURCE = Upstream(GIT, "https://example.org/a.git", "v1")
PIN = Pin("a" * 64, "", "b" * 40, "refs/tags/v1")
FORMAT_1 = f"""{{
  "format": 1,
  "source": "715d9130df877322",
  "sha256": "{"a" * 64}",
  "version": "",
  "commit": "{"b" * 40}",
  "ref": "refs/tags/v1"
}}
"""


@pytest.fixture
def get(tmp_path_factory):
    def get(source, pin=None, indexes=()):
        folder = tmp_path_factory.mktemp("download")
        network = Network(str(folder), indexes, attempts=1)
        return download(source, pin, network, folder), folder / CONTENT

    return get


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_lock_of_format_1_opens_however_it_was_saved(encoding):
    assert dump_source_lock(SOURCE, PIN) == FORMAT_1
    saved = FORMAT_1.replace("\n", "\r\n").encode(encoding)
    assert parse_source_lock(saved, "a.lock") == (SOURCE.identity, PIN)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"format": 1', '"format": 2', "Upgrade pants-cuda"),
        ("refs/tags/v1", "refs/../../config", "`ref`"),
        ("b" * 40, "--upload-pack=x", "`commit`"),
    ],
)
def test_a_faulty_lock_is_refused(old, new, said):
    with pytest.raises(CudaError, match=said):
        parse_source_lock(FORMAT_1.replace(old, new).encode(), "a.lock")


def test_the_spellings_of_a_repository_are_one_address():
    same = ("https://Example.org/a/b.git", "git@example.org:a/b", "ssh://git@example.org:22/a/b/")
    others = ("https://example.org/a/bc", "https://example.org/a", "https://example.com/a/b")
    assert len({address_key(address, repository=True) for address in same}) == 1
    assert len({address_key(address, repository=True) for address in (same[0], *others)}) == 4


def test_a_file_is_known_by_its_path_and_query_and_not_by_a_login():
    keys = [
        address_key(f"https://{rest}", repository=False)
        for rest in ("x.org/a+b?v=1", "me:secret@x.org:443/a%2Bb?v=1#top", "x.org/a+b?v=2")
    ]
    assert keys[0] == keys[1] != keys[2]


def test_the_targets_to_paste_are_python_with_distinct_names_and_no_login():
    rng = random.Random(1)
    for _ in range(100):
        paths = {"".join(rng.choices("ab/\"'\\.?", k=rng.randint(0, 6))) for _ in range(4)}
        files = sorted(f"https://x.org/{path}" for path in paths)
        advice = how_to_pin(files, {"https://me:secret@x.org/a.git": "v1"})
        calls = [ast.parse(line).body[0].value for line in re.findall(r"cuda_source\(.*", advice)]
        targets = [{k.arg: k.value.value for k in call.keywords} for call in calls]
        assert [target.get("url") for target in targets] == [*files, None]
        assert len({target["name"] for target in targets}) == len(targets)
        assert "secret" not in advice


@pytest.mark.parametrize(
    ("asked", "version"), [("My_Pkg", "1.10"), ("my-pkg==1.9.0", "1.9"), ("my-pkg==2rc1", "2rc1")]
)
def test_an_sdist_is_the_newest_release_or_the_named_one(get, tmp_path, asked, version):
    folder = tmp_path / "my-pkg"
    hashes = {
        v: write_archive(folder / f"my_pkg-{v}.tar.gz", {v: ""}) for v in ("1.9", "1.10", "2rc1")
    }
    write_archive(folder / "my_pkg_extra-3.tar.gz", {"a": ""})
    assert get(Upstream(SDIST, asked), indexes=(tmp_path.as_uri(),))[0] == Pin(
        hashes[version], version
    )


def test_a_release_with_no_sdist_is_refused_with_those_that_have_one(get, tmp_path):
    write_archive(tmp_path / "a/a-1.0.tar.gz", {"a": ""})
    with pytest.raises(CudaError, match=r"no sdist of a==2\. These have one: 1\.0"):
        get(Upstream(SDIST, "a==2"), indexes=(tmp_path.as_uri(),))


def test_a_file_past_the_limit_is_refused_before_it_is_read(get):
    answer = b"HTTP/1.0 200 OK\r\nContent-Length: 9999999999\r\n\r\n"
    with broken_server(answer) as host, pytest.raises(CudaError, match="limit of 8 GiB"):
        get(Upstream(URL, f"http://{host}/big"))


@pytest.mark.parametrize("kind", [URL, GIT])
def test_a_failed_download_shows_no_secret(get, tmp_path, kind):
    with static_site(tmp_path) as (site, _), pytest.raises(CudaError) as error:
        get(Upstream(kind, site.replace("//", "//me:password@") + "/a-long-token/x", "v1"))
    assert "password" not in str(error.value).replace("and password in", "")
    assert "a-long-token" not in str(error.value)


def test_a_commit_has_one_hash_by_any_of_its_names_and_after_its_branch_moves(get, tmp_path):
    repository(tmp_path / "inner", {"deep.h": "1"})
    made = repository(tmp_path / "outer", {"a": "x\r\n"}, submodules={"sub": "../inner"})
    git(tmp_path / "outer", "tag", "--annotate", "-m", "The first", "v1")
    address = (tmp_path / "outer").as_uri()
    pins = [get(Upstream(GIT, address, rev))[0] for rev in ("v1", "main", made[:8], made, "HEAD")]
    assert {(pin.sha256, pin.commit) for pin in pins} == {(pins[0].sha256, made)}
    assert [pin.ref for pin in pins] == ["refs/tags/v1", "refs/heads/main", "", "", ""]
    for name in ("inner", "outer"):
        (tmp_path / name / "later").touch()
        commit(tmp_path / name)
    again, archive = get(Upstream(GIT, address, "main"), pins[1])
    assert again == pins[1]
    top = unpack(archive, tmp_path / "unpacked")
    assert sorted(path.name for path in top.rglob("*")) == [".gitmodules", "a", "deep.h", "sub"]
    assert (top / "a").read_bytes() == b"x\r\n"
    with pytest.raises(CudaError, match="no tag or branch v2"):
        get(Upstream(GIT, address, "v2"))


@pytest.mark.parametrize("name", ["a.tar.gz", "a.zip"])
@pytest.mark.parametrize(
    "members",
    [
        {"../outside": ""},
        {"/outside": ""},
        {"top/link": Link("/etc")},
        {"top/link": Link("../../outside")},
        {"top/link": Link("../elsewhere")},
        {"top/here": Link("."), "top/link": Link("here/here/../../outside")},
    ],
)
def test_an_archive_that_leaves_its_folder_is_refused(tmp_path, name, members):
    write_archive(tmp_path / name, {"top/a": "", **members})
    with pytest.raises(CudaError, match="leads out of its folder"):
        unpack(tmp_path / name, tmp_path / "unpacked")
    assert not (tmp_path / "outside").exists()


@pytest.mark.parametrize("name", ["a.tar.gz", "a.zip"])
def test_an_archive_that_is_cut_short_or_too_large_is_refused(tmp_path, name, monkeypatch):
    file = tmp_path / name
    write_archive(file, {"a": random.Random(1).randbytes(9000), "b": ""})
    with monkeypatch.context() as patch, pytest.raises(CudaError, match="over the limit"):
        patch.setattr(unpacking, "MAX_SOURCE_FILES", 1)
        unpack(file, tmp_path / "large")
    file.write_bytes(file.read_bytes()[:5000])
    with pytest.raises(CudaError, match="isn't a sound archive"):
        unpack(file, tmp_path / "short")


@pytest.mark.parametrize(
    ("like", "name"), [("a.zip", "a.zip"), ("a.tgz", "a.tgz"), ("a.tgz", "a.tar.xz")]
)
def test_a_repacked_archive_has_the_same_files_and_the_same_bytes_each_time(tmp_path, like, name):
    write_archive(tmp_path / like, {"top/a": "1", "top/b/c": "2"})
    for number in "12":
        (tmp_path / f"out{number}").mkdir()
        (unpack(tmp_path / like, tmp_path / number) / "a").touch()
        repack(tmp_path / number, tmp_path / like, name, tmp_path / f"out{number}/content")
    assert (tmp_path / "out1/content").read_bytes() == (tmp_path / "out2/content").read_bytes()
    assert (unpack(tmp_path / "out1/content", tmp_path / "again") / "b/c").read_text() == "2"
