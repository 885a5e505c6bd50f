"""Splits cicc at its bitcode, which holds a source's device code and none of its host code.

The back end is most of cicc's time. Keyed on the bitcode, it is reused after an edit to host code.
nvcc's own plan has no such step, so it is taken only for the toolkits and flags with which it has
given the PTX of a whole run. Adding `-nvvmir-library`, which that plan lacks, would change the PTX.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from pants_cuda.compile.nvcc.nvcc_plan import PTX, CiccStep
from pants_cuda.sandbox.layout import WORK

BITCODE = f"{WORK}/code.bc"

# Each flag of a whole run, with what the front end and the back end get for it.
_TRANSLATED = {
    "-m64": (("--m64",), ()),
    "-fast-math": ((), ("-fast-math",)),
    "-generate-line-info": (("--generate-line-info",), ("-generate-line-info",)),
}
_PRECISION = {"-ftz": "-ftz", "-prec_div": "-prec-div", "-prec_sqrt": "-prec-sqrt", "-fmad": "-fma"}
_DIAGNOSTIC = r"--diag_(suppress|warning|error|remark)"
_FRONT_WITH_VALUE = re.compile(
    rf"{_DIAGNOSTIC}|--(orig_src|include|module_id|gen_c|stub|gen_device)_file_name"
)
_FRONT = re.compile(
    rf"({_DIAGNOSTIC}|--gnu_version|--orig_src_path_name)=.*|--c\+\+\d\d|-tused"
    r"|--(static-host-stub|device-hidden-visibility|display_error_number|allow_managed|simt-only"
    r"|no-version-ident|extended-lambda|relaxed_constexpr|gen_div_approx_ftz|device-c|force-llp64"
    r"|unsigned_chars|unsigned_wchar_t|arm_cross_compiler)"
)
_ERROR = re.compile(r"\berror( #[\w-]+)? ?:|errors? detected", re.IGNORECASE)
# From here on threads are scheduled independently, which PTX for an older SM doesn't allow for.
_VOLTA = 70


class CiccHalves(NamedTuple):
    front: tuple[str, ...]  # Writes `BITCODE` and the host's stubs.
    back: tuple[str, ...]  # Writes `PTX`.

    @property
    def records_lines(self) -> bool:
        return "-generate-line-info" in self.back


def halves_of(device: CiccStep) -> CiccHalves | None:
    """The commands of cicc's front end and back end.

    None if cicc has a flag that might mean something else to its halves.
    """
    program, *rest = device.argv
    front, back = [program, "-lgenfe", "--emit-llvm-bc"], [program, "-libnvvm"]
    words = iter(rest)
    for word in words:
        name, _, value = word.partition("=")
        if word == "-arch":
            front += ("--nv_arch", next(words))
            back.append(f"-arch={device.arch}")
        elif word == "-o":
            next(words)
        elif word in _TRANSLATED:
            front += _TRANSLATED[word][0]
            back += _TRANSLATED[word][1]
        elif name in _PRECISION and value in ("0", "1"):
            back.append(f"{_PRECISION[name]}={value}")
        elif _FRONT_WITH_VALUE.fullmatch(word):
            front += (word, next(words))
        elif word == device.input or _FRONT.fullmatch(word):
            front.append(word)
        else:
            return None
    return CiccHalves((*front, "-o", BITCODE), (*back, BITCODE, "-o", PTX))


def reports_error(printed: str) -> bool:
    """Whether cicc printed an error. A half can end with status 0 after an error."""
    return bool(_ERROR.search(printed))


def may_share_ptx(older: CiccStep, newer: CiccStep) -> bool:
    """Whether the PTX that is made for one is sound for the other, given the same bitcode."""
    first, second = (device.arch.removeprefix("compute_") for device in (older, newer))
    if not (first.isdigit() and second.isdigit()):
        return False
    return int(first) < int(second) and not int(first) < _VOLTA <= int(second)
