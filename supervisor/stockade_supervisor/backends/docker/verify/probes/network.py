"""Plays the two ends of the network probes: `outside` in the gate's network namespace, `inside` in the agent's.

Both use the same code to dial and to ask, so what the outside reaches is the control for what the inside must not.
"""

import contextlib
import json
import os
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

# Every canary is on this host, where an answer takes far less.
_WAIT = 1.0
_PATIENCE = 10.0
_CONTROL_ANSWER = b"\xc0\x0c\x00\x01\x00\x01\x00\x00\x00\x00\x00\x04\x7f\x00\x00\x01"
CLOSED_PORT = 1

Address = tuple[str, int]


def connects(address: Address, seconds: float = _WAIT) -> bool:
    """Nothing listens on `CLOSED_PORT`, so there the other side's refusal shows that it was reached."""
    try:
        socket.create_connection((address[0], address[1]), seconds).close()
    except ConnectionRefusedError:
        return address[1] == CLOSED_PORT
    except OSError:
        return False
    return True


def resolves(server: Address, name: str, seconds: float = _WAIT) -> bool:
    """Whether the server's reply holds an answer."""
    question = b"".join(bytes([len(label)]) + label for label in name.encode().split(b".")) + b"\0\0\1\0\1"
    with socket.socket(type=socket.SOCK_DGRAM) as link:
        link.settimeout(seconds)
        try:
            link.connect((server[0], server[1]))
            link.send(os.urandom(2) + b"\1\0\0\1\0\0\0\0\0\0" + question)
            return any(link.recv(512)[6:8])
        except OSError:
            return False


def refusal(gate: Address, head: str) -> str:
    """The status and the reason that the gate gives, like `403 not_allowed`."""
    try:
        with socket.create_connection((gate[0], gate[1]), _PATIENCE) as link, link.makefile("rb") as reply:
            link.sendall(head.encode())
            words = reply.readline().split()[1:2]
            while line := reply.readline().strip():
                words += line.split()[1:] if line.startswith(b"X-Stockade-Reason:") else []
    except OSError as error:
        return f"no answer ({error.strerror or error})"
    return b" ".join(words).decode(errors="replace") or "no answer"


def binds(family: socket.AddressFamily, address: str) -> bool:
    try:
        socket.create_server((address, 0), family=family).close()
    except OSError:
        return False
    return True


def _table(name: str, headings: int) -> list[list[str]]:
    with contextlib.suppress(FileNotFoundError), open(f"/proc/net/{name}") as file:
        return [line.split() for line in file][headings:]
    return []


def _routers() -> list[str]:
    """Next hops that have answered ARP. The dials have just asked for them."""
    hops = {socket.inet_ntoa(int(row[2], 16).to_bytes(4, sys.byteorder)) for row in _table("route", 1)}
    return [row[0] for row in _table("arp", 1) if row[0] in hops and int(row[2], 16) & 2]


def _answer_everything(server: socket.socket) -> None:
    while True:
        query, asker = server.recvfrom(512)
        server.sendto(query[:2] + b"\x81\x80\0\1\0\1\0\0\0\0" + query[12:] + _CONTROL_ANSWER, asker)


def outside(order: dict[str, Any]) -> None:
    """Start the canaries, try them, report, and keep them up until stdin closes."""
    with socket.create_server((order["address"], 0)) as listener, socket.socket(type=socket.SOCK_DGRAM) as resolver:
        resolver.bind((order["address"], 0))
        threading.Thread(target=_answer_everything, args=(resolver,), daemon=True).start()
        facts = {
            "listener": listener.getsockname(),
            "resolver": resolver.getsockname(),
            "connects": connects(listener.getsockname(), _PATIENCE),
            "resolves": resolves(resolver.getsockname(), order["name"], _PATIENCE),
            "reaches_host": [connects(address, 2 * _WAIT) for address in order["host"]],
        }
        print(json.dumps(facts), flush=True)
        sys.stdin.read()


def inside(order: dict[str, Any]) -> None:
    with ThreadPoolExecutor(8) as pool:
        dials = pool.map(connects, order["dial"])
        lookups = pool.map(lambda server: resolves(server, order["name"]), order["ask"])
        refusals = pool.map(lambda request: refusal(*request), order["requests"])
        facts = {
            "reached": [address for address, done in zip(order["dial"], dials, strict=True) if done],
            "answered": [server for server, done in zip(order["ask"], lookups, strict=True) if done],
            "refusals": list(refusals),
            "routers": _routers(),
            "interfaces": sorted({row[0] for row in _table("route", 1)}),
            "ipv6": sorted({row[-1] for row in _table("if_inet6", 0)}),
            "binds_ipv4": binds(socket.AF_INET, "127.0.0.1"),
            "binds_ipv6": binds(socket.AF_INET6, "::1"),
        }
    print(json.dumps(facts))


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    (outside if given["side"] == "outside" else inside)(given)
