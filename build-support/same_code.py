"""Compares two assembly files that gcc has made with `FLAGS`, function by function.

With them gcc inlines nothing and drops nothing that is called. So if a thinned text picks another
overload, specialization or layout anywhere, some function or table differs.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

# Otherwise gcc knows that a function can't throw only if it has compiled that one first.
FLAGS = ("-O0", "-fPIC", "-fnon-call-exceptions")

_DATA = r"(?:\t\.(?:string|ascii|long|quad|value|byte|zero)\t.*\n)+"
_FUNCTION = re.compile(r"(?ms)^\t\.type\t(\S+), @function\n(.*?)^\t\.size\t\1,")
_VARIABLE = re.compile(rf"(?m)^([A-Za-z_]\S*):\n({_DATA})")
_CONSTANT = re.compile(rf"(?m)^(\.LC\d+):\n({_DATA})")
_SAME_CONSTANT = re.compile(r"(?m)^\t\.set\t(\.LC\d+),(\.LC\d+)")
_LABEL = re.compile(r"\.L[A-Z]*\d+")
# gcc counts unnamed types and local statics through the whole text.
_COUNTED = re.compile(r"\d+\._anon_\d+|(?<=[\w$])\.\d+\b")
_NAME = re.compile(r"\b_Z[\w.$]+")


def _definitions(assembly: str) -> dict[str, str]:
    assembly = re.sub(r"(?m)^\t\.section\t.*\n", "", _COUNTED.sub("#", assembly))
    constants = dict(_CONSTANT.findall(assembly))
    constants.update((new, constants.get(old, "")) for new, old in _SAME_CONSTANT.findall(assembly))

    def with_own_labels(body: str) -> str:
        labels: dict[str, str] = {}
        return _LABEL.sub(
            lambda it: constants.get(it[0]) or labels.setdefault(it[0], f".L{len(labels)}"), body
        )

    found = (*_FUNCTION.findall(assembly), *_VARIABLE.findall(assembly))
    return {name: with_own_labels(body) for name, body in found}


def differences(whole: str, thin: str) -> Iterator[str]:
    """The thinned text may lack only what nothing in it uses, and no other file could."""
    every, kept = _definitions(whole), _definitions(thin)
    assert kept, "The assembly defines nothing."
    needed = {
        *re.findall(r"(?m)^\t\.globl\t(\S+)", whole),
        *re.findall(r"(?m)^_GLOBAL__sub_I_[\w.]+", whole),
        *_NAME.findall("".join(kept.values())),
    }
    yield from (f"{name} is missing" for name in sorted(needed & every.keys() - kept.keys()))
    yield from (f"{name} differs" for name, body in kept.items() if every.get(name) != body)
