"""git, with an identity and none of this machine's settings."""

import os
import subprocess


def git(folder, *arguments):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull}
    argv = ["git", *identity, *map(str, arguments)]
    subprocess.run(argv, cwd=folder, env=env, check=True, capture_output=True)


def commit(folder, tag=None):
    git(folder, "add", ".")
    git(folder, "commit", "--allow-empty", "-m", "so far")
    if tag:
        git(folder, "tag", tag)
