"""Gives a sandbox a job, follows its output, and fetches its report after it has stopped."""

import tempfile
from pathlib import Path

import stockade

JOB = """
import pathlib
print("working")
pathlib.Path("out").mkdir()
pathlib.Path("out/report.txt").write_text(f"The answer is {6 * 7}.")
"""

with stockade.Sandbox.create(ttl="10m") as box, tempfile.TemporaryDirectory() as here:
    box.write_file("/data/job.py", JOB)
    box.exec(["python3", "job.py"], timeout=30, on_stdout=lambda data: print(data.decode(), end=""))
    box.stop()
    box.copy_out("/data/out", here)
    print(Path(here, "out/report.txt").read_text())
