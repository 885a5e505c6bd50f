"""PyTorch extensions, beside `torch.utils.cpp_extension`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import sdists
import subjects
from bench import Bench
from cpp_extension import RELEASE, build_ext, ccache_hits
from pants_cuda.cli.packages import known_packages
from results import Row
from subjects import Subject

RELEASES = (RELEASE, "2.14.0")
FOUR_SMS = "75-real;80-real;86-real;90-real"
PLAIN, CCACHE = "cpp_extension", "with ccache"
_BINDING = """\
#include <torch/extension.h>
#include "launch.h"
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("scale", [](at::Tensor x) { work_scale(x.data_ptr<float>(), x.size(0)); });
}
"""
# The usual shape of a small extension: a light kernel, under all of PyTorch's headers.
_LIGHT_KERNEL = """\
#include <torch/extension.h>
template <typename T> __global__ void {name}_kernel(const T *x, T *y, long n) {{
  long i = blockIdx.x * (long)blockDim.x + threadIdx.x;
  if (i < n) y[i] = T({name}f(float(x[i])));
}}
torch::Tensor run_{name}(torch::Tensor x) {{
  auto y = torch::empty_like(x);
  AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.scalar_type(), "{name}", [&] {{
    {name}_kernel<<<(x.numel() + 255) / 256, 256>>>(
        x.data_ptr<scalar_t>(), y.data_ptr<scalar_t>(), x.numel());
  }});
  return y;
}}
"""
_LIGHT_BINDING = """\
torch::Tensor run_erf(torch::Tensor x);
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("tanh", &run_tanh).def("erf", &run_erf); }
"""
_SETUP = """\
from glob import glob
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
module = CUDAExtension("fused", [*glob("*.cpp"), *glob("*.cu")], extra_compile_args={flags})
setup(name="fused", ext_modules=[module], cmdclass={{"build_ext": BuildExtension}})
"""
_HALF = ("HALF_OPERATORS", "HALF_CONVERSIONS", "HALF2_OPERATORS", "BFLOAT16_CONVERSIONS")
_NVCC_FLAGS = ["-O3", *(f"-U__CUDA_NO_{name}__" for name in _HALF)]


def _wheel(archs: str, releases: Sequence[str], pythons: Sequence[str]) -> str:
    torches = "".join(
        f"cuda_torch(name='{version}', version='{version}')\n" for version in releases
    )
    return (
        f"{torches}cuda_wheel(name='wheel', dependencies=[':ext'], toolchains=['//:cuda'],"
        f" archs={archs!r}, torch={[f':{v}' for v in releases]}, pythons={list(pythons)})\n"
    )


def _ours(bench: Bench, name: str, sources: dict[str, str], wheel: str) -> float:
    build = (
        f"{wheel}cuda_extension(name='ext', module='fused', sources={sorted(sources)},"
        f" torch_api='full', nvcc_flags={_NVCC_FLAGS})\n"
    )
    bench.pants.write(name, {**sources, "BUILD": build, "pyproject.toml": subjects.pyproject(name)})
    return bench.pants.run("package", f"{name}:wheel").seconds


def _fetch_for_both(bench: Bench) -> None:
    _ = bench.tools
    module = '#include <Python.h>\nextern "C" void *PyInit_fused() { return 0; }\n'
    sources = {"binding.cpp": f"#include <c10/macros/Macros.h>\n{module}", "empty.cu": ""}
    _ours(bench, "fetched", sources, _wheel("75-real", RELEASES, bench.pythons))


def _as_setup_py(bench: Bench, name: str, sources: dict[str, str]) -> Path:
    setup = _SETUP.format(flags={"cxx": ["-O3", "-g0"], "nvcc": _NVCC_FLAGS})
    subjects.write(bench.scratch / name, {**sources, "setup.py": setup})
    return bench.scratch / name


def _with_ccache(bench: Bench, project: Path, archs: str) -> tuple[float, float, str]:
    """The times for a first Python and for a later one, and a note on them."""
    before = ccache_hits(bench)
    first, later = (build_ext(bench, project, archs, p, cached=True) for p in bench.pythons[:2])
    hits = ccache_hits(bench) - before
    return first, later, f"with ccache {first:.0f} s, then {later:.0f} s, with {hits} hits"


def _faster(scenario: str, times: float, ours: float, peers: dict[str, float], note: str) -> Row:
    met = times * ours <= min(peers.values())
    return Row(scenario, f"{times}x faster than the fastest peer", met, ours, peers, note)


def pytorch(bench: Bench) -> Iterator[Row]:
    _fetch_for_both(bench)
    archs, workload = bench.many_sms, bench.workload("fused", bench.many_sms).sources
    sources = {name: text for name, text in workload.items() if name != "module.c"}
    sources["binding.cpp"] = f"{_BINDING}int salt_{os.urandom(8).hex()};\n"
    ours = _ours(bench, "fused", sources, _wheel(archs, RELEASES, bench.pythons))
    project = _as_setup_py(bench, "fused", sources)
    plain = build_ext(bench, project, archs, bench.pythons[0], cached=False)
    # Another Python compiles the binding again, and finds the kernels in the cache.
    first, later, note = _with_ccache(bench, project, archs)
    releases, pythons = len(RELEASES), len(bench.pythons)
    peers = {
        PLAIN: releases * pythons * min(plain, first),
        CCACHE: releases * (first + (pythons - 1) * later),
    }
    yield Row(
        "Two PyTorch releases and five Pythons",
        "3x faster than cpp_extension, and ahead of it with ccache",
        3 * ours <= peers[PLAIN] and ours < peers[CCACHE],
        ours,
        peers,
        f"scaled from builds of {plain:.0f} s, and {note}",
    )


def header_heavy(bench: Bench) -> Iterator[Row]:
    """Two sources give Ninja work for two cores. Both read Python.h, so ccache can't help."""
    _fetch_for_both(bench)
    texts = {f"{name}.cu": _LIGHT_KERNEL.format(name=name) for name in ("tanh", "erf")}
    texts["tanh.cu"] += _LIGHT_BINDING
    sources, archs, pythons = (
        Subject("light", texts).salted().sources,
        bench.many_sms,
        bench.pythons,
    )
    one = _ours(bench, "light", sources, _wheel(archs, [RELEASE], pythons[:1]))
    theirs = build_ext(
        bench, _as_setup_py(bench, "light", sources), archs, pythons[0], cached=False
    )
    yield _faster("Light kernels under torch/extension.h, cold", 1.4, one, {PLAIN: theirs}, "")
    others = _ours(bench, "light", sources, _wheel(archs, [RELEASE], pythons[1:]))
    note = f"ours is that build and one of {others:.0f} s for the other Pythons; theirs is scaled"
    yield _faster(
        "The same for five Pythons", 3, one + others, {PLAIN: len(pythons) * theirs}, note
    )


def torch_scatter(bench: Bench) -> Iterator[Row]:
    """Its `setup.py` compiles three sources twice, so even its first build gains by ccache."""
    _fetch_for_both(bench)
    package, pythons = known_packages()["torch-scatter"], bench.pythons[:3]
    archs = bench.few_sms if bench.smoke else FOUR_SMS
    build = (
        f"cuda_source(name='sdist', pypi='{package.name}=={package.version}',"
        f" sha256='{package.sha256}')\ncuda_project(name='ext', origin=':sdist')\n"
    )
    bench.pants.write("scatter", {"BUILD": build + _wheel(archs, RELEASES, pythons)})
    ours, project = (
        bench.pants.run("package", "scatter:wheel").seconds,
        sdists.unpacked(package.name),
    )
    first, later, note = _with_ccache(bench, project, archs)
    yield _faster(
        "torch_scatter, four SMs, two PyTorch releases and three Pythons",
        2.5,
        ours,
        {CCACHE: len(RELEASES) * (first + (len(pythons) - 1) * later)},
        f"scaled from builds {note}",
    )
