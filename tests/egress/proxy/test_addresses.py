"""Which addresses the gate dials. The resolver and the dialler are stand-ins, so no packet is sent."""

import asyncio
from ipaddress import ip_address, ip_network

import pytest

from stockade_egress.contract import GateConfig, PrivateRule, Route, Target
from stockade_egress.limits import Limits
from stockade_egress.proxy.connector import Connector
from stockade_egress.proxy.rules import Rules
from stockade_egress.refusals import Refusal

TARGET = Target("a.test", 443)
PUBLIC = "11.0.0.1"
# IANA's IPv4 and IPv6 Special-Purpose Address Registries, then multicast and deprecated ranges.
SPECIAL = """
    0.0.0.0/8 0.0.0.0/32 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24
    192.0.0.0/29 192.0.0.8/32 192.0.0.9/32 192.0.0.10/32 192.0.0.170/31 192.0.2.0/24 192.31.196.0/24
    192.52.193.0/24 192.88.99.0/24 192.88.99.2/32 192.168.0.0/16 192.175.48.0/24 198.18.0.0/15
    198.51.100.0/24 203.0.113.0/24 240.0.0.0/4 255.255.255.255/32 ::1/128 ::/128 ::ffff:0:0/96
    64:ff9b::/96 64:ff9b:1::/48 100::/64 100:0:0:1::/64 2001::/23 2001::/32 2001:1::1/128 2001:1::2/128
    2001:1::3/128 2001:2::/48 2001:3::/32 2001:4:112::/48 2001:10::/28 2001:20::/28 2001:30::/28
    2001:db8::/32 2002::/16 2620:4f:8000::/48 3fff::/20 5f00::/16 fc00::/7 fe80::/10 224.0.0.0/4 ff00::/8
    fec0::/10
""".split()  # noqa: SIM905
NEVER = """
    169.254.169.254 169.254.170.2 100.100.100.200 168.63.129.16 192.0.0.192 fd00:ec2::254 fd20:ce::254
    fe80::1 127.0.0.1 127.0.0.11 ::1 0.0.0.0 :: 224.0.0.1 255.255.255.255 10.213.0.2 10.213.0.10
""".split()  # noqa: SIM905


async def attempt(*answer, opened=(), broken=None, routed=False, **settings):
    """Return the refusal's reason or "connected", and the addresses that were dialled."""
    dialled = []

    async def lookup(_):
        return tuple(map(ip_address, answer))

    async def dial(address, _):
        dialled.append(address)
        if failure := (broken or {}).get(address):
            await failure()

    settings = {
        "allow": (TARGET,),
        "private": tuple(PrivateRule(*TARGET, cidr) for cidr in opened),
        "routes": (Route("r", "https://a.test", "K: {secret}", "S"),) if routed else (),
        "own_subnets": ("10.213.0.0/16",),
    } | settings
    rules = Rules(GateConfig("1", "10.213.0.2", "10.213.0.10", "10.213.0.3", "10.213.0.9", **settings), {})
    grant = rules.grant_route(rules.routes["r"]) if routed else rules.grant(TARGET)
    try:
        await Connector(lookup, dial, Limits(dial_time=0.01, connect_time=0.5)).connect(rules, grant)
    except Refusal as refusal:
        return refusal.reason, dialled
    return "connected", dialled


async def refuse():
    raise ConnectionRefusedError


async def hang():
    await asyncio.Event().wait()


@pytest.mark.parametrize("cidr", SPECIAL)
async def test_special_ranges_are_refused_alone_and_in_mixed_answers(cidr):
    for address in (ip_network(cidr)[0], ip_network(cidr)[-1]):
        for answer in ([address], [PUBLIC, address], [address, PUBLIC]):
            assert await attempt(*answer) in [("private_address", []), ("forbidden_address", [])]


@pytest.mark.parametrize(
    "address",
    """
    9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 169.253.255.255 192.0.1.0
    198.20.0.0 223.255.255.255 2001:200::1 2003::1 2a00::1
    """.split(),  # noqa: SIM905
)
async def test_their_neighbours_are_public(address):
    assert await attempt(address) == ("connected", [address])


@pytest.mark.parametrize("inner", ["169.254.169.254", "127.0.0.1", "10.0.0.1", "100.64.0.1", PUBLIC])
async def test_ipv4_inside_ipv6_never_opens(inner):
    number = int(ip_address(inner))
    prefixes = ["::", "::ffff:0:0", "::ffff:0:0:0", "64:ff9b::", "64:ff9b:1::", "2a00::5efe:0:0"]
    six_to_four, teredo = ip_address("2002::") + (number << 80), ip_address("2001::") + (number ^ 0xFFFFFFFF)
    for address in [*(ip_address(prefix) + number for prefix in prefixes), six_to_four, teredo]:
        assert await attempt(address, opened=["::/0", "0.0.0.0/0"]) == ("forbidden_address", [])


@pytest.mark.parametrize("address", NEVER)
async def test_no_rule_opens_metadata_loopback_or_the_gate(address):
    assert await attempt(address, opened=[address, "0.0.0.0/0", "::/0"]) == ("forbidden_address", [])


@pytest.mark.parametrize(
    ("answer", "opened", "result"),
    [
        (["10.20.0.5"], ["10.20.0.0/24"], "connected"),
        (["10.20.1.5"], ["10.20.0.0/24"], "private_address"),
        (["10.20.0.5", "fd12::1"], ["10.20.0.0/24"], "private_address"),
        (["10.20.0.5", "fd12::1"], ["10.20.0.0/24", "fd12::/64"], "connected"),
        (["100.100.100.199"], ["100.64.0.0/10"], "connected"),
        (["10.213.0.9"], ["10.0.0.0/8"], "private_address"),
        (["10.213.0.9"], ["10.213.0.9/32"], "connected"),
        (["10.213.0.9"], ["10.213.0.0/16"], "connected"),
    ],
)
async def test_a_private_rule_opens_its_range(answer, opened, result):
    assert await attempt(*answer, opened=opened) == (result, answer[:1] if result == "connected" else [])


async def test_a_rule_serves_one_name_and_port():
    others = PrivateRule("b.test", 443, "10.0.0.0/8"), PrivateRule("a.test", 80, "10.0.0.0/8")
    assert await attempt("10.0.0.1", private=others) == ("private_address", [])


async def test_own_subnets_are_closed_even_if_public():
    assert await attempt(PUBLIC, own_subnets=("11.0.0.0/24",)) == ("private_address", [])


async def test_a_route_needs_no_entry_but_obeys_the_address_rules():
    assert await attempt("10.0.0.1", routed=True, allow=()) == ("private_address", [])
    assert await attempt(PUBLIC, routed=True, allow=(), broken={PUBLIC: refuse}) == ("unreachable", [PUBLIC])


async def test_the_next_address_is_tried():
    answer = ["11.0.0.1", "11.0.0.2", "11.0.0.3"]
    assert await attempt(*answer, broken={answer[0]: refuse, answer[1]: hang}) == ("connected", answer)
    assert await attempt(*answer, broken=dict.fromkeys(answer, refuse)) == ("unreachable", answer)
    assert await attempt(PUBLIC, broken={PUBLIC: hang}) == ("timeout", [PUBLIC])


async def test_an_upstream_proxy_changes_no_address_rule():
    proxy = {"upstream_proxy": "http://10.9.9.9:3128", "broken": {"10.9.9.9": refuse}}
    assert await attempt("10.0.0.1", **proxy) == ("private_address", [])
    assert await attempt(PUBLIC, **proxy) == ("upstream_proxy", ["10.9.9.9"])
    assert await attempt("10.0.0.1", opened=["10.0.0.0/24"], **proxy) == ("connected", ["10.0.0.1"])
    assert await attempt(PUBLIC, upstream_proxy="http://169.254.169.254") == ("upstream_proxy", [])
