"""The gate's DNS client, against a resolver on loopback."""

import asyncio
import struct

import pytest

from stockade_egress.net import dns
from stockade_egress.net.resolver import Resolver, system_nameservers
from stockade_egress.refusals import Refusal
from tests.support.resolver import RecordingResolver


def client(*servers, patience=5):
    return Resolver([(server.address, server.port) for server in servers], patience)


async def addresses(resolver, host):
    try:
        return list(map(str, await resolver.lookup(host)))
    except Refusal as refusal:
        return refusal.status


async def test_both_families_come_back_and_no_other_name_is_asked(resolver):
    resolver.records["both.test"] = ["fd12::1", "10.0.0.1"]
    assert await addresses(client(resolver), "both.test") == ["10.0.0.1", "fd12::1"]
    assert await addresses(client(resolver), "short") == 502
    assert set(resolver.queries) == {"both.test", "short"}


async def test_a_long_answer_comes_whole_over_tcp(resolver):
    resolver.records["many.test"] = [f"10.0.0.{number}" for number in range(80)]
    assert await addresses(client(resolver), "many.test") == resolver.records["many.test"]


async def test_slow_lookups_hold_up_no_other(resolver):
    resolver.silent = {f"slow{number}.test" for number in range(40)}
    shared = client(resolver, patience=1)
    slow = [asyncio.create_task(addresses(shared, name)) for name in resolver.silent]
    await asyncio.sleep(0)
    assert await addresses(shared, "api.test") == ["127.0.0.1"]
    assert not any(task.done() for task in slow)
    assert set(await asyncio.gather(*slow)) == {504}


async def test_the_next_server_is_asked(resolver, keep):
    deaf, gone = keep(RecordingResolver()), RecordingResolver()
    deaf.silent.add("api.test")
    gone.close()
    assert await addresses(client(deaf, gone, resolver, patience=1), "api.test") == ["127.0.0.1"]
    assert await addresses(client(gone), "api.test") == await addresses(client(), "api.test") == 502


@pytest.mark.parametrize(("ttl", "questions"), [(0, 4), (60, 2)])
async def test_requests_share_a_lookup_and_briefly_its_answer(resolver, ttl, questions):
    resolver.ttl, shared = ttl, client(resolver)
    for _ in range(2):
        await asyncio.gather(*(shared.lookup("api.test") for _ in range(20)))
    assert len(resolver.queries) == questions


def test_aliases_are_followed_and_strangers_answers_refused():
    asked = dns.question("a.test", dns.A)
    alias = struct.pack("!HHHIH", 0xC00C, 5, 1, 9, 4) + b"\x01b\xc0\x0e"
    record = b"\x01b\x04test\0" + struct.pack("!HHIH4B", 1, 1, 9, 4, 10, 0, 0, 7)
    reply = asked[:2] + struct.pack("!5H", 0x8180, 1, 2, 0, 0) + asked[12:] + alias + record
    assert list(map(str, dns.read_answer(asked, reply).addresses)) == ["10.0.0.7"]
    for forged in (bytes([reply[0] ^ 1]) + reply[1:], reply.replace(b"\x01a\x04", b"\x01c\x04"), asked):
        with pytest.raises(ValueError, match="answer"):
            dns.read_answer(asked, forged)


def test_only_nameservers_are_taken_from_the_system(tmp_path):
    path = tmp_path / "resolv.conf"
    path.write_text("search corp.test\n# nameserver 10.0.0.9\n\nnameserver\t127.0.0.11 # docker\nnameserver\n")
    assert system_nameservers(str(path)) == [("127.0.0.11", 53)]
