"""The static package index, and the real installers that read it."""

import cProfile
import hashlib
import json
import os
import re
import sys
import zipfile

import pytest

from pants_cuda.errors import CudaError
from pants_cuda.facts.lock import pypi_purl
from pants_cuda.goals.index.index_tool import IndexJob, update_index
from pants_cuda.wheel.contents import Contents
from pants_cuda.wheel.job import Component
from pants_cuda.wheel.sbom import SBOM_PATH, render_sbom
from support.loopback import static_site
from support.native import make_cubin, make_elf, make_entry, make_fatbin
from support.packages import tool, write_requirement


def make_wheel(folder, version="1.0+cu131", headers="", code="", sbom=b""):
    folder.mkdir(exist_ok=True)
    path, info = folder / f"my_pkg-{version}-py3-none-any.whl", f"my_pkg-{version}.dist-info"
    members = {
        "my_pkg/__init__.py": f"# {version}{code}",
        "my_pkg/libk.so": make_elf(fatbin=make_fatbin(make_entry("cubin", "90", make_cubin()))),
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: My.Pkg\nVersion: {version}\n{headers}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/{SBOM_PATH}": sbom,
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(path, "w") as wheel:
        for name, content in members.items():
            wheel.writestr(zipfile.ZipInfo(name), content)
    return path


def add(site, *wheels, **options):
    return update_index(IndexJob(str(site), tuple(map(str, wheels)), **options))


def contents(site):
    return {str(p.relative_to(site)): p.read_bytes() for p in site.rglob("*") if p.is_file()}


def installed_by(installer, index, target, *more):
    words = {
        "pip": ("pip", "--isolated", "--disable-pip-version-check", "install", "--no-cache-dir"),
        "uv": ("uv", "--no-config", "--no-cache", "pip", "install", "--python", sys.executable),
    }[installer]
    env = {k: v for k, v in os.environ.items() if not k.upper().startswith(("UV_", "PIP_"))}
    options = ("--index-url", index, "--target", target, *more)
    tool(*words, *options, "my.pkg", env={**env, "no_proxy": "127.0.0.1"})
    return (target / "my_pkg/__init__.py").read_text()


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_installers_take_the_newest_of_a_label_that_suits_their_python(tmp_path, installer):
    site = tmp_path / "site"
    add(site, make_wheel(tmp_path, "1.1+cu131"), make_wheel(tmp_path, "3.0+cu124"))
    add(site, make_wheel(tmp_path), make_wheel(tmp_path, "2.0+cu131", "Requires-Python: >=4\n"))
    with static_site(site) as (address, asked):
        assert installed_by(installer, f"{address}/cu131", tmp_path / "t") == "# 1.1+cu131"
    assert "/cu131/my-pkg/my_pkg-1.1%2Bcu131-py3-none-any.whl.metadata" in asked


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_links_can_point_at_the_files_of_a_release(tmp_path, installer):
    wheel = make_wheel(tmp_path / "v1.0")
    with static_site(tmp_path) as (address, _):
        add(tmp_path / "site", wheel, wheel_url=f"{address}/v{{version}}")
        assert installed_by(installer, f"{address}/site/cu131", tmp_path / "t") == "# 1.0+cu131"
    assert not list(tmp_path.glob("site/**/*.whl*"))


def test_the_json_and_the_front_page_describe_each_wheel(tmp_path):
    site, wheel = tmp_path / "site", make_wheel(tmp_path, headers="Requires-Python: >=3.10\n")
    add(site, wheel, url="https://example.org/whl/")
    (file,) = json.loads((site / "cu131/my-pkg/index.json").read_text())["files"]
    metadata = (site / f"cu131/my-pkg/{wheel.name}.metadata").read_bytes()
    assert file["hashes"] == {"sha256": hashlib.sha256(wheel.read_bytes()).hexdigest()}
    assert file["core-metadata"] == {"sha256": hashlib.sha256(metadata).hexdigest()}
    assert (file["filename"], file["requires-python"]) == (wheel.name, ">=3.10")
    assert json.loads((site / "cu131/index.json").read_text())["projects"] == [{"name": "my-pkg"}]
    front = (site / "index.html").read_text()
    assert "pip install my-pkg==1.0+cu131 --extra-index-url https://example.org/whl/cu131" in front
    assert "9.0 (H100" in front and "A100" not in front


@pytest.mark.parametrize(
    ("version", "label"),
    [("1.0", "default"), ("1.0+cu130torch2.11", "cu130torch2.11"), ("1+g1a2b3c4.cu131", "cu131")],
)
def test_the_label_is_the_local_version_without_the_commit(tmp_path, version, label):
    (line,) = add(tmp_path / "site", make_wheel(tmp_path, version))
    assert line.startswith(f"Added {label}/my-pkg/")


@pytest.mark.parametrize("wheel_url", [None, "https://example.org/v1"])
def test_a_published_file_never_changes(tmp_path, wheel_url):
    site, wheel = tmp_path / "site", make_wheel(tmp_path)
    add(site, wheel, wheel_url=wheel_url)
    before = contents(site)
    assert add(site, wheel, wheel_url=wheel_url)[0].startswith("Already has")
    others = (make_wheel(tmp_path, "0.9+cu131"), make_wheel(tmp_path / "other", code="!"))
    with pytest.raises(CudaError, match="published already with other content"):
        add(site, *others, wheel_url=wheel_url)
    with pytest.raises(CudaError, match="Two different wheels"):
        add(site, wheel, *others)
    assert contents(site) == before


def test_a_summary_stays_text_also_when_its_page_is_read_again(tmp_path):
    site = tmp_path / "site"
    add(site, make_wheel(tmp_path, headers='Summary: "><script>a & é</script>\n'))
    add(site, make_wheel(tmp_path, "0.9+cu131"))
    assert not [
        name for name, text in contents(site).items() if b"<script" in text and "index" in name
    ]
    assert "<p>&quot;&gt;&lt;script&gt;a &amp; é&lt;" in (site / "index.html").read_text("utf-8")


def test_what_another_program_published_is_kept(tmp_path):
    site = tmp_path / "site"
    (site / "cu131/my-pkg").mkdir(parents=True)
    (site / "index.html").write_text("Our home page")
    old = "https://example.org/my_pkg-0.1-py3-none-any.whl"
    page = f'<A HREF="{old}" data-yanked="broken">x</A>\r\n'
    (site / "cu131/my-pkg/index.html").write_text(page, "utf-16")
    assert add(site, make_wheel(tmp_path))[-1].startswith("Left index.html as it is")
    first, _ = json.loads((site / "cu131/my-pkg/index.json").read_text())["files"]
    assert (first["url"], first["yanked"]) == (old, "broken")
    assert (site / "index.html").read_text() == "Our home page"


def test_bad_input_is_explained_and_changes_nothing(tmp_path):
    site, wheel = tmp_path / "site", make_wheel(tmp_path)
    with pytest.raises(CudaError, match="Check `--output`"):
        add(wheel, wheel)
    add(site, wheel)
    page = site / "cu131/my-pkg/index.html"
    page.write_text(page.read_text().replace('index" content="1"', 'index" content="2"'))
    before = contents(site)
    with pytest.raises(CudaError, match="Upgrade pants-cuda"):
        add(site, make_wheel(tmp_path, "2.0"))
    wheel.write_bytes(wheel.read_bytes()[:100])
    with pytest.raises(CudaError, match="can't be read as a wheel"):
        add(site, wheel)
    assert contents(site) == before


def test_no_link_or_page_of_another_program_is_lost(tmp_path):
    site = tmp_path / "site"
    (site / "cu131/my-pkg").mkdir(parents=True)
    flat = '<a href="https://example.org/my_pkg-0.9+cu131-py3-none-any.whl">old</a>'
    (site / "cu131/index.html").write_text(flat)
    files = ("my_pkg-0.1.tgz", "my_pkg-0.2-py3.8.egg", "../../notes/")
    theirs = "<p>Ours</p>" + "".join(f'<a href="{file}">get {file}</a>' for file in files)
    page = site / "cu131/my-pkg/index.html"
    page.write_text(theirs)
    add(site / "inner", make_wheel(tmp_path))
    inner = contents(site / "inner")

    for version in ("1.0+cu131", "1.1+cu131"):
        add(site, make_wheel(tmp_path, version))
        assert (site / "cu131/index.html").read_text() == flat
        assert all(f'<a href="{file}">get {file}</a>' in page.read_text() for file in files)
        assert (page.parent / "index.original.html").read_text() == theirs
    assert contents(site / "inner") == inner


def test_links_that_were_added_to_our_own_pages_stay(tmp_path):
    site, link = tmp_path / "site", '<a href="https://example.org/help">Help</a>'
    add(site, make_wheel(tmp_path))
    pages = list(site.rglob("index.html"))
    for page in pages:
        page.write_text(page.read_text().replace("</body>", f"{link}</body>"))
    for version in ("1.1+cu131", "1.2+cu131"):
        add(site, make_wheel(tmp_path, version))
    assert [page.read_text().count(link) for page in pages] == [1, 1, 1]
    assert (site / "index.html").read_text().count(">my_pkg-1.0+cu131-py3") == 1


@pytest.mark.parametrize("name", ["index.json", "index.html"])
def test_a_page_that_cannot_be_carried_on_is_refused(tmp_path, name):
    site = tmp_path / "site"
    (site / "cu131/my-pkg").mkdir(parents=True)
    (site / "cu131/my-pkg" / name).write_text("Theirs")
    with pytest.raises(CudaError, match=f"{name} would be overwritten"):
        add(site, make_wheel(tmp_path))
    assert contents(site) == {f"cu131/my-pkg/{name}": b"Theirs"}


def test_uv_can_exclude_what_was_uploaded_after_a_date(tmp_path):
    site = tmp_path / "site"
    add(site, make_wheel(tmp_path))
    page = site / "cu131/my-pkg/index.html"
    page.write_text(re.sub(r'upload-time="\d{4}', 'upload-time="2020', page.read_text()))
    add(site, make_wheel(tmp_path, "2.0+cu131"))
    with static_site(site) as (address, _):
        older = installed_by("uv", f"{address}/cu131", tmp_path / "t", "--exclude-newer=2021-01-02")
    assert older == "# 1.0+cu131"
    listed = json.loads(page.with_suffix(".json").read_text())
    assert (listed["meta"]["api-version"], listed["versions"]) == (
        "1.1",
        ["1.0+cu131", "2.0+cu131"],
    )
    assert listed["files"][0]["size"] == make_wheel(tmp_path).stat().st_size


def test_a_page_without_times_and_sizes_gets_them(tmp_path):
    site = tmp_path / "site"
    add(site, make_wheel(tmp_path))
    page = site / "cu131/my-pkg/index.html"
    page.write_text(re.sub(r' data-(upload-time|size)="[^"]*"', "", page.read_text()))
    add(site, make_wheel(tmp_path, "2.0+cu131"))
    files = json.loads(page.with_suffix(".json").read_text())["files"]
    assert [{"size", "upload-time"} <= file.keys() for file in files] == [True, True]


def test_the_work_grows_in_step_with_the_wheels(tmp_path):
    def calls(count):
        wheels = [make_wheel(tmp_path, f"1.{number}") for number in range(count)]
        with cProfile.Profile() as profile:
            add(tmp_path / f"site{count}", *wheels)
        return sum(entry.callcount for entry in profile.getstats())

    calls(1)
    assert calls(300) < 11 * calls(30)


def torch_wheel(folder, build, requirement="torch==2.11.*"):
    torch = Component("torch", build, "BSD-3-Clause", purl=pypi_purl("torch", build))
    sbom = render_sbom("my_pkg", "1.0", [torch], Contents(windows=False))
    return make_wheel(folder, "1.0+cu128torch2.11", f"Requires-Dist: {requirement}\n", sbom=sbom)


def install_line(site):
    return re.search(r"<pre>(.*)</pre>", (site / "index.html").read_text())[1].split()


def test_the_install_line_gives_the_build_of_pytorch_that_the_wheel_needs(tmp_path):
    for build, version in (("default", "2.11.0"), ("cu128", "2.11.0+cu128")):
        (tmp_path / "site" / build / "torch").mkdir(parents=True)
        write_requirement(tmp_path / "site" / build / "torch", "torch", version)
    with static_site(tmp_path / "site") as (url, _):
        wheel = torch_wheel(tmp_path, "2.11.0+cu128")
        add(tmp_path / "site/ours", wheel, url=f"{url}/ours", torch_url=f"{url}/{{build}}")
        options = ("--isolated", f"--index-url={url}/default", "--target", tmp_path / "installed")
        assert "torch-2.11.0+cu128" in tool(*install_line(tmp_path / "site/ours"), *options)
    add(tmp_path / "site/ours", wheel)
    line = install_line(tmp_path / "site/ours")
    assert line[0] == "uv" and {"torch==2.11.0+cu128", "--torch-backend=cu128"} <= set(line)


@pytest.mark.parametrize(
    ("build", "requirement"), [("2.11.0", "torch==2.11.*"), ("2.11.0+cu128", "torch>=2.11")]
)
def test_the_wheels_requirement_is_enough_where_pypis_pytorch_fits(tmp_path, build, requirement):
    add(tmp_path / "site", torch_wheel(tmp_path, build, requirement))
    assert install_line(tmp_path / "site")[:4] == [
        "pip",
        "install",
        "my-pkg==1.0+cu128torch2.11",
        "--extra-index-url",
    ]
