import hashlib
import os
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from pants_cuda.engine.remote.shard_key import shard_key
from pants_cuda.engine.remote.shard_tool import NAME, PackJob, ShardStep, pack, unpack
from pants_cuda.errors import CudaError
from pants_cuda.goals.shard_assignment import assign_to_shards, parse_shard


@pytest.mark.parametrize("seed", range(20))
def test_shares_are_whole_apart_even_and_the_same_in_any_order(seed):
    chance = random.Random(seed)
    items = [(f"{n}.cu", chance.choice((1, 7, 25))) for n in range(chance.randrange(1, 200))]
    weights, count = dict(items), chance.randrange(1, 12)
    shares = assign_to_shards(weights, count)
    assert sorted(name for share in shares for name in share) == sorted(weights)
    loads = [sum(map(weights.get, share)) for share in shares]
    assert max(loads) - min(loads) <= max(weights.values())
    chance.shuffle(items)
    assert assign_to_shards(dict(items), count) == shares


@pytest.mark.parametrize("text", [None, "", "8/8", "0/0", "-1/4", "1", "a/b", "0/99999", "1/2/3"])
def test_a_shard_that_is_not_one_of_its_count_is_refused(text):
    with pytest.raises(CudaError, match="--shard=0/8"):
        parse_shard(text)


def test_a_step_comes_back_whole_and_any_damage_is_noticed(tmp_path, monkeypatch):
    (tmp_path / "a/files/empty").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "a")
    Path("files/program").write_bytes(b"\0\xff")
    Path("files/large").write_bytes(b"")
    Path("files/large").chmod(0o555)
    step = ShardStep("a" * 64, "Compile ../é.cu", "b" * 64, "\xff\0", "", 12)
    for _ in range(2):
        pack(PackJob(step, str(tmp_path / "shard"), ("program",)))
    (file,) = (tmp_path / "shard").iterdir()
    assert NAME.fullmatch(file.name)

    monkeypatch.chdir(tmp_path)
    assert unpack(str(file)) == step
    assert Path("files/program").read_bytes() == b"\0\xff" and Path("files/empty").is_dir()
    assert os.access("files/program", os.X_OK) and not os.access("files/large", os.X_OK)
    whole = file.read_bytes()
    for at in range(0, len(whole), 7):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            file.write_bytes(damaged)
            with pytest.raises(CudaError, match="sha256"):
                unpack(str(file))


def test_jobs_that_write_the_same_step_at_once_leave_it_whole(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("files").mkdir()
    Path("files/object").write_bytes(random.Random(0).randbytes(1 << 20))
    steps = [ShardStep("a" * 64, "Compile k.cu", "b" * 64, "", "", took) for took in range(32)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda step: pack(PackJob(step, "shard")), steps))
    files = list(Path("shard").iterdir())
    assert files and all(unpack(str(file)) in steps for file in files)


def test_a_key_holds_the_platform_and_what_is_rarely_set():
    def key(platform="linux_x86_64", **fields):
        usual = {name: {} for name in ("env", "append_only_caches", "immutable_input_digests")}
        usual.update(output_files=("o",), output_directories=())
        inputs = SimpleNamespace(fingerprint="f")
        process = SimpleNamespace(
            argv=("cc",), working_directory=None, input_digest=inputs, **usual, **fields
        )
        return shard_key(process, platform)

    format_1 = '[["cc"], null, {}, {}, {"": "f"}, ["o"], []]'
    assert key(timeout_seconds=-1) == hashlib.sha256(format_1.encode()).hexdigest()
    assert len({key(), key("linux_arm64"), key(timeout_seconds=5), key(jdk_home="j")}) == 4
