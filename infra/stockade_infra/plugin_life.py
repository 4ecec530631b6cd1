"""Ends a plugin process with the Pulumi that started it. A killed Pulumi would leave it running for ever."""

import os
import select
import sys


def exit_after_pulumi() -> None:
    """Block until nobody reads this process's output any more, then exit."""
    poller = select.poll()
    # With no event asked for, only the closing of the pipe's other end is reported.
    poller.register(sys.stdout.fileno(), 0)
    poller.poll()
    os._exit(0)
