import errno
from pathlib import Path

import pytest

from pants_cuda.engine.renaming import write_by_rename
from pants_cuda.errors import CudaError


def fill(folder, files):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


def listing(folder):
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


def test_a_full_disk_keeps_the_last_good_wheel(tmp_path):
    def write(draft):
        fill(draft, {"a.whl": "ha"})
        raise OSError(errno.ENOSPC, "No space left on device")

    fill(tmp_path, {"a.whl": "good"})
    with pytest.raises(CudaError, match=r"left as it was: .*No space"):
        write_by_rename(str(tmp_path), write, ["a.whl"])
    assert listing(tmp_path) == {"a.whl": "good"}


def test_only_the_paths_that_are_written_or_cleared_change(tmp_path):
    fill(tmp_path, {"sub/a.whl": "old", "sub/other.whl": "kept", "app/stale": "old"})
    new = {"sub/a.whl": "new", "app/fresh": "new"}
    write_by_rename(str(tmp_path), lambda draft: fill(draft, new), ["sub/a.whl", "app"])
    assert listing(tmp_path) == {**new, "sub/other.whl": "kept"}
