"""No program that we run gets to print a login or a token."""

import random
import runpy
import string
import subprocess
import sys

import pytest

from pants_cuda.fetch.pip_tool import run_pip
from pants_cuda.fetch.redaction import redact
from pants_cuda.fetch.settings import Network
from support.loopback import broken_server
from support.project import REPOSITORY

ANSWERS = {
    "none": b"",
    "unauthorized": b"HTTP/1.0 401 Unauthorized\r\n\r\n",
    "server error": b"HTTP/1.0 503 Busy\r\n\r\n",
    "signed redirect": b"HTTP/1.0 302 Found\r\nLocation: /r/x.whl?sig=s3cret-signed\r\n\r\n",
    "link": b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n"
    b'<a href="/s3cret-file/absent-1-py3-none-any.whl?key=s3cret">x</a>',
}


@pytest.mark.parametrize("answer", ANSWERS)
def test_the_complaints_of_pip_name_only_the_server(tmp_path, answer):
    with broken_server(ANSWERS[answer]) as host:
        indexes = (f"http://me:s3cret%2Fword@{host}/s3cret-in-path/simple",)
        network = Network(str(tmp_path), indexes, (f"http://{host}/w?k=s3cret",), attempts=1)
        arguments = (f"--target={tmp_path}/target", "absent")
        env = {"no_proxy": "127.0.0.1"}
        complaint = run_pip((sys.executable, "-m", "pip"), arguments, network, env)
    assert "ERROR" in complaint and "s3cret" not in complaint, complaint


def test_the_launcher_hides_what_its_installers_print(capfd, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "https://example.org/s3cret-token/simple")
    run = runpy.run_path(str(REPOSITORY / "pants-plugins/pants_cuda/cli/bootstrap.py"))["run"]
    with pytest.raises(subprocess.CalledProcessError):
        run("sh", "-c", 'echo "no $PIP_INDEX_URL for s3cret-token" >&2; exit 1')
    assert capfd.readouterr().err == "no https://example.org/*** for ***\n"


@pytest.mark.parametrize("seed", range(50))
def test_a_token_is_hidden_wherever_an_address_holds_it(seed, monkeypatch):
    chance = random.Random(seed)
    token = "".join(chance.choices(string.ascii_letters + string.digits + "-_.~", k=20))
    shape = chance.choice(("{}@host", "me:{}@host:81/a", "host/t/{}/simple", "host/a?b=1&c={}"))
    address = f"https://{shape.format(token)}"
    monkeypatch.setenv("HTTPS_PROXY", f"me:p{token[::-1]}@proxy:3128")
    text = f"for ({address}), '{token}' and url: /{token}/x/ by p{token[::-1]} in /usr/lib"
    hidden = redact(text, [address])
    assert token not in hidden and token[::-1] not in hidden
    assert "https://host" in hidden and hidden.endswith(" in /usr/lib")
