"""Says what a project's build chose, so that nothing is lost without a word."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping

from pants_cuda.backend.compile_line import instruction_sets
from pants_cuda.backend.compile_rules import AnsweredCall
from pants_cuda.backend.job import CompileCall, ShippedBinary
from pants_cuda.facts.archs import Archs
from pants_cuda.facts.sm import sort_key
from pants_cuda.sandbox.layout import from_sandbox_root


def describe_binaries(
    binaries: Iterable[ShippedBinary], calls: Mapping[str, CompileCall]
) -> Iterator[str]:
    for binary in binaries:
        words = (word for key in binary.compiles for word in calls[key].words)
        sets, count = dict.fromkeys(instruction_sets(words)), len(binary.compiles)
        facts = [f"{count} source{'s' * (count != 1)}", f"CPU: {' '.join(sets) or 'baseline'}"]
        facts += [f"SMs: {', '.join(binary.sms)}"] * bool(binary.sms)
        yield f"{binary.path}: {', '.join(facts)}"


def warn_of_missing_sms(binaries: Iterable[ShippedBinary], wanted: Archs) -> Iterator[str]:
    """Warns of the wheel's SMs that no binary has.

    One library may be for some SMs only, but the project as a whole should serve them all.
    """
    held = {sort_key(sm)[0] for binary in binaries for sm in binary.sms}
    if held and (missing := [str(number) for number in wanted.numbers if number not in held]):
        yield (
            f"The project chose its own SMs, and has no code for {', '.join(missing)} of the"
            " wheel's `archs`. If it reads a variable of its own, set that to {sms}."
        )


def replaced_sms(answers: Iterable[AnsweredCall]) -> Iterator[str]:
    changed = (a for a in answers if a.line.sm_entries and not a.has_own_archs)
    for entries, archs in dict.fromkeys((a.line.sm_entries, a.archs) for a in changed):
        own = sorted(set(re.findall(r"(?:^|_)(\d+[af]?)", " ".join(entries))), key=sort_key)
        yield (
            f"The project names the SMs {', '.join(own)}. For the wheel's `archs`,"
            f" {archs.spelling} is built in their place. keep_archs=True builds its own."
        )


def linked_as_shared(libraries: Iterable[str]) -> Iterator[str]:
    if names := ", ".join(libraries):
        yield (
            f"The project links {names} statically. The toolchain has no such archive, so the"
            " shared library is linked, and required from NVIDIA's wheel. `bundle_libs` ships it."
        )


def warn_of_failed_compiles(failed: Iterable[CompileCall]) -> Iterator[str]:
    """Warns of compiles that failed in a build that went on.

    A failed compile may be a probe, or a part that the wheel now lacks.
    """
    if sources := sorted({from_sandbox_root(posixpath.join(c.folder, c.source)) for c in failed}):
        yield f"These didn't compile, and the build went on without: {', '.join(sources)}."
