"""Runs every Python example, and the Python of the README and of the manual."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.docker
ROOT = Path(__file__).parents[2]
PRINTS = {
    "inspect_eval.py": r"accuracy 1\.0",
    "mcp_client.py": r"'stdout': '42\\n'",
    "parallel_sandboxes.py": r"minus fails\nplus passes",
    "run_command.py": r"exited \(0\): 42\ntimed_out \(124\): .*\napproval_required \(126\)",
    "sandbox_files.py": r"working\nThe answer is 42",
}
BLOCKS = [
    pytest.param(code, id=f"{page}-{number}")
    for page in ("README.md", "docs/sdk.md", "docs/processes.md", "docs/snapshots.md", "docs/review.md")
    for number, code in enumerate(re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S), 1)
]


def output_of(site, folder, *arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    assert site.call("GET", "sandboxes") == []
    return done.stdout


@pytest.mark.parametrize("name", sorted(file.name for file in ROOT.glob("examples/*.py")))
def test_example(shared, tmp_path, name):
    assert re.search(PRINTS[name], output_of(shared, tmp_path, ROOT / "examples" / name))


@pytest.mark.parametrize("code", BLOCKS)
def test_block(shared, tmp_path, code):
    """A failure of Stockade is a result and raises nothing, so the journal is asked."""
    before = len(shared.events("run.finished"))
    output_of(shared, tmp_path, "-c", code)
    assert [event for event in shared.events("run.finished")[before:] if event["outcome"] == "error"] == []
