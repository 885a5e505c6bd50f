import random

import pytest

from pants_cuda.compile.nvcc import host_split, host_tool
from pants_cuda.compile.nvcc.nvcc_plan import CudafeStep, NvccPlan
from pants_cuda.errors import CudaError
from pants_cuda.sandbox.steps import Steps
from support.tools import install_launcher

FATBIN = b'\t.section .nv_fatbin, "a"\n.align 8\nfatbinData:\n.quad 0x1, 0x0\n.text\n\n#NO_APP\n'


def plan_for(*sms):
    images = [f"--image3=kind=elf,sm={sm},file=k.{sm}.cubin" for sm in sms]
    fatbinary = ["fatbinary", "--create=k.fatbin", "-64", *images, "--embedded-fatbin=k.fatbin.c"]
    archs = f"-D__CUDA_ARCH_LIST__={','.join(f'{sm}0' for sm in sms)}"
    gcc = ["g++", "-D__CUDA_ARCH__=900", archs, "-c", "-x", "c++", "k.cpp", "-o", "k.o"]
    return NvccPlan(
        (), CudafeStep((), "k.ii", "k.cpp", "k.id"), (), (), (fatbinary, gcc), "k.stub.c", ()
    )


def test_the_host_steps_know_nothing_of_the_other_sms():
    generator = random.Random(1)
    lists = [generator.sample([75, 80, 86, 87, 89], generator.randrange(5)) for _ in range(20)]
    (steps,) = {host_split.assembly_steps(plan_for(*sms, 90), ()) for sms in lists}
    assert steps.commands[1][-2:] == ("-o", host_split.ASSEMBLY) and "-S" in steps.commands[1]
    ((header, text),) = steps.texts
    assert header in steps.commands[1] and text == "#pragma GCC poison __CUDA_ARCH_LIST__\n"


def test_joining_makes_the_whole_fatbin_and_compiles_nothing():
    fatbinary, gcc = host_split.joining_steps(plan_for(80, 90), ()).commands
    assert fatbinary[1] == f"--create={host_split.FATBIN}"
    assert [word[-8:] for word in fatbinary[3:]] == ["80.cubin", "90.cubin"]
    assert gcc[-5:] == ("-x", "assembler", host_split.ASSEMBLY, "-o", "k.o")


def test_last_steps_of_another_shape_are_not_split():
    plan = plan_for(90)
    assert host_split.can_split(plan)
    plan.finish[0].pop()
    assert not host_split.can_split(plan)


def test_the_real_fatbin_takes_the_empty_ones_place():
    joined = host_tool.with_fatbin(b"before\n" + FATBIN + b"after\n", "real")
    expected = FATBIN.replace(b".quad 0x1, 0x0", b'.incbin "real"\n.balign 8, 0')
    assert joined == b"before\n" + expected + b"after\n"


@pytest.mark.parametrize(
    "assembly",
    [
        b"\t.text\n",
        FATBIN + FATBIN,
        FATBIN.replace(b".text", b".quad 0x2\n.text"),
        FATBIN + b'\t.section\t.gnu.lto_.asm.1,"e",@progbits\n',
        FATBIN + b'\t.section\t.debug_info,"",@progbits\n',
    ],
)
def test_assembly_that_could_keep_the_empty_fatbin_is_not_used(assembly):
    assert host_tool.with_fatbin(assembly, "real") is None


def test_only_a_use_of_the_arch_list_is_not_an_error(tmp_path, monkeypatch):
    install_launcher(tmp_path)
    monkeypatch.chdir(tmp_path)

    def compile_with_a_stand_in_that_says(message):
        command = ["/bin/sh", "-c", 'echo "$0"; exit 1', message]
        return host_tool.compile_to_assembly(Steps((command,)))

    said = 'error: attempt to use poisoned "__CUDA_ARCH_LIST__"'
    assert compile_with_a_stand_in_that_says(said) is None
    with pytest.raises(CudaError, match="strcpy"):
        compile_with_a_stand_in_that_says('error: attempt to use poisoned "strcpy"')
