"""The shape of the plugin: which folder may import which, as docs/architecture.md lays it out."""

import ast
import graphlib
from collections import Counter
from pathlib import Path

import pytest

import pants_cuda

PACKAGE = Path(pants_cuda.__file__).parent
FLOORS = (
    "errors",
    "facts sandbox",
    "model fetch binaries loader",
    "engine",
    "targets",
    "graph metadata toolchain",
    "plan compile",
    "link",
    "backend",
    "matrix",
    "wheel programs",
    "dependents",
    "goals testing",
    "register cli",
)
FLOOR = {room: number for number, rooms in enumerate(FLOORS) for room in rooms.split()}
MODULES = {
    path.relative_to(PACKAGE): ast.parse(path.read_bytes())
    for path in PACKAGE.rglob("*.py")
    if path != PACKAGE / "__init__.py"
}


def room_of(path):
    return path.parts[0].removesuffix(".py")


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "Imports are absolute."
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def circle_in(modules):
    """Modules that import each other in a circle, as `a -> b -> a`, or None."""
    trees = {
        ("pants_cuda", *path.with_suffix("").parts[: -1 if path.stem == "__init__" else None]): tree
        for path, tree in modules.items()
    }
    graph = graphlib.TopologicalSorter()
    for module, tree in trees.items():
        for name in map(tuple, imports(tree)):
            # The last part is a module, or something that a module defines.
            graph.add(name if name in trees else name[:-1], module)
    try:
        graph.prepare()
    except graphlib.CycleError as error:
        return " -> ".join(".".join(module[1:]) for module in error.args[1])
    return None


def test_no_modules_import_each_other_in_a_circle():
    assert circle_in(MODULES) is None


@pytest.mark.parametrize(
    "closing",
    [
        "import pants_cuda.room.a",
        "from pants_cuda.room import a",
        "if TYPE_CHECKING:\n    from pants_cuda.room.a import A",
        "def late():\n    from pants_cuda.room.a import A",
    ],
)
def test_a_circle_is_found_however_it_is_closed(closing):
    sources = {
        "room/a.py": "from pants_cuda.room.b import B",
        "room/b/__init__.py": "from pants_cuda.room import c",
        "room/c.py": "",
    }
    modules = {Path(path): ast.parse(text) for path, text in sources.items()}
    assert circle_in(modules) is None
    circle = circle_in({**modules, Path("room/c.py"): ast.parse(closing)})
    assert all(f"room.{a} -> room.{b}" in circle for a, b in ("ab", "bc", "ca"))


def test_a_folder_imports_only_from_the_floors_below_it():
    wrong = [
        f"{path} imports {'.'.join(name)}"
        for path, tree in MODULES.items()
        for name in imports(tree)
        if name[0] == "pants_cuda"
        and name[1] != room_of(path)
        and FLOOR[name[1]] >= FLOOR[room_of(path)]
    ]
    assert wrong == []


def test_nothing_below_the_engine_imports_pants():
    users = {
        room_of(p) for p, tree in MODULES.items() if any(n[0] == "pants" for n in imports(tree))
    }
    assert min(FLOOR[room] for room in users) == FLOOR["engine"]


def test_only_the_engine_makes_a_process():
    makers = {
        room_of(path)
        for path, tree in MODULES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "Process"
    }
    assert makers == {"engine"}


def importers_of(*prefixes):
    """The files that import one of these dotted names, or anything in it."""
    return {
        path
        for path, tree in MODULES.items()
        for name in imports(tree)
        if any(f"{'.'.join(name)}.".startswith(f"{prefix}.") for prefix in prefixes)
    }


def changes_pants(tree):
    """Whether it assigns to, or deletes, an attribute of something imported from Pants."""
    theirs = {
        alias.asname or alias.name.partition(".")[0]
        for node in ast.walk(tree)
        if isinstance(node, (ast.Import, ast.ImportFrom))
        for alias in node.names
        if getattr(node, "module", alias.name).partition(".")[0] == "pants"
    }
    changed = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
            changed.append(node.value)
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("setattr", "delattr"):
            changed.append(node.args[0])
    return any(ast.unparse(owner).partition(".")[0] in theirs for owner in changed)


def test_every_patch_of_pants_is_in_compat():
    means = ("pants_cuda.engine.compat.patches", "pants.engine.internals.scheduler", "gc")
    patchers = importers_of(*means) | {p for p, tree in MODULES.items() if changes_pants(tree)}
    assert {str(path.parent) for path in patchers} == {"engine/compat"}
    assert changes_pants(ast.parse("from pants.engine import fs\nfs.Workspace.write_digest = f"))


def test_only_metadata_parses_pyproject_toml():
    parsers = importers_of("tomli", "tomllib", "pants_cuda.engine.compat.api.parse_toml")
    assert set(map(room_of, parsers)) == {"metadata"}


def test_the_top_of_the_package_holds_only_its_entrance():
    assert {path.stem for path in PACKAGE.glob("*.py")} == {"__init__", "errors", "register"}


def test_no_two_classes_share_a_name():
    classes = (
        node for tree in MODULES.values() for node in tree.body if isinstance(node, ast.ClassDef)
    )
    names = Counter(node.name for node in classes if not node.name.startswith("_"))
    assert [name for name, count in names.items() if count > 1] == []


def test_a_coroutine_is_defined_before_any_rule_that_could_await_it():
    """Pants reads a rule's calls as the rule is defined, and fails on a later one only when run."""
    late = []
    for path, tree in MODULES.items():
        coroutines = [node for node in tree.body if isinstance(node, ast.AsyncFunctionDef)]
        for index, caller in enumerate(coroutines):
            calls = {ast.unparse(n.func) for n in ast.walk(caller) if isinstance(n, ast.Call)}
            late += (f"{path}: {c.name}" for c in coroutines[index + 1 :] if c.name in calls)
    assert late == []
