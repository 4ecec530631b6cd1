"""The proxy's process, which the timer forks: a gate that follows its folders until it is told to stop."""

import asyncio
import gc
import resource
import signal
from contextlib import suppress

from stockade_egress.limits import Limits
from stockade_egress.net.resolver import Resolver, system_nameservers
from stockade_egress.proxy.gate import Gate
from stockade_egress.proxy.reloader import Reloader
from stockade_egress.watch import signal_changes

_POLL = 0.2
_POLL_WHEN_SIGNALLED = 5.0


async def _serve(restarts: int, control: str, secrets: str, spool: str, *nameservers: str) -> None:
    limits = Limits()
    servers = [(host, int(port)) for host, _, port in (text.rpartition(":") for text in nameservers)]
    gate = Gate(spool, limits, Resolver(servers or system_nameservers(), limits.lookup_time).lookup)
    reloader = Reloader(gate, control, secrets, spool, restarts)
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGIO, signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signalled = signal_changes(control) and signal_changes(secrets)
    try:
        while reloader.refresh():
            pause = _POLL_WHEN_SIGNALLED if signalled and reloader.is_sound else _POLL
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    if await signals.get() != signal.SIGIO:
                        break
    finally:
        await gate.close()


def run(restarts: int, *arguments: str) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # A core dump would put the keys on the host's disk.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Short of memory, the kernel should take this process, which comes back, and not the timer.
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("500")
    gc.freeze()
    asyncio.run(_serve(restarts, *arguments))
