"""The proxy's process. The timer starts it as: RESTARTS CONTROL SECRETS SPOOL [NAMESERVER:PORT...]."""

import asyncio
import gc
import resource
import signal
import sys
from contextlib import suppress

from stockade_egress.gate import Gate
from stockade_egress.limits import Limits
from stockade_egress.reloader import Reloader
from stockade_egress.resolver import Resolver, system_nameservers
from stockade_egress.watch import signal_changes

_POLL = 0.2
_POLL_WHEN_SIGNALLED = 2.0


async def serve(restarts: str, control: str, secrets: str, spool: str, *nameservers: str) -> None:
    limits = Limits()
    servers = [(host, int(port)) for host, _, port in (text.rpartition(":") for text in nameservers)]
    gate = Gate(spool, limits, Resolver(servers or system_nameservers(), limits.lookup_time).lookup)
    reloader = Reloader(gate, control, secrets, spool, int(restarts))
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGIO, signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    signalled = signal_changes(control) and signal_changes(secrets)
    try:
        while reloader.refresh():
            with suppress(TimeoutError):
                async with asyncio.timeout(
                    _POLL_WHEN_SIGNALLED if signalled and reloader.is_sound else _POLL
                ):
                    if await signals.get() != signal.SIGIO:
                        break
    finally:
        await gate.close()


def _prepare_process() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # A core dump would put the keys on the host's disk.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Short of memory, the kernel should take this process, which comes back, and not the timer.
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("500")
    gc.freeze()


if __name__ == "__main__":
    _prepare_process()
    asyncio.run(serve(*sys.argv[1:]))
