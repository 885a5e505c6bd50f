"""Targets that depend on a `cuda_wheel`: PEXes, `run`, `repl` and Docker images."""

import json
import subprocess
import sys
import zipfile

import pytest
from packaging import tags

from pants_cuda.cli.launcher import installation_folder
from support.archives import write_archive
from support.packages import write_requirement
from support.project import VERSION
from support.projects import ARM, LINUX, SETUPTOOLS, WINDOWS, build_system, module_source

FLAT = {
    "BUILD": """
        python_sources(name="py", sources=["pk/__init__.py"])
        cuda_shared_library(name="lib", sources=["f.c"], package="pk", library_name="k")
        cuda_wheel(name="wheel", dependencies=[":py", ":lib"])
        cuda_wheel(name="rival", dependencies=[":py", ":lib"], local_version="other")

        python_source(name="main", source="main.py", dependencies=[":wheel"])
        pex_binary(name="app", entry_point="main.py", dependencies=[":wheel"])

        python_source(name="extra", source="pk/extra.py", dependencies=[":wheel"])
        pex_binary(name="within", entry_point="pk/extra.py")
        pex_binary(name="inherits", entry_point="pk/extra.py", inherit_path="fallback")
        pex_binary(name="both", entry_point="main.py", dependencies=[":rival"])
    """,
    "pyproject.toml": '[project]\nname = "pk"\nversion = "1.0"\n',
    "f.c": "int f(void) { return 42; }",
    "main.py": "import pk\nprint(pk.f())",
    "pk/__init__.py": """
        import ctypes
        import pathlib

        f = ctypes.CDLL(str(pathlib.Path(__file__).with_name("libk.so"))).f
    """,
    "pk/extra.py": "from pk import f\nprint(f() + 1)",
}
MANY = {
    "src/many/BUILD": f"""
        python_sources(name="py")
        cuda_extension(name="m", module="many.m", sources=["m.c"], cuda_libs=["cudart"])
        cuda_wheel(
            name="wheel", dependencies=[":py", ":m"], toolchains=["toolchains:cu131"],
            archs="90-real", cuda_runtime="pip", platforms=["{LINUX}", "{ARM}"],
            pythons=["3.11", "3.12", "3.13"],
        )
    """,
    "src/many/pyproject.toml": '[project]\nname = "many"\nversion = "2"\n',
    "src/many/__init__.py": "",
    "src/many/m.c": module_source(
        "m",
        "version()",
        "#include <cuda_runtime_api.h>\n"
        "static int version(void) { int v; cudaRuntimeGetVersion(&v); return v; }",
    ),
    "src/uses/main.py": "import many.m  # pants: no-infer-dep\nprint(many.m.value // 1000)",
}


def uses(fields):
    build = f"""
        python_sources(name="py", dependencies=["src/many:wheel"])
        files(name="platforms", sources=["*.json"])
        pex_binary(name="app", entry_point="main.py", {fields})
    """
    return {"src/uses/BUILD": build}


def complete_platform(minor, *platforms, system="linux"):
    """As `pex3 interpreter inspect --markers --tags` writes it."""
    abi = f"cp3{minor}"
    found = [
        *tags.cpython_tags((3, minor), [abi], platforms),
        *tags.compatible_tags((3, minor), abi, platforms),
    ]
    markers = {
        "python_version": f"3.{minor}",
        "python_full_version": f"3.{minor}.1",
        "sys_platform": system,
    }
    return json.dumps({"compatible_tags": list(map(str, found)), "marker_environment": markers})


def printed_by_pex(pex, tmp_path):
    env = {"PEX_ROOT": str(tmp_path / "pex-root")}
    done = subprocess.run([sys.executable, pex], cwd=tmp_path, env=env, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


def wheels_in(pex):
    with zipfile.ZipFile(pex) as archive:
        return sorted(json.loads(archive.read("PEX-INFO"))["distributions"])


@pytest.fixture(scope="module")
def project(project):
    project.write({**FLAT, **MANY, "src/uses/none.json": "{}"})
    return project


def test_a_pex_and_pants_run_have_the_native_code(project, tmp_path):
    project.run("package", "//:app", "//:within")
    assert printed_by_pex(project.root / "dist/app.pex", tmp_path) == "42"
    assert project.run("run", "//:app").stdout == "42\n"
    assert project.run("run", "//:main").stdout == "42\n"
    # A module that lies in the wheel's package, and isn't in the wheel.
    assert printed_by_pex(project.root / "dist/within.pex", tmp_path) == "43"
    assert project.run("run", "//:extra").stdout == "43\n"


def test_a_pex_without_requirements_still_has_the_wheel_and_starts(project, tmp_path):
    build = """
        python_sources(name="py", dependencies=["src/many:wheel"])
        pex_binary(name="app", entry_point="main.py", include_requirements=False)
    """
    project.write({"src/bare/BUILD": build, "src/bare/main.py": "import many; print('started')"})
    project.run("package", "src/bare:app")
    pex = project.root / "dist/src.bare/app.pex"
    assert wheels_in(pex) == [f"many-2+cu131-cp312-cp312-{LINUX}.whl"]
    assert printed_by_pex(pex, tmp_path) == "started"


def test_the_repl_has_it_too_though_the_sources_are_in_its_folder(project):
    typed = "import pk; print('value', pk.f())\n"
    assert "value 42" in project.run("repl", "//:main", typed=typed).stdout


def test_what_could_not_be_imported_is_refused(project):
    hidden = project.refused("package", "//:inherits").stderr
    assert "//:inherits, field `inherit_path`: with it, pk/extra.py could not be" in hidden
    both = project.refused("package", "//:both")
    assert "//:both, field `dependencies`" in both.stderr and "of one project" in both.stderr


def test_one_variant_is_built_and_finds_the_nvidia_wheel_that_it_requires(project, tmp_path):
    project.write(uses(""))
    run = project.run("package", "src/uses:app")
    ours, runtime = wheels_in(project.root / "dist/src.uses/app.pex")
    assert ours == f"many-2+cu131-cp312-cp312-{LINUX}.whl"
    assert runtime.startswith("nvidia_cuda_runtime-13.")
    assert set(run.ran("Audit and write")) <= {f"Audit and write {ours}"}
    assert printed_by_pex(project.root / "dist/src.uses/app.pex", tmp_path) == "13"
    assert project.run("run", "src/uses/main.py").stdout == "13\n"


def test_a_pex_for_other_platforms_gets_their_variants(project):
    project.write(
        {
            **uses('complete_platforms=[":platforms"]'),
            "src/uses/none.json": complete_platform(11, LINUX, "manylinux2014_x86_64"),
            "src/uses/arm.json": complete_platform(13, ARM, "manylinux2014_aarch64"),
        }
    )
    project.run("package", "src/uses:app")
    held = wheels_in(project.root / "dist/src.uses/app.pex")
    assert held[:2] == [
        f"many-2+cu131-cp311-cp311-{LINUX}.whl",
        f"many-2+cu131-cp313-cp313-{ARM}.whl",
    ]
    assert sorted("aarch64" in name for name in held[2:]) == [False, True]


@pytest.mark.parametrize(
    ("platform", "message"),
    [
        (complete_platform(14, LINUX), "src/many:wheel has no wheel for Python 3.14"),
        (complete_platform(12, WINDOWS, system="win32"), "has no wheel for windows on x86_64"),
        (complete_platform(12, "manylinux2014_x86_64"), "manylinux_2_28 or later"),
    ],
    ids=["python", "system", "glibc"],
)
def test_a_platform_with_no_variant_is_refused(project, platform, message):
    name = f"{len(platform)}.json"
    build = uses('complete_platforms=[":one"]')["src/uses/BUILD"]
    project.write(
        {
            "src/uses/BUILD": f'{build}    file(name="one", source="{name}")',
            f"src/uses/{name}": platform,
        }
    )
    error = project.refused("package", "src/uses:app").stderr
    assert "src/uses:app, field `" in error and message in error


def test_a_pinned_package_and_a_wheel_that_requires_it_share_a_pex(project, tmp_path):
    setup = 'setup(name="theirs", version="1.5", ext_modules=[Extension("theirs", ["m.c"])])'
    files = {
        "theirs/pyproject.toml": build_system("setuptools.build_meta", SETUPTOOLS),
        "theirs/setup.py": f"from setuptools import Extension, setup\n{setup}",
        "theirs/m.c": module_source("theirs", "7"),
    }
    write_archive(tmp_path / "theirs.tar.gz", files)
    project.write(
        {
            "third/BUILD": f"""
                cuda_source(name="source", url="{(tmp_path / "theirs.tar.gz").as_uri()}")
                cuda_project(name="native", origin=":source")
                cuda_wheel(name="wheel", dependencies=[":native"], pythons=["3.11", "3.12"])
            """,
            "src/ours/BUILD": """
                python_source(name="init", source="__init__.py")
                cuda_wheel(name="wheel", dependencies=[":init"])
                python_source(name="x", source="extra.py", dependencies=[":wheel", "third:wheel"])
                pex_binary(name="app", entry_point="extra.py")
            """,
            "src/ours/pyproject.toml": """
                [project]
                name = "ours"
                version = "1"
                dependencies = ["Theirs>=1"]
            """,
            "src/ours/__init__.py": "from theirs import value  # pants: no-infer-dep",
            "src/ours/extra.py": "import ours\nvalue = ours.value + 1\nprint(value)",
        }
    )
    project.run("cuda-lock", "third:source")
    run = project.run("package", "src/ours:app")
    assert printed_by_pex(project.root / "dist/src.ours/app.pex", tmp_path) == "8"
    assert "cp311" not in " ".join(run.processes)
    pyproject = project.root / "src/ours/pyproject.toml"
    project.write({pyproject: pyproject.read_text().replace(">=1", ">=2")})
    assert "the one that is built here is 1.5" in project.refused("package", "src/ours:app").stderr


def test_requirements_come_from_the_lock_file_and_choose_the_pytorch_release(project, tmp_path):
    """The PyTorch in the PEX is an empty stand-in. The wheel is built against the real one."""
    write_requirement(tmp_path, "torch", "2.11.0+empty")
    for version in ("1+empty", "2+empty"):
        write_requirement(tmp_path, "tiny_need", version)
    project.write(
        {
            "src/op/BUILD": """
                cuda_torch(name="old", version="2.11.0")
                cuda_torch(name="new", version="2.15.0")
                cuda_shared_library(name="lib", sources=["op.cpp"], package="op", torch_api="full")
                cuda_wheel(name="wheel", dependencies=[":lib"], torch=[":old", ":new"])
                pex_binary(name="app", dependencies=[":wheel"])
            """,
            "src/op/op.cpp": 'extern "C" int f() { return 1; }',
            "src/op/pyproject.toml": """
                [project]
                name = "op"
                version = "1"
                dependencies = ["tiny-need"]
                optional-dependencies.more = ["absent"]
            """,
            "lock.txt": "torch==2.11.0+empty",
        }
    )
    options = (
        *("--python-enable-resolves", "--python-resolves={'python-default': 'lock.txt'}"),
        *("--python-invalid-lockfile-behavior=ignore", "--no-python-resolves-generate-lockfiles"),
        f"--python-repos-find-links=['{tmp_path}']",
    )
    error = project.refused(*options, "package", "src/op:app").stderr
    assert "src/op:app, field `dependencies`" in error and "tiny-need" in error
    project.write({"lock.txt": "torch==2.11.0+empty\ntiny-need==1+empty"})
    project.run(*options, "package", "src/op:app")
    ours, *others = wheels_in(project.root / "dist/src.op/app.pex")
    assert ours.startswith("op-1+torch2.11")
    assert [name.split("-")[1] for name in others] == ["1+empty", "2.11.0+empty"]


def test_a_second_copy_of_the_project_in_a_pex_is_refused(project, tmp_path):
    write_requirement(tmp_path, "pk", "3+empty")
    build = """
        python_requirement(name="pk", requirements=["pk==3+empty"], modules=["unrelated"])
        pex_binary(name="app", dependencies=[":pk", "//:wheel"])
    """
    project.write({"twice/BUILD": build})
    links = f"--python-repos-find-links=['{tmp_path}']"
    error = project.refused(links, "package", "twice:app").stderr
    assert "would hold both pk-1.0-py3-none" in error and "pk-3+empty-py3-none-any.whl" in error


def test_a_docker_image_has_the_wheels_in_its_context(project, tmp_path):
    """No engine can run here, so the client is a stand-in that lists what it is given."""
    client, context = tmp_path / "docker", tmp_path / "context"
    listing = f'[ "$1" = -v ] || echo *.whl *.pex >> {context}'
    client.write_text(f"#!/bin/sh\n{listing}\necho Successfully built 0123\n")
    client.chmod(0o755)
    build = """
        docker_image(
            name="wheel", instructions=["FROM scratch", "COPY *.whl /"], dependencies=["//:wheel"]
        )
        docker_image(
            name="pex", instructions=["FROM scratch", "COPY app.pex /"], dependencies=["!!//:wheel"]
        )
    """
    project.write({"images/BUILD": build})
    options = ["--no-pantsd", "--backend-packages=+['pants.backend.docker']"]
    if VERSION == "2.17.1":
        # Its parser of Dockerfiles is locked for Pythons before 3.12.
        options += [f"--python-bootstrap-search-path=+['{installation_folder()}/python3.9/bin']"]
        options += ["--dockerfile-parser-interpreter-constraints=['CPython==3.9.*']"]
    project.run(*options, f"--docker-executable-search-paths=['{tmp_path}']", "package", "images:")
    assert sorted(context.read_text().splitlines()) == [
        "*.whl app.pex",
        f"pk-1.0-py3-none-{LINUX}.whl *.pex",
    ]
