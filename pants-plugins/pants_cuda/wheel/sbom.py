"""The wheel's software bill of materials (PEP 770), in CycloneDX's format.

It has no time and no serial number, so that the same inputs still give the same bytes.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from pants_cuda.facts.lock import pypi_purl
from pants_cuda.metadata.spdx import canonical_expression
from pants_cuda.sandbox.hashing import sha256_of
from pants_cuda.wheel.contents import Contents
from pants_cuda.wheel.job import Component

SBOM_PATH = "sboms/pants-cuda.cdx.json"


def render_sbom(
    name: str, version: str, components: Sequence[Component], contents: Contents
) -> bytes:
    purl = pypi_purl(name, version)
    bundled = [component for component in components if component.license or component.paths]
    tools = [Component("pants-cuda", None), *(c for c in components if c not in bundled)]
    libraries = [
        {"bom-ref": f"bundled-{index}", **_describe(component, "library", contents)}
        for index, component in enumerate(bundled)
    ]
    wheel = {"type": "library", "bom-ref": purl, "name": name, "version": version, "purl": purl}
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "component": wheel,
            "tools": {"components": [_describe(tool, "application", contents) for tool in tools]},
        },
        "components": libraries,
        "dependencies": [{"ref": purl, "dependsOn": [item["bom-ref"] for item in libraries]}],
    }
    return f"{json.dumps(document, indent=1)}\n".encode()


def _describe(component: Component, kind: str, contents: Contents) -> dict[str, Any]:
    files = [
        {"type": "file", "name": path, "hashes": [_hash(contents.binaries[path].source)]}
        for path in component.paths
        if path in contents.binaries
    ]
    described = {
        "type": kind,
        "name": component.name,
        "version": component.version,
        "purl": component.purl or _generic_purl(component),
        "licenses": component.license and [{"expression": canonical_expression(component.license)}],
        "components": files,
    }
    return {key: value for key, value in described.items() if value}


def _generic_purl(component: Component) -> str:
    version = f"@{quote(component.version)}" if component.version else ""
    return f"pkg:generic/{quote(component.name.strip('/').replace('/', '-'), safe=':')}{version}"


def _hash(path: str) -> dict[str, str]:
    return {"alg": "SHA-256", "content": sha256_of(path)}
