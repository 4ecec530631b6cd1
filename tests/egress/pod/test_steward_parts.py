"""The steward's messages, and the output that it holds."""

import random
from ipaddress import ip_address

import pytest

from stockade_egress.contract import GateConfig, PrivateRule, Reason, Target
from stockade_egress.layout import POD_NETWORK
from stockade_egress.pod import wire
from stockade_egress.pod.streams import STDERR, STDOUT, Stream
from stockade_egress.proxy.rules import Rules
from stockade_egress.refusals import Refusal


@pytest.mark.parametrize("size", [1, 7, 1 << 20])
def test_messages_arrive_in_pieces_of_any_size(size):
    sent = [({"id": number, "text": "é\n"}, random.Random(number).randbytes(number * 99)) for number in range(9)]
    data, unpacker = b"".join(wire.pack(*message) for message in sent), wire.Unpacker()
    assert [each for start in range(0, len(data), size) for each in unpacker.feed(data[start : start + size])] == sent


def test_a_message_past_the_limit_is_refused_at_its_head():
    with pytest.raises(ValueError, match="too large"):
        list(wire.Unpacker().feed(b"\xff" * 8))


async def test_short_lines_take_little_more_than_their_size_and_a_drop_leaves_a_gap():
    stream = Stream()
    stream.kept = 1 << 20
    for _ in range(50_000):
        await stream._add(STDOUT, b"0123456789")
    await stream._add(STDERR, b"last")
    assert stream.size < 550_000
    stream.drop_oldest()
    told, data = await stream.pull([0, 0], began=True)
    assert (told["pieces"][0][1] + len(data), told["pieces"][-1], stream.lost) == (500_004, (STDERR, 0, 4), True)


@pytest.mark.parametrize("address", ["127.0.0.1", "127.0.0.9", "10.1.2.3"])
def test_no_private_rule_opens_the_pods_own_addresses(address):
    rules = (PrivateRule("self.test", 80, "127.0.0.0/8"), PrivateRule("self.test", 80, "10.0.0.0/8"))
    config = GateConfig(
        "r", "127.0.0.2", "10.1.2.3", "127.0.0.1", "10.1.2.3", private=rules, own_subnets=(POD_NETWORK,)
    )
    with pytest.raises(Refusal) as raised:
        Rules(config, {}).check_addresses(Target("self.test", 80), (ip_address(address),))
    assert raised.value.reason is Reason.FORBIDDEN_ADDRESS
