"""Runs the gate's real code on loopback, in a thread or as its own processes, and plays the supervisor."""

import asyncio
import dataclasses
import json
import os
import random
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from stockade_egress import contract
from stockade_egress.contract import Decision, GateConfig, PrivateRule
from stockade_egress.limits import Limits
from stockade_egress.net.link import Poller, dial
from stockade_egress.proxy.gate import Gate
from stockade_egress.proxy.rules import Rules

LOCAL = "127.0.0.1"


def eventually(probe, seconds=10):
    end = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < end, "it did not happen in time"
        time.sleep(0.01)
    return value


def local(host, port):
    return PrivateRule(host, port, f"{LOCAL}/32")


def read_head(sock) -> bytes:
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := sock.recv(1)):
        head += byte
    return head


def read_all(sock) -> bytes:
    pieces = []
    with suppress(ConnectionResetError):
        while piece := sock.recv(1 << 20):
            pieces.append(piece)
    return b"".join(pieces)


def read_spool(folder: Path) -> list[Decision]:
    """The last word on each decision."""
    lines = [line for path in sorted(folder.glob("*.jsonl")) for line in path.read_text().split("\n")[:-1]]
    return list({decision.id: decision for decision in map(Decision.from_json, lines)}.values())


class _Rig:
    def __init__(self, folder: Path):
        self.spool = folder / "spool"
        self.spool.mkdir(parents=True)
        # The gate's ports are fixed, so each rig takes loopback addresses of its own.
        stem = f"127.{random.SystemRandom().randrange(1, 255)}.{random.SystemRandom().randrange(256)}"
        self.inner, self.outer = f"{stem}.1", f"{stem}.2"
        self.config = GateConfig("0", self.inner, self.outer, LOCAL, LOCAL)
        self.secrets = {}

    def _revise(self, secrets, changes):
        self.secrets = self.secrets if secrets is None else secrets
        self.config = dataclasses.replace(self.config, revision=str(int(self.config.revision) + 1), **changes)

    def open(self, port=contract.PROXY_PORT, source=LOCAL) -> socket.socket:
        address = self.outer if port >= contract.RELAY_BASE_PORT else self.inner
        return socket.create_connection((address, port), 10, (source, 0))

    def ask(self, request: str | bytes, port=contract.PROXY_PORT) -> bytes:
        """Send everything, half-close, and return all that comes back."""
        with self.open(port) as sock:
            sock.sendall(request.encode() if isinstance(request, str) else request)
            sock.shutdown(socket.SHUT_WR)
            return read_all(sock)

    def connect(self, target: str) -> tuple[socket.socket, bytes]:
        sock = self.open()
        sock.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode())
        return sock, read_head(sock)

    def verdict(self, target: str) -> tuple[int, str | None]:
        sock, head = self.connect(target)
        sock.close()
        return outcome(head)

    def tunnel(self, target: str) -> socket.socket:
        sock, head = self.connect(target)
        assert outcome(head) == (200, None)
        return sock

    def decisions(self) -> list[Decision]:
        return read_spool(self.spool)

    def settled(self, count=1) -> list[Decision]:
        """Wait for exactly that many decisions to be closed."""
        eventually(lambda: sum(not decision.open for decision in self.decisions()) >= count)
        assert len(self.decisions()) == count
        return self.decisions()


def outcome(reply: bytes) -> tuple[int, str | None]:
    _, _, rest = reply.partition(b"X-Stockade-Reason: ")
    return int(reply.split()[1]), rest.partition(b"\r\n")[0].decode() or None


class ThreadGate(_Rig):
    """With scaled limits. Every name resolves to loopback, and `ports` redirects dials such as to 443."""

    def __init__(self, folder: Path, **limits):
        super().__init__(folder)
        self.lookups: list[str] = []
        self.ports: dict[int, int] = {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._start(Limits(**{"sweep": 0.02} | limits)))

    def configure(self, secrets=None, **changes):
        async def apply():
            self._gate.apply(Rules(self.config, self.secrets))

        self._revise(secrets, changes)
        self._run(apply())

    def close(self):
        self._run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self, limits):
        self._poller = Poller()
        self._gate = Gate(str(self.spool), limits, self._lookup, self._dial)

    async def _stop(self):
        await self._gate.close()
        self._poller.close()

    async def _lookup(self, host):
        self.lookups.append(host)
        return (ip_address(LOCAL),)

    async def _dial(self, address, port):
        assert address == LOCAL
        return await dial(self._poller, address, self.ports.get(port, port))

    def _run(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(10)


class ProcessGate(_Rig):
    """The timer and its proxy, steered through files. They ask only the given resolver."""

    def __init__(self, folder: Path, resolver):
        super().__init__(folder)
        self.control, self.vault, self.log = folder / "control", folder / "secrets", folder / "log"
        self.control.mkdir()
        self.vault.mkdir()
        self._arguments = [self.control, self.vault, self.spool, f"{resolver.address}:{resolver.port}"]
        self.process = None
        self.set_deadline(time.time() + 600)

    def start(self, *wrapper):
        with self.log.open("a") as log:
            argv = [*wrapper, sys.executable, "-m", "stockade_egress", *self._arguments]
            self.process = subprocess.Popen(argv, stderr=log)
        return self

    def set_deadline(self, moment):
        replace(self.control / contract.DEADLINE_FILE, str(moment))

    def configure(self, secrets=None, **changes):
        self._revise(secrets, changes)
        replace(self.vault / contract.SECRETS_FILE, json.dumps(self.secrets))
        replace(self.control / contract.CONFIG_FILE, self.config.to_json())
        if self.process:
            eventually(lambda: self.status().get("revision") == self.config.revision)

    def status(self) -> dict:
        path = self.spool / contract.STATUS_FILE
        return json.loads(path.read_text()) if path.exists() else {}

    def close(self):
        if self.process:
            self.process.terminate()
            self.process.wait(10)


def replace(path: Path, text: str):
    draft = path.with_suffix(".new")
    draft.write_text(text)
    os.replace(draft, path)
