"""Says how to pin what a build tried to download."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping

from pants_cuda.facts.sources import name_for, without_login


def _targets(files: Iterable[str], repositories: Mapping[str, str]) -> Iterator[dict[str, str]]:
    names: set[str] = set()
    wanted = [{"url": address} for address in sorted(set(files))]
    for address, rev in sorted(repositories.items()):
        wanted.append({"git": without_login(address), "rev": rev or "HEAD"})
    for fields in wanted:
        name = name_for(next(iter(fields.values())))
        names.add(name := f"{name}_{len(names)}" if name in names else name)
        yield {"name": name, **fields}


def how_to_pin(files: Iterable[str], repositories: Mapping[str, str]) -> str | None:
    """Advice with the targets that would pin these downloads.

    `repositories` has each address with its revision. None if nothing was asked for.
    """
    targets = list(_targets(files, repositories))
    lines = (", ".join(f"{key}={json.dumps(text)}" for key, text in t.items()) for t in targets)
    addresses = json.dumps([f":{target['name']}" for target in targets])
    pasted = "".join(f"    cuda_source({line})\n" for line in lines)
    advice = (
        f"Add this to the BUILD file:\n\n{pasted}\nThen add {addresses} to the field `downloads`,"
        " and run `pants cuda-lock` on each. Or turn that part of the project off."
    )
    return advice if targets else None
