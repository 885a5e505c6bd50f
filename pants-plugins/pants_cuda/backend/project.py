"""One run of a project's own build, and what its target's fields say for that."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from pants.engine.target import Target

from pants_cuda.backend import paths
from pants_cuda.errors import CudaError, blaming
from pants_cuda.facts.archs import Archs
from pants_cuda.facts.cuda_libs import USUAL_LIBS, libs_named
from pants_cuda.facts.pythons import Python
from pants_cuda.facts.sm import sort_key
from pants_cuda.metadata.rules import ProjectRequest
from pants_cuda.model.binary import Binary, PlannedProject
from pants_cuda.model.dependency import Headers
from pants_cuda.model.variant import Variant
from pants_cuda.plan.locked_dependency import locked_dependency
from pants_cuda.plan.when import holds
from pants_cuda.targets import project as fields

_DECIDED_BY_THE_WHEEL = re.compile(
    r"-D(CMAKE_(TOOLCHAIN_FILE|SYSROOT|SYSTEM_NAME|MAKE_PROGRAM|INSTALL_PREFIX"
    r"|(C|CXX|CUDA|CUDA_HOST)_COMPILER))[:=]|(-[SBPAT]|--toolchain|--preset|--install-prefix)"
)


@dataclass(frozen=True)
class ProjectBuild:
    target: Target
    planned: PlannedProject
    metadata: ProjectRequest  # With no label, so that wheels which differ in that share this.
    gives_metadata: bool
    # Whether no other part of its wheel could be what `archs`, or `torch`, is there for.
    only_user_of_cuda: bool
    only_user_of_torch: bool

    @property
    def address(self) -> str:
        return str(self.target.address)

    @property
    def folder(self) -> str:
        return str(self.target.folder)

    @property
    def is_cmake(self) -> bool:
        return isinstance(self.target, fields.CudaCMakeProject)

    @property
    def pattern(self) -> Binary:
        return self.planned.binary

    @property
    def variant(self) -> Variant:
        return self.planned.variant

    @property
    def python(self) -> Python:
        assert self.variant.python
        return self.variant.python

    @property
    def archs(self) -> Archs:
        return next((archs for _, archs in self.variant.toolchains), Archs())

    def label(self, *more: str) -> str:
        torch = self.variant.torch if self.pattern.torch_api else None
        return replace(self.pattern, torch_label=torch.label if torch else None).label(*more)

    @property
    def where(self) -> str:
        return f"{self.address} ({self.label(f'Python {self.python.name}')})"

    @property
    def keeps_archs(self) -> bool:
        return bool(self.target[fields.KeepArchsField].value)

    @property
    def how_to_see_torch(self) -> str:
        api = ', and set torch_api="full"' * self.is_cmake
        return f"Name a cuda_torch in the wheel's field `torch`{api}."

    @property
    def cuda_libs(self) -> tuple[str, ...]:
        """The libraries whose headers the build gets.

        To a build a toolkit is one tree, with the headers of all its usual libraries.
        """
        toolchain = self.pattern.toolchain
        if toolchain is None:
            return ()
        usual = (lib.name for lib in USUAL_LIBS)
        had = (name for name in usual if toolchain.installed or toolchain.find(f"lib/{name}"))
        return tuple(lib.name for lib in libs_named((*had, *self.planned.cuda_libs)))

    @property
    def locked_headers(self) -> list[Headers]:
        platform = self.variant.platform
        return [locked_dependency(node, platform).headers[0] for node in self.planned.locked]

    def setting(self, field: Any) -> tuple[Any, ...]:
        """A field's value, with what `conditional` adds to it."""
        context = (self.variant, self.pattern.toolchain, self.archs, self.variant.cpu)
        conditional = self.target[fields.ProjectConditionalField].value or ()
        added = (
            dict(more).get(field.alias, ()) for when, more in conditional if holds(when, *context)
        )
        return sum(added, self.target.get(field).value or ())

    def _filled(self, text: str) -> str:
        toolchain, archs = self.pattern.toolchain, self.archs
        values = {
            "source": posixpath.normpath(f"{paths.REPOSITORY}/{self.folder}"),
            "sms": ";".join(sorted({*archs.sms, *archs.ptx}, key=sort_key)),
            "archs": archs.spelling,
            "cuda": toolchain.toolkit.tag if toolchain else "",
        }
        for name, value in values.items():
            if f"{{{name}}}" in text and not value:
                field = "archs" if toolchain else "toolchains"
                raise CudaError(f"{text!r} needs the wheel's field `{field}`. Set it.")
            text = text.replace(f"{{{name}}}", value)
        return text

    def texts(self, field: Any) -> dict[str, tuple[str, ...]]:
        """`env` or `config_settings`, filled in. A conditional value replaces the plain one."""
        with blaming(self.address, field.alias):
            return {name: tuple(map(self._filled, texts)) for name, texts in self.setting(field)}

    @property
    def cmake_arguments(self) -> list[str]:
        with blaming(self.address, "cmake_args"):
            return list(map(self._filled, _cmake_options(self.setting(fields.CMakeArgsField))))


def _cmake_options(given: Iterable[str]) -> Iterator[str]:
    words = iter(given)
    for word in words:
        if word in ("-D", "-U", "-G", "-C"):
            word += next(words, "")
        if match := _DECIDED_BY_THE_WHEEL.match(word):
            raise CudaError(
                f"{word!r} sets {match[1] or match[4]}, which the wheel's `toolchains` and"
                " `platforms` decide. Remove it."
            )
        if not word.startswith("-"):
            raise CudaError(f"{word!r} is not an option of CMake's. Write one like -DNAME=value.")
        # The fields `install` and `skip_commands` count on Ninja.
        if not word.startswith("-G"):
            yield word
