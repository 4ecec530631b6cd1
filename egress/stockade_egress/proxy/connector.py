"""Opens the connection that a grant permits: directly to a checked address, or through an upstream proxy."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from ipaddress import ip_address

import h11

from stockade_egress.contract import Reason, Target
from stockade_egress.contract.ranges import Address
from stockade_egress.limits import Limits
from stockade_egress.net.link import Stream
from stockade_egress.proxy.messages import Upstream
from stockade_egress.proxy.rules import Grant, Rules
from stockade_egress.refusals import Refusal

Lookup = Callable[[str], Awaitable[tuple[Address, ...]]]
Dial = Callable[[str, int], Awaitable[Stream]]
_REMEMBER_SILENCE = 60


class Connector:
    """Dials only addresses that the rules have passed, so a name cannot change between check and use."""

    def __init__(self, lookup: Lookup, dial: Dial, limits: Limits) -> None:
        self._lookup = lookup
        self._dial = dial
        self._limits = limits
        self._silent_until: dict[str, float] = {}

    async def connect(self, rules: Rules, grant: Grant, *, plain_http: bool = False) -> Stream:
        """With `plain_http` and an upstream proxy, the stream leads to that proxy and not through it."""
        try:
            async with asyncio.timeout(self._limits.connect_time):
                stream = await self._first_hop(rules, grant)
                try:
                    if grant.proxy and not plain_http:
                        await _ask_for_tunnel(stream, rules, grant.target)
                    return await rules.secure(stream, grant)
                except BaseException:
                    stream.close()
                    raise
        except TimeoutError:
            raise Refusal(Reason.TIMEOUT, f"{grant.target} did not answer in time.") from None

    async def _first_hop(self, rules: Rules, grant: Grant) -> Stream:
        lookup = self._lookup_if_possible if grant.proxy else self._lookup
        grant.addresses = await lookup(grant.target.host)
        rules.check_addresses(grant.target, grant.addresses)
        if grant.proxy:
            return await self._dial_proxy(rules, grant.proxy)
        # Dial the addresses: a second lookup of the name could answer differently.
        return await self._dial_any(grant.target, grant.addresses)

    async def _lookup_if_possible(self, host: str) -> tuple[Address, ...]:
        """Behind a company's proxy, often only that proxy can resolve outside names."""
        if time.monotonic() < self._silent_until.get(host, 0):
            return ()
        try:
            return await self._lookup(host)
        except Refusal as refusal:
            if refusal.reason is Reason.TIMEOUT:
                self._silent_until[host] = time.monotonic() + _REMEMBER_SILENCE
            return ()

    async def _dial_any(self, target: Target, addresses: tuple[Address, ...]) -> Stream:
        failure = Refusal(Reason.UNREACHABLE, f"{target} refused the connection, or has no route.")
        for address in addresses:
            try:
                if len(addresses) == 1:
                    return await self._dial(str(address), target.port)
                async with asyncio.timeout(self._limits.dial_time):
                    return await self._dial(str(address), target.port)
            except TimeoutError:
                failure = Refusal(Reason.TIMEOUT, f"{target} did not answer in time.")
            except OSError:
                continue
        raise failure

    async def _dial_proxy(self, rules: Rules, proxy: Target) -> Stream:
        """The operator named the proxy, so it may be private without a rule."""
        try:
            try:
                addresses: tuple[Address, ...] = (ip_address(proxy.host),)
            except ValueError:
                addresses = await self._lookup(proxy.host)
            if any(map(rules.is_forbidden, addresses)):
                raise Refusal(Reason.FORBIDDEN_ADDRESS, "Its address is loopback, link-local or the like.")
            return await self._dial_any(proxy, addresses)
        except Refusal as refusal:
            message = f"The upstream proxy cannot be used. {refusal}"
            raise Refusal(Reason.UPSTREAM_PROXY, message, refusal.reason) from None


def refused_by_proxy(status: int) -> Refusal:
    remedy = "Check egress.upstream_proxy_secret_env." if status == 407 else "Check what it allows."
    return Refusal(Reason.UPSTREAM_PROXY, f"The upstream proxy answered {status}. {remedy}", str(status))


async def _ask_for_tunnel(stream: Stream, rules: Rules, target: Target) -> None:
    proxy = Upstream(stream)
    headers = [(b"Host", str(target).encode()), *rules.proxy_headers()]
    try:
        await proxy.send(h11.Request(method="CONNECT", target=str(target), headers=headers))
        await proxy.send(h11.EndOfMessage())
        # Byte by byte: whatever follows the head belongs to the tunnel.
        while not isinstance(reply := await proxy.next_event(size=1), h11.Response):
            pass
    except (OSError, Refusal):
        raise Refusal(Reason.UPSTREAM_PROXY, "The upstream proxy gave no proper answer.") from None
    if not 200 <= reply.status_code < 300:
        raise refused_by_proxy(reply.status_code)
