"""Runs a coroutine of ours in the place of one of Pants's rules, where Pants has no union to join.

A plugin can add rules but not change one, so the rule is swapped as Pants hands its rules to the
engine. The engine must know every call that a rule may make, and is told ours and Pants's.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Awaitable, Callable, Mapping
from types import ModuleType
from typing import Any

from pants.engine.internals import scheduler
from pants.engine.internals.rule_visitor import collect_awaitables
from pants.util.ordered_set import FrozenOrderedSet

from pants_cuda.engine.compat.api import MODERN
from pants_cuda.engine.compat.patches import patch, warn_of_change

# It gets Pants's own rule, as a function of the request alone, and the request.
Wrapper = Callable[[Callable[[Any], Awaitable[Any]], Any], Awaitable[Any]]

_CALLS = "awaitables" if MODERN else "input_gets"


def _wrapped(rule: Any, wrapper: Wrapper) -> Any:
    @functools.wraps(rule.func)
    async def run(request: Any, *others: Any, **named: Any) -> Any:
        return await wrapper(lambda asked: rule.func(asked, *others, **named), request)

    calls = FrozenOrderedSet((*getattr(rule, _CALLS), *collect_awaitables(wrapper)))
    return dataclasses.replace(rule, func=run, **{_CALLS: calls})


def wrap_rules(wrappers: Mapping[tuple[ModuleType, str], Wrapper], ours: Any, without: str) -> bool:
    """Wraps the rules, each named by its module and function, and says whether it could.

    `ours` is any rule of the plugin. An engine that lacks it, like the one with which Pants
    installs plugins, is left alone. `without` says what is lost on a Pants that has changed.
    """
    found = {}
    for (module, name), wrapper in wrappers.items():
        rule = getattr(getattr(module, name, None), "rule", None)
        if not hasattr(rule, _CALLS):
            warn_of_change(name, without)
            return False
        found[rule] = wrapper

    def register(original: Any, rule_index: Any, union_membership: Any) -> Any:
        if ours.rule in rule_index.rules:
            rules = (_wrapped(r, found[r]) if r in found else r for r in rule_index.rules)
            rule_index = dataclasses.replace(rule_index, rules=FrozenOrderedSet(rules))
        return original(rule_index, union_membership)

    return patch(scheduler, "register_rules", ("rule_index", "union_membership"), register, without)
