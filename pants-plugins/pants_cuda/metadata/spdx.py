"""SPDX licence expressions, as `packaging` and PyPI read them."""

from __future__ import annotations

import re
from collections.abc import Iterable

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

from pants_cuda.errors import CudaError


def canonical_expression(text: str) -> str:
    try:
        return canonicalize_license_expression(text)
    except InvalidLicenseExpression:
        raise CudaError(
            f'{text!r} isn\'t an SPDX expression. Write one such as "BSD-3-Clause",'
            ' "MIT OR Apache-2.0" or "LicenseRef-Mine".'
        ) from None


def _terms(expression: str) -> list[str]:
    """The parts that all apply. AND binds more tightly than OR, so a choice stays in brackets."""
    terms, depth = [""], 0
    for token in re.split(r"([()]| AND | OR )", expression):
        depth += (token == "(") - (token == ")")
        if token == " OR " and not depth:
            return [f"({expression})"]
        if token == " AND " and not depth:
            terms.append("")
        else:
            terms[-1] += token
    return terms


def conjunction(own: str, others: Iterable[str]) -> str:
    """The expression for code under the project's own licence and under each of the others."""
    stated = _terms(own)
    more = {term for other in others for term in _terms(canonical_expression(other))} - {*stated}
    return " AND ".join((*stated, *sorted(more))) if more else own
