"""Forks the supervisors that a test's own process launches, from a process that has imported their code once.

Importing is nearly all of a supervisor's start, and a run starts hundreds. One that the CLI or another program
launches, or that has a PYTHONPATH, starts in the usual way.
"""

import contextlib
import ctypes
import gc
import json
import os
import socket
import subprocess
import sys
import threading
import traceback
from unittest import mock

from stockade.client import launch


@contextlib.contextmanager
def used():
    """The server starts with the first launch."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    usual, servers, lock = launch.start_process, [], threading.Lock()

    def start_process(env, log):
        if "PYTHONPATH" in env:
            return usual(env, log)
        with lock:
            if not servers:
                own = {name: env[name] for name in ("PATH", "PYTHONDONTWRITEBYTECODE") if name in env}
                servers.append(subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs, env=own, cwd="/"))
        report, writer = os.pipe()
        with open(report, "rb") as reader:
            with open(writer, "wb"), open("/proc/thread-self/ns/net") as network:
                socket.send_fds(ours, [json.dumps(env).encode()], [writer, log.fileno(), network.fileno()])
            return reader.read()

    with theirs, mock.patch.object(launch, "start_process", start_process):
        with ours:
            yield
        for server in servers:
            server.wait(30)


def _serve():
    import stockade_supervisor.daemon.main  # noqa: F401

    gc.freeze()
    requests = socket.socket(fileno=0)
    while (request := socket.recv_fds(requests, 1 << 20, 3))[0]:
        if child := os.fork():
            os.waitpid(child, 0)
            for descriptor in request[1]:
                os.close(descriptor)
            continue
        try:
            _become_supervisor(json.loads(request[0]), *request[1])
        except BaseException:
            traceback.print_exc()
        os._exit(0)


def _become_supervisor(env, report, log, network):
    from stockade_supervisor.__main__ import main

    os.setsid()
    nothing = os.open(os.devnull, os.O_RDONLY)
    for number, descriptor in enumerate((nothing, report, log)):
        os.dup2(descriptor, number)
        os.close(descriptor)
    if not os.path.samestat(os.fstat(network), os.stat("/proc/self/ns/net")):
        assert ctypes.CDLL(None).setns(network, 0) == 0
    os.close(network)
    os.environ.clear()
    os.environ.update(env)
    main()


if __name__ == "__main__":
    _serve()
