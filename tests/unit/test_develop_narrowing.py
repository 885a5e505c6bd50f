"""What `cuda-develop` compiles for a machine's GPUs."""

import random

import pytest

from pants_cuda.errors import CudaError
from pants_cuda.facts import toolkits
from pants_cuda.facts.archs import parse_archs
from pants_cuda.facts.platforms import LINUX_X86_64
from pants_cuda.facts.sm import covers
from pants_cuda.goals.develop.narrowing import check_covered, device_code_of, narrowed_plan
from pants_cuda.loader.driver import Driver, Gpu
from pants_cuda.model.nodes import CUBIN, DEVICE_CODE, LIBRARY, PROJECT, SIDECAR, Node
from pants_cuda.model.variant import Variant
from pants_cuda.plan.archs import with_archs
from pants_cuda.plan.planner import plan_variant
from support.torch_plans import toolchain

TOOLKIT = toolkits.toolkit("13.1.1")
BOTH = ("12.8.1", "13.1.1")


def sidecar(name, *files, on=(), **fields):
    return Node(name, SIDECAR, files, tuple(on), package="pkg", name=name, **fields)


def gpus(*sms):
    return tuple(Gpu("A GPU", divmod(sm, 10), f"GPU-{sm}") for sm in sms)


def variant(archs, cuda=("13.1.1",)):
    return Variant(LINUX_X86_64, with_archs(map(toolchain, cuda), [(None, [archs])], LINUX_X86_64))


def narrowed(roots, archs, sms, *, below=(), cuda=("13.1.1",), driver=(13, 1), torch=None):
    whole = variant(archs, cuda)
    plan = plan_variant([*roots, *below], [node.address for node in roots], whole)
    return narrowed_plan(plan, whole, Driver(driver, gpus(*sms)), torch)


def compiled(plan):
    return {c.address: c.archs.spelling for b in plan.compiled for c in b.compilations}


@pytest.mark.parametrize(
    ("archs", "sm", "used"),
    [
        ("75;80;86;90", 89, "86-real"),
        ("80;90", 120, "90-virtual"),
        ("80-real;86-virtual", 86, "80-real"),
        ("80;90a", 90, "90a-real"),
        ("80;90a", 100, "80-virtual"),
        ("90;90a;100", 90, "90-real;90a-real"),
        ("90;100f;120f", 103, "100f-real"),
        ("arch=compute_80,code=[sm_80,sm_86,sm_89]", 86, "arch=compute_80,code=[sm_86]"),
        ("90a;100f", 120, ""),
    ],
)
def test_a_gpu_uses_its_newest_cubin_or_else_ptx(archs, sm, used):
    assert parse_archs(archs, TOOLKIT).used_on(divmod(sm, 10)).spelling == used


def test_narrowing_adds_nothing_and_loses_no_gpu():
    def runs(archs, capability):
        cubin = any(covers(sm, capability, ptx=False) for sm in archs.sms)
        return cubin, cubin or any(covers(arch, capability, ptx=True) for arch in archs.ptx)

    rng = random.Random(0)
    names = ["75", "80", "86", "89", "90", "90a", "100f", "103a", "120", "121"]
    for _ in range(200):
        entries = rng.sample(names, rng.randint(1, 5))
        text = ";".join(name + rng.choice(["", "-real", "-virtual"]) for name in entries)
        sms = rng.sample([75, 80, 86, 89, 90, 100, 103, 120, 121], rng.randint(1, 2))
        (binary,) = narrowed([sidecar("k", "k.cu")], text, sms).binaries
        whole, part = parse_archs(text, TOOLKIT), binary.archs(rdc=False)
        assert part and set(part.cubins) <= set(whole.cubins) and set(part.ptx) <= set(whole.ptx)
        assert len({*part.sms, *part.ptx}) <= 2 * len(sms)
        for gpu in gpus(*sms):
            assert runs(part, gpu.capability) == runs(whole, gpu.capability), (text, sms)


def test_conditions_and_only_archs_see_the_whole_list():
    below = [
        Node("hopper", LIBRARY, ("h.cu",), (), only_archs=("90a",), when="sm>=90"),
        Node("older", LIBRARY, ("o.cu",), (), only_archs=("<86",)),
        Node("without", LIBRARY, ("w.cu",), (), when="not sm==90a"),
    ]
    top = sidecar("k", "k.cu", on=[node.address for node in below])
    plan = narrowed([top], "80-real;86-real;90a", [86], below=below)
    assert compiled(plan) == {"k": "86-real", "hopper": "90a-real", "older": "80-real"}


def test_objects_of_one_device_link_keep_each_others_sms():
    below = [Node("hopper", LIBRARY, ("h.cu",), (), only_archs=("90",), rdc=True)]
    top = sidecar("k", "k.cu", on=["hopper"], rdc=True)
    plan = narrowed([top], "75-real;80-real;90-real", [80], below=below)
    assert compiled(plan) == {"k": "80-real;90-real", "hopper": "90-real"}


def test_a_project_is_given_the_narrowed_list_and_files_named_by_sm_all_stay():
    cubins = Node("cubins", DEVICE_CODE, ("c.cu",), (), package="pkg", format=CUBIN)
    fatbin = Node("fatbin", DEVICE_CODE, ("f.cu",), (), package="pkg")
    plan = narrowed([Node("project", PROJECT, (), ()), cubins, fatbin], "80-real;90", [90])
    assert compiled(plan) == {"cubins": "80-real;90", "fatbin": "90-real"}
    ((_, archs),) = plan.projects[0].variant.toolchains
    assert archs.spelling == "90-real"


@pytest.mark.parametrize(
    ("driver", "torch", "built"),
    [
        ((13, 1), None, ["13.1"]),
        ((12, 8), None, ["12.8"]),
        ((13, 1), (12, 8), ["12.8", "13.1"]),
        ((11, 8), None, ["12.8", "13.1"]),
    ],
)
def test_only_the_toolchains_that_the_loader_would_take_are_built(driver, torch, built):
    roots = [sidecar("k{cuda}", "k.cu"), sidecar("cpu", "cpu.c")]
    plan = narrowed(roots, "80;90", [90], cuda=BOTH, driver=driver, torch=torch)
    assert device_code_of(plan) == [f"90-real with CUDA {label}" for label in built]
    assert "libcpu.so" in [binary.file for binary in plan.binaries]


def test_a_target_that_only_another_toolchain_builds_stays():
    roots = [sidecar("k{cuda}", "k.cu"), sidecar("old", "o.cu", on=["k{cuda}"], when="cuda==12")]
    plan = narrowed(roots, "90", [90], cuda=BOTH)
    assert {binary.file for binary in plan.binaries} == {"libk128.so", "libk131.so", "libold.so"}


def test_a_gpu_that_nothing_runs_on_is_refused():
    check_covered(variant("80;90"), gpus(86, 120))
    with pytest.raises(CudaError, match=r"A GPU \(7.5\).*--archs=75.*CUDA_VISIBLE_DEVICES"):
        check_covered(variant("80;90"), gpus(90, 75))
