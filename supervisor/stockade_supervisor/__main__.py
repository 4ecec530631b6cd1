"""The supervisor as clients start it on demand: detached, and reporting on stdout how its start went."""

import contextlib
import gc
import json
import os
import shlex
import time

from stockade import errors
from stockade.client.connection import dial
from stockade.host.home import Home

_HANDOVER_SECONDS = 45


def _report(**answer: object) -> None:
    # The client may have been interrupted, while others still wait for this supervisor.
    with contextlib.suppress(BrokenPipeError):
        os.write(1, json.dumps(answer).encode())
    # The client reads until stdout closes.
    os.dup2(2, 1)


def main() -> None:
    # The client waits for its child, so the daemon is a grandchild that init adopts.
    if os.fork():
        return
    try:
        _serve(Home())
    except errors.StockadeError as error:
        _report(error=errors.to_wire(error))


def _serve(home: Home) -> None:
    """If another holds the home, wait until it has either started or left."""
    # What is imported stays to the end. Searching it for garbage would be a quarter of the start.
    gc.disable()
    from stockade_supervisor.daemon import main as daemon
    from stockade_supervisor.daemon.listening import AlreadyRunning

    gc.freeze()
    gc.enable()

    give_up = time.monotonic() + _HANDOVER_SECONDS
    while time.monotonic() < give_up:
        with contextlib.suppress(AlreadyRunning):
            return daemon.run(home, on_demand=True, ready=_report)
        if link := dial(home):
            link.close()
            return _report()
        time.sleep(0.1)
    raise errors.Unavailable(
        f"Another supervisor holds {home.path}, and does not answer. See {home.log}. "
        f"`fuser {shlex.quote(str(home.lock))}` names the process to end."
    )


if __name__ == "__main__":
    main()
