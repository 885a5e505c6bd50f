"""Every difference between the Pants releases that the plugin runs on.

Rules are written in the call-by-name style of Pants 2.25 and later. For 2.17, which has only
`Get`, each name here becomes a `Get` of its result type. So that both work, a rule takes one
request argument, a parallel branch that does real work is one rule, and no rule calls itself.
"""

from __future__ import annotations

import importlib
import typing
from collections.abc import Awaitable, Callable, Generator, Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from pants.backend.python.util_rules import pex, python_sources
from pants.backend.python.util_rules.interpreter_constraints import InterpreterConstraints
from pants.backend.python.util_rules.pex_from_targets import (
    PexFromTargetsRequest,
    RequirementsPexRequest,
)
from pants.base.specs import Specs
from pants.core.goals import test
from pants.engine import fs, target
from pants.engine import rules as engine
from pants.engine.addresses import Address, Addresses, UnparsedAddressInputs
from pants.engine.environment import EnvironmentName
from pants.engine.platform import Platform
from pants.engine.process import FallibleProcessResult, Process, ProcessExecutionEnvironment
from pants.engine.unions import UnionRule, union
from pants.source import source_root
from pants.version import PANTS_SEMVER

from pants_cuda.engine.compat.releases import check_release

check_release(PANTS_SEMVER.release)
MODERN = PANTS_SEMVER.release >= (2, 25)

try:
    from pants.core.environments.target_types import EnvironmentField as EnvironmentField
except ImportError:
    from pants.core.util_rules.environments import (  # type: ignore[no-redef, unused-ignore]
        EnvironmentField as EnvironmentField,
    )

_F = TypeVar("_F", bound=Callable[..., Any])
_T = TypeVar("_T")

collect_rules = engine.collect_rules
# What each `isolated_rule` needs registered beside it.
ISOLATING_UNIONS: list[UnionRule] = []
goal_rule: Callable[[_F], _F] = engine.goal_rule
# For a rule that only Pants calls, and whose `desc` it shows.
described_rule: Callable[..., Callable[[_F], _F]] = engine.rule


@cache
def _this_machine() -> ProcessExecutionEnvironment:
    """The environment of a process that runs here.

    It is made at its first use, so that a change of its arguments stops only our own goals.
    """
    settings = {
        "environment_name": None,
        "platform": Platform.create_for_localhost().value,
        "docker_image": None,
        "remote_execution": False,
        "remote_execution_extra_platform_properties": (),
    }
    newer: tuple[dict[str, object], ...] = (
        {"execute_in_workspace": False, "keep_sandboxes": "never"},
        {"execute_in_workspace": False},
    )
    for more in newer:
        try:
            return ProcessExecutionEnvironment(**settings, **more)
        except TypeError:
            continue
    return ProcessExecutionEnvironment(**settings)


if TYPE_CHECKING:

    def rule(function: _F) -> _F: ...
    def isolated_rule(function: _F) -> _F: ...
    def implicitly() -> dict[str, Any]: ...
    async def concurrently(branches: Iterable[Awaitable[_T]]) -> tuple[_T, ...]: ...

    add_prefix: Any
    addresses_from_specs: Any
    create_digest: Any
    create_pex: Any
    digest_subset_to_digest: Any
    digest_to_snapshot: Any
    execute_locally: Any
    execute_process: Any
    explicit_dependencies: Any
    find_interpreter: Any
    get_digest_contents: Any
    get_digest_entries: Any
    get_source_root: Any
    hydrate_sources: Any
    merge_digests: Any
    path_globs_to_digest: Any
    path_globs_to_paths: Any
    pex_from_targets: Any
    remove_prefix: Any
    requirements_pex: Any
    resolve_addresses: Any
    resolve_dependencies: Any
    resolve_source_paths: Any
    stripped_python_sources: Any
    targets_at: Any
    transitive_targets: Any
    unexpanded_targets: Any

elif MODERN:
    from pants.engine import intrinsics
    from pants.engine.internals import graph, specs_rules

    rule = isolated_rule = engine.rule
    implicitly = engine.implicitly
    concurrently = engine.concurrently

    add_prefix = intrinsics.add_prefix
    addresses_from_specs = specs_rules.resolve_addresses_from_specs
    create_digest = intrinsics.create_digest
    create_pex = pex.create_pex
    digest_subset_to_digest = intrinsics.digest_subset_to_digest
    digest_to_snapshot = intrinsics.digest_to_snapshot
    execute_process = intrinsics.execute_process
    explicit_dependencies = graph.determine_explicitly_provided_dependencies
    find_interpreter = pex.find_interpreter
    get_digest_contents = intrinsics.get_digest_contents
    get_digest_entries = intrinsics.get_digest_entries
    get_source_root = source_root.get_source_root
    hydrate_sources = graph.hydrate_sources
    merge_digests = intrinsics.merge_digests
    path_globs_to_digest = intrinsics.path_globs_to_digest
    path_globs_to_paths = intrinsics.path_globs_to_paths
    remove_prefix = intrinsics.remove_prefix
    resolve_addresses = graph.resolve_unparsed_address_inputs
    resolve_dependencies = graph.resolve_dependencies
    resolve_source_paths = graph.resolve_source_paths
    transitive_targets = graph.transitive_targets
    unexpanded_targets = graph.resolve_unexpanded_targets

    async def execute_locally(process: Process) -> FallibleProcessResult:
        here = _this_machine()
        return await execute_process(process, here)

    async def requirements_pex(address: Address) -> pex.Pex:
        request = RequirementsPexRequest((address,))
        return await create_pex(**implicitly({request: RequirementsPexRequest}))

    async def pex_from_targets(request: PexFromTargetsRequest) -> pex.Pex:
        return await create_pex(**implicitly({request: PexFromTargetsRequest}))

    async def targets_at(addresses: Addresses) -> target.Targets:
        return await graph.resolve_targets(**implicitly({addresses: Addresses}))

    async def stripped_python_sources(
        request: python_sources.PythonSourceFilesRequest,
    ) -> python_sources.StrippedPythonSourceFiles:
        sources = await python_sources.prepare_python_sources(request, **implicitly())
        return await python_sources.strip_python_sources(sources)

else:
    Get = engine.Get

    def implicitly():
        return {}

    def _by_name(result_type, request_type):
        # The rule visitor of 2.17 reads both types from this closure.
        async def call(request):
            return await Get(result_type, request_type, request)

        call.__annotations__["return"] = result_type
        return call

    def rule(function):
        hints = typing.get_type_hints(function)
        call = _by_name(hints.pop("return"), next(iter(hints.values())))
        call.rule = engine.rule(function).rule
        return call

    def isolated_rule(function):
        """A rule that sees none of its callers' parameters, for Pants's own rules to call.

        It is reached through a union. With a plain `Get` from deep in Pants's rules to ours, the
        solver of the rule graph is slower, and fails in some runs.
        """
        hints = typing.get_type_hints(function)
        door = union(type(f"Door_{function.__name__}", (), {}), in_scope_types=[EnvironmentName])
        call = _by_name(hints.pop("return"), door)
        call.rule = engine.rule(function).rule
        ISOLATING_UNIONS.append(UnionRule(door, next(iter(hints.values()))))
        return call

    class _Lockstep:
        """Advances coroutines together, since the engine waits only on a flat tuple of Gets."""

        def __init__(self, branches: Iterable[Any]) -> None:
            self.branches = list(branches)

        def __await__(self) -> Generator[Any, Any, tuple[Any, ...]]:
            results = {}
            replies = dict.fromkeys(range(len(self.branches)))
            try:
                while questions := self._advance(replies, results):
                    batches = [q if isinstance(q, tuple) else (q,) for q in questions.values()]
                    answers = iter((yield tuple(get for batch in batches for get in batch)))
                    replies = {}
                    for (index, question), batch in zip(questions.items(), batches):
                        reply = tuple(next(answers) for _ in batch)
                        replies[index] = reply if isinstance(question, tuple) else reply[0]
            finally:
                for branch in self.branches:
                    branch.close()
            return tuple(results[index] for index in range(len(self.branches)))

        def _advance(self, replies, results):
            questions = {}
            for index, reply in replies.items():
                try:
                    questions[index] = self.branches[index].send(reply)
                except StopIteration as finished:
                    results[index] = finished.value
            return questions

    async def concurrently(branches):
        return await _Lockstep(branches)

    add_prefix = _by_name(fs.Digest, fs.AddPrefix)
    addresses_from_specs = _by_name(Addresses, Specs)
    create_digest = _by_name(fs.Digest, fs.CreateDigest)
    create_pex = _by_name(pex.Pex, pex.PexRequest)
    digest_subset_to_digest = _by_name(fs.Digest, fs.DigestSubset)
    digest_to_snapshot = _by_name(fs.Snapshot, fs.Digest)
    execute_process = _by_name(FallibleProcessResult, Process)
    explicit_dependencies = _by_name(
        target.ExplicitlyProvidedDependencies, target.DependenciesRequest
    )
    find_interpreter = _by_name(pex.PythonExecutable, InterpreterConstraints)
    get_digest_contents = _by_name(fs.DigestContents, fs.Digest)
    get_digest_entries = _by_name(fs.DigestEntries, fs.Digest)
    get_source_root = _by_name(source_root.SourceRoot, source_root.SourceRootRequest)
    hydrate_sources = _by_name(target.HydratedSources, target.HydrateSourcesRequest)
    merge_digests = _by_name(fs.Digest, fs.MergeDigests)
    path_globs_to_digest = _by_name(fs.Digest, fs.PathGlobs)
    path_globs_to_paths = _by_name(fs.Paths, fs.PathGlobs)
    pex_from_targets = _by_name(pex.Pex, PexFromTargetsRequest)
    remove_prefix = _by_name(fs.Digest, fs.RemovePrefix)
    resolve_addresses = _by_name(Addresses, UnparsedAddressInputs)
    resolve_dependencies = _by_name(Addresses, target.DependenciesRequest)
    resolve_source_paths = _by_name(target.SourcesPaths, target.SourcesPathsRequest)
    stripped_python_sources = _by_name(
        python_sources.StrippedPythonSourceFiles, python_sources.PythonSourceFilesRequest
    )
    targets_at = _by_name(target.Targets, Addresses)
    transitive_targets = _by_name(target.TransitiveTargets, target.TransitiveTargetsRequest)
    unexpanded_targets = _by_name(target.UnexpandedTargets, Addresses)

    async def execute_locally(process: Process) -> FallibleProcessResult:
        here = _this_machine()
        return await Get(
            FallibleProcessResult, {process: Process, here: ProcessExecutionEnvironment}
        )

    async def requirements_pex(address: Address) -> pex.Pex:
        return await Get(pex.Pex, RequirementsPexRequest, RequirementsPexRequest((address,)))


ExplicitDependenciesRequest = getattr(
    target, "ExplicitlyProvidedDependenciesRequest", target.DependenciesRequest
)


def generator_field(generator: Any, field: Any) -> Any:
    """A field for the targets that it generates. 2.17 copies it, and so can't parametrize it."""
    return generator.register_plugin_field(field, **({"as_moved_field": True} if MODERN else {}))


def parse_toml(text: str) -> Any:
    # 2.17 runs on Python 3.9, and its own `toml` can't read TOML 1.0.
    return importlib.import_module("tomllib" if MODERN else "setuptools.extern.tomli").loads(text)


def parse_requirement(text: str) -> Any:
    # The `packaging` of 2.17 logs a dozen deprecation warnings when it parses one.
    package = "packaging" if MODERN else "pkg_resources.extern.packaging"
    return importlib.import_module(f"{package}.requirements").Requirement(text)


def constraints_of(field_set: Any, setup: Any) -> InterpreterConstraints:
    if hasattr(InterpreterConstraints, "create_from_field_sets"):
        return InterpreterConstraints.create_from_field_sets([field_set], setup)
    fields = [field_set.interpreter_constraints]
    return InterpreterConstraints.create_from_compatibility_fields(fields, setup)


def result_of_test(
    result: FallibleProcessResult, address: Address, output: Any, reports: fs.Snapshot
) -> test.TestResult:
    return test.TestResult.from_fallible_process_result(
        (result,) if MODERN else result, address, output, xml_results=reports
    )
