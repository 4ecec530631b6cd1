"""The supervisor as clients start it on demand: detached, and reporting on stdout how its start went."""

import json
import os
import time

from stockade import errors
from stockade.home import Home


def _report(**answer: object) -> None:
    os.write(1, json.dumps(answer).encode())
    # The client reads until stdout closes.
    os.dup2(2, 1)


def main() -> None:
    # The client waits for its child, so the daemon is a grandchild that init adopts.
    if os.fork():
        return
    from stockade_supervisor import daemon
    from stockade_supervisor.listening import AlreadyRunning

    try:
        daemon.run(Home(), on_demand=True, ready=_report)
    except AlreadyRunning:
        # The other is starting or leaving. The client tries the socket again.
        time.sleep(0.2)
        _report()
    except errors.StockadeError as error:
        _report(error=errors.to_wire(error))


if __name__ == "__main__":
    main()
