"""git, with an identity and none of this machine's settings."""

import os
import subprocess


def git(folder, *arguments):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull}
    argv = ["git", *identity, *map(str, arguments)]
    done = subprocess.run(argv, cwd=folder, env=env, check=True, capture_output=True, text=True)
    return done.stdout.strip()


def commit(folder, tag=None):
    git(folder, "add", ".")
    git(folder, "commit", "--allow-empty", "-m", "so far")
    if tag:
        git(folder, "tag", tag)


def repository(folder, files, tag=None, submodules=()):
    """With one commit, whose hash is returned. `submodules` has each path with its repository."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "init", "--initial-branch=main")
    for path, other in dict(submodules).items():
        git(folder, "-c", "protocol.file.allow=always", "submodule", "add", other, path)
    commit(folder, tag)
    return git(folder, "rev-parse", "HEAD")
