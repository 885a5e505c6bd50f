"""PyTorch's locks, and the checks that a wheel makes of the PyTorch that it meets."""

import json
import sys
import zipfile
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

from pants_cuda.errors import CudaError
from pants_cuda.facts.torch_lock import (
    check_torch_version,
    dump_torch_lock,
    parse_torch_lock,
    shipped_torch_locks,
)
from pants_cuda.fetch.lock_tool import LockJob
from pants_cuda.fetch.settings import Network
from pants_cuda.fetch.torch_lock_tool import write_torch_lock
from pants_cuda.loader.builds import Build
from pants_cuda.loader.choice import Verdict, Wanted, judge_versions
from pants_cuda.loader.driver import Driver
from pants_cuda.loader.torch_check import TorchNeed, import_torch
from pants_cuda.metadata.requirements import check_torch_requirements

FULL, STABLE = TorchNeed((2, 11), True, 13), TorchNeed((2, 11), False)


def test_every_series_is_shipped_and_survives_being_written():
    locks = shipped_torch_locks()
    assert {f"2.{minor}.0" for minor in range(7, 17)} <= {lock.version for lock in locks}
    for lock in locks:
        saved = "\ufeff" + dump_torch_lock(lock).replace("\n", "\r\n")
        assert parse_torch_lock(saved.encode(), "it") == lock


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"format": 2}, "Upgrade"), ({"standard": "-x"}, "`standard`"), ({"builds": [1]}, "a build")],
)
def test_a_bad_lock_is_refused(change, cause):
    document = {**json.loads(dump_torch_lock(shipped_torch_locks()[0])), **change}
    with pytest.raises(CudaError, match=f"my.lock.*{cause}"):
        parse_torch_lock(json.dumps(document).encode(), "my.lock")


@pytest.mark.parametrize("version", ["2.6.0", "latest", "2", "2.11.0/../x"])
def test_a_release_that_cannot_be_used_is_refused(version):
    with pytest.raises(CudaError):
        check_torch_version(version)


def test_a_build_from_another_index_is_locked(tmp_path):
    (tmp_path / "index/torch").mkdir(parents=True)
    for label, abi in (("cu128", "cp312"), ("cu128", "cp314t"), ("cpu", "cp311")):
        name = f"torch-2.11.0+{label}-{abi[:5]}-{abi}-manylinux_2_28_x86_64.whl"
        with zipfile.ZipFile(tmp_path / "index/torch" / name, "w") as wheel:
            wheel.writestr("torch/version.py", "cuda: Optional[str] = '12.8'\n")
            wheel.writestr("torch/utils/cpp_extension.py", "flags = ['-std=c++17']\n")
    indexes = ((tmp_path / "empty").as_uri(), (tmp_path / "index").as_uri())
    network = Network(str(tmp_path / "cache"), indexes)
    text = write_torch_lock(LockJob("2.11.0+cu128", network))
    (build,) = parse_torch_lock(text.encode(), "it").builds
    assert (build.cuda, build.pythons) == ("12.8", ("3.12", "3.14t"))
    assert str(tmp_path) not in text
    with pytest.raises(CudaError, match=r"2\.11\.0\+cpu, 2\.11\.0\+cu128"):
        write_torch_lock(LockJob("2.99.0", network))


@pytest.mark.parametrize(
    ("need", "version", "cuda", "fits"),
    [
        (FULL, "2.11.1+cu132", "13.2", True),
        (FULL, "2.12.0", "13.0", False),
        (FULL, "2.11.0+cu128", "12.8", False),
        (FULL, "2.11.0+cpu", None, False),
        (STABLE, "2.16.0a0+git1234", None, True),
        (STABLE, "2.9.1", "13.0", False),
    ],
)
def test_the_wrong_pytorch_is_named(monkeypatch, need, version, cuda, fits):
    torch = SimpleNamespace(__version__=version, version=SimpleNamespace(cuda=cuda))
    monkeypatch.setitem(sys.modules, "torch", torch)
    try:
        import_torch("ext", need)
    except ImportError as error:
        assert not fits and "built for PyTorch 2.11" in str(error) and version in str(error)
    else:
        assert fits


def test_a_stable_library_loads_beside_a_pytorch_for_another_cuda():
    build = Build("ops", "libops.so", "cuda", (13, 0), runtime="bundle", torch=STABLE)
    wanted = Wanted((12, 8), "PyTorch")
    assert judge_versions([Verdict(build)], wanted, Driver(), need_gpu=False) == [Verdict(build)]


@pytest.mark.parametrize(
    ("line", "full", "stable"),
    [
        ("torch", True, True),
        ("Torch>=2.4,<2.12", True, True),
        ("torch==2.11.0+cu130", True, True),
        ("torch>=2.12", False, True),
        ("torch<2.11", False, False),
        ("torch==2.9.*", False, False),
        ("torch<2; python_version<'3.9'", True, True),
        ("torchvision<1", True, True),
    ],
)
def test_a_requirement_that_contradicts_the_build_is_refused(line, full, stable):
    for need, agrees in ((FULL, full), (STABLE, stable)):
        try:
            check_torch_requirements([Requirement(line)], need)
        except CudaError:
            assert not agrees
        else:
            assert agrees
