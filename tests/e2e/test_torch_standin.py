"""The stand-in for PyTorch, and the flags of native targets, against the real PyTorch."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from pants_cuda.facts.torch_lock import shipped_torch_locks
from pants_cuda.fetch.catalog import Catalog
from pants_cuda.fetch.ranges import open_wheel
from pants_cuda.toolchain.torch_package_files import keep_package_files
from support import pytorch
from support.packages import python, tool
from support.recorded_build import add_stand_in, recorded_calls
from support.torch_plans import FULL, plan

LOCKS = {lock.version: lock for lock in shipped_torch_locks()}
# All that the stand-in reads in these builds. The rest would be most of each download.
NEEDED = re.compile(
    r".*METADATA|torch/(\w+|(_C|_vendor|backends|cuda|distributed|monitor|xpu)/__init__"
    r"|backends/\w+/__init__|_vendor/packaging/\w+|utils/(__init__|_?\w*(cpp_|file)\w+|hipify/\w+))"
    r"\.pyi?"
)
QUESTIONS = """
    import torch
    from torch.__config__ import parallel_info
    from torch.utils import cpp_extension

    print(torch.__version__, torch.__version__ >= (2, 9), torch.version.cuda, torch.version.hip)
    print(torch._C._GLIBCXX_USE_CXX11_ABI, torch.compiled_with_cxx11_abi())
    print("backend: OpenMP" in parallel_info(), torch.backends.openmp.is_available())
    print(torch.backends.cuda.is_built(), torch.backends.cudnn.is_available())
    print(torch.backends.mps.is_built(), torch.backends.mps.is_available())
    print(torch.mps.is_available(), torch.xpu.get_arch_list())
    print(torch.xpu.is_available(), torch.xpu._is_compiled(), torch.cuda._is_compiled())
    print(torch.distributed.is_available(), torch.distributed.is_initialized())
    print(torch.distributed.is_nccl_available())
    print(torch.cuda.is_initialized(), torch.cuda._is_in_bad_fork())
    paths = (torch.utils.cmake_prefix_path, *cpp_extension.include_paths(), torch.__file__)
    print([path.removeprefix(torch.__path__[0]) for path in paths])
"""


@pytest.fixture(scope="module")
def beside(tmp_path_factory):
    folder = tmp_path_factory.mktemp("beside")
    tool("pip", "install", "--quiet", "--target", folder, "filelock==3.20.0", "ninja==1.13.0")
    return folder


@pytest.fixture(scope="module", params=["distutils", "ninja"])
def ninja(request, beside):
    return beside / "bin/ninja" if request.param == "ninja" else None


@pytest.fixture(scope="module")
def real_calls(tmp_path_factory, ninja):
    folder, site = tmp_path_factory.mktemp("real"), pytorch.site_packages()
    calls = recorded_calls(folder, [site], "13.0", ninja, TORCH_CUDA_ARCH_LIST="8.0;9.0+PTX")
    return [[word.replace(str(site), "SITE") for word in words] for words in calls]


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package") / "torch"
    with pytorch.wheel() as wheel:
        keep_package_files(wheel, wheel.namelist(), folder)
    return folder


def test_the_commands_equal_those_under_the_real_pytorch(package, real_calls, ninja, tmp_path):
    unknown = add_stand_in(tmp_path / "site", package)
    # With no list of SMs, `cpp_extension` asks for the GPUs.
    calls = recorded_calls(tmp_path, [tmp_path / "site"], "13.0", ninja)
    assert [[w.replace(str(package.parent), "SITE") for w in ws] for ws in calls] == real_calls
    assert len(calls) == 8 and not unknown.read_text()


def test_answers_and_names_are_those_of_the_real_pytorch(package, tmp_path):
    modules = "torch, torch.cuda, torch.backends, torch.distributed, torch.nn.functional"
    # Of what its C++ adds, the stand-in knows only the part that PyTorch's stubs declare.
    listing = f"""
    import json
    types = (n for n in (*dir(torch), *dir(torch.cuda)) if "int" in n or n.endswith("Tensor"))
    from_cxx = {{"m", "bit", *dir(torch._C), *types}}
    print(json.dumps([[n for n in dir(it) if n not in from_cxx] for it in ({modules})]))
    """
    *answers, names = pytorch.run_beside(tmp_path, QUESTIONS + listing).splitlines()
    add_stand_in(tmp_path, package)
    assert python(tmp_path, QUESTIONS).splitlines() == answers
    (tmp_path / "names.json").write_text(names)
    code = f"""
        import json, torch
        for module, names in zip(({modules}), json.load(open("names.json"))):
            print(*(name for name in names if name[0] != "_" and not hasattr(module, name)))
        print([name for name in ("mlu", "npu", "musa", "Tensor", "int8") if hasattr(torch, name)])
    """
    assert python(tmp_path, code) == "['Tensor', 'int8']"


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("torch.zeros(3)", "torch.zeros"),
        ("class Net(torch.nn.Module): pass", "torch.nn.Module"),
        ("bool(torch.has_mkl)", "torch.has_mkl"),
        ("torch.ops.aten", "torch.ops.aten"),
        ("torch.cuda.get_device_properties(0).total_memory", "properties().total_memory"),
    ],
)
def test_what_it_does_not_know_raises_and_is_written_down(package, tmp_path, code, name):
    unknown = add_stand_in(tmp_path, package)
    caught = f"import torch\ntry:\n  {code}\nexcept RuntimeError as error:\n  print(error)"
    assert f"{name} needs the real PyTorch" in python(tmp_path, caught)
    assert unknown.read_text().endswith(f"{name}\n")


def test_its_gpus_are_the_wheels_sms(package, tmp_path):
    add_stand_in(tmp_path, package, gpus=(75, 120))
    code = """
        from torch import backends, cuda
        print(cuda.device_count(), cuda.get_device_capability(), cuda.get_arch_list())
        print(cuda.get_device_properties("cuda:1").major)
        print(cuda.nccl.version(), backends.cudnn.version())
    """
    assert python(tmp_path, code) == "2 (7, 5) ['sm_75', 'sm_120']\n12\n(2, 28, 9) 91900"


def test_every_locked_release_runs_over_it(tmp_path, beside):
    fetcher = pytorch.fetcher()
    addresses = {w.link.file: w.link.url for w in Catalog(fetcher).wheels("torch", lambda _: True)}

    def check(lock):
        build, folder = lock.builds[0], tmp_path / lock.version
        with open_wheel(fetcher, build.package, addresses[build.package.file]) as wheel:
            keep_package_files(wheel, filter(NEEDED.fullmatch, wheel.namelist()), folder / "torch")
        unknown = add_stand_in(folder / "site", folder / "torch")
        path = [folder / "site", beside]
        host, device, *_ = recorded_calls(folder, path, build.cuda, beside / "bin/ninja")
        assert not unknown.read_text()
        assert "-gencode=arch=compute_90,code=sm_90" in device and f"-std={lock.standard}" in host
        abi = json.loads((folder / "torch/pybind11.json").read_text())
        assert len(abi) == (3 if lock.version.startswith(("2.7.", "2.8.")) else 0)
        assert {f"-D{name}={value}" for name, value in abi.items()} <= set(host)
        # Native targets get those from the headers. The third is every compiler's default.
        given = {w for w in (*host, *device) if "PYBIND11" not in w and "CXX11_ABI=1" not in w}
        return meaningful(given) == meaningful(native_words(lock.version, build.cuda))

    with ThreadPoolExecutor(4) as pool:
        assert dict(zip(LOCKS, pool.map(check, LOCKS.values()))) == dict.fromkeys(LOCKS, True)


def meaningful(words):
    """The flags that change what code means. Those of this Python's own build are left out."""
    return {word for word in words if re.match(r"-D(?!_)|-D__CUDA|-std|--expt|-fno-strict-o", word)}


def native_settings(torch="2.11.0", cuda="13.0"):
    toolkit = {"12.6": "12.6.3", "12.8": "12.8.1", "13.0": "13.0.2", "13.2": "13.2.2"}[cuda]
    for compilation in plan(FULL, torch=torch, cuda=toolkit).compilations:
        own = compilation.settings
        yield [*(f"-D{define}" for define in own.defines), *own.host_flags, *own.nvcc_flags]


def native_words(torch, cuda):
    return [word for words in native_settings(torch, cuda) for word in words]


def test_a_native_target_has_the_flags_of_cpp_extension(real_calls):
    assert list(map(meaningful, native_settings())) == list(map(meaningful, real_calls[:2]))
