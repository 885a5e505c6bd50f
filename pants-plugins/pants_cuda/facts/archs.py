"""Lists of GPU architectures, read from CMake's, PyTorch's and nvcc's spellings."""

from __future__ import annotations

import difflib
import functools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pants_cuda.errors import CudaError
from pants_cuda.facts.conditions import COMPARISONS
from pants_cuda.facts.sm import covers, sort_key
from pants_cuda.facts.toolkits import RENAMED_SMS, Toolkit, toolkits_with

MAX_CHARACTERS = 16_384

_ARCH = r"[1-9][0-9]{1,2}[af]?"
_DOTTED = r"[1-9][0-9]?\.[0-9][af]?"
_ENTRY = re.compile(
    r"(?:(?:-gencode|--generate-code)[=\s;,]\s*)?"
    r"arch=(?P<virtual>[^\s;,]*),\s*code="
    r"""(?P<codes>\[[^\][]*\]|\\?"[^"]*"|'[^']*'|[^\s;,]*)"""
    r"|[^\s;,]+"
)

# PyTorch's names. Each stands for these cubins, and for the PTX of the last.
_GENERATIONS = {
    "kepler": ("35",),
    "kepler+tesla": ("37",),
    "maxwell": ("50", "52"),
    "maxwell+tegra": ("53",),
    "pascal": ("60", "61"),
    "volta": ("70",),
    "volta+tegra": ("72",),
    "turing": ("75",),
    "ampere": ("80", "86"),
    "ampere+tegra": ("87",),
    "ada": ("89",),
    "hopper": ("90",),
    "blackwell": ("100", "103", "120", "121"),
    "blackwell+tegra": ("101", "110"),
}


@functools.total_ordering
@dataclass(frozen=True)
class CubinTarget:
    """One cubin: machine code for `real`, made from the PTX of `virtual`."""

    virtual: str
    real: str

    def __lt__(self, other: CubinTarget) -> bool:
        return (sort_key(self.virtual), sort_key(self.real)) < (
            sort_key(other.virtual),
            sort_key(other.real),
        )


@dataclass(frozen=True)
class Archs:
    """The cubins and the PTX that go into a binary."""

    cubins: tuple[CubinTarget, ...] = ()
    ptx: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # These reach cache keys, so every way to write one list must give one value.
        object.__setattr__(self, "cubins", tuple(sorted(set(self.cubins))))
        object.__setattr__(self, "ptx", _sorted(self.ptx))

    def __bool__(self) -> bool:
        return bool(self.cubins or self.ptx)

    @property
    def virtuals(self) -> tuple[str, ...]:
        """Every virtual architecture that is compiled, whether or not its PTX ships."""
        return _sorted([*self.ptx, *(code.virtual for code in self.cubins)])

    @property
    def sms(self) -> tuple[str, ...]:
        return _sorted(code.real for code in self.cubins)

    @property
    def numbers(self) -> tuple[int, ...]:
        return tuple(sorted({sort_key(arch)[0] for arch in (*self.virtuals, *self.sms)}))

    @property
    def spelling(self) -> str:
        """CMake's spelling, with nvcc's for what CMake can't say. It parses back to this value."""
        entries = []
        for virtual in self.virtuals:
            reals = [code.real for code in self.cubins if code.virtual == virtual]
            has_ptx = virtual in self.ptx
            if not reals:
                entries.append(f"{virtual}-virtual")
            elif reals == [virtual]:
                entries.append(virtual if has_ptx else f"{virtual}-real")
            else:
                codes = [f"sm_{real}" for real in reals] + [f"compute_{virtual}"] * has_ptx
                entries.append(f"arch=compute_{virtual},code=[{','.join(codes)}]")
        return ";".join(entries)

    @property
    def torch_spelling(self) -> str:
        """The nearest list for `TORCH_CUDA_ARCH_LIST`, which has no families and no PTX alone."""
        with_ptx = {arch.rstrip("f") for arch in self.ptx}
        return ";".join(
            re.sub(r"(?=\da?$)", ".", arch) + "+PTX" * (arch in with_ptx)
            for arch in _sorted((*with_ptx, *(sm.rstrip("f") for sm in self.sms)))
        )

    def gencode_flags(self, *, lto: bool = False) -> tuple[str, ...]:
        """nvcc's flags for this list. With `lto`, the machine code is left to the device link."""
        codes = ((c.virtual, f"lto_{c.virtual}" if lto else f"sm_{c.real}") for c in self.cubins)
        return (
            *(f"-gencode=arch=compute_{arch},code={code}" for arch, code in dict.fromkeys(codes)),
            *(f"-gencode=arch=compute_{arch},code=compute_{arch}" for arch in self.ptx),
        )

    def narrow(self, condition: Callable[[str], bool]) -> Archs:
        return Archs(
            tuple(code for code in self.cubins if condition(code.real)),
            tuple(arch for arch in self.ptx if condition(arch)),
        )

    def used_on(self, capability: tuple[int, int]) -> Archs:
        """What the driver picks from on such a GPU: the newest cubins that run, or else PTX."""
        cubins = _newest(sm for sm in self.sms if covers(sm, capability, ptx=False))
        if cubins:
            return Archs(tuple(code for code in self.cubins if code.real in cubins))
        return Archs(ptx=_newest(arch for arch in self.ptx if covers(arch, capability, ptx=True)))


def joined_archs(parts: Iterable[Archs]) -> Archs:
    lists = list(parts)
    return Archs(
        tuple(code for part in lists for code in part.cubins),
        tuple(arch for part in lists for arch in part.ptx),
    )


def parse_archs(value: str | Iterable[str | int | float], toolkit: Toolkit) -> Archs:
    text = value if isinstance(value, str) else ";".join(map(str, value))
    _check_size(text)
    entries = _ENTRY.finditer(_unwrap(text.lower()))
    archs = joined_archs(_read_entry(entry, toolkit) for entry in entries)
    if not archs:
        raise CudaError(f"{text!r} names no architecture. List some, as in '80-real;90'.")
    _check_one_cubin_per_sm(archs)
    return archs


def parse_only_archs(value: Iterable[str]) -> Callable[[str], bool]:
    """A test that an architecture passes every comparison and, if any are listed, is listed."""
    text = value if isinstance(value, str) else ";".join(map(str, value))
    _check_size(text)
    listed: set[str] = set()
    bounds: list[tuple[str, int]] = []
    for entry in _split(re.sub(r"(?<=[<>=])\s+", "", text.lower())):
        match = re.fullmatch(rf"([<>]=?|[=!]=)?(?:sm_|compute_)?({_ARCH}|{_DOTTED})", entry)
        if not match:
            raise CudaError(
                f"`{entry}` is neither an architecture nor a comparison. "
                "Write entries like '90a', '8.6', 'sm_90', '>=80' or '<100'."
            )
        comparison, arch = match[1], match[2].replace(".", "")
        number, suffix = sort_key(arch)
        if comparison and suffix:
            raise CudaError(
                f"`{entry}` compares a suffix. Write '{comparison}{number}' or '{arch}'."
            )
        if comparison:
            bounds.append((comparison, number))
        elif suffix and not toolkits_with(arch):
            raise CudaError(f"No CUDA release has `{entry}`. Did you mean '{number}'?")
        else:
            listed.add(arch)

    def allows(arch: str) -> bool:
        number = sort_key(arch)[0]
        # Code written for 90 builds for 90a too, while the reverse doesn't hold.
        if listed and not listed & {arch, str(number)}:
            return False
        return all(COMPARISONS[comparison](number, bound) for comparison, bound in bounds)

    return allows


def _read_entry(match: re.Match[str], toolkit: Toolkit) -> Archs:
    entry = match[0]
    if match["virtual"] is not None:
        return _read_gencode(entry, match["virtual"], match["codes"], toolkit)
    entry = entry.strip("\"'")
    if entry in ("all", "all-major"):
        return _everything(toolkit, majors_only=entry == "all-major")
    if entry in _GENERATIONS:
        sms = [sm for sm in _GENERATIONS[entry] if sm in toolkit.targets]
        if not sms:
            raise _unsupported(entry, _GENERATIONS[entry][0], toolkit)
        return Archs(tuple(CubinTarget(sm, sm) for sm in sms), () if "+" in entry else (sms[-1],))

    if found := re.fullmatch(rf"({_ARCH})(-real|-virtual|\+ptx)?", entry):
        cubin, ptx = found[2] != "-virtual", found[2] != "-real"
    elif found := (
        re.fullmatch(rf"({_DOTTED})(\+ptx)?", entry)
        or re.fullmatch(rf"sm_?({_ARCH})(\+ptx)?", entry)
    ):
        cubin, ptx = True, bool(found[2])
    elif found := re.fullmatch(rf"compute_({_ARCH})", entry):
        cubin, ptx = False, True
    else:
        raise _unreadable(entry)
    arch = _supported(entry, found[1].replace(".", ""), toolkit)
    return Archs((CubinTarget(arch, arch),) if cubin else (), (arch,) if ptx else ())


def _read_gencode(entry: str, virtual_name: str, codes: str, toolkit: Toolkit) -> Archs:
    found = re.fullmatch(rf"compute_({_ARCH})", virtual_name)
    names = _split(codes.strip("[]\\\"'"))
    if not found or not names:
        raise CudaError(f"Can't read `{entry}`. Write it like arch=compute_80,code=[sm_80,sm_86].")
    virtual = _supported(virtual_name, found[1], toolkit)
    cubins = []
    for name in names:
        if name == virtual_name:
            continue
        found = re.fullmatch(rf"sm_({_ARCH})", name)
        if name.startswith("lto_"):
            raise CudaError(
                f"`{name}` is not code for a GPU. List the SM, as in '{name[4:]}-real', and give"
                ' the targets `rdc=True` and nvcc_flags=["-dlto"].'
            )
        if not found:
            raise CudaError(
                f"`{name}` can't be made in `{entry}`. "
                f"After `code=`, list SMs such as sm_{virtual}, or {virtual_name} for the PTX."
            )
        real = _supported(name, found[1], toolkit)
        if not _can_serve(virtual, real):
            raise CudaError(
                f"In `{entry}`, the PTX of {virtual_name} can't be compiled for {name}. "
                f"Give that SM an entry of its own, '{real}-real'."
            )
        # From family PTX, nvcc makes a family cubin even when asked for a plain one.
        cubins.append(
            CubinTarget(virtual, f"{real}f" if virtual[-1] == "f" and real.isdigit() else real)
        )
    return Archs(tuple(cubins), (virtual,) if virtual_name in names else ())


def _can_serve(virtual: str, real: str) -> bool:
    if virtual.endswith("a"):
        return real == virtual
    return covers(virtual, divmod(sort_key(real)[0], 10), ptx=True)


def _everything(toolkit: Toolkit, *, majors_only: bool) -> Archs:
    """What nvcc's `-arch=all` and `-arch=all-major` make."""
    plain = [arch for arch in toolkit.targets if arch.isdigit()]
    majors = [arch for arch in plain if arch.endswith("0")]
    sms = [plain[0], *majors] if majors_only else plain
    return Archs(tuple(CubinTarget(sm, sm) for sm in sms), (majors[-1],))


def _check_one_cubin_per_sm(archs: Archs) -> None:
    # A plain and a family cubin fill the same place in a fatbin, and nvcc refuses the pair.
    seen: dict[str, CubinTarget] = {}
    for code in archs.cubins:
        first = seen.setdefault(code.real.rstrip("f"), code)
        if first != code:
            raise CudaError(
                f"sm_{first.real} from compute_{first.virtual} and sm_{code.real} from "
                f"compute_{code.virtual} are two cubins for the same GPUs. Keep one of them."
            )


def _supported(entry: str, arch: str, toolkit: Toolkit) -> str:
    if arch not in toolkit.targets:
        raise _unsupported(entry, arch, toolkit)
    return arch


def _unsupported(entry: str, arch: str, toolkit: Toolkit) -> CudaError:
    number, suffix = sort_key(arch)
    renamed = f"{RENAMED_SMS.get(number)}{suffix}"
    others = toolkits_with(arch)
    if renamed in toolkit.targets:
        advice = f"It calls that GPU `{renamed}`."
    elif not others:
        advice = "No release known to this plugin has it."
    elif others[0].version > toolkit.version:
        advice = f"It needs CUDA {others[0].label} or newer."
    else:
        advice = f"The last release to have it is CUDA {others[-1].label}."
    return CudaError(
        f"CUDA {toolkit.label} can't compile for `{entry}`. {advice} "
        f"Choose from {', '.join(toolkit.targets)}."
    )


def _unreadable(entry: str) -> CudaError:
    if entry in ("native", "auto", "-arch=native"):
        return CudaError(
            f"`{entry}` would make the wheel depend on the GPU of the build machine. "
            "List the SMs, as in '80-real;90', or use 'all-major'."
        )
    close = difflib.get_close_matches(entry[:40], [*_GENERATIONS, "all", "all-major"], n=1)
    return CudaError(
        f"`{entry}` is not an architecture. "
        + (f"Did you mean `{close[0]}`? " if close else "")
        + "Use CMake's spelling (80, 80-real, 80-virtual, all, all-major), PyTorch's (8.0, "
        "8.6+PTX, Hopper) or nvcc's (sm_80, compute_80, arch=compute_80,code=[sm_80,sm_86])."
    )


def _check_size(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise CudaError(
            f"The list of architectures has {len(text)} characters, and the limit is "
            f"{MAX_CHARACTERS}. Remove the repeats."
        )


def _unwrap(text: str) -> str:
    """Drop the brackets of a list that became a string on its way through a variable."""
    text = text.strip()
    return text[1:-1] if text.startswith("[") and text.endswith("]") else text


def _split(text: str) -> list[str]:
    return [word for word in re.split(r"[\s;,]", text) if word]


def _sorted(archs: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(archs), key=sort_key))


def _newest(archs: Iterable[str]) -> tuple[str, ...]:
    """Those with the highest number, such as both 90 and 90a."""
    ordered = _sorted(archs)
    return tuple(arch for arch in ordered if sort_key(arch)[0] == sort_key(ordered[-1])[0])
