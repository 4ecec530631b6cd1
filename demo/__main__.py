"""Picks the tour that this host can give, and says how it went."""

import shutil
import signal
import subprocess
import sys
from collections.abc import Callable

from demo import with_docker, without_docker
from demo.stage import Stage, Unexpected

_INTERRUPTED = 130


def _has_docker() -> bool:
    return bool(shutil.which("docker")) and not subprocess.run(["docker", "info"], capture_output=True).returncode


def perform(tour: Callable[[Stage], None]) -> int:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        with Stage() as stage:
            tour(stage)
    except KeyboardInterrupt:
        print("\nInterrupted, and cleaned up.", file=sys.stderr)
        return _INTERRUPTED
    except Unexpected as error:
        print(f"\nThe demo failed: {error}\n`stockade doctor` checks this host.", file=sys.stderr)
        return 1
    print(f"\nAll {stage.confirmed} outcomes were as expected, and the demo has cleaned up.")
    return 0


if __name__ == "__main__":
    sys.exit(perform(with_docker.tour if _has_docker() else without_docker.tour))
