"""Choosing subnets."""

import sys
from ipaddress import IPv4Address

import pytest

from stockade.errors import NoCapacity
from stockade_supervisor.backends.docker.network.subnets import choose_pair, host_routes


def test_a_range_is_used_up_without_overlap():
    taken = []
    for _ in range(16):
        taken += choose_pair("10.213.0.0/24", taken)
    assert sorted(taken) == sorted(f"10.213.0.{low}/29" for low in range(0, 256, 8))
    with pytest.raises(NoCapacity, match="Set `subnets`"):
        choose_pair("10.213.0.0/24", taken)


@pytest.mark.parametrize("taken", ["10.213.0.0/28", "10.213.0.15/32", "10.213.0.1/29"])
def test_any_overlap_rules_a_pair_out(taken):
    pair = choose_pair("10.213.0.0/27", [taken, "fd00::/64", "192.168.0.0/16"])
    assert pair == ("10.213.0.16/29", "10.213.0.24/29")


def test_routes_for_everything_are_not_neighbours(tmp_path):
    def column(address):
        return f"{int.from_bytes(IPv4Address(address).packed, sys.byteorder):08X}"

    routes = [("0.0.0.0", "0.0.0.0"), ("128.0.0.0", "128.0.0.0"), ("10.213.4.0", "255.255.252.0")]
    lines = [f"eth0 {column(address)} 0 1 0 0 0 {column(mask)} 0 0 0" for address, mask in routes]
    (tmp_path / "route").write_text("\n".join(["Iface Destination", *lines]))
    assert host_routes(tmp_path / "route") == ["10.213.4.0/22"]
