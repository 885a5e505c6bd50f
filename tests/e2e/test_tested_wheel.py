"""Which wheel `pants test` takes for a version from git, and how it gets its requirements."""

import textwrap

import pytest

from support.git import commit, git
from support.gpu_project import PYTEST_CONFIG, pytest_requirements
from support.loopback import broken_server
from support.packages import members, sidecar_package
from support.project import new_project
from support.projects import SETUPTOOLS, build_system, module_source, own_build


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with new_project(tmp_path_factory.mktemp("project"), config=PYTEST_CONFIG) as project:
        git(project.root, "init")
        project.write({**pytest_requirements(), ".git/info/exclude": ".p*/\n.pants*\ndist/\n"})
        yield project


def write_package(project, name, pyproject):
    sources = {"k.c": "int f;", "pyproject.toml": pyproject, "test_it.py": "def test_it(): pass"}
    more = 'python_tests(name="tests", cuda_wheel=":wheel")'
    project.write(sidecar_package(name, sources, wheel={"toolchains": []}, more=more))


def test_the_version_follows_the_projects_own_tags_and_no_older_wheel_is_tested(project):
    pyproject = """
        [project]
        name = "tagged"
        dynamic = ["version"]
        [tool.setuptools_scm]
        root = "../.."
        git_describe_command = "git describe --dirty --tags --long --match pk-v*"
        write_to = "src/tagged/_version.py"
    """
    write_package(project, "tagged", pyproject)
    commit(project.root, "pk-v1.2.3")
    released = project.package("src/tagged:wheel").wheel
    assert released.name.startswith("tagged-1.2.3-")
    assert b"version = '1.2.3'" in members(released)["tagged/_version.py"]

    commit(project.root, "docs-v9.0.0")
    test = ("--cuda-test-from=dist", "test", "src/tagged:tests")
    assert "has no wheel of tagged 1.2.4.dev1+g" in project.refused(*test).stderr
    assert project.package("src/tagged:wheel").wheel.name.startswith("tagged-1.2.4.dev1+g")
    assert "Testing dist/tagged-1.2.4.dev1+g" in project.run(*test).stderr


def test_a_projects_backend_gets_its_version_from_git_and_its_wheel_is_tested_unbuilt(project):
    pyproject = """
        [project]
        name = "own"
        dynamic = ["version"]
        [tool.setuptools]
        packages = ["own"]
        ext-modules = [{ name = "own.m", sources = ["m.c"] }]
        [tool.setuptools_scm]
        root = ".."
    """
    system = build_system("setuptools.build_meta", SETUPTOOLS, "setuptools-scm==9.2.2")
    files = {
        "pyproject.toml": system + textwrap.dedent(pyproject),
        "m.c": module_source("m", 7),
        **dict.fromkeys(("own/__init__.py", "own/tracked.txt"), ""),
        "tests/BUILD": 'python_tests(cuda_wheel="own:wheel")',
        "tests/test_it.py": "def test_it(): assert __import__('own.m').m.value == 7",
    }
    project.write(own_build("own", files))
    commit(project.root, "v10.1")
    wheel = project.package("own:wheel").wheel
    assert wheel.name.startswith("own-10.1-cp312") and "own/tracked.txt" in members(wheel)
    # A build would now fail.
    project.write({"own/BUILD": own_build("own", {}, fields='env={"CC": "false"}')["own/BUILD"]})
    git(project.root, "update-index", "--assume-unchanged", "own/BUILD")
    run = project.run("--cuda-test-from=dist", "test", "own/tests:")
    assert "Testing dist/own-10.1" in run.stderr and not run.ran("Run the build", "Fetch")


def test_a_requirement_that_cannot_be_fetched_shows_no_token(project):
    with broken_server(b"HTTP/1.0 404 Not Found\r\n\r\n") as host:
        requirement = f"absent @ http://{host}/s3cret-token/a.zip"
        pyproject = f'[project]\nname = "leak"\nversion = "1"\ndependencies = ["{requirement}"]'
        write_package(project, "leak", pyproject)
        refusal = project.refused("test", "src/leak:tests").stderr
    assert "which could not be fetched" in refusal and "s3cret" not in refusal, refusal


def test_tests_get_the_wheels_that_they_depend_on_even_in_one_batch(project):
    """`upper` requires `lower`, which no index has, and leaves a module of its package out."""
    opens = "import ctypes, os\nf = ctypes.CDLL(os.path.dirname(__file__) + '/lib{}.so').f"
    for name, value, requires in (("lower", 1, []), ("upper", 2, ["lower>=1"])):
        sources = {
            "k.c": f"int f(void) {{ return {value}; }}",
            "__init__.py": opens.format(name),
            "pyproject.toml": f'[project]\nname="{name}"\nversion="1"\ndependencies={requires}',
        }
        project.write(sidecar_package(name, sources, wheel={"toolchains": []}))
    batch = 'python_tests(batch_compatibility_tag="both"'
    project.write(
        {
            "src/upper/more/BUILD": f"""
                python_sources(name="python", dependencies=["src/upper:wheel", "src/lower:wheel"])
                {batch})
            """,
            "src/upper/more/add.py": "import lower, upper\nprint(total := lower.f() + upper.f())",
            "src/upper/more/test_add.py": """
                from upper.more.add import total
                def test(): assert total == 3
            """,
            "tests/low/BUILD": f'{batch}, dependencies=["src/lower:wheel"])',
            "tests/low/test_low.py": "import lower\ndef test(): assert lower.f() == 1",
        }
    )
    run = project.run("test", "--output=all", "src/upper/more:", "tests/low:")
    assert "2 passed" in run.stderr
    assert project.run("run", "src/upper/more/add.py").stdout == "3\n"
