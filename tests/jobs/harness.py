"""Grades a task as a benchmark's harness does, in a sandbox or in a plain container.

A task is a folder with a Dockerfile, `solution.sh`, and a grader, `tests/test.sh`.
"""

import contextlib
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

from stockade.building.request import build_folder
from stockade.host.home import Home
from tests.support.site import docker, inspect, unique

HERE = Path(__file__).parent
PATIENCE = 240


@dataclass
class Step:
    """How a command ended, and what it said of each check."""

    exit_code: int
    verdicts: dict[str, str]


class PlainContainer:
    """The two methods of `Sandbox` that a harness uses, done by the docker command."""

    def __init__(self, name):
        self.name = name

    def copy_in(self, source, destination):
        docker("cp", source, f"{self.name}:{destination}")

    def exec(self, argv, timeout):
        done = subprocess.run(["docker", "exec", self.name, *argv], capture_output=True, text=True, timeout=timeout)
        return SimpleNamespace(exit_code=done.returncode, stdout=done.stdout, stderr=done.stderr, reason=None)


@contextlib.contextmanager
def plain_container(image, *options):
    """With Docker's default rights. An open stdin keeps a shell up, and `sh` stands in for a missing command."""
    name = unique("plain")
    command = [] if inspect(image, "image")["Config"].get("Cmd") else ["sh"]
    try:
        docker("run", "-di", "--init", f"--name={name}", *options, image, *command)
        yield PlainContainer(name)
    finally:
        docker("rm", "-fv", name, check=False)


@contextlib.contextmanager
def built(context, **arguments):
    """Without its buildx plugin, `docker build` would take seconds over each ENV or CMD on some storage drivers."""
    tag = build_folder(context, Home(), args=arguments)
    try:
        yield tag
    finally:
        docker("rmi", tag)


def staged(name, folder, *extra_files):
    """A copy of a folder beside this file, with the modes of a usual checkout, whatever the umask was."""
    copy = shutil.copytree(HERE / name, folder / name)
    for file in extra_files:
        shutil.copy(file, copy)
    subprocess.run(["chmod", "-R", "u=rwX,go=rX", copy], check=True)
    return copy


def attempt(box, task, shell, tests="/tests"):
    """Grade, solve, and grade again. The solution goes as text, as a model's would, so the policy reads it."""
    box.copy_in(task / "tests", tests)
    grader, solution = [shell, f"{tests}/test.sh"], [shell, "-c", (task / "solution.sh").read_text()]
    commands = {"before": grader, "solution": solution, "after": grader}
    return {name: _step(name, box.exec(argv, timeout=PATIENCE)) for name, argv in commands.items()}


def _step(name, result):
    print(f"--- {name}: {result.exit_code} {result.reason or ''}\n{result.stdout}{result.stderr}")
    # pytest names a test by its file, whose place depends on the profile.
    found = re.findall(r"^(PASSED|FAILED|ERROR) (?:\S+::)?(\S+)", result.stdout, re.MULTILINE)
    return Step(result.exit_code, {check: verdict for verdict, check in found})
