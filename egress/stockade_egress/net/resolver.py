"""Looks names up exactly as given.

The C library would also try search domains, and each slow lookup would hold one of a few threads.
"""

import asyncio
import socket
from collections.abc import Sequence
from contextlib import suppress

from stockade_egress.contract import Reason
from stockade_egress.contract.ranges import Address
from stockade_egress.net import dns
from stockade_egress.refusals import Refusal

Server = tuple[str, int]
_REMEMBER = 1.0
_WAIT_FOR_IPV6 = 0.3
_ROUNDS = 2


def system_nameservers(path: str = "/etc/resolv.conf") -> list[Server]:
    with suppress(OSError), open(path, errors="replace") as file:
        return [(words[1], 53) for words in map(str.split, file) if words[1:] and words[0] == "nameserver"]
    return []


class Resolver:
    """A DNS client that asks only the given servers. A failed lookup raises Refusal."""

    def __init__(self, servers: Sequence[Server], patience: float) -> None:
        self._servers = servers
        self._patience = patience
        self._lookups: dict[str, asyncio.Task[dns.Answer | Refusal]] = {}

    async def lookup(self, host: str) -> tuple[Address, ...]:
        """Return every address of the name, IPv4 first. Requests for one name share one lookup."""
        task = self._lookups.get(host)
        if task is None:
            task = self._lookups[host] = asyncio.create_task(self._look_up_once(host), name=f"lookup {host}")
        outcome = task.result() if task.done() else await asyncio.shield(task)
        if isinstance(outcome, Refusal):
            raise Refusal(outcome.reason, str(outcome))
        return outcome.addresses

    async def _look_up_once(self, host: str) -> dns.Answer | Refusal:
        cacheable = False
        six = asyncio.create_task(self._ask(host, dns.AAAA))
        try:
            four = await self._ask(host, dns.A)
            # Some resolvers ignore IPv6 questions. An address that was never learnt is never dialled.
            await asyncio.wait([six], timeout=_WAIT_FOR_IPV6 if four and four.addresses else None)
            answers = [answer for answer in (four, six.result() if six.done() else None) if answer]
            if addresses := tuple(address for answer in answers for address in answer.addresses):
                cacheable = all(answer.cacheable for answer in answers)
                return dns.Answer(addresses)
            if four is None:
                return Refusal(Reason.TIMEOUT, f"No DNS server answered for {host}. Check egress.resolvers.")
            return Refusal(Reason.UNRESOLVED, f"DNS has no address for {host}. Check it and egress.resolvers.")
        finally:
            six.cancel()
            if cacheable:
                asyncio.get_running_loop().call_later(_REMEMBER, self._lookups.pop, host)
            else:
                del self._lookups[host]

    async def _ask(self, host: str, kind: int) -> dns.Answer | None:
        """None when every server kept silent."""
        answer = None if self._servers else dns.Answer(server_failed=True)
        for server in [*self._servers] * _ROUNDS:
            try:
                async with asyncio.timeout(self._patience / (_ROUNDS * len(self._servers))):
                    asked = dns.question(host, kind)
                    answer = await _over_udp(server, asked)
                    if answer.truncated:
                        answer = await _over_tcp(server, asked)
            except TimeoutError:
                continue
            except (OSError, ValueError, EOFError):
                answer = dns.Answer(server_failed=True)
            if not answer.server_failed:
                break
        return answer


async def _over_udp(server: Server, asked: bytes) -> dns.Answer:
    loop = asyncio.get_running_loop()
    with socket.socket(socket.AF_INET6 if ":" in server[0] else socket.AF_INET, socket.SOCK_DGRAM) as sock:
        sock.setblocking(False)
        sock.connect(server)
        sock.send(asked)
        while True:
            with suppress(ValueError):
                return dns.read_answer(asked, await loop.sock_recv(sock, 4096))
            await asyncio.sleep(0)


async def _over_tcp(server: Server, asked: bytes) -> dns.Answer:
    reader, writer = await asyncio.open_connection(*server)
    try:
        writer.write(len(asked).to_bytes(2) + asked)
        return dns.read_answer(asked, await reader.readexactly(int.from_bytes(await reader.readexactly(2))))
    finally:
        writer.close()
