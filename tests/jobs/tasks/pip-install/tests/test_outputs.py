import shutil
import subprocess
from importlib import metadata


def test_the_command_is_in_the_venv():
    assert shutil.which("colours") == "/opt/venv/bin/colours"


def test_the_dependency_is_declared():
    assert [line for line in metadata.requires("colours") if line.startswith("tinycss2")]


def test_it_lists_colours():
    listed = subprocess.check_output(["colours"], input="color: #fff; margin: 0; border: 1px #0a0", text=True)
    assert listed == "color fff\nborder 0a0\n"
