"""Runs the commands that a model might emit, each in a fresh container, and shows what comes back."""

import tempfile
from pathlib import Path

import stockade

COMMANDS = [
    ["python3", "-c", "print(sum(map(int, open('numbers.txt'))))"],
    ["sleep", "60"],
    ["git", "push", "origin", "main"],
]

with tempfile.TemporaryDirectory() as workspace:
    Path(workspace, "numbers.txt").write_text("40\n2\n")
    for argv in COMMANDS:
        result = stockade.run(argv, workspace=workspace, timeout=5)
        # A harness hands `reason` back to the model, which can then try something else.
        print(f"{result.outcome} ({result.exit_code}): {result.reason or result.stdout.strip()}")
