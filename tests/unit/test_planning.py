from dataclasses import replace

import pytest

from pants_cuda.errors import CudaError
from pants_cuda.facts import toolkits
from pants_cuda.facts.lock import shipped_lock
from pants_cuda.facts.platforms import PLATFORMS
from pants_cuda.facts.pythons import parse_python
from pants_cuda.model.nodes import (
    EXTENSION,
    LIBRARY,
    PREBUILT,
    SIDECAR,
    Conditional,
    Node,
    Settings,
)
from pants_cuda.model.toolchain import Toolchain
from pants_cuda.model.variant import Variant
from pants_cuda.plan.archs import with_archs
from pants_cuda.plan.planner import plan_variant

BOTH = ("12.4.1", "13.1.1")
ARM = "manylinux_2_28_aarch64"
VARIANTS = (("baseline", ""), ("avx2", "_avx2"))


def library(name, *files, on=(), **fields):
    return Node(name, LIBRARY, files, tuple(on), **fields)


def sidecar(address, *files, on=(), **fields):
    fields = {"package": "pkg", "name": address, **fields}
    return Node(address, SIDECAR, files, tuple(on), **fields)


def extension(name, *files, on=(), **fields):
    return Node(name, EXTENSION, files, tuple(on), package="pkg", name=name, **fields)


def plan(*nodes, cuda=("13.1.1",), archs="90-real", platform="manylinux_2_28_x86_64", **choices):
    """The first node is the one that the wheel names."""
    toolchains = [Toolchain(v, toolkits.toolkit(v), shipped_lock(v)) for v in cuda]
    builds = with_archs(toolchains, archs and [(None, [archs])], PLATFORMS[platform])
    python = parse_python(choices.pop("python", "3.12"))
    variant = Variant(
        PLATFORMS[platform], builds, python=python, oldest_python=parse_python("3.10"), **choices
    )
    return plan_variant(nodes, [nodes[0].address], variant)


def binaries(*nodes, **choices):
    return {binary.file: binary for binary in plan(*nodes, **choices).binaries}


def sources(binary):
    return sorted(
        source.path for compilation in binary.compilations for source in compilation.sources
    )


def test_a_cpu_core_is_built_once_below_a_sidecar_for_each_toolkit():
    built = binaries(sidecar("k{cuda}", "k.cu", on=["core"]), sidecar("core", "core.c"), cuda=BOTH)
    assert list(built) == ["libcore.so", "libk124.so", "libk131.so"]
    assert built["libcore.so"].toolchain is None
    assert built["libk124.so"].links == built["libk131.so"].links == ("pkg/libcore.so",)
    assert (built["libk124.so"].host.gcc, built["libk131.so"].host.gcc) == (13, 14)


def test_what_a_linked_sidecar_holds_is_not_linked_in_again():
    nodes = sidecar("top", "top.c", on=["core", "state"]), sidecar("core", on=["state"])
    built = binaries(*nodes, library("state", "state.c"))
    assert sources(built["libtop.so"]) == ["top.c"]
    assert sources(built["libcore.so"]) == ["state.c"]


def test_defines_and_folders_are_inherited_and_flags_are_not():
    below = Settings(("include",), ("N=1",), ("--use_fast_math",), ("-Wall",), (), ("cublas",))
    top = sidecar("top", "top.cu", on=["below"], settings=Settings(defines=("N=2",)))
    binary = binaries(top, library("below", "below.cu", settings=below))["libtop.so"]
    expected = Settings(("include",), ("N=1", "N=2"))
    assert binary.compilations[0].settings == expected
    assert [dependency.name for dependency in binary.dependencies] == ["cudart", "cublas"]
    assert binary.compilations[0].headers[-1] == binary.dependencies[-1].headers[0]


def test_a_flag_and_a_source_can_depend_on_the_toolkit():
    newer = Conditional("cuda>=12.8", Settings(nvcc_flags=("--compress-mode=size",)), ("new.cu",))
    built = binaries(sidecar("k{cuda}", "k.cu", "new.cu", conditional=(newer,)), cuda=BOTH)
    (old,), (new,) = (binary.compilations for binary in built.values())
    assert (old.sources, old.settings.nvcc_flags) == ((("k.cu", "cuda"),), ())
    assert [source.path for source in new.sources] == ["k.cu", "new.cu"]
    assert new.settings.nvcc_flags == ("--compress-mode=size",)


def test_when_leaves_out_a_target_and_what_only_it_needs():
    nodes = (
        sidecar("top", "top.c", on=["gpu"]),
        library("gpu", "gpu.cu", on=["more"], when="cuda>=12"),
        library("more", "more.cu"),
    )
    assert sources(binaries(*nodes, cuda=())["libtop.so"]) == ["top.c"]
    assert sources(binaries(*nodes)["libtop.so"]) == ["gpu.cu", "more.cu", "top.c"]


def test_only_archs_narrows_one_library():
    nodes = sidecar("k", "k.cu", on=["new"]), library("new", "new.cu", only_archs=(">=90",))
    compilations = binaries(*nodes, archs="80-real;90-real")["libk.so"].compilations
    assert [list(c.archs.sms) for c in compilations] == [["80", "90"], ["90"]]


def test_every_python_plans_the_same_compilations():
    nodes = extension("m", "m.c", on=["kernels"]), library("kernels", "k.cu")
    ((old,), (new,)) = (plan(*nodes, python=name).binaries for name in ("3.10", "3.14t"))
    for one, other in zip(old.compilations, new.compilations):
        assert replace(one, headers=()) == replace(other, headers=())
        assert all(headers.on_demand for headers in set(one.headers) ^ set(other.headers))
    assert new.file == "m.cpython-314t-x86_64-linux-gnu.so"


def test_abi3_targets_the_oldest_python_but_not_a_free_threaded_one():
    node = extension("m", "m.c", abi3=True)
    assert binaries(node, python="3.14")["m.abi3.so"].extension.python.name == "3.10"
    assert list(binaries(node, python="3.13t")) == ["m.cpython-313t-x86_64-linux-gnu.so"]


def test_host_code_is_baseline_unless_a_variant_is_asked_for():
    def flags(**choices):
        built = binaries(sidecar("v{cpu}", "v.c", cpu_variants=VARIANTS), **choices)
        return {file: binary.compilations[0].settings.host_flags for file, binary in built.items()}

    assert flags() == {"libv.so": (), "libv_avx2.so": ("-march=x86-64-v3",)}
    assert flags(cpu="avx2") == {"libv_avx2.so": ("-march=x86-64-v3",)}
    assert flags(platform=ARM) == {"libv.so": ()}


def test_a_variant_links_its_like_and_other_binaries_link_the_baseline():
    core = sidecar("core{cpu}", "core.c", cpu_variants=VARIANTS)
    built = binaries(sidecar("top{cpu}", "top.c", on=[core.address], cpu_variants=VARIANTS), core)
    assert built["libtop_avx2.so"].links == ("pkg/libcore_avx2.so",)
    built = binaries(sidecar("top", "top.c", on=[core.address]), core)
    assert built["libtop.so"].links == ("pkg/libcore.so",)


def test_only_shared_prebuilt_libraries_with_a_package_are_shipped():
    planned = plan(
        sidecar("top", "top.c", on=["ours", "theirs"]),
        Node("ours", PREBUILT, ("v/liba.so.1", "v/libb.a", "v/a.dll", "v/a.h"), package="pkg.lib"),
        Node("theirs", PREBUILT, ("v/libvulkan.so.1",)),
    )
    assert [(f.pattern, f.folder) for d in planned.prebuilt for f in d.ship] == [
        (r"v/liba\.so\.1", "pkg/lib")
    ]
    linked = [file.path for d in planned.binaries[0].dependencies for file in d.link]
    assert linked == ["v/liba.so.1", "v/libb.a", "v/libvulkan.so.1"]


@pytest.mark.parametrize(
    ("nodes", "choices", "message"),
    [
        ([sidecar("k", "k.cu")], {"cuda": ()}, "k uses CUDA, but the field `toolchains` is empty"),
        ([sidecar("k", "k.cu")], {"archs": None}, "k has CUDA sources, but the field `archs`"),
        ([sidecar("k", "k.cu")], {"cuda": BOTH}, r"k, field `library_name`.*Put \{cuda\}"),
        ([sidecar("k", "k.c", cpu_variants=VARIANTS)], {}, r"k, field `library_name`.*Put \{cpu\}"),
        ([extension("m", "m.cu")], {"cuda": BOTH}, "m, field `module`.*several toolchains"),
        ([sidecar("k", "k.cu", only_archs=("80",))], {}, "k, field `only_archs`.*leaves none"),
        (
            [sidecar("a", "a.c", on=["b"]), sidecar("b", "b.c", name="a")],
            {},
            "b and a would both be pkg/liba.so",
        ),
        (
            [sidecar("a", "a.c", on=["b"]), sidecar("b", "b.c", cpu_variants=VARIANTS[1:])],
            {},
            "b, field `cpu_variants`.*baseline variant",
        ),
        (
            [sidecar("k", "k.c", cpu_variants=VARIANTS[1:])],
            {"platform": ARM},
            "k, field `cpu_variants`.*none of them is for manylinux_2_28_aarch64",
        ),
    ],
)
def test_refusals_name_the_target_and_the_field(nodes, choices, message):
    with pytest.raises(CudaError, match=message):
        plan(*nodes, **choices)


@pytest.mark.parametrize(
    ("name", "cuda", "shipped"),
    [
        ("cudnn", "13.1.1", {"cudnn", "cublas", "nvrtc"}),
        ("cusolver", "13.1.1", {"cusolver", "cublas", "cusparse", "nvjitlink", "nvrtc"}),
        ("cublas", "12.4.1", {"cublas"}),
    ],
)
def test_a_bundled_library_brings_what_it_opens(name, cuda, shipped):
    node = sidecar("k", "k.cu", settings=Settings(cuda_libs=(name,)))
    (binary,) = plan(node, cuda=(cuda,), bundle_libs=(name,)).binaries
    assert {dependency.name for dependency in binary.dependencies if dependency.ship} == shipped
    assert {d.name for d in binary.dependencies if d.link} == {"cudart", name}
    texts = [files.folder for d in binary.dependencies for files in d.licenses]
    assert ("nvjitlink/cuda-toolkit" in texts) == ("nvjitlink" in shipped)
