"""A build's own downloads are answered by its `downloads`, with no edit to the project.

The builds ask for addresses that don't exist. The pins stand for those, from loopback or a folder.
"""

import ctypes
import re
from pathlib import Path

import pytest

from support import packages
from support.archives import patch_of, write_archive
from support.git import commit, git, repository
from support.loopback import static_site
from support.project import REPOSITORY, nonce
from support.projects import cmake_project, environment_with, printed_by

HOST = "https://example.invalid"
PREBUILT = Path(REPOSITORY, "examples/prebuilt/vendor/libtriple.so").read_bytes()
ASKS = """
project(asks C)
include(FetchContent)
include(ExternalProject)
file(DOWNLOAD {host}/helper.cmake?raw=1 ${{CMAKE_BINARY_DIR}}/helper.cmake TLS_VERIFY ON)
include(${{CMAKE_BINARY_DIR}}/helper.cmake)
FetchContent_Declare(tagged GIT_REPOSITORY {host}/tagged.git GIT_TAG v1 GIT_SHALLOW ON)
FetchContent_Declare(nested GIT_REPOSITORY git@example.invalid:nested.git GIT_TAG {nested:.9}
  GIT_SUBMODULES sub)
FetchContent_Declare(branch GIT_REPOSITORY {host}/branch GIT_TAG origin/main
  PATCH_COMMAND patch -p1 -i ${{CMAKE_SOURCE_DIR}}/own.patch)
FetchContent_Declare(packed URL http://example.invalid/packed.tar.gz URL_HASH SHA256={packed})
FetchContent_Declare(zipped URL {host}/zipped.zip)
FetchContent_Declare(mirrored GIT_REPOSITORY {host}/mirrored.git GIT_TAG v7)
set(names tagged nested branch packed zipped mirrored)
FetchContent_MakeAvailable(${{names}})
execute_process(COMMAND git rev-parse HEAD WORKING_DIRECTORY ${{tagged_SOURCE_DIR}}
  OUTPUT_FILE ${{CMAKE_BINARY_DIR}}/commit.txt)
execute_process(COMMAND python -c "import urllib.request as r; r.urlretrieve('{host}/a b.txt'.replace(' ', '%20'), 'by_python.txt')"
  WORKING_DIRECTORY ${{CMAKE_BINARY_DIR}})
ExternalProject_Add(outside URL {host}/outside.tar.gz INSTALL_DIR ${{CMAKE_BINARY_DIR}}/outside
  CMAKE_ARGS -DCMAKE_INSTALL_PREFIX=<INSTALL_DIR> -DCMAKE_POSITION_INDEPENDENT_CODE=ON
  BUILD_BYPRODUCTS <INSTALL_DIR>/lib/liboutside.a)
add_library(asks SHARED asks.c)
add_dependencies(asks outside)
target_link_libraries(asks ${{CMAKE_BINARY_DIR}}/outside/lib/liboutside.a)
target_compile_definitions(asks PRIVATE HELPER=${{HELPER}})
foreach(name ${{names}})
  target_include_directories(asks PRIVATE ${{${{name}}_SOURCE_DIR}})
endforeach()
install(TARGETS asks DESTINATION asks)
install(FILES ${{CMAKE_BINARY_DIR}}/commit.txt ${{CMAKE_BINARY_DIR}}/by_python.txt
  ${{packed_SOURCE_DIR}}/libtriple.so DESTINATION asks)
"""  # noqa: E501
VALUES = {
    "helper": 11,
    "tagged": 1,
    "inner": 12,
    "branch": 13,
    "packed": 4,
    "zipped": 15,
    "mirrored": 7,
    "outside": 8,
}
SOURCE = "".join(
    (
        *(f'#include "{n}.h"\n' for n in ("tagged", "sub/inner", "branch", "packed", "zipped")),
        '#include "mirrored.h"\nint from_outside(void);\n#define OUTSIDE from_outside()\n',
        *(f"int {name}(void) {{ return {name.upper()}; }}\n" for name in VALUES),
    )
)
OUTSIDE = {
    "o/CMakeLists.txt": "cmake_minimum_required(VERSION 3.27)\nproject(o C)\n"
    "add_library(outside STATIC o.c)\ninstall(TARGETS outside)\n",
    "o/o.c": "int from_outside(void) { return 8; }\n",
}
PINS = """
cuda_source(name="helper", url="{site}/h", stands_for="{host}/helper.cmake?raw=1", patches=["h.patch"])
cuda_source(name="tagged", git="{folder}/tagged", rev="v1", stands_for="{host}/tagged")
cuda_source(name="nested", git="{folder}/nested", rev="{nested:.9}", stands_for="{host}/nested.git", patches=["n.patch"])
cuda_source(name="branch", git="{site}/branch/.git", rev="main", stands_for="{host}/branch.git")
cuda_source(name="packed", url="{site}/p.tar.gz", stands_for="http://example.invalid/packed.tar.gz", sha256="{packed}")
cuda_source(name="zipped", url="{site}/z.zip", stands_for="{host}/zipped.zip", patches=["z.patch"])
cuda_source(name="mirrored", url="{folder}/m.tar.gz", stands_for="{host}/mirrored.git", rev="v7")
cuda_source(name="outside", url="{site}/o.tar.gz", stands_for="{host}/outside.tar.gz")
cuda_source(name="text", url="{site}/t", stands_for="{host}/a%20b.txt")
"""  # noqa: E501


def header(name, value):
    return {f"{name}.h": f"#define {name.upper()} {value}\n"}


def changed(name, old, new, folder=""):
    return patch_of(f"{folder}{name}.h", *header(name, old).values(), *header(name, new).values())


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """What the pins are filled in with."""
    folder = tmp_path_factory.mktemp("published")
    repository(folder / "inner", header("inner", 2))
    repository(folder / "branch", header("branch", 3))
    git(folder / "branch", "update-server-info")
    (folder / "h").write_text("set(HELPER 1)\n")
    (folder / "t").write_text(text := str(nonce()))
    write_archive(folder / "z.zip", {"z/zipped.h": "#define ZIPPED 5\n"})
    write_archive(folder / "m.tar.gz", header("mirrored", 7))
    write_archive(folder / "o.tar.gz", OUTSIDE)
    repository(folder / "tagged", {"older": ""})
    facts = {
        "tagged": repository(folder / "tagged", header("tagged", 1), "v1"),
        "nested": repository(folder / "nested", {"a": ""}, submodules={"sub": "../inner"}),
        "packed": write_archive(
            folder / "p.tar.gz", {**header("packed", 4), "libtriple.so": PREBUILT}
        ),
    }
    for name in ("tagged", "nested"):
        (folder / name / f"{name}.h").write_text("#error This is later than the pin.\n")
        commit(folder / name)
    with static_site(folder) as (site, _):
        yield {**facts, "host": HOST, "site": site, "folder": folder.as_uri(), "text": text}


@pytest.fixture(scope="module")
def wheel(project, published):
    pins = PINS.format(**published)
    names = [f"pins:{name}" for name in re.findall(r'name="(\w+)"', pins)]
    files = {"asks.c": SOURCE, "own.patch": changed("branch", 3, 13), "asks/__init__.py": ""}
    saved_on_windows = "\ufeff" + changed("zipped", 5, 15).replace("\n", "\r\n")
    project.write(
        {
            "pins/BUILD": pins,
            "pins/h.patch": patch_of("helper.cmake", "set(HELPER 1)\n", "set(HELPER 11)\n"),
            "pins/n.patch": changed("inner", 2, 12, "sub/"),
            "pins/z.patch": saved_on_windows.encode(),
            **cmake_project("asks", ASKS.format(**published), files, fields=f"downloads={names}"),
        }
    )
    project.run("cuda-lock", "pins:")
    return project.package("asks:wheel").wheel


@pytest.mark.parametrize("name", VALUES)
def test_each_way_to_download_gets_the_pinned_files_with_their_patches(wheel, tmp_path, name):
    library = ctypes.CDLL(packages.unpack(wheel, tmp_path) / "asks/libasks.so")
    assert library[name]() == VALUES[name]


def test_a_clone_has_the_real_commit_and_python_is_answered_too(wheel, published):
    files = packages.members(wheel)
    assert files["asks/commit.txt"].decode().strip() == published["tagged"]
    assert files["asks/by_python.txt"].decode() == published["text"]


def test_a_library_that_a_download_holds_may_ship(wheel):
    assert packages.members(wheel)["asks/libtriple.so"] == PREBUILT


def test_a_lock_names_no_address(project, wheel):
    locks = [path.read_text() for path in (project.root / "pins").glob("*.lock")]
    assert len(locks) == 8
    assert not any(word in lock for lock in locks for word in ("://", "127.0", "invalid", "/tmp"))


def test_the_error_prints_the_targets_to_paste(project, published, tmp_path):
    """The build goes on without the file, and names the real addresses of both."""
    cmake = """
        project(pastes C)
        include(FetchContent)
        file(DOWNLOAD {site}/h ${{CMAKE_BINARY_DIR}}/helper.cmake)
        include(${{CMAKE_BINARY_DIR}}/helper.cmake)
        FetchContent_Declare(tagged GIT_REPOSITORY {folder}/tagged GIT_TAG v1)
        FetchContent_MakeAvailable(tagged)
        add_library(one SHARED one.c)
        target_include_directories(one PRIVATE ${{tagged_SOURCE_DIR}})
        target_compile_definitions(one PRIVATE HELPER=${{HELPER}})
        install(TARGETS one DESTINATION pastes)
    """.format(**published)
    source = {"one.c": '#include "tagged.h"\nint f(void) { return 10 * TAGGED + HELPER; }\n'}
    project.write(cmake_project("pastes", cmake, source))
    said = project.refused("package", "pastes:wheel").stderr
    pasted = "\n".join(re.findall(r"cuda_source\(.*\)", said))
    assert pasted.count("\n") == 1 and 'rev="v1"' in pasted
    downloads = re.search(r"add (\[.*\]) to the field `downloads`", said)[1]
    files = cmake_project("pastes", cmake, source, fields=f"downloads={downloads}")
    project.write({**files, "pastes/BUILD": f"{pasted}\n{files['pastes/BUILD']}"})
    assert "`pants cuda-lock pastes:" in project.refused("package", "pastes:wheel").stderr
    project.run("cuda-lock", "pastes:")
    python = environment_with(project.package("pastes:wheel").wheel, tmp_path)
    code = "import ctypes, pastes; print(ctypes.CDLL(pastes.__path__[0] + '/libone.so').f())"
    assert printed_by(python, code) == "11"


def test_another_revision_than_the_pinned_one_is_refused(project, wheel):
    cmake = f"""
        project(newer NONE)
        include(FetchContent)
        FetchContent_Declare(tagged GIT_REPOSITORY {HOST}/tagged.git GIT_TAG v2)
        FetchContent_MakeAvailable(tagged)
    """
    project.write(cmake_project("newer", cmake, fields='downloads=["pins:tagged"]'))
    said = project.refused("package", "newer:wheel").stderr
    assert f'cuda_source(name="tagged", git="{HOST}/tagged.git", rev="v2")' in said
