"""Which addresses are public, which a private rule may open, and which stay closed whatever the rules say."""

from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_network

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network


def _networks(*cidrs: str) -> tuple[Network, ...]:
    return tuple(map(ip_network, cidrs))


LOOPBACK = _networks("127.0.0.0/8", "::1/128")

# Cloud metadata and platform services that lie outside the link-local ranges.
_METADATA = _networks(
    "100.100.100.200/32",  # Alibaba
    "168.63.129.16/32",  # Azure
    "192.0.0.192/32",  # Oracle
    "fd00:ec2::/32",  # AWS
    "fd20:ce::254/128",  # Google
    "fd00:c1::a9fe:a9fe/128",  # Oracle
    "fd00:a9fe:a9fe::1/128",  # Akamai
    "fd00:42::42/128",  # Scaleway
)
_LINK_LOCAL = _networks("169.254.0.0/16", "fe80::/10")
_NO_HOST = _networks("0.0.0.0/8", "224.0.0.0/4", "255.255.255.255/32", "ff00::/8")
# Each of these carries an IPv4 address, and would be a second spelling for one that is closed.
_EMBEDDING = _networks(
    "::/96", "::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96", "64:ff9b:1::/48", "2001::/32", "2002::/16"
)
_NEVER = (*_METADATA, *_LINK_LOCAL, *_NO_HOST, *_EMBEDDING)

# The rest of IANA's special-purpose registries. `ipaddress.is_global` passes several of them.
_SPECIAL = _networks(
    "10.0.0.0/8",
    "100.64.0.0/10",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.0.2.0/24",
    "192.31.196.0/24",
    "192.52.193.0/24",
    "192.88.99.0/24",
    "192.168.0.0/16",
    "192.175.48.0/24",
    "198.18.0.0/15",
    "198.51.100.0/24",
    "203.0.113.0/24",
    "240.0.0.0/4",
    "2001::/23",
    "2001:db8::/32",
    "2620:4f:8000::/48",
    "3fff::/20",
)
_GLOBAL_UNICAST = IPv6Network("2000::/3")
_ISATAP = (b"\x00\x00\x5e\xfe", b"\x02\x00\x5e\xfe")


def within(address: Address, networks: tuple[Network, ...]) -> bool:
    return any(address in network for network in networks)


def covers(outer: Network, inner: Network) -> bool:
    return inner.network_address in outer and inner.prefixlen >= outer.prefixlen


def is_never_open(address: Address) -> bool:
    return within(address, _NEVER) or address.packed[8:12] in _ISATAP


def is_public(address: Address) -> bool:
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    return not (is_never_open(address) or within(address, _SPECIAL + LOOPBACK))


def check_private_range(cidr: str) -> str:
    """Return the range in its normal form, or raise ValueError when no rule may open it.

    A range around a metadata address, such as 100.64.0.0/10, passes; that address stays closed.
    """
    try:
        network = ip_network(cidr)
    except ValueError:
        raise ValueError(
            f"{cidr!r} is not an address range. Write its first address and its length, such as 10.20.0.0/24."
        ) from None
    remedy = "Name the narrow range that holds the service, such as 10.20.0.0/24."
    if any(map(network.overlaps, _LINK_LOCAL)) or any(covers(closed, network) for closed in _METADATA):
        raise ValueError(f"{cidr} holds link-local or metadata addresses, which can never be opened. {remedy}")
    if any(map(network.overlaps, LOOPBACK)):
        raise ValueError(
            f"{cidr} holds loopback addresses, which would be the gate's own and not the host's. "
            "Have the service listen on another address of the host, and name that."
        )
    if any(map(network.overlaps, _NO_HOST + _EMBEDDING)):
        raise ValueError(f"{cidr} holds unspecified, multicast or IPv4-in-IPv6 addresses, which never open. {remedy}")
    return str(network)
