import pytest

from pants_cuda.engine.remote.engine_failures import with_advice


@pytest.mark.parametrize(
    ("failure", "server"),
    [
        ('Unavailable: "error trying to connect: Connection refused (os error 111)"', True),
        ("Was not present in either the local or remote store: Digest { size_bytes: 1 }", True),
        ("Error storing Digest in the remote store's mirror: No space left on device", False),
        ('Error launching process: Os { code: 8, message: "Exec format error" }', False),
        ("Can only merge Directories with no duplicates, but found 2 duplicate entries", False),
    ],
)
def test_the_server_is_blamed_only_for_its_own_failures(failure, server):
    assert with_advice(failure).startswith(failure)
    assert ("remote server is down" in with_advice(failure)) == server
