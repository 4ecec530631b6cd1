"""One revision of the settings, ready to judge names and addresses. Nothing here touches the network."""

import binascii
from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

from stockade_egress.contract import GateConfig, Reason, Route, Target, normalise_host, parse_target
from stockade_egress.contract.ranges import (
    LOOPBACK,
    Address,
    Network,
    covers,
    is_never_open,
    is_public,
    within,
)
from stockade_egress.layout import POD_NETWORK
from stockade_egress.net.link import Stream
from stockade_egress.proxy.routes import CredentialRoute
from stockade_egress.refusals import Refusal


@dataclass
class Grant:
    """Why a connection may exist. It is judged again whenever the settings change."""

    target: Target
    rule: str
    route: Route | None = None
    proxy: Target | None = None
    addresses: tuple[Address, ...] = ()


class Rules:
    """Gives a Grant for what the settings allow, and raises Refusal for all else."""

    def __init__(self, config: GateConfig, secrets: Mapping[str, str]) -> None:
        """Raise ValueError, or another error for a value of the wrong type, when the settings are unsound."""
        self.config = config
        self.routes = {route.name: CredentialRoute(route, secrets.get(route.secret)) for route in config.routes}
        self._secrets = secrets
        self._allow = {parse_target(str(target)) for target in config.allow}
        self._private: dict[Target, list[Network]] = {}
        for rule in config.private:
            self._private.setdefault(parse_target(f"{rule.host}:{rule.port}"), []).append(ip_network(rule.cidr))
        self._own = tuple(map(ip_network, config.own_subnets))
        # In a container, loopback holds only the engine's resolver and the gate. A gate that itself
        # listens on loopback runs outside one, as in a benchmark, and there a rule may open it.
        # In a pod it does so too, but there loopback is the sandbox's own network, and stays closed.
        in_pod = POD_NETWORK in config.own_subnets
        self._on_loopback = within(ip_address(config.inner_address), LOOPBACK) and not in_pod
        self._gate = {ip_address(config.inner_address), ip_address(config.outer_address)}
        self._proxy = _parse_proxy(config.upstream_proxy) if config.upstream_proxy else None
        self._passed: dict[Target, tuple[Address, ...]] = {}
        if config.routes:
            # OpenSSL takes megabytes, so only a gate with routes loads it.
            from stockade_egress.net.tls import Trust

            self._trust = Trust(config.extra_ca)

    async def secure(self, plain: Stream, grant: Grant) -> Stream:
        """The gate speaks TLS itself only on a credential route."""
        return await self._trust.secure(plain, grant.target.host) if grant.route else plain

    def grant(self, target: Target) -> Grant:
        """Decide by the name alone: a lookup of a refused name would itself carry data out."""
        if target in self._private:
            return Grant(target, f"private:{target}")
        if target in self._allow:
            return Grant(target, f"allow:{target}", proxy=self._proxy)
        raise Refusal(Reason.NOT_ALLOWED, f"{target} is not on this sandbox's allow-list (egress.allow).")

    def grant_route(self, route: CredentialRoute) -> Grant:
        proxy = None if route.target in self._private else self._proxy
        return Grant(route.target, f"route:{route.settings.name}", route.settings, proxy)

    def upholds(self, grant: Grant) -> bool:
        try:
            if grant.route is None:
                fresh = self.grant(grant.target)
            elif grant.route in self.config.routes:
                fresh = self.grant_route(self.routes[grant.route.name])
            else:
                return False
            self.check_addresses(grant.target, grant.addresses)
        except Refusal:
            return False
        return fresh.proxy == grant.proxy

    def check_addresses(self, target: Target, addresses: tuple[Address, ...]) -> None:
        """Refuse the whole answer for one closed address: a mixed answer is how rebinding begins."""
        if self._passed.get(target) == addresses:
            return
        for address in addresses:
            if self.is_forbidden(address):
                message = f"{target.host} resolves to a loopback, link-local or other address that never opens."
                raise Refusal(Reason.FORBIDDEN_ADDRESS, message, str(address))
            if not self._is_open(target, address):
                message = f"{target.host} resolves to a private or reserved address. egress.private can open it."
                raise Refusal(Reason.PRIVATE_ADDRESS, message, str(address))
        self._passed[target] = addresses

    def is_forbidden(self, address: Address) -> bool:
        if within(address, LOOPBACK):
            return not self._on_loopback or address in self._gate
        return is_never_open(address) or address in self._gate

    def proxy_headers(self) -> list[tuple[bytes, bytes]]:
        name = self.config.upstream_proxy_secret
        if name is None:
            return []
        if not self._secrets.get(name):
            raise Refusal(Reason.SECRET_UNUSABLE, f"The gate has no value for {name}. Set it and run `up` again.")
        login = binascii.b2a_base64(self._secrets[name].encode(errors="surrogateescape"), newline=False)
        return [(b"Proxy-Authorization", b"Basic " + login)]

    def _is_open(self, target: Target, address: Address) -> bool:
        opened = [network for network in self._private.get(target, ()) if address in network]
        if own := [subnet for subnet in self._own if address in subnet]:
            # The host and other sandboxes live here. A rule for all of 10.0.0.0/8 did not mean them.
            return any(covers(subnet, network) for subnet in own for network in opened)
        return bool(opened) or is_public(address)


def _parse_proxy(url: str) -> Target:
    parts = urlsplit(url)
    if parts.scheme != "http" or not parts.hostname or "@" in parts.netloc:
        raise ValueError("the upstream proxy must be http://HOST:PORT, without a login")
    try:
        host = str(ip_address(parts.hostname))
    except ValueError:
        host = normalise_host(parts.hostname)
    return Target(host, parts.port or 80)
