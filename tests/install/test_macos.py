"""On macOS, as far as Linux can play it, everything imports, and local use says what it needs."""

import os
import subprocess
import sys

import pytest

from tests.support.startup import at_startup
from tests.support.systems import MACOS

pytestmark = pytest.mark.slow
LIBRARY = """
import asyncio, stockade
from stockade import *
from stockade.aio import *

assert SandboxSpec(ttl="5m").ttl == 300
for use in (
    lambda: stockade.run(["true"]), lambda: stockade.check(["true"]), stockade.Sandbox.create,
    lambda: stockade.Sandbox.connect("box"), lambda: asyncio.run(aio.run(["true"])),
):
    try:
        print(use())
    except Refused as error:
        print(error)
"""
COMMANDS = """
import shlex, sys
from stockade_cli.main import main

for line in sys.argv[1:]:
    sys.argv[1:] = shlex.split(line)
    try:
        main()
    except SystemExit as end:
        print(line, "gave", end.code or 0)
"""
LOCAL = ("ls", "up a", "down a", "doctor", "env", "events", "monitoring up", "supervisor run", "supervisor stop")


@pytest.fixture
def on_macos(tmp_path):
    env = os.environ | at_startup(tmp_path / "python", MACOS) | {"STOCKADE_HOME": str(tmp_path / "home")}
    yield lambda *words: subprocess.run([sys.executable, "-c", *words], env=env, capture_output=True, text=True)
    assert not (tmp_path / "home").exists()


def test_the_library(on_macos):
    done = on_macos(LIBRARY)
    assert (done.stderr, done.stdout.count("needs Linux")) == ("", 5)


def test_the_command_line(on_macos):
    done = on_macos(COMMANDS, "--help", "--version", "run -- true", *LOCAL)
    codes = [line.rpartition(" ")[2] for line in done.stdout.splitlines() if " gave " in line]
    assert codes == ["0", "0", "125", *["1"] * len(LOCAL)], done.stderr
    assert ["needs Linux" in line for line in done.stderr.splitlines()] == [True] * (len(LOCAL) + 1), done.stderr
