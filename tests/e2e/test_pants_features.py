"""What Pants users expect of any backend."""

import shutil

import pytest

from pants_cuda.engine.remote.shard_key import KNOWN_FIELDS
from support import packages
from support.git import git
from support.packages import members, sidecar_package
from support.project import PLUGIN_FOLDER, REPOSITORY, new_project


@pytest.fixture(scope="module")
def project(project):
    git(project.root, "init")
    project.write({".git/info/exclude": ".p*/\n.pants*\ndist/\n"})
    return project


def lines(project, *arguments):
    return project.run(*arguments).stdout.split()


def call(project, name, function, tmp_path):
    site = packages.unpack(project.package(f"src/{name}:wheel").wheel, tmp_path)
    code = f"import ctypes; print(ctypes.CDLL('{name}/lib{name}.so').{function}())"
    return int(packages.python(site, code))


def test_introspection_sees_through_includes_and_locks(project, tmp_path):
    user = '#include "util/twice.h"\nint four(void) { return twice(2); }\n'
    project.write(
        {
            **sidecar_package("user", {"use.c": user}),
            "src/util/BUILD": 'cuda_library(include_dirs=[".."])\n',
            "src/util/twice.h": "int twice(int);\n",
            "src/util/twice.c": "int twice(int x) { return 2 * x; }\n",
        }
    )
    assert lines(project, "dependencies", "src/user:lib") == ["src/util:util"]
    assert "src/user:wheel" in lines(project, "dependents", "--transitive", "src/util/twice.h")
    assert call(project, "user", "four", tmp_path) == 4

    changed = ("--changed-since=HEAD", "--changed-dependents=transitive", "list")
    for file in ("src/util/twice.h", "toolchains/cu131.lock"):
        git(project.root, "add", ".")
        git(project.root, "commit", "-m", "so far")
        assert lines(project, *changed) == []
        project.write({file: "int twice(int x);\n"})
        assert "src/user:wheel" in lines(project, *changed)
    (project.root / "toolchains/cu131.lock").unlink()


def test_a_header_under_a_condition_is_a_dependency_but_is_not_linked(project):
    host = '#if USE_CUDA\n#include "../gpu/k.cuh"\n#endif\nint host(void) { return 1; }\n'
    project.write(
        {
            **sidecar_package("cpu", {"host.c": host}, wheel={"toolchains": []}),
            "src/gpu/BUILD": "cuda_library()\n",
            "src/gpu/k.cuh": "",
            "src/gpu/k.cu": packages.KERNEL,
        }
    )
    assert lines(project, "dependencies", "src/cpu:lib") == ["src/gpu:gpu"]
    assert not [
        name for name in members(project.package("src/cpu:wheel").wheel) if "cudart" in name
    ]


def test_libraries_may_include_each_others_headers(project, tmp_path):
    project.write(
        {
            **sidecar_package(
                "ring",
                {"a.h": "#define A 1\n", "a.c": '#include "b/b.h"\nint a(void) { return b(); }\n'},
                library={"dependencies": ["./b"]},
            ),
            "src/ring/b/BUILD": "cuda_library()\n",
            "src/ring/b/b.h": "int b(void);\n",
            "src/ring/b/b.c": '#include "../a.h"\nint b(void) { return A; }\n',
        }
    )
    assert call(project, "ring", "a", tmp_path) == 1


def test_an_include_by_macro_takes_more_inputs(project, tmp_path):
    source = """
        #define TEXT(x) #x
        #define HEADER(name) TEXT(variants/name.h)
        #include HEADER(CHOICE)
        int value(void) { return VALUE; }
    """
    for value in (1, 2):
        sources = {"value.c": source, "variants/fast.h": f"#define VALUE {value}\n"}
        project.write(sidecar_package("macro", sources, library={"defines": ["CHOICE=fast"]}))
        assert call(project, "macro", "value", tmp_path) == value


def test_generated_sources_and_headers_are_compiled(project, tmp_path):
    generator = """
        shell_command(
            name="generate",
            command="echo '#define BASE 40' > base.h; echo 'int two(void) { return 2; }' > two.c",
            output_files=["base.h", "two.c"],
        )
    """
    source = '#include "base.h"\nint two(void);\nint answer(void) { return BASE + two(); }\n'
    library = {"dependencies": [":generate"]}
    project.write(sidecar_package("made", {"answer.c": source}, library=library, more=generator))
    assert call(project, "made", "answer", tmp_path) == 42


def test_parametrize_and_defaults(project):
    build = """
        __defaults__(all=dict(archs="90-real", defines=["N=1"]))
        cuda_shared_library(name="k", package="many", sources=["k.cu"])
        cuda_wheel(
            name="wheel",
            dependencies=[":k"],
            toolchains=parametrize(old=["toolchains:cu124"], new=["toolchains:cu131"]),
        )
    """
    sources = {"BUILD": build, "k.cu": "__global__ void k(int *out) { *out = N; }\n"}
    project.write(sidecar_package("many", sources))
    names = sorted(wheel.name.split("-")[1] for wheel in project.package("src/many:wheel").wheels)
    assert names == ["1.0+cu124", "1.0+cu131"]
    assert "cu124" in project.package("src/many:wheel@toolchains=old").wheel.name


def test_tailor_writes_a_library_for_files_that_no_target_has(project):
    project.write({"src/fresh/k.cu": "", "src/fresh/k.cuh": "", "src/docs/notes.txt": ""})
    project.run("--no-cuda-tailor", "tailor", "src/fresh::")
    assert not (project.root / "src/fresh/BUILD").exists()
    project.run("tailor", "src/fresh::", "src/docs::")
    assert "cuda_library(" in (project.root / "src/fresh/BUILD").read_text()
    assert not (project.root / "src/docs/BUILD").exists()
    assert lines(project, "list", "src/fresh/k.cuh") == ["src/fresh:cuda"]


def test_a_pants_without_our_hooks_warns_and_goes_on(tmp_path):
    plugin = f'pythonpath = ["{PLUGIN_FOLDER}", "{REPOSITORY}/tests/support"]'
    with new_project(tmp_path / "project", plugin=plugin) as project:
        app = 'pex_binary(name="app", dependencies=[":wheel"])'
        project.write(sidecar_package("new", {"k.c": "int f;"}, wheel={"toolchains": []}, more=app))
        backends = '--backend-packages=["changed_pants", "pants_cuda"]'
        fields = tmp_path / "fields"
        env = {"PROCESS_FIELDS": str(fields)}
        run = project.run("--no-pantsd", backends, "package", "src/new:wheel", env=env)
        assert "new/libnew.so" in members(run.wheel)
        refusal = project.refused("--no-pantsd", backends, "package", "src/new:app", env=env)
        assert "on this release of Pants it would not get src/new:wheel" in refusal.stderr
    for hook in ("write_digest", "_format_test_summary", "invalidate_files"):
        assert f"This Pants has changed `{hook}`" in run.stderr
    # A new field must be put in a shard's key, or be listed as having no effect on a result.
    assert set(fields.read_text().split()) - KNOWN_FIELDS == set()


def test_this_pants_has_all_our_hooks(project):
    assert "This Pants has changed" not in project.run("--no-pantsd", "list", "toolchains:").stderr


def test_two_wheels_with_one_path_are_refused_also_under_an_alias(project):
    build = """
        for n in (1, 2):
            cuda_shared_library(name=f"k{n}", sources=["k.c"], package="two", defines=[f"N={n}"])
            cuda_wheel(name=f"wheel{n}", dependencies=[f":k{n}"])
    """
    project.write(sidecar_package("two", {"BUILD": build, "k.c": "int n = N;"}))
    config = (project.root / "pants.toml").read_text()
    project.write({"pants.toml": f'{config}\n[cli.alias]\nship = "package"\n'})
    assert "would both be written to" in project.refused("ship", "src/two:").stderr


def test_tailor_at_the_root_writes_targets_that_find_each_other(tmp_path):
    with new_project(tmp_path) as project:
        shutil.rmtree(tmp_path / "toolchains")
        project.write(
            {"CMakeLists.txt": "", "pyproject.toml": "", "BUILD": 'target(name="native")'}
        )
        project.run("--no-pantsd", "tailor", "::")
        assert lines(project, "--no-pantsd", "dependencies", "//:wheel") == [
            "//:native1",
            "//:toolchain",
        ]
