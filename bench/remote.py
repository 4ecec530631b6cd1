"""The same work over the socket and over TLS on loopback, in turns, and what a flood of strangers costs a caller."""

import contextlib
import socket
import tempfile
import threading

import stockade
from bench.report import limited, paced, timed
from stockade.client import remote
from tests.support.remote import Server

SOCKET = "the socket"
_FILE = bytes(100 << 20)
_STRANGERS = 2000


def measure():
    with tempfile.TemporaryDirectory() as home, Server(home) as server, contextlib.ExitStack() as stack:
        near = stack.enter_context(stockade.Sandbox.create())
        with server.used_by(server.token("bench")):
            far = stack.enter_context(stockade.Sandbox.create())
        shells = [stack.enter_context(box.shell()) for box in (far, near)]

        def anew(work):
            while link := remote.kept(far._home.remote):
                link.close()
            work()

        rows = [
            paced("A remote `exec`", SOCKET, 0.5, lambda: _exec(far), lambda: _exec(near)),
            paced(
                "The same with a handshake each time", SOCKET, 0, lambda: anew(lambda: _exec(far)), lambda: _exec(near)
            ),
            paced("`shell.run`", SOCKET, 0, *(lambda shell=shell: _ok(shell.run("true")) for shell in shells)),
            paced("100 MiB in and out again", SOCKET, 0, lambda: _copy(far), lambda: _copy(near), calls=2),
        ]
        with _flood(server):
            calls = [timed(far.info) for _ in range(200)], [timed(lambda: anew(far.info)) for _ in range(200)]
            memory = server.supervisor().memory_info().rss / 1e6
        return [
            *rows,
            limited("In a flood: `info`, on a kept connection", "ms", None, calls[0]),
            limited("In a flood: `info`, with a handshake", "ms", None, calls[1]),
            limited("In a flood: the supervisor's memory", "MB", None, [memory]),
        ]


def _ok(result):
    assert result.ok, result


def _exec(box):
    _ok(box.exec(["true"]))


def _copy(box):
    box.write_file("file", _FILE)
    assert box.read_file("file") == _FILE


@contextlib.contextmanager
def _flood(server):
    """Connections that stall in their handshake, and a thread that tries wrong tokens until the block ends."""

    def guess():
        while not over.is_set():
            assert server.ask("stk_wrong", "GET /v1/status").status == 401

    over, guesser = threading.Event(), threading.Thread(target=guess)
    with contextlib.ExitStack() as held:
        for _ in range(_STRANGERS):
            held.enter_context(socket.create_connection(server.address)).sendall(b"\x16\x03\x01")
        guesser.start()
        held.callback(guesser.join)
        held.callback(over.set)
        yield
