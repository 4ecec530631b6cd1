"""Seeded property tests: requests, TLS hellos and DNS answers, read whole, split and mangled."""

import random
import ssl
from contextlib import suppress

import pytest

from stockade_egress.limits import Limits
from stockade_egress.net import dns
from stockade_egress.net.hello import HelloReader
from stockade_egress.proxy.messages import Agent
from stockade_egress.refusals import Refusal

REQUESTS = [
    b"CONNECT a.test:443 HTTP/1.1\r\nHost: a.test:443\r\nUser-Agent: x\r\n\r\n",
    b"POST http://web.test/p?q=1 HTTP/1.1\r\nHost: web.test\r\nContent-Length: 5\r\n\r\nhello",
    b"PUT http://web.test/ HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nT: 1\r\n\r\n",
]


def split(rng, data):
    cuts = sorted(rng.sample(range(1, len(data)), min(rng.randint(1, 8), len(data) - 1)))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]


def bytewise(data):
    return [bytes([byte]) for byte in data]


def mangle(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data))
        patch = rng.choice([rng.randbytes(1), b"\r\n", b"\0", b" ", b":", b"\xff\xff", b"", data[at : at + 9]])
        data[at : at + rng.choice([0, 1, len(patch), len(patch)])] = patch
    return bytes(data)


def client_hello(name, newest=ssl.TLSVersion.TLSv1_3):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.maximum_version = False, newest
    outgoing = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


def records(pieces):
    return b"".join(b"\x16\x03\x01" + counted(piece) for piece in pieces)


def counted(data, width=2):
    return len(data).to_bytes(width) + data


def built_hello(*extensions):
    """A hello without randomness, from (kind, body) pairs."""
    listed = b"".join(kind.to_bytes(2) + counted(body) for kind, body in extensions)
    body = b"\x03\x03" + bytes(32) + counted(b"", 1) + counted(b"\xc0\x2b") + counted(b"\0", 1) + counted(listed)
    return records([b"\x01" + counted(body, 3)])


def names(*hosts):
    return 0, counted(b"".join(b"\0" + counted(host) for host in hosts))


def read_hello(pieces):
    reader = HelloReader(Limits.head_size)
    try:
        return next((name for piece in pieces if (name := reader.feed(piece)) is not None), None)
    except Refusal as refusal:
        return refusal.reason


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_real_hello_reads_the_same_however_it_is_cut(version):
    rng, hello = random.Random(1), client_hello("api.test", version)
    assert read_hello([hello]) == read_hello(bytewise(hello)) == "api.test"
    assert read_hello([records(bytewise(hello[5:]))]) == "api.test"
    assert {read_hello(split(rng, records(split(rng, hello[5:])))) for _ in range(200)} == {"api.test"}
    assert {read_hello([hello[:size]]) for size in range(len(hello))} == {None}


@pytest.mark.parametrize(
    "hello",
    [
        built_hello(),
        built_hello(names(b"a.test", b"b.test")),
        built_hello(names(b"a.test"), names(b"b.test")),
        built_hello(names(b"")),
        built_hello(names(b"\xff.test")),
        records([b""]),
        records([b"\x01\xff\xff\xff", *[bytes(16000)] * 3]),
    ],
    ids=["no name", "two names", "two extensions", "empty", "not ascii", "empty record", "endless"],
)
def test_a_hello_without_exactly_one_name_is_refused(hello):
    assert read_hello([hello]) == "sni_missing"


def test_a_mangled_hello_never_names_another_host_than_openssl_reads(authority):
    rng, heard, agreed = random.Random(2), [], 0
    server = authority.server_context("api.test")
    server.sni_callback = lambda _, name, __: heard.append(name) or ssl.ALERT_DESCRIPTION_ACCESS_DENIED
    sound = built_hello((23, b""), names(b"api.test"), (10, counted(b"\0\x17")), (21, bytes(20)))
    for _ in range(3000):
        hello = mangle(rng, sound)
        ours = read_hello([hello])
        assert read_hello(split(rng, hello)) == ours
        if ours not in (None, "sni_missing"):
            incoming = ssl.MemoryBIO()
            incoming.write(hello)
            heard.clear()
            with suppress(ssl.SSLError):
                server.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True).do_handshake()
            assert heard in ([], [ours])
            agreed += len(heard)
    assert agreed > 200


class Pieces:
    def __init__(self, pieces):
        self._pieces = iter(pieces)
        self._ends = 0

    async def receive(self, _):
        piece = next(self._pieces, b"")
        self._ends += not piece
        assert self._ends < 2, "it read on past the end"
        return piece


async def read_request(pieces):
    agent, body = Agent(Pieces(pieces), Limits()), b""
    try:
        request = await agent.next_request(1)
        while piece := await agent.next_piece():
            body += piece
    except Refusal as refusal:
        return refusal.status
    return request, body


@pytest.mark.parametrize("sound", REQUESTS)
async def test_a_request_reads_the_same_however_it_is_cut_or_mangled(sound):
    rng, refused = random.Random(3), 0
    assert await read_request(bytewise(sound)) == await read_request([sound]) != 400
    assert {await read_request([sound[:size]]) for size in range(1, len(sound))} == {400}
    for _ in range(600):
        text = mangle(rng, sound)
        whole = await read_request([text])
        assert await read_request(split(rng, text)) == whole
        refused += whole == 400
    assert 100 < refused < 600


@pytest.mark.parametrize(
    ("text", "remembered"),
    [
        (REQUESTS[0], True),
        (REQUESTS[0] + b"early", False),
        (REQUESTS[0].replace(b"x", b"x" * 600), False),
        (REQUESTS[0].replace(b"a.test:443", b"/route/path", 1), False),
        (REQUESTS[1], False),
    ],
)
async def test_only_a_short_request_for_a_tunnel_with_nothing_after_it_is_parsed_once(text, remembered):
    agents = [Agent(Pieces([text]), Limits()) for _ in range(2)]
    first, second = [await agent.next_request(1) for agent in agents]
    assert (first == second, first is second) == (True, remembered)
    assert agents[1].http.trailing_data[0] == text.partition(b"\r\n\r\n")[2]


def test_the_gate_answers_every_mangled_request(gate):
    rng = random.Random(4)
    statuses = {gate.ask(mangle(rng, rng.choice(REQUESTS)))[:12] for _ in range(300)}
    assert statuses == {b"HTTP/1.1 200", b"HTTP/1.1 400", b"HTTP/1.1 403"}


def test_a_mangled_dns_answer_is_read_or_refused(resolver):
    rng, asked, refused = random.Random(5), dns.question("api.test", dns.A), 0
    sound = resolver.answer(asked)
    assert list(map(str, dns.read_answer(asked, sound).addresses)) == ["127.0.0.1"]
    for _ in range(2000):
        try:
            dns.read_answer(asked, mangle(rng, sound))
        except ValueError:
            refused += 1
    assert 200 < refused < 2000
