"""Git repositories on the host, each with a tracked .env.test."""

import subprocess

_IDENTITY = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
_SETTINGS = ("-c", "protocol.file.allow=always", "-c", "safe.directory=*", "-c", "init.defaultBranch=main")


def git(folder, *words):
    done = subprocess.run(["git", *_IDENTITY, *_SETTINGS, "-C", folder, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def repository(folder, *options, files=None):
    folder.mkdir(parents=True)
    git(folder, "init", *options)
    for name, text in ({"code": "one\n", ".env.test": "MODE=test\n"} | (files or {})).items():
        (folder / name).write_text(text)
    git(folder, "add", "-A")
    git(folder, "commit", "-m", "first")
    return folder


def worktree(top, at="a b/tree"):
    git(repository(top / "main"), "worktree", "add", top / at)
    (top / "main/private").write_text("of the main checkout\n")
    return top / at
