"""Host names and ports in one normal form, for the allow-list and for requests alike."""

import re
import unicodedata
from typing import NamedTuple

_LABEL = re.compile(r"(?!-)[a-z0-9_-]{1,63}(?<!-)")
# Resolvers read 2130706433, 0x7f.1 and 0177.0.0.1 as addresses. No top-level domain looks like that.
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
_DOTS = re.compile("[.\u3002\uff0e\uff61]")
# Sharp s, final sigma and invisible letters: IDNA 2003 and 2008 lead to different owners' domains.
_DISPUTED = frozenset("\u00df\u03c2\u115f\u1160\u17b4\u17b5\u3164\uffa0")


class Target(NamedTuple):
    """A host name and a port. Compare only those in the normal form, which `parse_target` gives."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


class AddressLiteral(ValueError):
    """An IP address stands where a name must."""

    def __init__(self, text: str) -> None:
        super().__init__(
            f"{text!r} is an IP address, and only names can be allowed. Give the service a DNS name; "
            "if its address is private, list that name under egress.private."
        )


def normalise_host(text: str) -> str:
    """Return the lower-case ASCII form without a final dot, or raise ValueError with the remedy."""
    _refuse_lookalikes(text)
    if text.startswith("[") or text.count(":") > 1:
        raise AddressLiteral(text)
    if ":" in text:
        raise ValueError(f"{text!r} has a port. Write only the host name here.")
    labels = _DOTS.split(text)
    if len(labels) > 1 and not labels[-1]:
        labels.pop()
    labels = [label.lower() if label.isascii() else _to_ascii(label, text) for label in labels]
    if _NUMBER.fullmatch(labels[-1]):
        raise AddressLiteral(text)
    host = ".".join(labels)
    if len(host) > 253 or not all(map(_LABEL.fullmatch, labels)):
        raise ValueError(
            f"{text!r} is not a host name. Write parts of 1 to 63 letters, digits and inner hyphens, "
            "joined by dots, such as api.example.com."
        )
    return host


def parse_target(text: str, default_port: int = 443) -> Target:
    """Read HOST or HOST:PORT, or raise ValueError with the remedy."""
    _refuse_lookalikes(text)
    if text.count(":") != 1:
        return Target(normalise_host(text), default_port)
    host, _, port = text.partition(":")
    if not re.fullmatch(r"[0-9]{1,5}", port) or not 0 < int(port) < 65536:
        raise ValueError(f"{text!r} has a bad port. Write a number from 1 to 65535, or leave it out.")
    return Target(normalise_host(host), int(port))


def _refuse_lookalikes(text: str) -> None:
    if len(text) > 1024:
        raise ValueError("That host name is too long. A name has at most 253 characters.")
    if "@" in text:
        # The text may hold a password, so it is not repeated.
        raise ValueError("A host name has no user or password. Write only the name, such as api.example.com.")
    if re.search("[/?#]", text):
        # A URL's query or fragment may hold a key.
        shown = re.split("[?#]", text)[0]
        raise ValueError(f"{shown!r} is a URL or a range. Write only HOST or HOST:PORT, such as api.example.com.")
    if "*" in text or text.startswith("."):
        raise ValueError(
            f"{text!r} is a wildcard, which lets data leave in the names looked up. List each name in full."
        )


def _to_ascii(label: str, text: str) -> str:
    from encodings import idna

    try:
        prepared = idna.nameprep(label)
        if _means_one_name(label, prepared):
            return idna.ToASCII(prepared).decode()
    except UnicodeError:
        pass
    raise ValueError(
        f"{text!r} has characters that programs turn into different names, or into none. "
        "Write its ASCII form, which starts with xn--."
    )


def _means_one_name(label: str, prepared: str) -> bool:
    """Whether IDNA 2003, which the standard library has, agrees with today's rules about this label."""
    if any(char in _DISPUTED or unicodedata.ucd_3_2_0.category(char) == "Cn" for char in label):
        return False
    modern = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", label).casefold())
    return prepared == modern and all(
        char == "-" or (unicodedata.category(char)[0] in "LMN" and unicodedata.ucd_3_2_0.category(char) != "Cn")
        for char in prepared
    )
