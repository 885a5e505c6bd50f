"""Random CMake projects give the wheel that `pip wheel` gives with a plain gcc."""

import os
import random
import re

import pytest

from support import packages
from support.packages import elf_in, members
from support.projects import SCIKIT_BUILD, build_system, own_build, shipped
from support.tools import plain_gcc

SEEDS = range(int(os.environ.get("PANTS_CUDA_TEST_SEEDS", "3")))
FLAGS = ("-O0", "-O2", "-UMACRO", "-DMACRO=3", "-funsigned-char", "-fshort-enums", "-UNDEBUG")
LINK_FLAGS = ("-Bsymbolic", "--exclude-libs,ALL", "--as-needed", "--gc-sections", "-z,now")
GENERATORS = (
    "configure_file(given.in {0}.h)",
    "add_custom_command(OUTPUT {0}.h COMMAND generator {1} > {0}.h)",
    "add_custom_command(OUTPUT {0}.h VERBATIM COMMAND ${{Python_EXECUTABLE}}"
    " -c \"print('enum {{ GIVEN = {1} }}', chr(59))\" > {0}.h)",
)
INSTALLS = (
    "install(FILES given.in DESTINATION pk/data RENAME {0}.txt)",
    "install(FILES ${{CMAKE_BINARY_DIR}}/{0}.h DESTINATION ${{SKBUILD_HEADERS_DIR}})",
    "install(DIRECTORY tree/ DESTINATION pk/{0}_tree PATTERN *.skip EXCLUDE)",
    'install(CODE "file(APPEND \\${{CMAKE_INSTALL_PREFIX}}/pk/log.txt {0})")',
    "install(PROGRAMS given.in DESTINATION ${{SKBUILD_DATA_DIR}}/share/{0})",
)
SOURCE = """\
#include "{name}.h"
#ifndef MACRO
#define MACRO 0
#endif
#ifdef NDEBUG
#define CHECKS 0
#else
#define CHECKS 16
#endif
#ifdef __cplusplus
extern "C" {{
#endif
int own_tie(void);
{declarations}
enum small {{ SMALL }};
int own_{name}(void) {{
    int flags = MACRO + CHECKS + 32 * sizeof(enum small) + 8 * ((char)-1 < 0);
    return (7 * ({uses}) + flags + GIVEN + own_tie()) % 100003;
}}
#ifdef __cplusplus
}}
#endif
"""


def random_project(seed):
    """Each library has an archive that defines `own_tie`, so the order of a link shows."""
    rng, linkable = random.Random(seed), []
    lines = [
        "cmake_minimum_required(VERSION 3.27)\nproject(pk C CXX)",
        "find_package(Python REQUIRED)\nset(CMAKE_POSITION_INDEPENDENT_CODE ON)",
        'set(CMAKE_INSTALL_RPATH "$ORIGIN;$ORIGIN/lib;$ORIGIN/..")',
        "include_directories(${CMAKE_BINARY_DIR})\nadd_executable(generator generator.c)",
    ]
    files = {
        "generator.c": "#include <stdio.h>\n"
        'int main(int n, char **words) { printf("enum { GIVEN = %s };", words[1]); }\n',
        "given.in": "enum { GIVEN = @GIVEN@ };\n",
        **dict.fromkeys(("tree/a.txt", "tree/deep/b.txt", "tree/c.skip", "pk/__init__.py"), ""),
    }
    count = rng.randint(5, 7)
    for number in range(count):
        name, given = f"t{number}", rng.randint(1, 999)
        kind = rng.choice(["SHARED", "MODULE", *["STATIC"] * (number < count - 1)])
        used = rng.sample(linkable, rng.randint(0, min(3, len(linkable))))
        source = f"{name}.{rng.choice(['c', 'cpp'])}"
        files[f"{name}_tie.c"] = f"int own_tie(void) {{ return {1000 * (number + 1)}; }}\n"
        files[source] = SOURCE.format(
            name=name,
            declarations="".join(f"int own_{other}(void);" for other in used),
            uses=" + ".join(["0", *(f"own_{other}()" for other in used)]),
        )
        links = rng.sample([*used, f"{name}_tie"], len(used) + 1)
        compiled = rng.choice([name, name, f"{name}_objects"])
        lines += (
            f"set(GIVEN {given})\n{rng.choice(GENERATORS).format(name, given)}",
            f"add_library({name}_tie STATIC {name}_tie.c)",
            f"add_library({compiled} {kind if compiled == name else 'OBJECT'} {source} {name}.h)",
            *[f"add_library({name} {kind} $<TARGET_OBJECTS:{compiled}>)"] * (compiled != name),
            f"target_compile_options({compiled} PRIVATE {' '.join(rng.sample(FLAGS, 3))})",
            f"target_link_libraries({name} {rng.choice(['PUBLIC', 'PRIVATE'])} {' '.join(links)})",
            rng.choice(INSTALLS).format(name),
        )
        if kind == "SHARED" and rng.random() < 0.5:
            lines.append(f"set_target_properties({name} PROPERTIES VERSION 2.{number} SOVERSION 2)")
        if kind in ("SHARED", "MODULE"):
            lines += (
                f"target_link_options({name} PRIVATE LINKER:{rng.choice(LINK_FLAGS)})",
                f"install(TARGETS {name} DESTINATION {rng.choice(['pk', 'pk/lib'])})",
            )
        linkable += [name] * (kind in ("SHARED", "STATIC"))
    extras = rng.sample(["numpy>=2", "packaging; os_name == 'nt'", "rich[jupyter]"], 2)
    metadata = f'[project]\nname = "pk"\nversion = "1.{seed}"\ndependencies = {extras}\n'
    files["pyproject.toml"] = build_system("scikit_build_core.build", SCIKIT_BUILD) + metadata
    return {**files, "CMakeLists.txt": "\n".join(lines) + "\n"}


def plain_wheel(source, folder):
    compilers = {"CC": str(plain_gcc()), "CXX": str(plain_gcc()).removesuffix("gcc") + "g++"}
    options = ("--no-deps", "--no-cache-dir", "--wheel-dir", folder)
    packages.tool("pip", "wheel", *options, source, env={**os.environ, **compilers})
    (wheel,) = folder.glob("*.whl")
    return wheel


def facts(wheel, site):
    """Everything by which two wheels of one project could differ to their users."""
    packages.unpack(wheel, site)
    found = {name: members(wheel)[name] for name in shipped(wheel) if "_cuda_loader" not in name}
    libraries = {name: re.search(r"lib(t\d)\.so", name) for name in found}
    for name, target in ((name, match[1]) for name, match in libraries.items() if match):
        # Of a library's copies we ship one, and the other names only lead to that.
        copies = (elf_in(wheel, other) for other in found if f"lib{target}.so" in other)
        library = max(copies, key=lambda copy: len(copy.exports))
        found[name] = (
            library.soname,
            [needed for needed in library.needed if needed.startswith("libt")],
            sorted(symbol for symbol in library.exports if symbol.startswith("own_")),
            packages.python(site, f"import ctypes; print(ctypes.CDLL('./{name}').own_{target}())"),
        )
    return {**found, "METADATA": packages.metadata(wheel).strip()}


@pytest.fixture(scope="module")
def ours(project):
    for seed in SEEDS:
        project.write(own_build(f"random{seed}", random_project(seed)))
    return project.package(*(f"random{seed}:wheel" for seed in SEEDS)).wheels


@pytest.mark.parametrize("seed", SEEDS)
def test_files_metadata_needs_exports_and_values_are_the_plain_backends(
    project, ours, tmp_path, seed
):
    (wheel,) = (wheel for wheel in ours if wheel.name.startswith(f"pk-1.{seed}-"))
    plain = plain_wheel(project.root / f"random{seed}", tmp_path)
    assert facts(wheel, tmp_path / "ours") == facts(plain, tmp_path / "plain")
