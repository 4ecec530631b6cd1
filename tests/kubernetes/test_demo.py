"""What `make demo-kubernetes` runs."""

import subprocess
import sys

from tests.support.deployments import CHECKOUT


def test_the_tour_shows_what_it_promises():
    done = subprocess.run([sys.executable, "-m", "demo.on_kubernetes"], cwd=CHECKOUT, capture_output=True, text=True)
    assert (done.returncode, "outcomes were as expected" in done.stdout) == (0, True), done.stdout + done.stderr
