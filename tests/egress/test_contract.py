"""Names, ranges, settings and records, as the rest of Stockade uses them."""

import json

import idna
import pytest

from stockade_egress import contract
from stockade_egress.contract import Decision, GateConfig, Reason, Target, normalise_host, parse_target


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("API.Example.TEST.", ("api.example.test", 443)),
        ("a.test.:8443", ("a.test", 8443)),
        ("B\u00dcCHER.test", ("xn--bcher-kva.test", 443)),
        ("bu\u0308cher\u3002test", ("xn--bcher-kva.test", 443)),
        ("XN--strae-oqa.test", ("xn--strae-oqa.test", 443)),
        ("my_service:65535", ("my_service", 65535)),
        ("1.2.3.test", ("1.2.3.test", 443)),
    ],
)
def test_one_normal_form(text, target):
    assert parse_target(text) == target == parse_target(str(Target(*target)))


@pytest.mark.parametrize(
    ("hint", "texts"),
    [
        ("wildcard", ["*.a.test", "*", ".a.test", "a.*:443"]),
        ("IP address", ["10.0.0.1", "10.0.0.1.:80", "0x7f.1", "0x7f000001", "2130706433", "::1", "[::1]:80"]),
        ("IP address", ["\uff11.\uff12.\uff13.\uff14"]),
        ("URL", ["https://a.test", "a.test/v1", "10.0.0.0/8"]),
        ("bad port", ["a.test:0", "a.test:65536", "a.test:", "a.test:+1", "a.test:\u0668", "a.test:80\n"]),
        (
            "not a host name",
            ["", "a..test", "a.test..", "-a.test", "a b", "a.test\n", "a\0", "a" * 64, "a." * 128],
        ),
        (
            "xn--",
            ["stra\u00dfe.test", "\u03bf\u03c2.test", "a\u200db.test", "\u2603.test", "a\u2024b", "\ud800"],
        ),
        ("no user", ["me:word@a.test"]),
    ],
)
def test_what_is_no_exact_name_is_refused_with_a_remedy(hint, texts):
    for text in texts:
        with pytest.raises(ValueError, match=hint):
            parse_target(text)


@pytest.mark.parametrize("text", ["https://a.test/v1?key=hush", "a.test?key=hush", "a.test:443/#hush"])
def test_an_error_does_not_repeat_a_query(text):
    with pytest.raises(ValueError, match="is a URL") as caught:
        parse_target(text)
    assert "hush" not in str(caught.value)


@pytest.mark.slow
def test_no_accepted_letter_means_another_name_under_idna_2008():
    differing, compared = [], 0
    for code in [
        *range(0x80, 0x4E10),
        *range(0xD700, 0x10500),
        *range(0x1D400, 0x1D800),
        *range(0x2F800, 0x2FA20),
    ]:
        name = f"{chr(code)}{chr(code)}.test"
        try:
            ours, theirs = normalise_host(name), idna.encode(name, uts46=True).decode()
        except ValueError:
            continue
        compared += 1
        if ours != theirs:
            differing.append(hex(code))
    assert (differing, compared > 10_000) == ([], True)


@pytest.mark.parametrize("cidr", ["10.0.0.0/8", "100.64.0.0/10", "192.168.1.7/32", "fd00::/8", "198.18.0.0/15"])
def test_private_ranges_can_be_opened(cidr):
    assert contract.check_private_range(cidr) == cidr


@pytest.mark.parametrize(
    "cidr",
    """
    0.0.0.0/0 ::/0 169.254.169.254 169.0.0.0/8 fe80::/64 100.100.100.200/32 168.63.129.16 fd00:ec2::254
    127.0.0.1 ::1 0.0.0.0/32 224.0.0.0/24 ::ffff:10.0.0.0/104 64:ff9b::/96 2002::/16 10.0.0.1/24
    10.0.0.0/33 a.test
    """.split(),  # noqa: SIM905
)
def test_others_cannot(cidr):
    with pytest.raises(ValueError, match=cidr):
        contract.check_private_range(cidr)


def test_settings_and_decisions_survive_json():
    config = GateConfig(
        *"rabcd",
        allow=(Target("a.test", 443),),
        private=(contract.PrivateRule("b.test", 80, "10.0.0.0/8"),),
        routes=(contract.Route("n", "https://a.test", "K: {secret}", "S", ("GET",), ("/a",)),),
        relays=(contract.Relay(20000, 80),),
        own_subnets=("10.213.0.0/16",),
    )
    assert GateConfig.from_json(config.to_json()) == config
    decision = Decision("1", 2.0, False, "a.test", 443, reason=Reason.NOT_ALLOWED, count=3)
    assert Decision.from_json(decision.to_json()) == decision
    assert Decision.from_json(decision.to_json()).reason is Reason.NOT_ALLOWED
    with pytest.raises(ValueError, match="deny"):
        GateConfig.from_json(json.dumps(json.loads(config.to_json()) | {"deny": []}))


@pytest.mark.parametrize("text", ["", "[]", "{}", "null", '{"allow": 1}', '{"reason": "new"}'])
@pytest.mark.parametrize("kind", [GateConfig, Decision])
def test_other_shapes_are_value_errors(kind, text):
    with pytest.raises(ValueError):
        kind.from_json(text)
