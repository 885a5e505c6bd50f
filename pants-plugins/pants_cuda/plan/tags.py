"""Which wheels a list of Pythons calls for, and what marks their versions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pants_cuda.errors import CudaError
from pants_cuda.facts.pythons import Python
from pants_cuda.facts.toolkits import Toolkit
from pants_cuda.model.binary import Extension


class Tags(NamedTuple):
    python: str
    abi: str


def tags_for(extensions: Sequence[Extension], python: Python) -> Tags:
    if not extensions:
        return Tags("py3", "none")
    if all(extension.abi3 for extension in extensions):
        return Tags(f"cp3{max(extension.python.minor for extension in extensions)}", "abi3")
    return Tags(f"cp3{python.minor}", f"cp{python.digits}")


def narrowest(choices: Iterable[Tags]) -> Tags:
    """The tags of a wheel whose parts, all built for one Python, have these."""

    def rank(tags: Tags) -> tuple[int, int]:
        return {"none": 0, "abi3": 1}.get(tags.abi, 2), int(tags.python[len("cp3") :] or 0)

    return max(choices, key=rank)


def serves(tags: Tags, python: Python) -> bool:
    if tags.abi == "abi3":
        return not python.free_threaded and python.minor >= int(tags.python[len("cp3") :])
    return tags.abi in ("none", f"cp{python.digits}")


def local_version(
    field: str | None,
    toolkits: Sequence[Toolkit],
    cpu: str | None,
    torch: str | None = None,
    *,
    tied_to_torch: bool = False,
) -> str | None:
    only = toolkits[0].tag if len(toolkits) == 1 else None
    if field is None:
        label = (f"cu{only}" if only else "") + (f"torch{torch}" if tied_to_torch else "")
        return ".".join(filter(None, (label, cpu))) or None
    majors = {str(toolkit.major) for toolkit in toolkits}
    if "{cuda_major}" in field and len(majors) != 1:
        raise CudaError("{cuda_major} needs toolchains of one major. Spell it out.")
    if "{torch}" in field and torch is None:
        raise CudaError("{torch} needs a wheel that is built against PyTorch. Remove it.")
    field = field.replace("{cuda_major}", "".join(majors)).replace("{torch}", torch or "")
    if "{cuda}" in field and not only:
        raise CudaError(
            f"{{cuda}} needs one toolchain, and there are {len(toolkits)}. Spell it out."
        )
    return field.replace("{cuda}", only or "").replace("{cpu}", cpu or "baseline") or None
